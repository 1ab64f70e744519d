"""Refuses new points that a fit would have refused as wild, had they been among its rows."""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Summary
from ..backends.sparse_rows import SparseRows
from .places import place_of
from .sparse_points import extreme_columns, first_entry
from .wild_values import column_ranges, find_wild_value, is_marker, wild_value_error

_SUSPECT = 10  # times the range of the fitted values; no nearer value costs a look at all of them


def ranges_of(backend: Backend, points: Array | SparseRows) -> np.ndarray:
    """[2][column]: the least and the greatest values. Sparse rows have one pair for all columns."""
    if not isinstance(points, SparseRows):
        return column_ranges(backend, points)
    entries = points.matrix.data
    return np.array(backend.summarize(entries)[:2] if len(entries) else (0.0, 0.0))[:, None]


def check_new_rows(
    backend: Backend,
    new: Array | SparseRows,
    fitted: Array | SparseRows,
    fitted_ranges: np.ndarray,
    unit: float,
) -> None:
    """All are in the working `unit`."""
    ranges = ranges_of(backend, new)
    excesses = (ranges - fitted_ranges) * [[-1], [1]]
    for side, place in np.argwhere(excesses > 0).tolist():
        entry = float(ranges[side, place])
        if not (
            is_marker(entry * unit, new.dtype) or excesses[side, place] > _SUSPECT * np.ptp(fitted_ranges)
        ):
            continue
        extremes = Summary(entry * unit, entry * unit, 0.0)
        if isinstance(new, SparseRows):
            row, column, _ = first_entry(backend, new.matrix, new.matrix.data == entry)
            stacked = csr.stack(backend, [new[row : row + 1].matrix, fitted.matrix])
            together = extreme_columns(backend, stacked._replace(data=stacked.data * unit), extremes)[0]
        else:
            row, column = place_of(backend, new[:, place : place + 1] == entry)[0], place
            together = backend.xp.concatenate([new[row : row + 1], fitted]) * unit
        if (found := find_wild_value(backend, together, extremes, unit)) and found[0] == extremes.least:
            raise wild_value_error(*found, f"row {row}, column {column}")
