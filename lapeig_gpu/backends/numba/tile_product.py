"""Numba twins of `kernels/tile_product.cu`."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..records import INDICATOR, TilePairs, Tiles, Weighting
from .compiler import inline, kernel
from .lanes import (
    bits_at_most,
    element,
    like,
    load,
    lowest_bit,
    multiply_add,
    on_stack,
    store,
    total,
    where_bits,
)
from .tile_edges import ROW, measure_row, pair_mask, scale_at, stage_scale, sum_weights, tile_size, weigh_row


@kernel(grain=16)
def sum_tile_rows(
    start: int,
    stop: int,
    tiles: Tiles,
    pairs: TilePairs,
    weighting: Weighting,
    scale: ndarray | None,
    as_ones: int,
    sums: ndarray,
) -> None:
    staged, weights = on_stack(sums, 32), on_stack(sums, 32)
    for tile in range(start, stop):
        full = like(0, sums, ROW)
        for at in range(pairs.full_start[tile], pairs.full_start[tile + 1]):
            full += stage_scale(tiles, np.int64(pairs.full[at]), scale, staged)
        for i in range(tile_size(tiles, tile)):
            sums[32 * tile + i] = total(full)
        for pair in range(pairs.cut_start[tile], pairs.cut_stop[tile]):
            column_tile = np.int64(pairs.cut[pair])
            scales = stage_scale(tiles, column_tile, scale, staged)
            for i in range(tile_size(tiles, tile)):
                mask = pair_mask(tiles, tile, i, tiles, pairs, pair)
                if not mask:
                    continue
                row_sum = sum_weights(tiles, tile, i, column_tile, weighting, scales, mask, weights)
                if as_ones and weighting.kind != INDICATOR:
                    row_sum = total(where_bits(scales, mask & ~bits_at_most(load(weights, 0, ROW), 0)))
                sums[32 * tile + i] += row_sum


@kernel(grain=1024)
def sum_tiles(
    start: int, stop: int, x: ndarray, scale: ndarray | None, n: int, width: tuple, sums: ndarray
) -> None:
    size = len(width)
    for tile in range(start, stop):
        totals, volume = like(0, sums, width), 0.0
        for i in range(32 * tile, min(32 * tile + 32, n)):
            totals = multiply_add(like(load(x, i * size, width), sums, width), scale_at(scale, i), totals)
            volume += scale_at(scale, i)
        store(sums, tile * (size + 1), totals)
        sums[tile, size] = volume


@inline
def _tabulate_subsets(staged: ndarray, width: tuple, subsets: ndarray) -> None:
    """The sums of all 16 subsets of each four staged rows, so that a mask takes eight lookups."""
    size = len(width)
    for group in range(8):
        a, b = load(staged, 4 * group * size, width), load(staged, (4 * group + 1) * size, width)
        c, d = load(staged, (4 * group + 2) * size, width), load(staged, (4 * group + 3) * size, width)
        at, ab = 16 * group * size, a + b
        for subset, value in enumerate((like(0, staged, width), a, b, ab)):
            store(subsets, at + subset * size, value)
        for high, value in enumerate((c, d, c + d)):
            for low, subtotal in enumerate((value, value + a, value + b, value + ab)):
                store(subsets, at + (4 * high + 4 + low) * size, subtotal)


@inline
def _masked_sum(subsets: ndarray, mask: int, width: tuple) -> Any:
    size = len(width)
    even, odd = load(subsets, (mask & 15) * size, width), load(subsets, (16 + (mask >> 4 & 15)) * size, width)
    for group in range(2, 8, 2):
        even += load(subsets, (16 * group + (mask >> 4 * group & 15)) * size, width)
        odd += load(subsets, (16 * group + 16 + (mask >> 4 * group + 4 & 15)) * size, width)
    return even + odd


@inline
def _weighted_sum(staged: ndarray, weights: ndarray, width: tuple) -> Any:
    size = len(width)
    a = b = c = d = like(0, staged, width)
    for j in range(0, 32, 4):
        a = multiply_add(load(staged, j * size, width), weights[j], a)
        b = multiply_add(load(staged, (j + 1) * size, width), weights[j + 1], b)
        c = multiply_add(load(staged, (j + 2) * size, width), weights[j + 2], c)
        d = multiply_add(load(staged, (j + 3) * size, width), weights[j + 3], d)
    return (a + b) + (c + d)


@inline
def _add_relative(
    operator: Any, tile: int, pair: int, x: ndarray, width: tuple, origin: Any, totals: ndarray
) -> None:
    """Adds the sums of K_ij scale_j (x_j - origin) over one cut pair."""
    rows, columns, pairs, weighting, scale = operator
    staged, subsets, weights = on_stack(x, 512), on_stack(x, 2048), on_stack(x, 32)
    size, column_tile = len(width), np.int64(pairs.cut[pair])
    for j in range(tile_size(columns, column_tile)):
        other = 32 * column_tile + j
        store(staged, j * size, (load(x, other * size, width) - origin) * scale_at(scale, other))
    for j in range(tile_size(columns, column_tile), 32):
        store(staged, j * size, like(0, x, width))
    if weighting.kind == INDICATOR:
        _tabulate_subsets(staged, width, subsets)
        for i in range(tile_size(rows, tile)):
            term = _masked_sum(subsets, pair_mask(rows, tile, i, columns, pairs, pair), width)
            store(totals, i * size, load(totals, i * size, width) + term)
        return
    for i in range(tile_size(rows, tile)):
        distances, radii = measure_row(rows, tile, i, columns, column_tile)
        if bits_at_most(distances, radii):
            weigh_row(weighting, distances, radii, weights)
            store(totals, i * size, load(totals, i * size, width) + _weighted_sum(staged, weights, width))


@inline
def _add_differences(operator: Any, tile: int, pair: int, x: ndarray, width: tuple, totals: ndarray) -> None:
    """Adds the sums of K_ij scale_j (x_j - x_i) over one cut pair."""
    rows, columns, pairs, weighting, scale = operator
    weights, first = on_stack(x, 32), 32 * np.int64(pairs.cut[pair])
    store(weights, 0, like(1, x, ROW))
    for i in range(tile_size(rows, tile)):
        mask = pair_mask(rows, tile, i, columns, pairs, pair)
        if mask and weighting.kind != INDICATOR:
            distances, radii = measure_row(rows, tile, i, columns, pairs.cut[pair])
            weigh_row(weighting, distances, radii, weights)
        own, term = load(x, (32 * tile + i) * len(width), width), load(totals, i * len(width), width)
        while mask:
            j = lowest_bit(mask)
            difference = load(x, (first + j) * len(width), width) - own
            term = multiply_add(difference, element(weights, j) * scale_at(scale, first + j), term)
            mask &= mask - 1
        store(totals, i * len(width), term)


@kernel(grain=16)
def apply_tiles(
    start: int,
    stop: int,
    rows: Tiles,
    columns: Tiles,
    pairs: TilePairs,
    weighting: Weighting,
    scale: ndarray | None,
    scaled_sums: ndarray | None,
    by_edge: int,
    sums: ndarray,
    x: ndarray,
    width: tuple,
    y: ndarray,
) -> None:
    operator = rows, columns, pairs, weighting, scale
    totals, size, zero = on_stack(x, 512), len(width), like(0, x, width)
    for tile in range(start, stop):
        origin = zero if scaled_sums is None or by_edge else load(x, 32 * tile * size, width)
        for i in range(32):
            store(totals, i * size, zero)
        for pair in range(pairs.cut_start[tile], pairs.cut_stop[tile]):
            if scaled_sums is not None and by_edge:
                _add_differences(operator, tile, pair, x, width, totals)
            else:
                _add_relative(operator, tile, pair, x, width, origin, totals)

        full, full_volume, base = like(0, sums, width), 0.0, like(origin, sums, width)
        for at in range(pairs.full_start[tile], pairs.full_start[tile + 1]):
            full += load(sums, pairs.full[at] * (size + 1), width)
            full_volume += element(sums, pairs.full[at] * (size + 1) + size)
        full -= base * full_volume
        for i in range(tile_size(rows, tile)):
            row = 32 * tile + i
            result = full + load(totals, i * size, width)
            if scaled_sums is not None:
                own = like(load(x, row * size, width), sums, width) - base
                result = (own * (full_volume if by_edge else scaled_sums[row]) - result) * scale_at(
                    scale, row
                )
            store(y, row * size, result)
