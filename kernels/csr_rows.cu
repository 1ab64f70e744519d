// Operations along the rows of a CSR matrix.
#include "common.cuh"

// A warp owns a row, and writes its number beside each of its entries.
KERNEL(32) row_numbers(i64 count, const i64* indptr, int* rows) {
  i64 row = warp_index();
  if (row >= count) return;
  for (i64 at = indptr[row] + lane_index(); at < indptr[row + 1]; at += 32) rows[at] = row;
}

// A thread owns a row.
KERNEL(1) row_sums(i64 count, const i64* indptr, const double* data, double* sums) {
  i64 row = thread_index();
  if (row >= count) return;
  double total = 0;
  for (i64 at = indptr[row]; at < indptr[row + 1]; ++at) total += data[at];
  sums[row] = total;
}

// A thread owns a row. One with no positive entry gets 0.
KERNEL(1) row_maxima(i64 count, const i64* indptr, const double* data, double* maxima) {
  i64 row = thread_index();
  if (row >= count) return;
  double most = 0;
  for (i64 at = indptr[row]; at < indptr[row + 1]; ++at) most = greater(most, data[at]);
  maxima[row] = most;
}

// A thread owns a node, and finds the greatest key among it and its neighbours.
KERNEL(1) neighbour_maxima(i64 count, const i64* indptr, const int* indices, const i64* keys, i64* maxima) {
  i64 row = thread_index();
  if (row >= count) return;
  i64 most = keys[row];
  for (i64 at = indptr[row]; at < indptr[row + 1]; ++at) most = greater(most, keys[indices[at]]);
  maxima[row] = most;
}

// y_i = base_i + sum_j w_ij x_j, where `base` may be missing or be y. With `differences`,
// y_i = base_i + sum_j w_ij (x_i - x_j): the Laplacian, free of cancellation.
// Four threads own a row, and each a quarter of every panel of y[n_rows][width].
KERNEL(4) apply_csr(i64 count, Csr matrix, i64 differences, const Value* x, const Value* base, i64 width,
                    Constant panel, Value* y) {
  typedef Packed<Value, PANEL / 4> Quarter;
  i64 row = thread_index() / 4;
  if (row >= count) return;
  for (i64 column = thread_index() % 4 * (PANEL / 4); column < width; column += PANEL) {
    Quarter own = {}, totals = {};
    if (differences) own = load<PANEL / 4>(x + row * width + column);
#pragma unroll 4
    for (i64 at = matrix.indptr[row]; at < matrix.indptr[row + 1]; ++at) {
      Quarter other = load<PANEL / 4>(x + matrix.indices[at] * width + column);
      Value weight = differences ? -matrix.data[at] : matrix.data[at];
#pragma unroll
      for (int v = 0; v < PANEL / 4; ++v) totals.at[v] += weight * (other.at[v] - own.at[v]);
    }
#pragma unroll
    for (int v = 0; v < PANEL / 4; ++v) totals.at[v] += base ? base[row * width + column + v] : 0;
    *reinterpret_cast<Quarter*>(y + row * width + column) = totals;
  }
}
