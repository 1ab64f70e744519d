// The search among sparse rows, which lapeig_gpu/neighbors/sparse_bounds.py describes.
#include "common.cuh"

// The first entry from `low` up to `high` whose column is at least `column`.
INLINE i64 first_from(const int* columns, i64 low, i64 high, i64 column) {
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (columns[middle] < column) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A warp owns `span` consecutive points in one query's row of `lower`. It adds their products with the query
// in the rare columns, for each of which `postings` lists the points. Then minima[item][j] gets the least
// bound of the points j, j + width, j + 2 width and so on.
KERNEL(32) finish_bounds(i64 count, Csr queries, Csr postings, i64 span, i64 width, Value* lower, Value* minima) {
  i64 item = warp_index();
  if (item >= count) return;
  i64 spans = count / queries.n_rows, query = item / spans, first_point = item % spans * span;
  Value* bounds = lower + item * span;
  for (i64 first = queries.indptr[query]; first < queries.indptr[query + 1]; first += 32) {
    // Each lane finds where one column's points enter and leave the span.
    i64 start = 0, stop = 0;
    if (first + lane_index() < queries.indptr[query + 1]) {
      int column = queries.indices[first + lane_index()];
      start = first_from(postings.indices, postings.indptr[column], postings.indptr[column + 1], first_point);
      stop = first_from(postings.indices, start, postings.indptr[column + 1], first_point + span);
    }
    // One column at a time, so that no two lanes meet in a point.
    for (u32 pending = __ballot_sync(ALL_LANES, start < stop); pending; pending &= pending - 1) {
      int lane = __ffs(pending) - 1;
      i64 from = __shfl_sync(ALL_LANES, start, lane), to = __shfl_sync(ALL_LANES, stop, lane);
      for (i64 at = from + lane_index(); at < to; at += 32)
        bounds[postings.indices[at] - first_point] += queries.data[first + lane] * postings.data[at];
      __syncwarp();
    }
  }
  for (i64 group = lane_index(); group < width; group += 32) {
    Value least = bounds[group];
    for (i64 at = group + width; at < span; at += width) least = lesser(least, bounds[at]);
    minima[item * width + group] = least;
  }
}

// A warp owns a row of `pairs`, and a lane merges the two rows of one pair. It adds the terms of their squared
// distance in the order of the columns, which gives the bits of the dense sum.
KERNEL(32) measure_sparse_pairs(i64 count, Csr queries, Csr points, Csr pairs) {
  i64 row = warp_index();
  if (row >= count) return;
  const int past_the_end = 0x7fffffff;
  for (i64 pair = pairs.indptr[row] + lane_index(); pair < pairs.indptr[row + 1]; pair += 32) {
    i64 own = queries.indptr[row], own_stop = queries.indptr[row + 1];
    i64 other = points.indptr[pairs.indices[pair]], other_stop = points.indptr[pairs.indices[pair] + 1];
    Value distance = 0;
    while (own < own_stop || other < other_stop) {
      int own_column = own < own_stop ? queries.indices[own] : past_the_end;
      int other_column = other < other_stop ? points.indices[other] : past_the_end;
      Value gap = own_column <= other_column ? queries.data[own++] : 0;
      if (other_column <= own_column) gap -= points.data[other++];
      distance = add_square(distance, gap);
    }
    pairs.data[pair] = distance;
  }
}
