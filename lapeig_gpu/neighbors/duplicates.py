"""Distinct locations among the points, in an order that ignores both row order and units."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array

_CHUNK = 1 << 22


class Locations(NamedTuple):
    rows: Array  # one for each location, in the canonical order
    of_row: Array | None  # each row's location, or None when no two rows coincide


def row_dots(backend: Backend, points: Array, others: Array) -> Array:
    """In float64. Equal rows give equal bits, which neither BLAS nor CuPy's own sums promise."""
    xp, (n, dim), parts = backend.xp, points.shape, []
    for first in range(0, n, step := max(1, _CHUNK // dim)):
        terms = xp.multiply(
            points[first : first + step], others[first : first + step], dtype=np.float64
        ).ravel()
        parts.append(csr.row_sums(backend, xp.arange(0, len(terms) + 1, dim, dtype=np.int64), terms))
    return xp.concatenate(parts)


def projection(backend: Backend, points: Array) -> Array:
    """Onto a fixed direction in general position."""
    direction = backend.xp.asarray(np.random.default_rng(0).uniform(1, 2, points.shape[1]))
    return row_dots(backend, points, backend.xp.broadcast_to(direction, points.shape))


def find_locations(backend: Backend, points: Array) -> Locations:
    xp = backend.xp
    keys = projection(backend, points)
    order = xp.argsort(keys)
    sorted_keys = keys[order]
    tied = xp.flatnonzero(sorted_keys[1:] == sorted_keys[:-1])
    if not len(tied):
        return Locations(order, None)
    equal = (points[order[tied]] == points[order[tied + 1]]).all(axis=1)
    if not equal.all():  # different points share a key, so sort each such run by its coordinates
        places = xp.unique(xp.concatenate([tied, tied + 1]))
        rows = order[places]
        order[places] = rows[xp.lexsort(xp.vstack([points[rows].T + 0.0, keys[rows]]))]
        equal = (points[order[tied]] == points[order[tied + 1]]).all(axis=1)
    is_first = xp.ones(len(points), bool)
    is_first[tied + 1] = ~equal
    if is_first.all():
        return Locations(order, None)
    of_row = xp.empty(len(points), np.int64)
    of_row[order] = xp.cumsum(is_first) - 1
    return Locations(order[is_first], of_row)
