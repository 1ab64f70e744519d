"""Distinct locations among the points, in an order that ignores both row order and units."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.records import Array
from ..backends.sparse_rows import SparseRows

_REPEAT, _SHARED_KEY = 0, 2  # marks of `mark_locations`
_DIRECTION_PERIOD = 1 << 22  # columns, after which a sparse point's direction repeats


class Locations(NamedTuple):
    """All int32. The last two are None when no two rows coincide."""

    rows: Array  # one for each location, in the canonical order
    of_row: Array | None  # each row's location
    multiplicities: Array | None  # each location's number of rows


def row_dots(backend: Backend, points: Array, others: Array) -> Array:
    """With a row of `others` each, or all with one vector, in float64.

    Equal rows give equal bits, which neither BLAS nor CuPy's own sums promise.
    """
    (n, dim), contiguous = points.shape, backend.xp.ascontiguousarray
    dots, stride = backend.xp.empty(n), dim if others.ndim == 2 else 0
    backend.launch("row_dots", n, contiguous(points), contiguous(others), stride, dim, dots)
    return dots


def projection(backend: Backend, points: Array | SparseRows) -> Array:
    """Onto a fixed direction in general position."""
    dim, draw = points.shape[1], np.random.default_rng(0).uniform
    if isinstance(points, SparseRows):
        direction = backend.to_device(draw(1, 2, min(dim, _DIRECTION_PERIOD)))
        return points.dots(direction[points.matrix.indices % _DIRECTION_PERIOD])
    return row_dots(backend, points, backend.to_device(draw(1, 2, dim)))


def find_locations(backend: Backend, points: Array) -> Locations:
    """Sorting by projection puts identical rows side by side."""
    xp, (n, dim) = backend.xp, points.shape
    keys = projection(backend, points)
    order = xp.argsort(keys).astype(np.int64, copy=False)
    rows, marks = xp.empty(n, np.int32), xp.empty(n, np.int32)
    backend.launch("mark_locations", n, points, dim, keys, order, rows, marks)
    summary = backend.summarize(marks)
    if summary.greatest == _SHARED_KEY:
        _sort_shared_keys(backend, points, keys, order, marks)
        backend.launch("mark_locations", n, points, dim, keys, order, rows, marks)
        summary = backend.summarize(marks)
    return Locations(rows, None, None) if summary.least != _REPEAT else _merged(backend, rows, marks)


def find_sparse_locations(backend: Backend, points: SparseRows) -> Locations:
    """Likewise. Where another point's key ties with two identical rows, they may stay two locations."""
    xp, keys = backend.xp, projection(backend, points)
    rows = backend.stable_argsort(keys).astype(np.int32)
    keys, marks = keys[rows], xp.ones(len(rows), np.int32)
    tied = xp.flatnonzero(keys[1:] == keys[:-1])
    if len(tied):
        marks[tied + 1] = points[rows[tied + 1]].squared_gaps(points, rows[tied]) > 0
    return Locations(rows, None, None) if backend.summarize(marks).least else _merged(backend, rows, marks)


def _merged(backend: Backend, rows: Array, marks: Array) -> Locations:
    xp, n = backend.xp, len(rows)
    starts = xp.flatnonzero(marks)
    offsets = xp.concatenate([starts, xp.full(1, n, starts.dtype)]).astype(np.int64, copy=False)
    of_row = xp.empty(n, np.int32)
    of_row[rows] = xp.cumsum(marks != _REPEAT, dtype=np.int32) - 1
    return Locations(rows[starts], of_row, xp.diff(offsets).astype(np.int32))


def _sort_shared_keys(backend: Backend, points: Array, keys: Array, order: Array, marks: Array) -> None:
    """Where different points share a key, sorts that stretch of `order` by the coordinates."""
    xp, sorted_keys = backend.xp, keys[order]
    shared = sorted_keys[marks == _SHARED_KEY]
    nearest_shared = shared[xp.minimum(xp.searchsorted(shared, sorted_keys), len(shared) - 1)]
    places = xp.flatnonzero(nearest_shared == sorted_keys)
    rows = order[places]
    # Adding zero turns -0.0 into 0.0.
    order[places] = rows[xp.lexsort(xp.vstack([points[rows].T + 0.0, keys[rows]]))]
