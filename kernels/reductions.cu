// Reductions of a whole array. CuPy's own take seconds each to compile.
#include "common.cuh"

// A warp owns every `count`-th run of 32 values, and leaves their least, greatest and sum in
// partial[warp][3]. The sum is NaN if any value is.
KERNEL(32) summarize(i64 count, const Number* values, i64 n, double* partial) {
  if (warp_index() >= count) return;
  double least = values[0], greatest = least, total = 0;
#pragma unroll 4
  for (i64 at = thread_index(); at < n; at += 32 * count) {
    double value = values[at];
    least = lesser(least, value), greatest = greater(greatest, value), total += value;
  }
  least = warp_min(least), greatest = warp_max(greatest), total = warp_sum(total);
  double* own = partial + 3 * warp_index();
  if (lane_index() == 0) own[0] = least, own[1] = greatest, own[2] = total;
}

// totals = the sum over the slabs of partial[slab][4 * count], in a fixed order. A warp owns four entries.
KERNEL(32) sum_slabs(i64 count, const Number* partial, i64 slabs, double* totals) {
  if (warp_index() >= count) return;
  double sums[4] = {};
#pragma unroll 8
  for (i64 slab = lane_index(); slab < slabs; slab += 32) {
    Packed<Number, 4> part = load<4>(partial + 4 * (slab * count + warp_index()));
    for (int v = 0; v < 4; ++v) sums[v] += part.at[v];
  }
  for (int v = 0; v < 4; ++v) sums[v] = warp_sum(sums[v]);
  if (lane_index() == 0)
    for (int v = 0; v < 4; ++v) totals[4 * warp_index() + v] = sums[v];
}
