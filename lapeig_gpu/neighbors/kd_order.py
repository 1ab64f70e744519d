"""The k-d order, in which every aligned run of 2**j points is a box, and the boxes themselves."""

import numpy as np

from ..backends import Backend
from ..backends.records import TILE, Array, blocks_of


def kd_order(backend: Backend, points: Array, leaf: int = TILE) -> Array:
    """Row numbers in k-d order, down to runs of `leaf`."""
    order = backend.xp.arange(len(points), dtype=np.int32)
    run = 1 << (len(points) - 1).bit_length()
    while run > leaf:
        order = backend.halve_runs(points, order, run)
        run //= 2
    return order


def level_sizes(n: int) -> list[int]:
    """Nodes on each level of the box tree, tiles first."""
    return [blocks_of(n, TILE**level) for level in (1, 2, 3)]


def bound_nodes(backend: Backend, values: Array, levels: int = 3) -> tuple[Array, Array]:
    """The least and greatest of values[n][dim] under each node of the box tree's first `levels`."""
    sizes, dim = level_sizes(len(values))[:levels], values.shape[1]
    lows, highs = (backend.xp.empty((sum(sizes), dim), values.dtype) for _ in range(2))
    children, first = (values, values), 0
    for size in sizes:
        parents = lows[first : first + size], highs[first : first + size]
        backend.launch("merge_boxes", size, *children, len(children[0]), dim, *parents)
        children, first = parents, first + size
    return lows, highs


def squared_gaps(backend: Backend, lows: Array, highs: Array, low: Array, high: Array) -> Array:
    """From the box (low, high) to each of the others, in float64. It may be off by a rounding."""
    xp = backend.xp
    gaps = xp.maximum(xp.maximum(lows - high, low - highs), 0).astype(np.float64)
    return (gaps * gaps).sum(axis=-1)


def spaced_rows(backend: Backend, n: int, count: int) -> Array:
    """Up to `count` ascending row numbers, one from each stretch, jittered to miss any period."""
    count = min(n, count)
    edges = np.arange(count + 1) * n // count
    return backend.xp.asarray(np.random.default_rng(0).integers(edges[:-1], edges[1:]))
