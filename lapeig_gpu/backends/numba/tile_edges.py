"""Edges from one row to the 32 columns of a tile. The twin of `kernels/tiles.cuh`."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from ..records import GAUSSIAN, INDICATOR, TilePairs, Tiles, Weighting
from .compiler import inline
from .lanes import (
    bits_at_most,
    element,
    like,
    load,
    lowest_bit,
    maximum,
    multiply_add,
    on_stack,
    store,
    total,
    where_at_most,
    where_bits,
)

ROW = (0,) * 32  # the width of lanes that span a tile

# exp(-s) about s = 1/2, highest power first. Eight terms reach float32 on [0, 1], and all float64.
_EXP_SERIES = np.array(
    [math.exp(-0.5) * (-1) ** power / math.factorial(power) for power in range(15, -1, -1)]
)


@inline
def tile_size(tiles: Tiles, tile: int) -> int:
    """A tile past the last point holds ghosts, and is whole."""
    return min(32, tiles.n - 32 * tile) if 32 * tile < tiles.n else 32


@inline
def valid_bits(tiles: Tiles, tile: int) -> int:
    return (1 << tile_size(tiles, tile)) - 1


@inline
def measure_row(rows: Tiles, row_tile: int, i: int, columns: Tiles, column_tile: int) -> tuple[Any, Any]:
    """Squared distances and squared radii."""
    own, others = 32 * rows.dim * row_tile + i, 32 * rows.dim * column_tile
    gap = load(columns.coordinates, others, ROW) - element(rows.coordinates, own)
    distances = gap * gap
    for axis in range(1, rows.dim):
        gap = load(columns.coordinates, others + 32 * axis, ROW) - element(rows.coordinates, own + 32 * axis)
        distances += gap * gap
    return distances, maximum(
        load(columns.radii, 32 * column_tile, ROW), element(rows.radii, 32 * row_tile + i)
    )


@inline
def measure_mask(rows: Tiles, row_tile: int, i: int, columns: Tiles, column_tile: int) -> int:
    distances, radii = measure_row(rows, row_tile, i, columns, column_tile)
    return bits_at_most(distances, radii) & valid_bits(columns, column_tile)


@inline
def pair_mask(rows: Tiles, row_tile: int, i: int, columns: Tiles, pairs: TilePairs, pair: int) -> Any:
    if pair < pairs.stored:
        return np.int64(element(pairs.masks, 32 * pair + i))
    return measure_mask(rows, row_tile, i, columns, pairs.cut[pair])


@inline
def table_weight(weighting: Weighting, ratio: float) -> float:
    t, support = math.sqrt(ratio), weighting.table[weighting.steps + 2]
    if t > support:
        return 0.0
    position = t / support * weighting.steps
    step = int(position)
    return weighting.table[step] + (position - step) * (weighting.table[step + 1] - weighting.table[step])


@inline
def weigh_row(weighting: Weighting, distances: Any, radii: Any, weights: ndarray) -> None:
    """Fills weights[32] for a kernel other than the indicator. The last tile's padding gets weights too."""
    if weighting.kind == GAUSSIAN:
        offsets = like(distances, weights, ROW) / radii - 0.5
        if bits_at_most(radii, 1e-30):  # float64 radii that float32 weights cannot hold
            offsets = like(distances / radii, weights, ROW) - 0.5
        series = like(0, weights, ROW)
        for term in range(8 if weights.itemsize == 4 else 0, 16):
            series = multiply_add(series, offsets, _EXP_SERIES[term])
        store(weights, 0, where_at_most(series, distances, radii))
        return
    ratios, joined = on_stack(weighting.table, 32), bits_at_most(distances, radii)
    store(ratios, 0, like(distances, ratios, ROW) / radii)
    store(weights, 0, like(0, weights, ROW))
    while joined:
        weights[lowest_bit(joined)] = table_weight(weighting, ratios[lowest_bit(joined)])
        joined &= joined - 1


@inline
def scale_at(scale: ndarray | None, point: int) -> float:
    return 1.0 if scale is None else element(scale, point)


@inline
def stage_scale(tiles: Tiles, tile: int, scale: ndarray | None, staged: ndarray) -> Any:
    """A tile's scale as float64 lanes. The last tile's goes through `staged`, since it ends early."""
    if scale is None:
        return like(1, staged, ROW)
    if tile_size(tiles, tile) == 32:
        return load(scale, 32 * tile, ROW)
    for j in range(32):
        staged[j] = scale[min(32 * tile + j, tiles.n - 1)]
    return load(staged, 0, ROW)


@inline
def sum_weights(
    tiles: Tiles,
    tile: int,
    i: int,
    column_tile: int,
    weighting: Weighting,
    scales: Any,
    bits: int,
    weights: ndarray,
) -> float:
    """The sum of K_ij scales_j from row i to the joined columns `bits`. `weights` is scratch."""
    if weighting.kind != INDICATOR:
        distances, radii = measure_row(tiles, tile, i, tiles, column_tile)
        weigh_row(weighting, distances, radii, weights)
        scales *= load(weights, 0, ROW)
    return total(where_bits(scales, bits))
