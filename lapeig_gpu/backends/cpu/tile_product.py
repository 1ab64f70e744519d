"""Numba twins of `kernels/tile_product.cu`."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..layouts import INDICATOR, TilePairs, Tiles, Weighting
from .compiler import inline, kernel
from .lanes import bits_at_most, element, like, load, multiply_add, on_stack, store
from .tile_edges import measure_row, pair_mask, tile_size, weigh_row


@kernel(grain=1024)
def sum_tiles(
    start: int, stop: int, x: ndarray, scale: ndarray, n: int, width: int, panel: tuple, sums: ndarray
) -> None:
    for tile in range(start, stop):
        for column in range(0, width, len(panel)):
            totals, volume = like(0, sums, panel), 0.0
            for i in range(32 * tile, min(32 * tile + 32, n)):
                totals = multiply_add(like(load(x, i * width + column, panel), sums, panel), scale[i], totals)
                volume += scale[i]
            store(sums, tile * (width + 1) + column, totals)
            sums[tile, width] = volume


@inline
def _tabulate_subsets(staged: ndarray, panel: tuple, subsets: ndarray) -> None:
    """The sums of all 16 subsets of each four staged rows, so that a mask takes eight lookups."""
    size = len(panel)
    for group in range(8):
        a, b = load(staged, 4 * group * size, panel), load(staged, (4 * group + 1) * size, panel)
        c, d = load(staged, (4 * group + 2) * size, panel), load(staged, (4 * group + 3) * size, panel)
        at, ab = 16 * group * size, a + b
        for subset, value in enumerate((like(0, staged, panel), a, b, ab)):
            store(subsets, at + subset * size, value)
        for high, value in enumerate((c, d, c + d)):
            for low, subtotal in enumerate((value, value + a, value + b, value + ab)):
                store(subsets, at + (4 * high + 4 + low) * size, subtotal)


@inline
def _masked_sum(subsets: ndarray, mask: int, panel: tuple) -> Any:
    size = len(panel)
    even, odd = load(subsets, (mask & 15) * size, panel), load(subsets, (16 + (mask >> 4 & 15)) * size, panel)
    for group in range(2, 8, 2):
        even += load(subsets, (16 * group + (mask >> 4 * group & 15)) * size, panel)
        odd += load(subsets, (16 * group + 16 + (mask >> 4 * group + 4 & 15)) * size, panel)
    return even + odd


@inline
def _weighted_sum(staged: ndarray, weights: ndarray, panel: tuple) -> Any:
    size = len(panel)
    a = b = c = d = like(0, staged, panel)
    for j in range(0, 32, 4):
        a = multiply_add(load(staged, j * size, panel), weights[j], a)
        b = multiply_add(load(staged, (j + 1) * size, panel), weights[j + 1], b)
        c = multiply_add(load(staged, (j + 2) * size, panel), weights[j + 2], c)
        d = multiply_add(load(staged, (j + 3) * size, panel), weights[j + 3], d)
    return (a + b) + (c + d)


@kernel(grain=16)
def apply_tiles(
    start: int,
    stop: int,
    rows: Tiles,
    columns: Tiles,
    pairs: TilePairs,
    weighting: Weighting,
    scale: ndarray,
    reach: ndarray | None,
    sums: ndarray,
    x: ndarray,
    width: int,
    panel: tuple,
    y: ndarray,
) -> None:
    staged, totals = on_stack(x, 512), on_stack(x, 512)
    subsets, weights = on_stack(x, 2048), on_stack(x, 32)
    size, zero = len(panel), like(0, x, panel)
    for item in range(start, stop):
        tile, column = item // (width // size), item % (width // size) * size
        origin = zero if reach is None else load(x, 32 * tile * width + column, panel)
        for i in range(32):
            store(totals, i * size, zero)

        for pair in range(pairs.cut_start[tile], pairs.cut_stop[tile]):
            column_tile = np.int64(pairs.cut[pair])
            for j in range(tile_size(columns, column_tile)):
                other = 32 * column_tile + j
                store(
                    staged,
                    j * size,
                    (load(x, other * width + column, panel) - origin) * element(scale, other),
                )
            for j in range(tile_size(columns, column_tile), 32):
                store(staged, j * size, zero)
            if weighting.kind == INDICATOR:
                _tabulate_subsets(staged, panel, subsets)
                for i in range(tile_size(rows, tile)):
                    term = _masked_sum(subsets, pair_mask(rows, tile, i, columns, pairs, pair), panel)
                    store(totals, i * size, load(totals, i * size, panel) + term)
                continue
            for i in range(tile_size(rows, tile)):
                distances, radii = measure_row(rows, tile, i, columns, column_tile)
                if bits_at_most(distances, radii):
                    weigh_row(weighting, distances, radii, weights)
                    store(
                        totals,
                        i * size,
                        load(totals, i * size, panel) + _weighted_sum(staged, weights, panel),
                    )

        base = like(origin, sums, panel)
        full = like(0, sums, panel)
        for at in range(pairs.full_start[tile], pairs.full_start[tile + 1]):
            full += (
                load(sums, pairs.full[at] * (width + 1) + column, panel) - base * sums[pairs.full[at], width]
            )
        for i in range(tile_size(rows, tile)):
            row = 32 * tile + i
            result = full + load(totals, i * size, panel)
            if reach is not None:
                own = like(load(x, row * width + column, panel), sums, panel) - base
                result = (own * reach[row] - result) * scale[row]
            store(y, row * width + column, result)
