"""A few points' nearest neighbours, as dense arrays on the host."""

import numpy as np

from ..backends.records import Array
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from ..radius.local import bounded_neighbours

_BATCH_NUMBERS = 1 << 21


def patch_batches(search: Search, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """Splits the rows, so that their patches of `count` points take little memory."""
    step = max(1, _BATCH_NUMBERS // (count * search.points.shape[1]))
    return [rows[first : first + step] for first in range(0, len(rows), step)]


def nearest_patches(search: Search, rows: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row and its `count` nearest in order, as [row][place], and the offsets to them in float64."""
    backend, points = search.backend, search.points
    count = min(count, len(points) - 1)
    lists = bounded_neighbours(search, points[rows], RadiusRule(0, count))[1]
    starts, indices, squares = map(backend.to_host, lists[:3])
    order = np.lexsort((indices, squares, np.repeat(np.arange(len(rows)), np.diff(starts))))
    others = indices[order[starts[:-1, None] + np.arange(count + 1)]]
    offsets = points[backend.to_device(others)] - points[rows][:, None]
    return others, backend.to_host(offsets).astype(np.float64)
