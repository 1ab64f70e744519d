"""Numba twins of `kernels/tile_coarsening.cu`."""

import numpy as np
from numpy import ndarray

from ..records import INDICATOR, Csr, Pieces, TilePairs, Tiles, Weighting
from .compiler import inline, kernel
from .lanes import bits_at_most, count_bits, load, lowest_bit, on_stack, total
from .tile_edges import ROW, measure_row, pair_mask, tile_size, valid_bits, weigh_row


@kernel(grain=256)
def split_tiles(
    start: int, stop: int, tiles: Tiles, shrink: float, piece_bits: ndarray, leaders: ndarray
) -> None:
    masks = on_stack(piece_bits, 32)
    for tile in range(start, stop):
        size = tile_size(tiles, tile)
        for i in range(size):
            distances, radii = measure_row(tiles, tile, i, tiles, tile)
            masks[i] = bits_at_most(distances, radii * shrink) & valid_bits(tiles, tile)
        unclaimed = valid_bits(tiles, tile)
        while unclaimed:
            before = unclaimed
            frontier = unclaimed & -unclaimed
            unclaimed ^= frontier
            while frontier:
                mask = np.int64(masks[lowest_bit(frontier)])
                frontier &= frontier - 1
                untried = mask & unclaimed
                while untried:
                    bit, other = untried & -untried, np.int64(masks[lowest_bit(untried)])
                    untried ^= bit
                    if 2 * count_bits(mask & other) >= min(count_bits(mask), count_bits(other)):
                        frontier |= bit
                        unclaimed ^= bit
            for i in range(size):
                if (before ^ unclaimed) >> i & 1:
                    piece_bits[32 * tile + i] = before ^ unclaimed
                    leaders[32 * tile + i] = 32 * tile + lowest_bit(before)


@inline
def _pair_weight(
    tiles: Tiles, tile: int, pairs: TilePairs, pair: int, weighting: Weighting, own_bits: int, bits: int
) -> float:
    weights = on_stack(tiles.radii, 32)
    weight = 0.0
    while own_bits:
        i = lowest_bit(own_bits)
        own_bits &= own_bits - 1
        if weighting.kind == INDICATOR:
            weight += count_bits(pair_mask(tiles, tile, i, tiles, pairs, pair) & bits)
            continue
        distances, radii = measure_row(tiles, tile, i, tiles, pairs.cut[pair])
        if bits_at_most(distances, radii) & bits:
            weigh_row(weighting, distances, radii, weights)
            others = 0xFFFFFFFF & ~bits
            while others:
                weights[lowest_bit(others)] = 0
                others &= others - 1
            weight += total(load(weights, 0, ROW))
    return weight


@kernel(grain=64)
def coarsen_tiles(
    start: int,
    stop: int,
    tiles: Tiles,
    pairs: TilePairs,
    weighting: Weighting,
    pieces: Pieces,
    counting: int,
    coarse: Csr,
) -> None:
    for piece in range(start, stop):
        tile, own_bits = np.int64(pieces.tile[piece]), np.int64(pieces.bits[piece])
        at, aggregate, weight = (0 if counting else coarse.indptr[piece]) - 1, -1, 0.0
        n_full = pairs.full_start[tile + 1] - pairs.full_start[tile]
        for pair in range(pairs.cut_start[tile], pairs.cut_stop[tile] + n_full):
            past_cut = pair - pairs.cut_stop[tile]
            column_tile = pairs.cut[pair] if past_cut < 0 else pairs.full[pairs.full_start[tile] + past_cut]
            for other in range(pieces.start[column_tile], pieces.start[column_tile + 1]):
                if pieces.aggregate[other] != aggregate:
                    at, aggregate, weight = at + 1, pieces.aggregate[other], 0.0
                if counting:
                    continue
                bits = np.int64(pieces.bits[other])
                if past_cut < 0:
                    weight += _pair_weight(tiles, tile, pairs, pair, weighting, own_bits, bits)
                else:
                    weight += count_bits(own_bits) * count_bits(bits)
                coarse.indices[at], coarse.data[at] = aggregate, weight
        if counting:
            coarse.indptr[piece + 1] = at + 1
