"""Numba twins of `kernels/tile_search.cu`."""

from numpy import ndarray

from ..records import TABLE, Csr, TilePairs, Tiles, Weighting
from .compiler import inline, kernel
from .lanes import (
    bits_at_most,
    count_bits,
    element,
    like,
    load,
    lowest_bit,
    maximum,
    minimum,
    on_stack,
    put,
    store,
)
from .tile_edges import ROW, measure_mask, measure_row, tile_size, valid_bits, weigh_row


@inline
def _boxes_touch(rows: Tiles, tile: int, columns: Tiles, node: int) -> bool:
    nearest = zero = rows.lows.dtype.type(0)
    for axis in range(rows.dim):
        before = rows.lows[tile, axis] - columns.highs[node, axis]
        gap = max(zero, max(before, columns.lows[node, axis] - rows.highs[tile, axis]))
        nearest += gap * gap
    return nearest <= max(rows.greatest_radii[tile, 0], columns.greatest_radii[node, 0])


@inline
def _boxes_joined(rows: Tiles, tile: int, columns: Tiles, node: int) -> bool:
    farthest = rows.lows.dtype.type(0)
    for axis in range(rows.dim):
        ahead = rows.highs[tile, axis] - columns.lows[node, axis]
        span = max(ahead, columns.highs[node, axis] - rows.lows[tile, axis])
        farthest += span * span
    return farthest <= max(rows.least_radii[tile, 0], columns.least_radii[node, 0])


@inline
def _rows_near_box(rows: Tiles, tile: int, columns: Tiles, column_tile: int) -> int:
    """A bit for each row that the column tile's box comes within a radius of. The others have no edge."""
    nearest = like(0, rows.lows, ROW)
    for axis in range(rows.dim):
        own, other = load(rows.coordinates, 32 * (tile * rows.dim + axis), ROW), column_tile * rows.dim + axis
        gap = own - minimum(maximum(own, element(columns.lows, other)), element(columns.highs, other))
        nearest += gap * gap
    radii = maximum(load(rows.radii, 32 * tile, ROW), element(columns.greatest_radii, column_tile))
    return bits_at_most(nearest, radii) & valid_bits(rows, tile)


@kernel(grain=128)
def list_tiles(
    start: int, stop: int, rows: Tiles, columns: Tiles, find_full: int, counting: int, pairs: TilePairs
) -> None:
    leaves = (columns.n + 31) // 32
    branches = (leaves + 31) // 32
    for tile in range(start, stop):
        cut_at, full_at = (0, 0) if counting else (pairs.cut_start[tile], pairs.full_start[tile])
        for root in range((branches + 31) // 32):
            if not _boxes_touch(rows, tile, columns, leaves + branches + root):
                continue
            for branch in range(32 * root, min(32 * root + 32, branches)):
                if not _boxes_touch(rows, tile, columns, leaves + branch):
                    continue
                for leaf in range(32 * branch, min(32 * branch + 32, leaves)):
                    if not _boxes_touch(rows, tile, columns, leaf):
                        continue
                    if find_full and leaf < columns.n // 32 and _boxes_joined(rows, tile, columns, leaf):
                        if not counting:
                            pairs.full[full_at] = leaf
                        full_at += 1
                    else:
                        if not counting:
                            pairs.cut[cut_at] = leaf
                        cut_at += 1
        if counting:
            pairs.cut_start[tile + 1], pairs.full_start[tile + 1] = cut_at, full_at


@kernel(grain=16)
def mask_tiles(
    start: int,
    stop: int,
    rows: Tiles,
    columns: Tiles,
    weighting: Weighting,
    pairs: TilePairs,
    counts: ndarray,
) -> None:
    weights, masks, totals = on_stack(weighting.table, 32), on_stack(pairs.masks, 32), on_stack(counts, 32)
    for tile in range(start, stop):
        kept = pairs.cut_start[tile]
        for i in range(32):
            totals[i] = 32 * (pairs.full_start[tile + 1] - pairs.full_start[tile])
        for pair in range(pairs.cut_start[tile], pairs.cut_start[tile + 1]):
            column_tile, seen = pairs.cut[pair], 0
            for i in range(32):
                masks[i] = 0
            near_rows = _rows_near_box(rows, tile, columns, column_tile)
            while near_rows:
                i = lowest_bit(near_rows)
                near_rows &= near_rows - 1
                mask = measure_mask(rows, tile, i, columns, column_tile)
                put(masks, i, mask)
                seen |= mask
            if seen and weighting.kind == TABLE:
                seen = 0
                for i in range(tile_size(rows, tile)):
                    if masks[i]:
                        distances, radii = measure_row(rows, tile, i, columns, column_tile)
                        weigh_row(weighting, distances, radii, weights)
                        masks[i] &= ~bits_at_most(load(weights, 0, ROW), 0)
                        seen |= masks[i]
            if not seen:
                continue
            for i in range(32):
                totals[i] += count_bits(masks[i])
            if kept < pairs.stored:
                for i in range(32):
                    put(pairs.masks, 32 * kept + i, masks[i])
            pairs.cut[kept] = column_tile
            kept += 1
        pairs.cut_stop[tile] = kept
        for i in range(tile_size(rows, tile)):
            counts[32 * tile + i] = totals[i]


@kernel(grain=16)
def fill_tile_rows(start: int, stop: int, rows: Tiles, columns: Tiles, pairs: TilePairs, edges: Csr) -> None:
    measured = on_stack(edges.data, 32)
    for tile in range(start, stop):
        for i in range(tile_size(rows, tile)):
            at = edges.indptr[32 * tile + i]
            for pair in range(pairs.cut_start[tile], pairs.cut_stop[tile]):
                distances, radii = measure_row(rows, tile, i, columns, pairs.cut[pair])
                store(measured, 0, distances)
                mask = bits_at_most(distances, radii) & valid_bits(columns, pairs.cut[pair])
                while mask:
                    j = lowest_bit(mask)
                    edges.indices[at], edges.data[at] = 32 * pairs.cut[pair] + j, measured[j]
                    mask &= mask - 1
                    at += 1
