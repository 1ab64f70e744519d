"""Numba twins of `kernels/tile_product.cu`."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..records import INDICATOR, TilePairs, Tiles, Weighting
from .compiler import inline, kernel
from .lanes import bits_at_most, element, like, load, lowest_bit, multiply_add, on_stack, store
from .tile_edges import ROW, measure_row, pair_mask, tile_size, weigh_row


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


@inline
def _add_relative(
    operator: Any, tile: int, pair: int, x: ndarray, column: int, panel: tuple, origin: Any, totals: ndarray
) -> None:
    """Adds the sums of K_ij scale_j (x_j - origin) over one cut pair."""
    rows, columns, pairs, weighting, scale = operator
    staged, subsets, weights = on_stack(x, 512), on_stack(x, 2048), on_stack(x, 32)
    size, column_tile = len(panel), np.int64(pairs.cut[pair])
    for j in range(tile_size(columns, column_tile)):
        other = 32 * column_tile + j
        store(
            staged, j * size, (load(x, other * x.shape[1] + column, panel) - origin) * element(scale, other)
        )
    for j in range(tile_size(columns, column_tile), 32):
        store(staged, j * size, like(0, x, panel))
    if weighting.kind == INDICATOR:
        _tabulate_subsets(staged, panel, subsets)
        for i in range(tile_size(rows, tile)):
            term = _masked_sum(subsets, pair_mask(rows, tile, i, columns, pairs, pair), panel)
            store(totals, i * size, load(totals, i * size, panel) + term)
        return
    for i in range(tile_size(rows, tile)):
        distances, radii = measure_row(rows, tile, i, columns, column_tile)
        if bits_at_most(distances, radii):
            weigh_row(weighting, distances, radii, weights)
            store(totals, i * size, load(totals, i * size, panel) + _weighted_sum(staged, weights, panel))


@inline
def _add_differences(
    operator: Any, tile: int, pair: int, x: ndarray, column: int, panel: tuple, totals: ndarray
) -> None:
    """Adds the sums of K_ij scale_j (x_j - x_i) over one cut pair."""
    rows, columns, pairs, weighting, scale = operator
    weights, first = on_stack(x, 32), 32 * np.int64(pairs.cut[pair])
    store(weights, 0, like(1, x, ROW))
    for i in range(tile_size(rows, tile)):
        mask = pair_mask(rows, tile, i, columns, pairs, pair)
        if mask and weighting.kind != INDICATOR:
            distances, radii = measure_row(rows, tile, i, columns, pairs.cut[pair])
            weigh_row(weighting, distances, radii, weights)
        own, term = load(x, (32 * tile + i) * x.shape[1] + column, panel), load(totals, i * len(panel), panel)
        while mask:
            j = lowest_bit(mask)
            difference = load(x, (first + j) * x.shape[1] + column, panel) - own
            term = multiply_add(difference, element(weights, j) * element(scale, first + j), term)
            mask &= mask - 1
        store(totals, i * len(panel), term)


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
    by_edge: int,
    sums: ndarray,
    x: ndarray,
    width: int,
    panel: tuple,
    y: ndarray,
) -> None:
    operator = rows, columns, pairs, weighting, scale
    totals, size, zero = on_stack(x, 512), len(panel), like(0, x, panel)
    for item in range(start, stop):
        tile, column = item // (width // size), item % (width // size) * size
        origin = zero if reach is None or by_edge else load(x, 32 * tile * width + column, panel)
        for i in range(32):
            store(totals, i * size, zero)
        for pair in range(pairs.cut_start[tile], pairs.cut_stop[tile]):
            if reach is not None and by_edge:
                _add_differences(operator, tile, pair, x, column, panel, totals)
            else:
                _add_relative(operator, tile, pair, x, column, panel, origin, totals)

        full, full_reach, base = like(0, sums, panel), 0.0, like(origin, sums, panel)
        for at in range(pairs.full_start[tile], pairs.full_start[tile + 1]):
            full += load(sums, pairs.full[at] * (width + 1) + column, panel)
            full_reach += element(sums, pairs.full[at] * (width + 1) + width)
        full -= base * full_reach
        for i in range(tile_size(rows, tile)):
            row = 32 * tile + i
            result = full + load(totals, i * size, panel)
            if reach is not None:
                own = like(load(x, row * width + column, panel), sums, panel) - base
                result = (own * (full_reach if by_edge else reach[row]) - result) * scale[row]
            store(y, row * width + column, result)
