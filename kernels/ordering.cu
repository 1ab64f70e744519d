// The k-d order of the points, and the boxes over it.
#include "common.cuh"

// A warp owns a run of `run` points, taken through `order`. It finds the widest axis of 32 of them.
KERNEL(32) split_axes(i64 count, const Real* points, const int* order, i64 n, i64 dim, i64 run, int* axes) {
  i64 index = warp_index();
  if (index >= count) return;
  i64 first = index * run, size = lesser(run, n - first);
  const Real* point = points + order[first + size * lane_index() / 32] * dim;
  Real widest = 0;
  int best = 0;
  for (int axis = 0; axis < dim; ++axis) {
    Real width = warp_max(point[axis]) - warp_min(point[axis]);
    if (width > widest) widest = width, best = axis;
  }
  if (lane_index() == 0) axes[index] = best;
}

// A thread owns a point. Its key sorts by run, then along the run's axis. Offsets from the
// run's first point keep the digits that map coordinates would lose in float32.
KERNEL(1) split_keys(i64 count, const Real* points, const int* order, i64 dim, i64 run, const int* axes,
                     u64* keys) {
  i64 i = thread_index();
  if (i >= count) return;
  i64 index = i / run;
  const Real* along = points + axes[index];
  u32 bits = __float_as_uint(along[order[i] * dim] - along[order[index * run] * dim]);
  keys[i] = (u64)index << 32 | (bits >> 31 ? ~bits : bits | 0x80000000u);
}

// A warp owns a node and bounds its 32 children, of which there are `children` in all.
// lows, highs: [children][dim]. Points serve as their own boxes.
KERNEL(32) merge_boxes(i64 count, const Real* lows, const Real* highs, i64 children, i64 dim,
                       Real* merged_lows, Real* merged_highs) {
  i64 node = warp_index();
  if (node >= count) return;
  i64 child = lesser(node * 32 + lane_index(), children - 1);
  for (int axis = 0; axis < dim; ++axis) {
    Real low = warp_min(lows[child * dim + axis]), high = warp_max(highs[child * dim + axis]);
    if (lane_index() == 0) merged_lows[node * dim + axis] = low, merged_highs[node * dim + axis] = high;
  }
}
