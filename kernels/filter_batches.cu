// What goes into a rough filter and what comes out of it, whichever library does the filtering.
#include "common.cuh"

// The filter takes the points in `blocks` of 1,024, less the first `skipped`. This is its `place`-th.
INLINE i64 point_at(const int* blocks, i64 skipped, i64 place) {
  return blocks ? blocks[(place + skipped) / 1024] * 1024ll + (place + skipped) % 1024 : place;
}

// Eight threads own a row. They centre and scale its point, and widen its squared radius, if there
// are `radii`, by the filter's errors: `relative` times s^2, and `underflow` in each norm, where s is
// at least the sum of the two norms of any edge. Without `blocks`, the rows are the points themselves.
KERNEL(8) center_rows(i64 count, const Real* points, const Real* radii, const int* blocks, i64 skipped, i64 dim,
                      const Real* center, double scale, double largest_radius, double relative, double underflow,
                      float* rows, float* limits) {
  if (warp_index() * 4 >= count) return;
  i64 row = lesser(thread_index() / 8, count - 1), point = point_at(blocks, skipped, row);
  bool is_own = thread_index() / 8 < count;
  float norm = 0;
  for (i64 axis = thread_index() % 8; axis < dim; axis += 8) {
    float value = (points[point * dim + axis] - center[axis]) * (Real)scale;
    if (is_own) rows[row * dim + axis] = value;
    norm += value * value;
  }
  for (int step = 4; step; step /= 2) norm += __shfl_xor_sync(ALL_LANES, norm, step);
  if (!radii || thread_index() != 8 * row) return;
  double radius = lesser(radii[point] * scale * scale, largest_radius);
  double span = 2 * sqrt((double)norm) + sqrt(radius);
  limits[row] = radius + relative * span * span + 2 * underflow * (span + underflow);
}

// A thread owns a key, row << 32 | place, and puts the point's number for its place.
KERNEL(1) renumber_keys(i64 count, const int* blocks, i64 skipped, i64* keys) {
  if (thread_index() >= count) return;
  i64 key = keys[thread_index()], place = key & 0xffffffffll;
  keys[thread_index()] = key - place + point_at(blocks, skipped, place);
}
