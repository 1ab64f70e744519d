"""Numba twins of `kernels/tile_coarsening.cu`."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..records import INDICATOR, Csr, Pieces, TilePairs, Tiles, Weighting
from .compiler import inline, kernel
from .lanes import bits_at_most, count_bits, count_bits_of, lowest_bit, on_stack, total, where_bits
from .tile_edges import ROW, measure_row, pair_mask, scale_at, stage_scale, sum_weights, tile_size, valid_bits


@inline
def _continues_clique(tiles: Tiles, tile: int, longest: int, shrink: float) -> bool:
    half = tile & -tile  # its lowest set bit
    if not tile or 2 * half > longest or 32 * (tile + half - 1) >= tiles.n:
        return False
    diameter, radius = 0.0, tiles.least_radii[tile, 0]
    for axis in range(tiles.dim):
        low = high = tiles.lows[tile, axis]
        for other in range(tile - half, tile + half):
            low, high = min(low, tiles.lows[other, axis]), max(high, tiles.highs[other, axis])
            radius = min(radius, tiles.least_radii[other, 0])
        diameter += np.float64(high - low) ** 2
    return diameter <= 0.99 * shrink * radius


@kernel(grain=256)
def split_tiles(
    start: int, stop: int, tiles: Tiles, shrink: float, longest: int, piece_bits: ndarray, counts: ndarray
) -> None:
    masks = on_stack(piece_bits, 32)
    for tile in range(start, stop):
        size = tile_size(tiles, tile)
        for i in range(size):
            distances, radii = measure_row(tiles, tile, i, tiles, tile)
            masks[i] = bits_at_most(distances, radii * shrink) & valid_bits(tiles, tile)
        unclaimed, n_pieces = valid_bits(tiles, tile), 0
        while unclaimed:  # grows a piece from the first point that has none
            n_pieces += 1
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
        counts[tile + 1] = n_pieces | n_pieces - _continues_clique(tiles, tile, longest, shrink) << 32


@kernel(grain=1024)
def list_pieces(
    start: int,
    stop: int,
    piece_bits: ndarray,
    counts: ndarray,
    n: int,
    pieces: Pieces,
    first_piece: ndarray,
    member_start: ndarray,
    members: ndarray,
) -> None:
    for tile in range(start, stop):
        aggregate, piece = divmod(counts[tile], 1 << 32)
        continues, at = counts[tile + 1] >> 32 == aggregate, 32 * tile
        pieces.start[tile] = piece
        for point in range(32 * tile, min(32 * tile + 32, n)):
            bits = np.int64(piece_bits[point])
            if 32 * tile + lowest_bit(bits) != point:
                continue
            pieces.tile[piece], pieces.bits[piece], pieces.aggregate[piece] = (
                tile,
                bits,
                aggregate - continues,
            )
            if not continues:
                first_piece[aggregate], member_start[aggregate] = piece, at
                aggregate += 1
            piece += 1
            while bits:
                members[at] = 32 * tile + lowest_bit(bits)
                at, bits = at + 1, bits & bits - 1
        if at == n:
            pieces.start[tile + 1], first_piece[aggregate], member_start[aggregate] = piece, piece, n


@inline
def _cut_weight(
    graph: Any, scale: ndarray | None, tile: int, pair: int, own_bits: int, bits: int, only_any: bool
) -> float:
    """From the rows `own_bits` to the columns `bits` of a cut pair. With `only_any`, 1 if they touch."""
    tiles, pairs, weighting = graph
    is_count = only_any or (weighting.kind == INDICATOR and scale is None)
    if is_count and pair < pairs.stored:
        return total(where_bits(count_bits_of(pairs.masks, 32 * pair, np.uint32(bits), ROW), own_bits))
    scales = stage_scale(tiles, pairs.cut[pair], scale, on_stack(weighting.table, 32))
    weights, weight = on_stack(tiles.radii, 32), 0.0
    while own_bits:
        i = lowest_bit(own_bits)
        own_bits &= own_bits - 1
        joined = pair_mask(tiles, tile, i, tiles, pairs, pair) & bits
        if is_count:
            weight += count_bits(joined)
        elif joined:
            row_sum = sum_weights(tiles, tile, i, pairs.cut[pair], weighting, scales, joined, weights)
            weight += scale_at(scale, 32 * tile + i) * row_sum
    return weight


@kernel(grain=64)
def coarsen_tiles(
    start: int,
    stop: int,
    tiles: Tiles,
    pairs: TilePairs,
    weighting: Weighting,
    scale: ndarray | None,
    pieces: Pieces,
    counting: int,
    coarse: Csr,
) -> None:
    graph, staged = (tiles, pairs, weighting), on_stack(weighting.table, 32)
    for piece in range(start, stop):
        tile, own_bits = np.int64(pieces.tile[piece]), np.int64(pieces.bits[piece])
        own_volume = total(where_bits(stage_scale(tiles, tile, scale, staged), own_bits))
        is_whole = pieces.start[tile + 1] == pieces.start[tile] + 1
        at, aggregate, weight = (0 if counting else coarse.indptr[piece]) - 1, -1, 0.0
        cut, cut_stop = pairs.cut_start[tile], pairs.cut_stop[tile]
        full, full_stop = pairs.full_start[tile], pairs.full_start[tile + 1]
        while cut < cut_stop or full < full_stop:
            is_cut = full == full_stop or (cut < cut_stop and pairs.cut[cut] < pairs.full[full])
            column_tile = np.int64(pairs.cut[cut] if is_cut else pairs.full[full])
            first, last = pieces.start[column_tile], pieces.start[column_tile + 1]
            surely_touch = not is_cut or (is_whole and last == first + 1)
            for other in range(first, last):
                bits = np.int64(pieces.bits[other])
                if not (surely_touch or _cut_weight(graph, scale, tile, cut, own_bits, bits, np.bool_(True))):
                    continue
                if pieces.aggregate[other] != aggregate:
                    at, aggregate, weight = at + 1, pieces.aggregate[other], 0.0
                if counting:
                    continue
                if is_cut:
                    weight += _cut_weight(graph, scale, tile, cut, own_bits, bits, np.bool_(False))
                else:
                    weight += own_volume * total(
                        where_bits(stage_scale(tiles, column_tile, scale, staged), bits)
                    )
                coarse.indices[at], coarse.data[at] = aggregate, weight
            cut, full = cut + is_cut, full + (not is_cut)
        if counting:
            coarse.indptr[piece + 1] = at + 1
