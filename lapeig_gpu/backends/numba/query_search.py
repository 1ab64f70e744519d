"""Numba twins of `kernels/query_search.cu`."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from ..records import Tiles
from .compiler import inline, kernel
from .lanes import bits_at_most, count_bits, element, load, lowest_bit, maximum, on_stack, store
from .tile_edges import ROW, valid_bits

_BISECTIONS = 32


@inline
def _may_join(query: ndarray, radius: Any, tiles: Tiles, node: int) -> bool:
    nearest = zero = query.dtype.type(0)
    for axis in range(tiles.dim):
        own, at = element(query, axis), node * tiles.dim + axis
        gap = max(zero, max(own - element(tiles.highs, at), element(tiles.lows, at) - own))
        nearest += gap * gap
    return nearest <= max(radius, element(tiles.greatest_radii, node))


@inline
def _next_tile(query: ndarray, radius: Any, tiles: Tiles, tile: int) -> int:
    """The first from `tile` on whose box is near enough, or -1. Larger boxes are tested where they start."""
    leaves = (tiles.n + 31) // 32
    branches = (leaves + 31) // 32
    while tile < leaves:
        if tile % 1024 == 0 and not _may_join(query, radius, tiles, leaves + branches + tile // 1024):
            tile += 1024
        elif tile % 32 == 0 and not _may_join(query, radius, tiles, leaves + tile // 32):
            tile += 32
        elif _may_join(query, radius, tiles, tile):
            return tile
        else:
            tile += 1
    return -1


@inline
def _measure_tile(query: ndarray, radius: Any, tiles: Tiles, tile: int) -> tuple[Any, int]:
    """The distances, and a bit for each point that is joined."""
    gap = load(tiles.coordinates, 32 * tiles.dim * tile, ROW) - element(query, 0)
    distances = gap * gap
    for axis in range(1, tiles.dim):
        gap = load(tiles.coordinates, 32 * (tiles.dim * tile + axis), ROW) - element(query, axis)
        distances += gap * gap
    radii = maximum(load(tiles.radii, 32 * tile, ROW), radius)
    return distances, bits_at_most(distances, radii) & valid_bits(tiles, tile)


@inline
def _count_joined(query: ndarray, least: int, radius: Any, tiles: Tiles, enough: int) -> int:
    found, tile = 0, -1
    while found <= enough:
        tile = _next_tile(query, radius, tiles, tile + 1)
        if tile < 0:
            break
        distances, joined = _measure_tile(query, radius, tiles, tile)
        found += count_bits(joined & ~bits_at_most(distances, least))
    return found


@kernel(grain=128)
def count_neighbors(
    start: int, stop: int, queries: ndarray, radii: ndarray, tiles: Tiles, counts: ndarray
) -> None:
    for row in range(start, stop):
        counts[row] = _count_joined(queries[row], -1, radii[row], tiles, tiles.n)


@kernel(grain=128)
def fill_neighbors(
    start: int,
    stop: int,
    queries: ndarray,
    radii: ndarray,
    tiles: Tiles,
    starts: ndarray,
    columns: ndarray,
    distances: ndarray,
) -> None:
    measured = on_stack(distances, 32)
    for row in range(start, stop):
        at, tile = starts[row], -1
        while True:
            tile = _next_tile(queries[row], radii[row], tiles, tile + 1)
            if tile < 0:
                break
            in_tile, joined = _measure_tile(queries[row], radii[row], tiles, tile)
            store(measured, 0, in_tile)
            while joined:
                columns[at], distances[at] = 32 * tile + lowest_bit(joined), measured[lowest_bit(joined)]
                joined &= joined - 1
                at += 1


@inline
def _enough_for(rank: int) -> int:
    return rank + rank // 2 + 16


@kernel(grain=32)
def bound_radii(
    start: int,
    stop: int,
    queries: ndarray,
    tiles: Tiles,
    radius: float,
    floor: int,
    ceiling: int,
    least_radius: float,
    bounds: ndarray,
) -> None:
    for row in range(start, stop):
        rank = ceiling if ceiling else floor
        low = high = bounds.dtype.type(radius)
        found = _count_joined(queries[row], 0, high, tiles, _enough_for(rank))
        if found < floor:
            rank, high = floor, bounds.dtype.type(np.inf)
        elif ceiling and found > _enough_for(ceiling):
            low = bounds.dtype.type(least_radius)
        for _ in range(_BISECTIONS):
            pivot = bounds.dtype.type(math.sqrt(low) * math.sqrt(min(high, 3e38)))
            if not low < pivot < high:
                break
            found = _count_joined(queries[row], 0, pivot, tiles, _enough_for(rank))
            if found >= rank:
                high = pivot
            if found <= _enough_for(rank):
                low = pivot
        bounds[row] = high
