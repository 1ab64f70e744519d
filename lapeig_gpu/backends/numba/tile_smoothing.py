"""Numba twin of `kernels/tile_smoothing.cu`."""

import numpy as np
from numpy import ndarray

from ..records import Jacobi, Pieces, TilePairs, Tiles
from .compiler import inline, kernel
from .lanes import count_bits, count_bits_of, element, like, load, multiply_add, on_stack, store
from .tile_edges import ROW, measure_mask, tile_size

_BATCH = 64  # pieces whose counts are gathered before they are multiplied


@inline
def _add_batch(counts: ndarray, values: ndarray, size: int, width: tuple, totals: ndarray) -> None:
    """totals[row] += counts[piece][row] * values[piece] over `size` pieces, for eight rows at a time."""
    for first in range(0, 32, 8):
        a = b = c = d = e = f = g = h = like(0, values, width)
        for piece in range(size):
            value, at = load(values, piece * len(width), width), 32 * piece + first
            a = multiply_add(value, element(counts, at), a)
            b = multiply_add(value, element(counts, at + 1), b)
            c = multiply_add(value, element(counts, at + 2), c)
            d = multiply_add(value, element(counts, at + 3), d)
            e = multiply_add(value, element(counts, at + 4), e)
            f = multiply_add(value, element(counts, at + 5), f)
            g = multiply_add(value, element(counts, at + 6), g)
            h = multiply_add(value, element(counts, at + 7), h)
        for offset, sums in enumerate((a, b, c, d, e, f, g, h)):
            at = (first + offset) * len(width)
            store(totals, at, load(totals, at, width) + sums)


@kernel(grain=32)
def prolong_and_smooth(
    start: int,
    stop: int,
    tiles: Tiles,
    pairs: TilePairs,
    stored: tuple,
    pieces: Pieces,
    neighbours: ndarray,
    enough_full: int,
    jacobi: Jacobi,
    e: ndarray,
    width: tuple,
    rhs: ndarray,
) -> None:
    totals, counts, values = on_stack(e, 512), on_stack(e, 2048), on_stack(e, 1024)
    measured, size = on_stack(pairs.masks, 32), len(width)
    for tile in range(start, stop):
        full, n_full = like(0, e, width), pairs.full_start[tile + 1] - pairs.full_start[tile]
        only_full = n_full >= enough_full
        for at in range(pairs.full_start[tile], pairs.full_start[tile + 1]):
            for piece in range(pieces.start[pairs.full[at]], pieces.start[pairs.full[at] + 1]):
                value = load(e, pieces.aggregate[piece] * size, width)
                full = multiply_add(value, count_bits(np.int64(pieces.bits[piece])), full)
        for i in range(32):
            store(totals, i * size, full)

        gathered = 0
        for pair in range(pairs.cut_start[tile], 0 if only_full else pairs.cut_stop[tile]):
            column_tile = pairs.cut[pair]
            masks, first = (pairs.masks, 32 * pair) if pair < pairs.stored else (measured, 0)
            for i in range(0 if pair < pairs.stored else 32):
                measured[i] = measure_mask(tiles, tile, i, tiles, column_tile)
            for piece in range(pieces.start[column_tile], pieces.start[column_tile + 1]):
                store(counts, 32 * gathered, count_bits_of(masks, first, pieces.bits[piece], ROW))
                store(values, gathered * size, load(e, pieces.aggregate[piece] * size, width))
                gathered += 1
                if gathered == _BATCH:
                    _add_batch(counts, values, gathered, width, totals)
                    gathered = 0
        _add_batch(counts, values, gathered, width, totals)

        for i in range(tile_size(tiles, tile)):
            row = 32 * tile + i
            share = jacobi.diagonal[row] / rhs.dtype.type(32 * n_full if only_full else neighbours[row])
            swept = multiply_add(load(totals, i * size, width), share, load(rhs, row * size, width))
            store(rhs, row * size, swept * jacobi.steps[row])
