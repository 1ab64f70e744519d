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
