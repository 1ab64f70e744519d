// Finds identical rows, by sorting their projections onto one direction.
#include "common.cuh"

// Four threads own a row of points[count][dim], and take its dot product with the row of `others`
// that starts at row * stride. The order of the sum is fixed, so equal rows give equal bits.
KERNEL(4) row_dots(i64 count, const Real* points, const Number* others, i64 stride, i64 dim, double* dots) {
  if (warp_index() * 8 >= count) return;
  i64 row = lesser(thread_index() / 4, count - 1);
  double total = 0;
  for (i64 axis = thread_index() % 4; axis < dim; axis += 4)
    total += (double)points[row * dim + axis] * others[row * stride + axis];
  total += __shfl_xor_sync(ALL_LANES, total, 1);
  total += __shfl_xor_sync(ALL_LANES, total, 2);
  if (thread_index() == 4 * row) dots[row] = total;
}

// A thread owns a place in `order`, which sorts the keys, and compares its row with the one before.
// The mark is 0 for the same point, 1 for another key, and 2 for another point with the same key.
// `rows` gets the order in 32 bits.
KERNEL(1) mark_locations(i64 count, const Real* points, i64 dim, const double* keys, const i64* order,
                         int* rows, int* marks) {
  i64 place = thread_index();
  if (place >= count) return;
  i64 row = order[place], before = order[greater(place - 1, 0ll)];
  int mark = place == 0 || keys[row] != keys[before];
  for (i64 axis = 0; !mark && axis < dim; ++axis)
    if (points[row * dim + axis] != points[before * dim + axis]) mark = 2;
  rows[place] = row, marks[place] = mark;
}
