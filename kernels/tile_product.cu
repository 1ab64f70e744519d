// The tile graph times a panel, for any kernel and precision.
#include "tiles.cuh"

// sums = K scale, or with `as_ones` the sum of the scale over each point's neighbours. `scale` may be
// missing. A warp owns a tile.
KERNEL(32) sum_tile_rows(i64 count, Tiles tiles, TilePairs pairs, Weighting weighting, const double* scale,
                         i64 as_ones, double* sums) {
  i64 tile = warp_index();
  if (tile >= count) return;
  double total = 0;
  for (i64 at = pairs.full_start[tile]; at < pairs.full_start[tile + 1]; ++at)
    total += scale ? scale[32ll * pairs.full[at] + lane_index()] : 1;
  total = warp_sum(total);
  for (i64 pair = pairs.cut_start[tile]; pair < pairs.cut_stop[tile]; ++pair) {
    u32 mask = pair_mask(tiles, tile, tiles, pairs, pair);
    total += sum_weights<double>(tiles, tile, pairs.cut[pair], weighting, scale, mask, as_ones);
  }
  if (thread_index() < tiles.n) sums[thread_index()] = total;
}

// sums[tile][WIDTH + 1] gets each tile's column sums of scale * x, then its sum of the scale alone.
// Sixteen threads own a tile.
KERNEL(16) sum_tiles(i64 count, const Value* x, const double* scale, i64 n, Constant width, double* sums) {
  i64 tile = thread_index() / 16;
  if (tile >= count) return;
  for (int column = thread_index() % 16; column <= WIDTH; column += 16) {
    double total = 0;
    for (i64 i = tile * 32; i < lesser(tile * 32 + 32, n); ++i)
      total += (scale ? scale[i] : 1) * (column < WIDTH ? x[i * WIDTH + column] : 1);
    sums[tile * (WIDTH + 1) + column] = total;
  }
}

// Adds eight weighted rows of values to the totals, each less `own` if DIFFERENCES.
template <bool DIFFERENCES>
INLINE void add_octet(Packed<Value, WIDTH>& totals, const Packed<Value, 8>& weights, const Value* scales,
                      const Packed<Value, WIDTH>* staged, const Packed<Value, WIDTH>& own) {
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    Packed<Value, WIDTH> values = staged[j];
    Value weight = weights.at[j] * scales[j];
#pragma unroll
    for (int v = 0; v < WIDTH; ++v) totals.at[v] += weight * (DIFFERENCES ? values.at[v] - own.at[v] : values.at[v]);
  }
}

// With `scaled_sums` = K scale, y_i = scale_i * sum_j K_ij scale_j (x_i - x_j): the Laplacian.
// With no `scaled_sums`, y_i = sum_j K_ij scale_j x_j, and the rows may be other points than the columns.
// `scale` may be missing. A warp owns a row tile.
//
// So that smooth vectors lose no digits, the Laplacian takes values relative to the tile's first
// row. That fails where they jump within a tile, so `by_edge` subtracts along each edge instead.
KERNEL(32) apply_tiles(i64 count, Tiles rows, Tiles columns, TilePairs pairs, Weighting weighting,
                       const double* scale, const double* scaled_sums, i64 by_edge, const double* sums,
                       const Value* x, Constant width, Value* y) {
  __shared__ Packed<Value, WIDTH> shared_values[WARPS_PER_BLOCK][32];
  __shared__ Value shared_scales[WARPS_PER_BLOCK][32];
  if (warp_index() >= count) return;
  Packed<Value, WIDTH>* staged = shared_values[threadIdx.x / 32];
  Value* scales = shared_scales[threadIdx.x / 32];
  i64 tile = warp_index(), column = lane_index() % WIDTH, row = lesser(tile * 32 + lane_index(), rows.n - 1);
  Value origin = scaled_sums && !by_edge ? x[tile * 32 * WIDTH + column] : 0;
  Packed<Value, WIDTH> own = {}, totals = {};
  if (scaled_sums) own = load<WIDTH>(x + row * WIDTH);

  for (i64 pair = pairs.cut_start[tile]; pair < pairs.cut_stop[tile]; ++pair) {
    i64 column_tile = pairs.cut[pair];
    __syncwarp();
    scales[lane_index()] = scale ? scale[lesser(column_tile * 32 + lane_index(), columns.n - 1)] : 1;
    for (int j = lane_index() / WIDTH; j < 32; j += 32 / WIDTH)
      staged[j].at[lane_index() % WIDTH] = x[lesser(column_tile * 32 + j, columns.n - 1) * WIDTH + column] - origin;
    __syncwarp();
    u32 mask = weighting.kind == INDICATOR ? pair_mask(rows, tile, columns, pairs, pair) : ALL_LANES;
#pragma unroll 1
    for (int first = 0; first < 32; first += 8) {
      Packed<Value, 8> weights = measure_weights<Value>(rows, tile, columns, column_tile, first, weighting, mask >> first);
      if (by_edge) add_octet<true>(totals, weights, scales + first, staged + first, own);
      else add_octet<false>(totals, weights, scales + first, staged + first, own);
    }
  }

  double full_volume = sum_full_tiles(pairs, tile, sums + WIDTH, WIDTH + 1);
  double full = sum_full_tiles(pairs, tile, sums + column, WIDTH + 1) - origin * full_volume;
#pragma unroll
  for (int v = 0; v < WIDTH; ++v) {
    double total = totals.at[v] + __shfl_sync(ALL_LANES, full, v), base = __shfl_sync(ALL_LANES, origin, v);
    if (scaled_sums) total = (scale ? scale[row] : 1) * ((by_edge ? full_volume : scaled_sums[row]) * (own.at[v] - base) - total);
    if (tile * 32 + lane_index() < rows.n) y[row * WIDTH + v] = total;
  }
}
