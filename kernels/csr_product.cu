// A CSR matrix times a panel. Four threads own a work item, each a quarter of the columns. With
// `split` 1 an item is a row. With 8 a warp shares a row, which keeps long rows parallel.
// A row that is far longer than the rest is cut into segments, which sum_segments adds up beforehand.
#include "common.cuh"

INLINE int first_column() { return lane_index() % 4 * 4; }
INLINE int place_in_row(i64 split) { return lane_index() / 4 & split - 1; }

// The thread's share of sum_j w_ij (scale_j x_j - own), over some entries of a row. `scale` may be missing.
INLINE Four sum_entries(const Csr& matrix, i64 first, i64 stop, i64 split, const Value* x, const Value* scale,
                        const Four& own) {
  Four total = {};
#pragma unroll 4
  for (i64 at = first + place_in_row(split); at < stop; at += split) {
    i64 column = matrix.indices[at];
    Four other = load<4>(x + column * WIDTH + first_column());
    Value weight = matrix.data[at], factor = scale ? scale[column] : 1;
#pragma unroll
    for (int v = 0; v < 4; ++v) total.at[v] += weight * (factor * other.at[v] - own.at[v]);
  }
  return total;
}

// A warp owns a segment, and leaves that sum in sharing.sums. With `differences`, `own` is scale_i x_i.
KERNEL(32) sum_segments(i64 count, Csr matrix, RowSharing sharing, i64 differences, const Value* x, const Value* scale) {
  i64 segment = warp_index();
  if (segment >= count) return;
  i64 row = sharing.segment_row[segment];
  i64 first = matrix.indptr[row] + (segment - sharing.segment_start[row]) * sharing.segment_length;
  Four own = differences ? load<4>(x + row * WIDTH + first_column()) : Four{};
  for (int v = 0; v < 4; ++v) own.at[v] *= differences && scale ? scale[row] : 1;
  Four total = sum_entries(matrix, first, lesser(first + sharing.segment_length, matrix.indptr[row + 1]), 8, x, scale, own);
  for (int v = 0; v < 4; ++v) total.at[v] = warp_sum(total.at[v], 4);
  if (lane_index() < 4) store(sharing.sums + segment * WIDTH + first_column(), total);
}

// The same sum over a whole row, for the thread's columns.
INLINE Four sum_row(const Csr& matrix, i64 row, const RowSharing& sharing, const Value* x, const Value* scale,
                    const Four& own) {
  Four total = {};
  const i64* segments = sharing.segment_start;
  if (!segments || segments[row] == segments[row + 1]) {
    total = sum_entries(matrix, matrix.indptr[row], matrix.indptr[row + 1], sharing.split, x, scale, own);
  } else {
    for (i64 at = segments[row] + place_in_row(sharing.split); at < segments[row + 1]; at += sharing.split) {
      Four part = load<4>(sharing.sums + at * WIDTH + first_column());
      for (int v = 0; v < 4; ++v) total.at[v] += part.at[v];
    }
  }
  if (sharing.split > 1)
    for (int v = 0; v < 4; ++v) total.at[v] = warp_sum(total.at[v], 4);
  return total;
}

INLINE i64 row_of_thread(i64 split) { return split > 1 ? warp_index() : thread_index() / 4; }

// y_i = base_factors_i base_i + sum_j w_ij x_j, where the first two may be missing and `base` may be y.
// With `differences`, the sum is of w_ij (x_i - x_j): the Laplacian, free of cancellation.
KERNEL(4) apply_csr(i64 count, Csr matrix, RowSharing sharing, i64 differences, const Value* x, const Value* base,
                    const Value* base_factors, Constant width, Value* y) {
  if (thread_index() / 4 >= count) return;
  i64 row = row_of_thread(sharing.split), at = row * WIDTH + first_column();
  Four total = sum_row(matrix, row, sharing, x, nullptr, differences ? load<4>(x + at) : Four{});
  if (sharing.split > 1 && lane_index() >= 4) return;
  Four result = base ? load<4>(base + at) : Four{};
#pragma unroll
  for (int v = 0; v < 4; ++v)
    result.at[v] = result.at[v] * (base_factors ? base_factors[row] : 1) + (differences ? -total.at[v] : total.at[v]);
  store(y + at, result);
}

// A Jacobi sweep on (L + shift B) x = rhs, in two forms that both rest on (J - L) x, where J is the
// sweep's diagonal. Given x, out = steps (rhs + (J - L) x) is the next iterate, and may be rhs.
// With no x, out = (J - L) steps rhs is the residual that a sweep from zero leaves.
KERNEL(4) relax_rows(i64 count, Csr weights, RowSharing sharing, Jacobi jacobi, const Value* rhs, const Value* x,
                     Constant width, Value* out) {
  if (thread_index() / 4 >= count) return;
  i64 row = row_of_thread(sharing.split), at = row * WIDTH + first_column();
  Four own = load<4>((x ? x : rhs) + at);
  for (int v = 0; v < 4; ++v) own.at[v] *= x ? 1 : jacobi.steps[row];
  Four total = sum_row(weights, row, sharing, x ? x : rhs, x ? nullptr : jacobi.steps, own);
  if (sharing.split > 1 && lane_index() >= 4) return;
  Four given = load<4>(rhs + at);
#pragma unroll
  for (int v = 0; v < 4; ++v) {
    total.at[v] += jacobi.diagonal[row] * own.at[v];
    if (x) total.at[v] = jacobi.steps[row] * (given.at[v] + total.at[v]);
  }
  store(out + at, total);
}
