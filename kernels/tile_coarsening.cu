// The first coarse level: tiles are split into well-connected pieces, whose weights are summed.
#include "tiles.cuh"

// A warp owns a tile. Two of its points are linked when they lie within `shrink` of the squared
// radius and share half the neighbours that one of them has in the tile, so a stray edge between
// two sheets links nothing. Each point gets the bits of the piece that the links connect it to, and
// that piece's first point.
KERNEL(32) split_tiles(i64 count, Tiles tiles, double shrink, u32* piece_bits, int* leaders) {
  i64 tile = warp_index();
  if (tile >= count) return;
  u32 mask = measure_mask(tiles, tile, tiles, tile, shrink), piece = 0;
  for (int j = 0; j < 32; ++j) {
    u32 other = __shfl_sync(ALL_LANES, mask, j);
    if ((mask >> j & 1) && 2 * __popc(mask & other) >= lesser(__popc(mask), __popc(other))) piece |= 1u << j;
  }
  for (int j = 0; j < 32; ++j) {  // Warshall's closure
    u32 other = __shfl_sync(ALL_LANES, piece, j);
    if (piece >> j & 1) piece |= other;
  }
  i64 point = tile * 32 + lane_index();
  if (point < tiles.n) piece_bits[point] = piece, leaders[point] = tile * 32 + __ffs(piece) - 1;
}

// One row of the coarse matrix. Consecutive entries for the same aggregate become one.
struct CoarseRow {
  i64 at;
  int aggregate;
  double weight;

  INLINE void add(const Csr& coarse, bool writing, int next_aggregate, double next_weight) {
    if (next_aggregate != aggregate) ++at, aggregate = next_aggregate, weight = 0;
    weight += next_weight;
    if (writing && lane_index() == 0) coarse.indices[at] = aggregate, coarse.data[at] = weight;
  }
};

// The weight from the lane's row to the columns `bits` of a cut pair.
INLINE double row_weight(const Tiles& tiles, i64 tile, const TilePairs& pairs, i64 pair,
                         const Weighting& weighting, u32 bits) {
  if (weighting.kind == INDICATOR) return __popc(pair_mask(tiles, tile, tiles, pairs, pair) & bits);
  Real total = 0;
#pragma unroll 1
  for (int first = 0; first < 32; first += 8) {
    Octet octet = measure_octet(tiles, tile, tiles, pairs.cut[pair], first);
    octet.joined &= bits >> first;
    Packed<Real, 8> weights = weigh_octet<Real>(weighting, octet);
#pragma unroll
    for (int j = 0; j < 8; ++j) total += weights.at[j];
  }
  return total;
}

// A warp owns a piece, and sums its weights to the aggregates nearby. Columns come unsorted and
// may repeat. When `counting`, it leaves the row's length at indptr[piece + 1] instead.
KERNEL(32) coarsen_tiles(i64 count, Tiles tiles, TilePairs pairs, Weighting weighting, Pieces pieces,
                         i64 counting, Csr coarse) {
  i64 piece = warp_index();
  if (piece >= count) return;
  i64 tile = pieces.tile[piece];
  u32 own_bits = pieces.bits[piece];
  CoarseRow row = {(counting ? 0 : coarse.indptr[piece]) - 1, -1, 0};
  for (i64 pair = pairs.cut_start[tile]; pair < pairs.cut_stop[tile]; ++pair)
    for (i64 other = pieces.start[pairs.cut[pair]]; other < pieces.start[pairs.cut[pair] + 1]; ++other) {
      double weight = 0;
      if (!counting) {
        weight = row_weight(tiles, tile, pairs, pair, weighting, pieces.bits[other]);
        weight = warp_sum(own_bits >> lane_index() & 1 ? weight : 0);
      }
      row.add(coarse, !counting, pieces.aggregate[other], weight);
    }
  for (i64 at = pairs.full_start[tile]; at < pairs.full_start[tile + 1]; ++at)
    for (i64 other = pieces.start[pairs.full[at]]; other < pieces.start[pairs.full[at] + 1]; ++other)
      row.add(coarse, !counting, pieces.aggregate[other], __popc(own_bits) * __popc(pieces.bits[other]));
  if (counting && lane_index() == 0) coarse.indptr[piece + 1] = row.at + 1;
}
