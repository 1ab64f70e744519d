"""Numba twins of `kernels/ordering.cu`."""

from typing import Any

from numpy import ndarray

from .compiler import inline, kernel
from .lanes import element, greatest, least, load, put
from .tile_edges import ROW

_AXIS_SAMPLES = 16


@inline
def _widest_axis(points: ndarray, order: ndarray, first: int, size: int, dim: int) -> int:
    best, widest = 0, points.dtype.type(-1)
    for axis in range(dim):
        low = high = points[order[first], axis]
        for sample in range(1, _AXIS_SAMPLES):
            position = element(points, element(order, first + size * sample // _AXIS_SAMPLES) * dim + axis)
            low, high = min(low, position), max(high, position)
        if high - low > widest:
            best, widest = axis, high - low
    return best


@inline
def _move_forward(keys: ndarray, order: ndarray, start: int, stop: int, pivot: Any, ties_too: bool) -> int:
    """Moves the keys under the pivot to the front of a range, and returns where the others start.

    Every entry is swapped whatever its key, since a branch on it would be mispredicted half the time.
    """
    boundary = start
    for at in range(start, stop):
        key, row = element(keys, at), element(order, at)
        put(keys, at, element(keys, boundary))
        put(order, at, element(order, boundary))
        put(keys, boundary, key)
        put(order, boundary, row)
        boundary += (key < pivot) | (ties_too & (key == pivot))
    return boundary


@inline
def _select(keys: ndarray, order: ndarray, start: int, stop: int, middle: int) -> None:
    """Quickselect: afterwards no key before `middle` exceeds one from there on."""
    state = start
    while start < middle < stop:
        # The pivot is the median of three keys, which a linear congruential generator picks.
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        third = (stop - start) // 3
        at = start + (state * third >> 31)
        a, b, c = element(keys, at), element(keys, at + third), element(keys, at + 2 * third)
        pivot = max(min(a, b), min(max(a, b), c))
        boundary = _move_forward(keys, order, start, stop, pivot, False)
        if boundary == start:  # the pivot is the least key, so its copies can be set aside
            start = _move_forward(keys, order, start, stop, pivot, True)
        elif boundary <= middle:
            start = boundary
        else:
            stop = boundary


@kernel(grain=1)
def partition_runs(
    start: int, stop: int, points: ndarray, order: ndarray, n: int, dim: int, run: int, keys: ndarray
) -> None:
    """In place, unlike its twin."""
    for first in range(start * run, stop * run, run):
        size = min(run, n - first)
        if size <= run // 2:
            continue
        axis = _widest_axis(points, order, first, size, dim)
        for at in range(first, first + size):
            put(keys, at, element(points, element(order, at) * dim + axis))
        _select(keys, order, first, first + size, first + run // 2)


@kernel(grain=2048)
def pack_tiles(
    start: int, stop: int, values: ndarray, n: int, dim: int, packed: ndarray, lows: ndarray, highs: ndarray
) -> None:
    for tile in range(start, stop):
        for axis in range(dim):
            first = 32 * (tile * dim + axis)
            for i in range(32):
                put(packed, first + i, element(values, min(32 * tile + i, n - 1) * dim + axis))
            along = load(packed, first, ROW)
            lows[tile, axis], highs[tile, axis] = least(along), greatest(along)
