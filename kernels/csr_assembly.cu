// From candidate pairs to a weighted CSR matrix. A warp owns a row. Distances and radii are squared.
#include "common.cuh"

// Measures each candidate exactly, into candidates.data, and counts those within the row's radius.
// queries: [n_rows][dim]; points: [n_columns][dim].
KERNEL(32) count_edges(i64 count, const Real* queries, const Real* points, i64 dim, const Real* radii,
                       Csr candidates, int* counts) {
  i64 row = warp_index();
  if (row >= count) return;
  int edges = 0;
  for (i64 at = candidates.indptr[row] + lane_index(); at < candidates.indptr[row + 1]; at += 32) {
    const Real* other = points + candidates.indices[at] * dim;
    Real distance = 0;
    for (int axis = 0; axis < dim; ++axis) distance = add_square(distance, queries[row * dim + axis] - other[axis]);
    candidates.data[at] = distance;
    edges += distance <= radii[row];
  }
  edges = warp_sum(edges);
  if (lane_index() == 0) counts[row] = edges;
}

// Copies the candidates that count_edges counted, in order, to the offsets summed from its counts.
KERNEL(32) fill_edges(i64 count, Csr candidates, const Value* radii, Csr edges) {
  i64 row = warp_index();
  if (row >= count) return;
  i64 to = edges.indptr[row], stop = candidates.indptr[row + 1];
  for (i64 first = candidates.indptr[row]; first < stop; first += 32) {
    i64 at = first + lane_index();
    bool is_edge = at < stop && candidates.data[at] <= radii[row];
    u32 kept = __ballot_sync(ALL_LANES, is_edge);
    if (is_edge) {
      edges.indices[to + lanes_before(kept)] = candidates.indices[at];
      edges.data[to + lanes_before(kept)] = candidates.data[at];
    }
    to += __popc(kept);
  }
}

// The weight of each edge, whose radius is the greater of its two ends'.
KERNEL(32) weigh_edges(i64 count, Csr edges, const Value* row_radii, const Value* column_radii,
                       Weighting weighting, double* weights) {
  i64 row = warp_index();
  if (row >= count) return;
  for (i64 at = edges.indptr[row] + lane_index(); at < edges.indptr[row + 1]; at += 32) {
    Value radius = greater(row_radii[row], column_radii[edges.indices[at]]);
    weights[at] = edge_weight<double>(weighting, edges.data[at], radius);
  }
}

// The row's `rank`-th smallest positive distance, or infinity where it has fewer. The bisection
// snaps its bounds to entries, so it ends after about log2 of the row's length passes.
KERNEL(32) ranked_distances(i64 count, Csr edges, i64 rank, Value* ranked) {
  i64 row = warp_index();
  if (row >= count) return;
  const Value infinity = __uint_as_float(0x7f800000u);
  Value low = 0, high = infinity, pivot = infinity;
  do {
    int within = 0;
    Value below = 0, above = infinity;
    for (i64 at = edges.indptr[row] + lane_index(); at < edges.indptr[row + 1]; at += 32) {
      Value distance = edges.data[at];
      if (distance > pivot) above = lesser(above, distance);
      else below = greater(below, distance), within += distance > 0;
    }
    within = warp_sum(within);
    if (within >= rank) high = warp_max(below);
    if (within <= rank) low = within == rank ? high : warp_min(above);
    pivot = low + (high - low) / 2;
    if (pivot >= high) pivot = low;
  } while (low < high);
  if (lane_index() == 0) ranked[row] = high;
}
