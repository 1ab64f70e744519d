// Building and reshaping CSR matrices of float64, row by row.
#define VALUE double
#include "common.cuh"

// A warp owns a row, and writes its number beside each of its entries.
KERNEL(32) row_numbers(i64 count, const i64* indptr, int* rows) {
  i64 row = warp_index();
  if (row >= count) return;
  for (i64 at = indptr[row] + lane_index(); at < indptr[row + 1]; at += 32) rows[at] = row;
}

// Sums data[at] over each row's entries, or data[indices[at]] where `indices` is given. A thread owns a row.
KERNEL(1) row_sums(i64 count, const i64* indptr, const int* indices, const double* data, double* sums) {
  i64 row = thread_index();
  if (row >= count) return;
  double total = 0;
  for (i64 at = indptr[row]; at < indptr[row + 1]; ++at) total += data[indices ? indices[at] : at];
  sums[row] = total;
}

// Zeroes each row's self-loop. Of the other weights it finds the sum, which is the Laplacian's diagonal,
// and the greatest, or 0. Jacobi's diagonal is the sum of the positive ones, with the greatest twice.
// A thread owns a row.
KERNEL(1) describe_rows(i64 count, Csr weights, double* diagonal, double* heaviest, double* jacobi) {
  visit_rows(count, weights.indptr, [&](i64 row, bool is_shared) {
    double total = 0, positive = 0, most = 0;
    for (i64 at = weights.indptr[row] + is_shared * lane_index(); at < weights.indptr[row + 1]; at += is_shared ? 32 : 1) {
      if (weights.indices[at] == row) weights.data[at] = 0;
      double weight = weights.data[at];
      total += weight, positive += greater(weight, 0.0), most = greater(most, weight);
    }
    if (is_shared) total = warp_sum(total), positive = warp_sum(positive), most = warp_max(most);
    if (row == thread_index()) diagonal[row] = total, heaviest[row] = most, jacobi[row] = positive + most;
  });
}

// out = diag(row_factors) matrix + diag(diagonal), where `row_factors` may be missing. Each row's new
// entry comes last, so `out` suits only the left of multiply_sparse. A warp owns a row.
KERNEL(32) add_diagonal(i64 count, Csr matrix, const double* row_factors, const double* diagonal, Csr out) {
  i64 row = warp_index();
  if (row >= count) return;
  i64 first = matrix.indptr[row], stop = matrix.indptr[row + 1];
  for (i64 at = first + lane_index(); at < stop; at += 32) {
    out.indices[at + row] = matrix.indices[at];
    out.data[at + row] = matrix.data[at] * (row_factors ? row_factors[row] : 1);
  }
  if (lane_index()) return;
  out.indices[stop + row] = row, out.data[stop + row] = diagonal[row], out.indptr[row + 1] = stop + row + 1;
  if (row == 0) out.indptr[0] = 0;
}

// Writes L + shift * mass into a zeroed square matrix. A warp owns a row.
KERNEL(32) fill_dense(i64 count, Csr weights, const double* diagonal, const double* mass, double shift,
                      double* matrix) {
  i64 row = warp_index();
  if (row >= count) return;
  for (i64 at = weights.indptr[row] + lane_index(); at < weights.indptr[row + 1]; at += 32)
    if (weights.indices[at] != row) matrix[row * count + weights.indices[at]] = -weights.data[at];
  if (lane_index() == 0) matrix[row * count + row] = diagonal[row] + shift * mass[row];
}

// The transpose, given the stable `order` of the entries by column and each entry's row. A thread owns
// an entry of the transpose, and starts the rows since the entry before. The last also ends the rest.
KERNEL(1) transpose_entries(i64 count, Csr matrix, const i64* order, const int* rows, Csr out) {
  i64 at = thread_index();
  if (at >= count) return;
  i64 from = order[at], column = matrix.indices[from];
  out.indices[at] = rows[from], out.data[at] = matrix.data[from];
  for (i64 row = at ? matrix.indices[order[at - 1]] + 1 : 0; row <= column; ++row) out.indptr[row] = at;
  for (i64 row = column + 1; at == count - 1 && row <= out.n_rows; ++row) out.indptr[row] = count;
}

// out = left right, by merging the rows of `right`, whose columns must ascend. A warp owns a row of
// `left`, and each entry of that has a cursor into its row of `right`. A round takes the entries at
// one column and finds the next. When `counting`, it leaves the row's length at indptr[row + 1] instead.
// Each round is a trip to memory for every 32 entries. The warp gives up a row after `most_trips`, and counts it as -1.
KERNEL(32) multiply_sparse(i64 count, Csr left, Csr right, i64* cursors, i64 most_trips, i64 counting, Csr out) {
  const int none = 0x7fffffff;
  i64 row = warp_index();
  if (row >= count) return;
  i64 first = left.indptr[row] + lane_index(), stop = left.indptr[row + 1], to = counting ? 0 : out.indptr[row];
  i64 trips_a_round = (stop - left.indptr[row] + 31) / 32, trips_left = most_trips - trips_a_round;
  for (i64 at = first; at < stop && trips_left >= 0; at += 32) cursors[at] = right.indptr[left.indices[at]];
  for (int column = -1; column != none && (trips_left -= trips_a_round) >= 0;) {
    int next = none;
    double total = 0;
    for (i64 at = first; at < stop; at += 32) {
      i64 cursor = cursors[at], end = right.indptr[left.indices[at] + 1];
      if (cursor < end && right.indices[cursor] == column)
        total += left.data[at] * right.data[cursor], cursors[at] = ++cursor;
      if (cursor < end) next = lesser(next, right.indices[cursor]);
    }
    if (column >= 0 && !counting) {
      total = warp_sum(total);
      if (lane_index() == 0) out.indices[to] = column, out.data[to] = total;
    }
    to += column >= 0, column = warp_min(next);
  }
  if (counting && lane_index() == 0) out.indptr[row + 1] = trips_left < 0 ? -1 : to;
}
