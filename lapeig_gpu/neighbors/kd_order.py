"""The k-d order, in which every aligned run of 2**j points is a box, and the boxes themselves."""

from functools import lru_cache

import numpy as np

from ..backends import Backend
from ..backends.records import TILE, Array, blocks_of


def kd_order(backend: Backend, points: Array, leaf: int = TILE) -> Array:
    """Row numbers in k-d order, down to runs of `leaf`."""
    order = backend.xp.arange(len(points), dtype=np.int32)
    run = 1 << (len(points) - 1).bit_length()  # the least power of two that holds every point
    while run > leaf:
        order = backend.halve_runs(points, order, run)
        run //= 2
    return order


def level_sizes(n: int) -> list[int]:
    """Nodes on each level of the box tree, tiles first."""
    return [blocks_of(n, TILE**level) for level in (1, 2, 3)]


def merge_boxes(backend: Backend, lows: Array, highs: Array, merged_lows: Array, merged_highs: Array) -> None:
    """Bounds each run of 32 boxes. All four are [box][dim], and points serve as their own boxes."""
    backend.launch("merge_boxes", merged_lows.size, lows, highs, *lows.shape, merged_lows, merged_highs)


def boxes_on_host(backend: Backend, values: Array, level: int) -> np.ndarray:
    """[2][box][dim]: the least and greatest of values[n][dim] in each run of 32 ** level rows."""
    boxes = values, values
    for size in level_sizes(len(values))[:level]:
        merged = backend.xp.empty((2, size, values.shape[1]), values.dtype)
        merge_boxes(backend, *boxes, merged[0], merged[1])
        boxes = merged[0], merged[1]
    return backend.to_host(merged)


def squared_gaps(lows: np.ndarray, highs: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """From the box (low, high) to each of the others, in float64. It may be off by a rounding."""
    gaps = np.maximum(np.maximum(lows - high, low - highs), 0).astype(np.float64, copy=False)
    return np.einsum("...i,...i->...", gaps, gaps)


@lru_cache(maxsize=16)
def spaced_numbers(n: int, count: int) -> np.ndarray:
    """Up to `count` ascending numbers under n, one from each stretch, jittered to miss any period."""
    count = min(n, count)
    edges = np.arange(count + 1) * n // count
    numbers = np.random.default_rng(0).integers(edges[:-1], edges[1:]).astype(np.int32)
    numbers.flags.writeable = False
    return numbers


def spaced_rows(backend: Backend, n: int, count: int) -> Array:
    return backend.to_device(spaced_numbers(n, count))


def typical_point(points: np.ndarray) -> np.ndarray:
    """The median on each axis of about 32 of the points, which no outlier moves."""
    sample = points[:: max(1, len(points) // 32)]
    return np.sort(sample, axis=0)[len(sample) // 2]
