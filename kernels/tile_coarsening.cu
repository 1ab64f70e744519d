// The first coarse level: tiles are split into well-connected pieces, whose weights are summed.
#define VALUE double
#include "tiles.cuh"

// Whether the tile starts the second half of an aligned run of at most `longest` tiles, all of whose
// points are joined. Such a run becomes one aggregate.
INLINE bool continues_clique(const Tiles& tiles, i64 tile, i64 longest, double shrink) {
  i64 half = tile & -tile;  // its lowest set bit
  if (!tile || 2 * half > longest || 32 * (tile + half - 1) >= tiles.n) return false;
  double diameter = 0, radius = tiles.least_radii[tile];
  for (i64 other = tile - half; other < tile + half; ++other) radius = lesser(radius, (double)tiles.least_radii[other]);
  for (i64 axis = 0; axis < tiles.dim; ++axis) {
    Real low = tiles.lows[tile * tiles.dim + axis], high = low;
    for (i64 at = (tile - half) * tiles.dim + axis; at < (tile + half) * tiles.dim; at += tiles.dim)
      low = lesser(low, tiles.lows[at]), high = greater(high, tiles.highs[at]);
    diameter += (double)(high - low) * (high - low);
  }
  return diameter <= 0.99 * shrink * radius;
}

// A warp owns a tile. Two of its points are linked when they lie within `shrink` of the squared
// radius and share half the neighbours that one of them has in the tile, so a stray edge between
// two sheets links nothing. Each point gets the bits of the piece that the links connect it to.
// counts[tile + 1] gets the tile's pieces, and 32 bits higher the aggregates that start in it.
KERNEL(32) split_tiles(i64 count, Tiles tiles, double shrink, i64 longest, u32* piece_bits, i64* counts) {
  i64 tile = warp_index(), point = thread_index();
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
  if (point < tiles.n) piece_bits[point] = piece;
  i64 pieces = __popc(__ballot_sync(ALL_LANES, point < tiles.n && __ffs(piece) - 1 == lane_index()));
  if (lane_index() == 0) counts[tile + 1] = pieces | pieces - continues_clique(tiles, tile, longest, shrink) << 32;
}

// Lists the pieces, given the running sums of those counts. Each aggregate gets its first piece, and its
// points as a row of members[member_start[aggregate]...]. A warp owns a tile.
KERNEL(32) list_pieces(i64 count, const u32* piece_bits, const i64* counts, i64 n, Pieces pieces, i64* first_piece,
                       i64* member_start, int* members) {
  i64 tile = warp_index(), point = thread_index();
  if (tile >= count) return;
  u32 bits = point < n ? piece_bits[point] : 0;
  int leader = __ffs(bits) - 1, rank = 0, offset = 0;  // the pieces before its own, and their points
  for (u32 leaders = __ballot_sync(ALL_LANES, leader == lane_index()); leaders; leaders &= leaders - 1) {
    int size = __shfl_sync(ALL_LANES, __popc(bits), __ffs(leaders) - 1);
    if (__ffs(leaders) - 1 < leader) ++rank, offset += size;
  }
  if (point >= n) return;
  members[32 * tile + offset + lanes_before(bits)] = point;
  i64 piece = (u32)counts[tile] + rank, aggregates = counts[tile + 1] >> 32;
  bool continues = aggregates == counts[tile] >> 32;
  if (leader == lane_index()) {
    i64 aggregate = (counts[tile] >> 32) + rank - continues;
    pieces.tile[piece] = tile, pieces.bits[piece] = bits, pieces.aggregate[piece] = aggregate;
    if (!continues) first_piece[aggregate] = piece, member_start[aggregate] = 32 * tile + offset;
  }
  if (lane_index() == 0) pieces.start[tile] = piece;
  if (point == n - 1) pieces.start[count] = first_piece[aggregates] = (u32)counts[count], member_start[aggregates] = n;
}

INLINE bool is_whole(const Pieces& pieces, i64 tile) { return pieces.start[tile + 1] == pieces.start[tile] + 1; }

// The sum of the scale over some points of a tile, or their number where there is none.
INLINE double volume_of(const double* scale, i64 tile, u32 bits) {
  return scale ? warp_sum(bits >> lane_index() & 1 ? scale[32 * tile + lane_index()] : 0) : __popc(bits);
}

// A warp owns a piece, and sums scale_i K_ij scale_j to each aggregate that it touches, in ascending order.
// `scale` may be missing. When `counting`, it leaves the row's length at indptr[piece + 1] instead.
KERNEL(32) coarsen_tiles(i64 count, Tiles tiles, TilePairs pairs, Weighting weighting, const double* scale,
                         Pieces pieces, i64 counting, Csr coarse) {
  i64 piece = warp_index();
  if (piece >= count) return;
  i64 tile = pieces.tile[piece], cut = pairs.cut_start[tile], full = pairs.full_start[tile];
  i64 at = (counting ? 0 : coarse.indptr[piece]) - 1;
  u32 own_bits = pieces.bits[piece];
  bool is_own = own_bits >> lane_index() & 1;
  double own_scale = is_own && scale ? scale[32 * tile + lane_index()] : is_own;
  double own_volume = volume_of(scale, tile, own_bits), weight = 0;
  int aggregate = -1;
  // Both lists of tiles ascend, so they are merged.
  while (cut < pairs.cut_stop[tile] || full < pairs.full_start[tile + 1]) {
    bool is_cut = full == pairs.full_start[tile + 1] || (cut < pairs.cut_stop[tile] && pairs.cut[cut] < pairs.full[full]);
    i64 column_tile = is_cut ? pairs.cut[cut] : pairs.full[full];
    bool surely_touch = !is_cut || (is_whole(pieces, tile) && is_whole(pieces, column_tile));
    u32 mask = is_cut && !(counting && surely_touch) ? pair_mask(tiles, tile, tiles, pairs, cut) : 0;
    for (i64 other = pieces.start[column_tile]; other < pieces.start[column_tile + 1]; ++other) {
      u32 joined = is_own ? mask & pieces.bits[other] : 0;
      if (!surely_touch && !__any_sync(ALL_LANES, joined != 0)) continue;
      if (pieces.aggregate[other] != aggregate) ++at, aggregate = pieces.aggregate[other], weight = 0;
      if (counting) continue;
      if (is_cut) weight += warp_sum(own_scale * sum_weights<float>(tiles, tile, column_tile, weighting, scale, joined));
      else weight += own_volume * volume_of(scale, column_tile, pieces.bits[other]);
      if (lane_index() == 0) coarse.indices[at] = aggregate, coarse.data[at] = weight;
    }
    cut += is_cut, full += !is_cut;
  }
  if (counting && lane_index() == 0) coarse.indptr[piece + 1] = at + 1;
}
