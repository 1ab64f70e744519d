// The cycle's one sweep on the points, which needs no product.
#include "tiles.cuh"

// rhs_i = steps_i (rhs_i + diagonal_i * the mean of e over i's neighbours), in place, for
// e[aggregate][WIDTH]. That is constant on each piece, so a mask counts only by its bits in the piece.
// A tile with `enough_full` full pairs takes the mean over those alone, and so needs no masks.
// A warp owns a tile, and a lane four rows by four columns.
KERNEL(32) prolong_and_smooth(i64 count, Tiles tiles, TilePairs pairs, Constant stored, Pieces pieces,
                              const int* neighbours, i64 enough_full, Jacobi jacobi, const Value* e,
                              Constant width, Value* rhs) {
  i64 tile = warp_index();
  if (tile >= count) return;
  int lane = lane_index(), g = lane / 4, q = lane % 4;
  i64 n_full = pairs.full_start[tile + 1] - pairs.full_start[tile];
  bool only_full = n_full >= enough_full;
  Four totals[4] = {}, full = {};
  auto add = [&](const Packed<u32, 4>& masks, u32 bits, i64 aggregate) {
    Four value = load<4>(e + aggregate * WIDTH + 4 * q);
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      // The count becomes a float by way of 2^23 + count, which is faster than a conversion.
      float joined = __uint_as_float(__popc(masks.at[r] & bits) | 0x4b000000) - 8388608.f;
#pragma unroll
      for (int v = 0; v < 4; ++v) totals[r].at[v] += joined * value.at[v];
    }
  };
  // Lanes look up the first pieces of 32 pairs at once. The few tiles with more pieces go again.
  for (i64 first = pairs.cut_start[tile], stop = only_full ? 0 : pairs.cut_stop[tile]; first < stop; first += 32) {
    int size = lesser(stop - first, 32ll), column = pairs.cut[first + lesser(lane, size - 1)];
    i64 piece = pieces.start[column];
    u32 bits = pieces.bits[piece], split = __ballot_sync(ALL_LANES, lane < size && pieces.start[column + 1] > piece + 1);
    int aggregate = pieces.aggregate[piece];
#pragma unroll 4
    for (int k = 0; k < size; ++k) {
      Packed<u32, 4> masks = four_masks(tiles, tile, pairs, first + k);
      u32 piece_bits = __shfl_sync(ALL_LANES, bits, k);
      add(masks, piece_bits, __shfl_sync(ALL_LANES, aggregate, k));
    }
    for (; split; split &= split - 1) {
      i64 pair = first + __ffs(split) - 1;
      Packed<u32, 4> masks = four_masks(tiles, tile, pairs, pair);
      for (i64 other = pieces.start[pairs.cut[pair]] + 1; other < pieces.start[pairs.cut[pair] + 1]; ++other)
        add(masks, pieces.bits[other], pieces.aggregate[other]);
    }
  }
  for (i64 at = pairs.full_start[tile] + g; at < pairs.full_start[tile + 1]; at += 8)
    for (i64 other = pieces.start[pairs.full[at]]; other < pieces.start[pairs.full[at] + 1]; ++other) {
      Four value = load<4>(e + pieces.aggregate[other] * (i64)WIDTH + 4 * q);
      for (int v = 0; v < 4; ++v) full.at[v] += __popc(pieces.bits[other]) * value.at[v];
    }
  for (int v = 0; v < 4; ++v) full.at[v] = warp_sum(full.at[v], 4);
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    i64 row = tile * 32 + 4 * g + r;
    if (row >= tiles.n) continue;
    Four own = load<4>(rhs + row * WIDTH + 4 * q);
    Value share = jacobi.diagonal[row] / (only_full ? 32 * n_full : neighbours[row]);
#pragma unroll
    for (int v = 0; v < 4; ++v) own.at[v] = jacobi.steps[row] * (own.at[v] + share * (totals[r].at[v] + full.at[v]));
    store(rhs + row * WIDTH + 4 * q, own);
  }
}
