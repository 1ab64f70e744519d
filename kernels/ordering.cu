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

// A warp owns a short run, and moves the points with its lowest `run / 2` keys to its front.
// That is cheaper than a sort of all the keys.
KERNEL(32) partition_runs(i64 count, const u64* keys, const int* order, i64 n, i64 run, int* moved) {
  if (warp_index() >= count) return;
  i64 first = warp_index() * run;
  int size = lesser(run, n - first), half = run / 2, lower = 0;
  u32 pivot = 0;  // the largest with at most `half` keys under it, of which there are `lower`
  for (u32 bit = 1u << 31; bit && lower < half; bit >>= 1) {
    int under = 0;
#pragma unroll 8
    for (int i = lane_index(); i < size; i += 32) under += (u32)keys[first + i] < (pivot | bit);
    under = warp_sum(under);
    if (under <= half) pivot |= bit, lower = under;
  }
  int front = 0, ties = 0, back = size;  // keys equal to the pivot go between the others
  for (int start = 0; start < size; start += 32) {
    int i = start + lane_index();
    u32 key = keys[first + lesser(i, size - 1)];
    u32 under = __ballot_sync(ALL_LANES, i < size && key < pivot);
    u32 over = __ballot_sync(ALL_LANES, i < size && key > pivot), equal = ~(under | over);
    int to = key < pivot ? front + lanes_before(under)
           : key > pivot ? back - 1 - lanes_before(over) : lower + ties + lanes_before(equal);
    if (i < size) moved[first + to] = order[first + i];
    front += __popc(under), ties += __popc(equal), back -= __popc(over);
  }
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
