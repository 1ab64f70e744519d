// The tile graph times a block of vectors, for any kernel and precision.
#include "tiles.cuh"

// sums[tile][width + 1] gets each tile's column sums of scale * x[n][width], then its sum of the
// scale alone. Sixteen threads own a tile.
KERNEL(16) sum_tiles(i64 count, const Value* x, const double* scale, i64 n, i64 width, Constant panel,
                     double* sums) {
  i64 tile = thread_index() / 16;
  if (tile >= count) return;
  for (i64 column = thread_index() % 16; column <= width; column += 16) {
    double total = 0;
    for (i64 i = tile * 32; i < lesser(tile * 32 + 32, n); ++i)
      total += scale[i] * (column < width ? x[i * width + column] : 1);
    sums[tile * (width + 1) + column] = total;
  }
}

// Adds eight weighted rows of values to the totals, each less `own` if DIFFERENCES.
template <bool DIFFERENCES>
INLINE void add_octet(Packed<Value, PANEL>& totals, const Packed<Value, 8>& weights, const Value* scales,
                      const Packed<Value, PANEL>* staged, const Packed<Value, PANEL>& own) {
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    Packed<Value, PANEL> values = staged[j];
    Value weight = weights.at[j] * scales[j];
#pragma unroll
    for (int v = 0; v < PANEL; ++v) totals.at[v] += weight * (DIFFERENCES ? values.at[v] - own.at[v] : values.at[v]);
  }
}

// With `reach` = K scale, y_i = scale_i * sum_j K_ij scale_j (x_i - x_j): the Laplacian.
// With no `reach`, y_i = sum_j K_ij scale_j x_j, and the rows may be other points than the columns.
// A warp owns a row tile and a panel.
//
// So that smooth vectors lose no digits, the Laplacian takes values relative to the tile's first
// row. That fails where they jump within a tile, so `by_edge` subtracts along each edge instead.
KERNEL(32) apply_tiles(i64 count, Tiles rows, Tiles columns, TilePairs pairs, Weighting weighting,
                       const double* scale, const double* reach, i64 by_edge, const double* sums,
                       const Value* x, i64 width, Constant panel, Value* y) {
  __shared__ Packed<Value, PANEL> shared_values[WARPS_PER_BLOCK][32];
  __shared__ Value shared_scales[WARPS_PER_BLOCK][32];
  if (warp_index() >= count) return;
  Packed<Value, PANEL>* staged = shared_values[threadIdx.x / 32];
  Value* scales = shared_scales[threadIdx.x / 32];
  i64 tile = warp_index() / (width / PANEL), first_column = warp_index() % (width / PANEL) * PANEL;
  i64 column = first_column + lane_index() % PANEL, row = lesser(tile * 32 + lane_index(), rows.n - 1);
  Value origin = reach && !by_edge ? x[tile * 32 * width + column] : 0;
  Packed<Value, PANEL> own = {}, totals = {};
  if (reach) own = load<PANEL>(x + row * width + first_column);

  for (i64 pair = pairs.cut_start[tile]; pair < pairs.cut_stop[tile]; ++pair) {
    i64 column_tile = pairs.cut[pair];
    __syncwarp();
    scales[lane_index()] = scale[lesser(column_tile * 32 + lane_index(), columns.n - 1)];
    for (int j = lane_index() / PANEL; j < 32; j += 32 / PANEL)
      staged[j].at[lane_index() % PANEL] = x[lesser(column_tile * 32 + j, columns.n - 1) * width + column] - origin;
    __syncwarp();
    u32 mask = weighting.kind == INDICATOR ? pair_mask(rows, tile, columns, pairs, pair) : 0;
#pragma unroll 1
    for (int first = 0; first < 32; first += 8) {
      Octet octet = {};
      if (weighting.kind == INDICATOR) octet.joined = mask >> first;
      else octet = measure_octet(rows, tile, columns, column_tile, first);
      Packed<Value, 8> weights = weigh_octet<Value>(weighting, octet);
      if (by_edge) add_octet<true>(totals, weights, scales + first, staged + first, own);
      else add_octet<false>(totals, weights, scales + first, staged + first, own);
    }
  }

  double full_reach = sum_full_tiles(pairs, tile, sums + width, width + 1);
  double full = sum_full_tiles(pairs, tile, sums + column, width + 1) - origin * full_reach;
#pragma unroll
  for (int v = 0; v < PANEL; ++v) {
    double total = totals.at[v] + __shfl_sync(ALL_LANES, full, v), base = __shfl_sync(ALL_LANES, origin, v);
    if (reach) total = scale[row] * ((by_edge ? full_reach : reach[row]) * (own.at[v] - base) - total);
    if (tile * 32 + lane_index() < rows.n) y[row * width + first_column + v] = total;
  }
}
