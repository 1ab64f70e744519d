"""Refuses new points that a fit would have refused as wild, had they been among its rows."""

from ..backends import Backend, csr
from ..backends.records import Array, Summary
from ..backends.sparse_rows import SparseRows
from .places import place_of
from .sparse_points import extreme_columns, first_entry
from .wild_values import find_wild_value, is_marker, wild_value_error

_SUSPECT = 10  # times the range of the fitted values; no nearer value costs a look at all of them


def summarize_entries(backend: Backend, points: Array | SparseRows) -> Summary:
    entries = points.matrix.data if isinstance(points, SparseRows) else points
    return backend.summarize(entries) if entries.size else Summary(0.0, 0.0, 0.0)


def check_new_rows(
    backend: Backend, new: Array | SparseRows, fitted: Array | SparseRows, fitted_range: Summary, unit: float
) -> None:
    """All are in the working `unit`."""
    least, greatest, _ = fitted_range
    for entry in summarize_entries(backend, new)[:2]:
        value, excess = entry * unit, max(least - entry, entry - greatest)
        if excess <= (0 if is_marker(value, new.dtype) else _SUSPECT * (greatest - least)):
            continue
        extremes = Summary(value, value, 0.0)
        if isinstance(new, SparseRows):
            row, column, _ = first_entry(backend, new.matrix, new.matrix.data == entry)
            stacked = csr.stack(backend, [new[row : row + 1].matrix, fitted.matrix])
            together = extreme_columns(backend, stacked._replace(data=stacked.data * unit), extremes)[0]
        else:
            row, column = place_of(backend, new == entry)
            together = backend.xp.concatenate([new[row : row + 1], fitted]) * unit
        if found := find_wild_value(backend, together, extremes, unit):
            raise wild_value_error(*found, f"row {row}, column {column}")
