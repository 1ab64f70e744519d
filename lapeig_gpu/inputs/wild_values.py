"""Finds the values that would ruin the embedding of the other rows, such as markers of missing data.

Distance alone proves nothing: far clusters and heavy tails embed well. So each check looks for one kind of
harm: markers at each column's extremes, and the others at the least and the greatest entry.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.records import Array, Summary
from ..errors import INPUT, Message
from ..neighbors.duplicates import row_dots
from ..neighbors.kd_order import boxes_on_host
from .places import find_first, row_at

_SAMPLED_ROWS, _SAMPLED_ENTRIES = 64, 1 << 15
_FAR = 100  # times the spread of the other values
_LEAST_MARKER = 999
_NINES = re.compile(r"999+(\.0|\.9+)")
# The limits of integer types, and the fill values of CMIP, netCDF and GDAL.
_MARKERS = np.array([32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1, 1e20, 1e30, 9.96921e36, 3.402823e38])
_NEAREST = 10  # the neighbours that a lone point gets by default
_MANY_TIES = 40
_CHUNK = 1 << 22


class _Bulk(NamedTuple):
    """Most of the points, as a sample shows them."""

    low: float  # the least of the columns' medians
    high: float  # the greatest
    spread: float  # three quarters of the distinct pairs differ by this much in some column; 0 if none do


def largest_entry(summary: Summary) -> float:
    return max(summary.least, summary.greatest, key=abs)


def check_wild_values(
    backend: Backend,
    points: Array,
    summary: Summary,
    unit: float,
    drops_strays: bool,
    column_numbers: Sequence[int] = (),
) -> None:
    """Raises a ValueError that names the row and the column. `unit` is the points' working unit.

    Where the points are only some of the input's columns, `column_numbers` says which.
    """
    if found := find_wild_value(backend, points, summary, unit, drops_strays):
        flags = points == found[0]
        (_, _, column, row), count = find_first(backend, flags), int(backend.summarize_all(flags).total)
        others = f" and {count - 1:,} other place(s)" if count > 1 else ""
        column = column_numbers[column] if column_numbers else column
        raise wild_value_error(*found, f"row {row}, column {column}{others}")


def find_wild_value(
    backend: Backend, points: Array, summary: Summary, unit: float, drops_strays: bool = False
) -> tuple[float, str] | None:
    """The value, and the harm that it does."""
    n = backend.group.sum(len(points))
    bulk, precision = _sample_bulk(backend, points, n, unit), np.finfo(points.dtype)
    # Neighbours are about a thousandth of the spread apart.
    if unit > 1 and 0 < bulk.spread / unit < 1000 * float(precision.smallest_normal) ** 0.5:
        harm = f"beside which the distances between the other rows vanish in {points.dtype}"
        return largest_entry(summary), harm
    if drops_strays:
        return None
    if abs(largest_entry(summary)) >= _LEAST_MARKER:
        for (_, column), value in np.ndenumerate(column_ranges(backend, points)[::-1]):
            if is_marker(value, points.dtype) and _stands_apart(backend, points[:, column], value, bulk):
                return float(value), "a usual marker of missing data, and far from all the rest"
    for value in (summary.greatest, summary.least):
        # Distances from so far away round to steps of this size, and each step holds its share of the points.
        offsets = [abs(value - median) for median in (bulk.low, bulk.high)]
        step = float(precision.eps) * max(offsets)
        is_suspect = min(offsets) > _FAR * bulk.spread and step * n > _NEAREST * bulk.spread
        if is_suspect and _ties_with_many(backend, points, n, value, unit):
            return value, f"so far from the other rows that {points.dtype} cannot tell which are nearest"
    return None


def column_ranges(backend: Backend, points: Array) -> np.ndarray:
    """[2][column]: the least and the greatest values on all the ranks."""
    lows = highs = np.empty((0, points.shape[1]))
    if len(points):
        levels = 1 if len(points) <= 1024 else 3
        lows, highs = boxes_on_host(backend, points, levels).astype(np.float64)
    least, greatest = lows.min(axis=0, initial=np.inf), highs.max(axis=0, initial=-np.inf)
    return np.array([backend.group.min(least), backend.group.max(greatest)])


def _sample_bulk(backend: Backend, points: Array, n: int, unit: float) -> _Bulk:
    count = max(16, min(_SAMPLED_ROWS, _SAMPLED_ENTRIES // points.shape[1]))
    sample = _gathered(backend, backend.to_host(points[:: max(1, n // count)])).astype(np.float64) / unit
    medians = np.sort(sample, axis=0)[len(sample) // 2]
    gaps = np.sort(abs(sample[1:] - sample[:-1]).max(axis=1))
    gaps = gaps[gaps > 0]
    spread = gaps[len(gaps) // 4] if len(gaps) else 0
    return _Bulk(*(float(each) * unit for each in (medians.min(), medians.max(), spread)))


def _gathered(backend: Backend, values: np.ndarray) -> np.ndarray:
    return np.concatenate(backend.group.share(values))


def is_marker(value: float, dtype: np.dtype) -> bool:
    """-9999, 999.9 and the like. In float32, eight nines and more round to a power of ten."""
    if (size := abs(value)) < _LEAST_MARKER:
        return False
    if dtype == np.float32 and size in (1e8, 1e9, 1e10):
        return True
    is_listed = (abs(_MARKERS - size) <= 1e-6 * _MARKERS).any()
    return bool(is_listed or _NINES.fullmatch(np.format_float_positional(dtype.type(size), trim="0")))


def _stands_apart(backend: Backend, values: Array, value: float, bulk: _Bulk) -> bool:
    """Whether the value is in under a third of its column's rows, and the others vary far away from it."""
    group, column = backend.group, backend.to_host(values)
    others = column[column != value]
    if 3 * group.sum(len(others)) <= 2 * group.sum(len(column)):
        return False
    least, greatest = (
        group.min(float(others.min(initial=np.inf))),
        group.max(float(others.max(initial=-np.inf))),
    )
    gap = max(value - greatest, least - value)
    return least < greatest and gap > _FAR * max(greatest - least, bulk.spread)


def _ties_with_many(backend: Backend, points: Array, n: int, value: float, unit: float) -> bool:
    """Whether the nearest neighbours of the value's row, ties included, are a crowd of distinct points."""
    origin = backend.to_device(row_at(backend, points, find_first(backend, points == value))) / unit
    parts = [np.empty(0, points.dtype)]
    for first in range(0, len(points), step := max(1, _CHUNK // points.shape[1])):
        offsets = points[first : first + step] / unit - origin
        parts.append(backend.to_host(row_dots(backend, offsets, offsets)).astype(points.dtype))
    squares = np.concatenate(parts)
    squares[squares == 0] = np.inf  # copies of a point are not its neighbours
    rank = min(_NEAREST, n // 4)
    least = np.partition(squares, rank)[: rank + 1] if len(squares) > rank else squares
    nearest = np.flatnonzero((squares <= np.sort(_gathered(backend, least))[rank]) & np.isfinite(squares))
    most, count = max(rank + 1, min(_MANY_TIES, n // 2)), backend.group.sum(len(nearest))
    if count <= most:
        return False
    some = backend.xp.take(points, backend.to_device(nearest[:: max(1, count // (10 * most))]), axis=0)
    return len(np.unique(_gathered(backend, backend.to_host(some)), axis=0)) > most


def wild_value_error(value: float, harm: str, place: str) -> ValueError:
    remedy = "If it marks missing data, drop or impute those rows. Otherwise rescale that column."
    return ValueError(Message(INPUT, f" has {value:g} at {place}, {harm}. {remedy}"))
