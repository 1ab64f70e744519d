// The k-d order of the points, and the boxes over it. A run is an aligned stretch of `order`.
#include "common.cuh"

#define KEYS_PER_WARP 512

// The axis along which 32 evenly spaced points of a run spread most. A lane owns every 32nd axis.
INLINE int widest_axis(const Real* points, const int* rows, i64 size, i64 dim) {
  Real widest = -1;
  int best = 0;
  for (int axis = lane_index(); axis < dim; axis += 32) {
    Real low = points[rows[0] * dim + axis], high = low;
#pragma unroll 8
    for (int sample = 1; sample < 32; ++sample) {
      Real position = points[rows[size * sample / 32] * dim + axis];
      low = lesser(low, position), high = greater(high, position);
    }
    if (high - low > widest) widest = high - low, best = axis;
  }
  u32 winners = __ballot_sync(ALL_LANES, widest == warp_max(widest));
  return __shfl_sync(ALL_LANES, best, __ffs(winners) - 1);
}

// Writes `prefix` plus a 32-bit key that rises along the run's widest axis, for its points from `start`
// to `stop`. Offsets from the run's first point keep the digits that map coordinates would lose in float32.
template <typename Key>
INLINE void write_keys(const Real* __restrict__ points, const int* __restrict__ rows, i64 size, i64 dim,
                       i64 start, i64 stop, Key prefix, Key* __restrict__ keys) {
  const Real* along = points + widest_axis(points, rows, size, dim);
  Real origin = along[rows[0] * dim];
#pragma unroll 8
  for (i64 i = start + lane_index(); i < stop; i += 32) {
    // Floats sort as unsigned integers once a negative one is inverted and any other gets the top bit.
    u32 bits = __float_as_uint(along[rows[i] * dim] - origin);
    keys[i] = prefix | (bits >> 31 ? ~bits : bits | 0x80000000u);
  }
}

// A warp owns 512 points of a long run. Their keys sort by run, then along the run's axis.
KERNEL(32) split_keys(i64 count, const Real* points, const int* order, i64 n, i64 dim, i64 run, u64* keys) {
  if (warp_index() >= count) return;
  i64 index = warp_index() * KEYS_PER_WARP / run, first = index * run, size = lesser(run, n - first);
  i64 start = warp_index() * KEYS_PER_WARP - first, stop = lesser(start + KEYS_PER_WARP, size);
  write_keys(points, order + first, size, dim, start, stop, (u64)index << 32, keys + first);
}

// A warp owns a short run, and moves the points with its lowest `run / 2` keys to its front.
// That is cheaper than a sort of all the keys. keys[n] is scratch.
KERNEL(32) partition_runs(i64 count, const Real* points, const int* order, i64 n, i64 dim, i64 run, u32* keys,
                          int* moved) {
  if (warp_index() >= count) return;
  i64 first = warp_index() * run;
  int size = lesser(run, n - first), half = run / 2, lower = 0;
  write_keys(points, order + first, size, dim, 0, size, 0u, keys + first);
  __syncwarp();

  // From the top bit down, build the largest pivot with at most `half` keys under it: `lower` of them.
  u32 pivot = 0;
  for (u32 bit = 1u << 31; bit && lower < half; bit >>= 1) {
    int under = 0;
#pragma unroll 8
    for (int i = lane_index(); i < size; i += 32) under += keys[first + i] < (pivot | bit);
    under = warp_sum(under);
    if (under <= half) pivot |= bit, lower = under;
  }

  // Lower keys fill the run from its front and higher ones from its back. Ties go between them.
  int front = 0, ties = 0, back = size;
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

// A warp owns a tile of values[n][dim]. It copies it to packed[tile][dim][32], where the last row
// fills the last tile, and bounds it in lows and highs[tile][dim].
KERNEL(32) pack_tiles(i64 count, const Real* values, i64 n, i64 dim, Real* packed, Real* lows, Real* highs) {
  i64 tile = warp_index();
  if (tile >= count) return;
  const Real* own = values + lesser(tile * 32 + lane_index(), n - 1) * dim;
  for (int axis = 0; axis < dim; ++axis) {
    Real value = own[axis], low = warp_min(value), high = warp_max(value);
    packed[(tile * dim + axis) * 32 + lane_index()] = value;
    if (lane_index() == 0) lows[tile * dim + axis] = low, highs[tile * dim + axis] = high;
  }
}

// A thread owns one axis of a node, and bounds the node's 32 children, of which there are `children`
// in all. lows, highs: [children][dim]. Points serve as their own boxes.
KERNEL(1) merge_boxes(i64 count, const Real* lows, const Real* highs, i64 children, i64 dim,
                      Real* merged_lows, Real* merged_highs) {
  if (thread_index() >= count) return;
  i64 first = thread_index() / dim * 32, axis = thread_index() % dim;
  Real low = lows[first * dim + axis], high = highs[first * dim + axis];
#pragma unroll 8
  for (int child = 1; child < 32; ++child) {
    i64 at = lesser(first + child, children - 1) * dim + axis;
    low = lesser(low, lows[at]), high = greater(high, highs[at]);
  }
  merged_lows[thread_index()] = low, merged_highs[thread_index()] = high;
}
