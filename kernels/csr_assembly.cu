// From candidate pairs to a weighted CSR matrix. A warp owns a row. Distances and radii are squared.
#include "common.cuh"

#define STAGED_FROM 16  // dimensions

// The radius of a pair: the row's, or the greater of the two where there are `column_radii`.
template <typename T>
INLINE T pair_radius(T row_radius, const T* column_radii, int column) {
  return column_radii ? greater(row_radius, column_radii[column]) : row_radius;
}

// The distance from the query to the lane's one of `size` points. Each sum must take its terms in order,
// so a lane owns a point, but reads coalesce only where a lane owns an axis. So the differences
// cross over in shared memory, 32 axes at a time.
INLINE Real staged_distance(const Real* query, const Real* points, i64 dim, const int* columns, int size) {
  __shared__ Real stages[WARPS_PER_BLOCK][32][33];  // the spare column avoids bank conflicts
  Real (*gaps)[33] = stages[threadIdx.x / 32];
  Real distance = 0;
  for (i64 first_axis = 0; first_axis < dim; first_axis += 32) {
    int axes = lesser(dim - first_axis, 32ll);
    if (lane_index() < axes) {
      Real own = query[first_axis + lane_index()];
#pragma unroll 8
      for (int j = 0; j < size; ++j)
        gaps[j][lane_index()] = own - points[columns[j] * dim + first_axis + lane_index()];
    }
    __syncwarp();
    if (lane_index() < size)
      for (int axis = 0; axis < axes; ++axis) distance = add_square(distance, gaps[lane_index()][axis]);
    __syncwarp();
  }
  return distance;
}

// Measures each candidate exactly, into candidates.data, and counts those within their radius.
// queries: [n_rows][dim]; points: [n_columns][dim].
KERNEL(32) count_edges(i64 count, const Real* queries, const Real* points, i64 dim, const Real* radii,
                       const Real* column_radii, Csr candidates, int* counts) {
  i64 row = warp_index();
  if (row >= count) return;
  const Real* query = queries + row * dim;
  i64 stop = candidates.indptr[row + 1];
  int edges = 0;
  for (i64 first = candidates.indptr[row]; first < stop; first += 32) {
    int size = lesser(stop - first, 32ll), column = candidates.indices[first + lesser(lane_index(), size - 1)];
    Real distance = 0;
    if (dim >= STAGED_FROM) distance = staged_distance(query, points, dim, candidates.indices + first, size);
    else
      for (int axis = 0; axis < dim; ++axis)
        distance = add_square(distance, query[axis] - points[column * dim + axis]);
    if (lane_index() < size) {
      candidates.data[first + lane_index()] = distance;
      edges += distance <= pair_radius(radii[row], column_radii, column);
    }
  }
  edges = warp_sum(edges);
  if (lane_index() == 0) counts[row] = edges;
}

// Copies the candidates within their radius, in order, to `edges` from starts[row] on.
KERNEL(32) fill_edges(i64 count, Csr candidates, const Value* radii, const Value* column_radii,
                      const i64* starts, Csr edges) {
  i64 row = warp_index();
  if (row >= count) return;
  i64 to = starts[row], stop = candidates.indptr[row + 1];
  for (i64 first = candidates.indptr[row]; first < stop; first += 32) {
    i64 at = lesser(first + lane_index(), stop - 1);
    int column = candidates.indices[at];
    Value distance = candidates.data[at];
    bool is_edge = first + lane_index() < stop && distance <= pair_radius(radii[row], column_radii, column);
    u32 kept = __ballot_sync(ALL_LANES, is_edge);
    if (is_edge) edges.indices[to + lanes_before(kept)] = column, edges.data[to + lanes_before(kept)] = distance;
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

// The weight that one end gives an edge. A new point may be nearer than the nearest.
INLINE double one_way_weight(Value distance, Value nearest, Value radius, double sharpness, double least_width) {
  if (distance == 0 || distance > radius) return 0;
  double start = sqrt((double)nearest), end = sqrt((double)radius);
  double t = greater(sqrt((double)distance) - start, 0.0) / greater(end - start, least_width * end);
  return exp(-sharpness * t * t);
}

// The weights that lapeig_gpu/graph/soft.py describes.
KERNEL(4) soften_edges(i64 count, Csr edges, const Value* row_nearest, const Value* row_radii,
                       const Value* column_nearest, const Value* column_radii, double sharpness,
                       double greater_share, double least_width, double* weights) {
  i64 row = thread_index() / 4;
  if (row >= count) return;
  for (i64 at = edges.indptr[row] + thread_index() % 4; at < edges.indptr[row + 1]; at += 4) {
    int column = edges.indices[at];
    double own = one_way_weight(edges.data[at], row_nearest[row], row_radii[row], sharpness, least_width);
    double other = one_way_weight(edges.data[at], column_nearest[column], column_radii[column], sharpness, least_width);
    weights[at] = (1 - greater_share) * lesser(own, other) + greater_share * greater(own, other);
  }
}
