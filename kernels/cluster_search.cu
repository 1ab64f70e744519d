// k-means, and the approximate search that probes its clusters. Distances and radii are squared.
#include "common.cuh"

// See lapeig_gpu/backends/records.py. No comparison holds for the NaN that pads a tile.
struct Clusters { Real* coordinates; int* members; const int* homes; const i64* starts; Real* centers; i64 dim; };

// A warp owns a tile, whose points are those in order[firsts[tile]] up to order[firsts[tile + 1]].
// It copies them in, and adds them up in sums[tile][dim]. A lane owns an axis, so reads coalesce.
KERNEL(32) fill_clusters(i64 count, const Real* points, const int* order, const i64* firsts, Clusters clusters,
                         double* sums) {
  i64 tile = warp_index(), dim = clusters.dim;
  if (tile >= count) return;
  const int* rows = order + firsts[tile];
  int size = firsts[tile + 1] - firsts[tile];
  clusters.members[32 * tile + lane_index()] = lane_index() < size ? rows[lane_index()] : -1;
  for (i64 axis = lane_index(); axis < dim; axis += 32) {
    double sum = 0;
    for (int first = 0; first < 32; first += 4) {
      Packed<Real, 4> values;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        values.at[j] = first + j < size ? points[rows[first + j] * dim + axis] : __uint_as_float(0x7fc00000u);
        if (first + j < size) sum += values.at[j];
      }
      store(clusters.coordinates + 32 * (tile * dim + axis) + first, values);
    }
    sums[tile * dim + axis] = sum;
  }
}

// A thread owns one coordinate of a centre, which becomes the mean of the cluster's points.
KERNEL(1) average_clusters(i64 count, Clusters clusters, const i64* firsts, const double* sums) {
  if (thread_index() >= count) return;
  i64 cluster = thread_index() / clusters.dim, axis = thread_index() % clusters.dim;
  i64 first = clusters.starts[cluster], last = clusters.starts[cluster + 1];
  double total = 0;
#pragma unroll 8
  for (i64 tile = first; tile < last; ++tile) total += sums[tile * clusters.dim + axis];
  clusters.centers[thread_index()] = total / (firsts[last] - firsts[first]);
}

// From four points, whose coordinates are STRIDE apart, to the lane's point of a tile.
template <int STRIDE>
INLINE Packed<Real, 4> measure_four(const Clusters& clusters, i64 tile, const Real* const (&others)[4]) {
  const Real* own = clusters.coordinates + 32 * tile * clusters.dim + lane_index();
  Packed<Real, 4> distances = {};
  int dim = clusters.dim;
#pragma unroll 8
  for (int axis = 0; axis < dim; ++axis) {
    Real value = own[32 * axis];
#pragma unroll
    for (int j = 0; j < 4; ++j) distances.at[j] = add_square(distances.at[j], value - others[j][STRIDE * axis]);
  }
  return distances;
}

// From the four centres that are listed from `at` on. The one at `last` fills any spare places.
INLINE Packed<Real, 4> measure_centers(const Clusters& clusters, i64 tile, const Real* centers, const Csr& listed,
                                       i64 at, i64 last) {
  const Real* others[4];
#pragma unroll
  for (int j = 0; j < 4; ++j) others[j] = centers + listed.indices[lesser(at + j, last)] * clusters.dim;
  return measure_four<1>(clusters, tile, others);
}

// A warp owns a tile. Each point's label becomes the nearest of the centres[][dim] in its cluster's row
// of `listed`, or the first of several that are equally near.
KERNEL(32) nearest_centers(i64 count, Clusters clusters, const Real* centers, Csr listed, int* labels) {
  i64 tile = warp_index();
  if (tile >= count) return;
  i64 first = listed.indptr[clusters.homes[tile]], last = listed.indptr[clusters.homes[tile] + 1] - 1, best = first;
  Real least = __uint_as_float(0x7f800000u);
  for (i64 at = first; at <= last; at += 4) {
    Packed<Real, 4> distances = measure_centers(clusters, tile, centers, listed, at, last);
#pragma unroll
    for (int j = 0; j < 4; ++j)
      if (distances.at[j] < least) least = distances.at[j], best = at + j;
  }
  int point = clusters.members[32 * tile + lane_index()];
  if (point >= 0) labels[point] = listed.indices[best];
}

// What a lane knows of the query that it owns.
struct Query {
  i64 first;    // of its list
  int length;   // of its list
  int found;    // points that were within the bound when they were met
  Real bound;   // its limit, or the greatest distance in its list once that is full
};

// The whole warp adds a point to one query's list, in place of the farthest if it is full. Entry i is only
// ever touched by lane i % 32.
INLINE void offer(const Csr& lists, Query& query, int point, Real distance) {
  Value* distances = lists.data + query.first;
  int place = query.found++;
  if (place >= query.length) {
    if (!query.length || distance >= query.bound) return;
    place = -1;
    for (int at = lane_index(); at < query.length; at += 32)
      if (distances[at] == query.bound) place = at;
    place = warp_max(place);
  }
  if (place % 32 == lane_index()) lists.indices[query.first + place] = point, distances[place] = distance;
  if (query.found < query.length) return;
  for (int at = lane_index(); at < query.length; at += 32) distance = greater(distance, (Real)distances[at]);
  query.bound = warp_max(distance);
}

// Offers the points of a tile, at these distances, to the query of lane `owner`.
INLINE void offer_tile(const Clusters& clusters, i64 tile, Real distance, int owner, const Csr& lists, Query& own) {
  Real bound = __shfl_sync(ALL_LANES, own.bound, owner);
  u32 hits = __ballot_sync(ALL_LANES, distance <= bound);
  if (!hits) return;
  Query query = {__shfl_sync(ALL_LANES, own.first, owner), __shfl_sync(ALL_LANES, own.length, owner),
                 __shfl_sync(ALL_LANES, own.found, owner), bound};
  while (hits) {
    int lane = __ffs(hits) - 1;
    offer(lists, query, clusters.members[32 * tile + lane], __shfl_sync(ALL_LANES, distance, lane));
    hits &= (hits - 1) & __ballot_sync(ALL_LANES, distance <= query.bound);
  }
  if (lane_index() == owner) own = query;
}

// Offers a cluster's points to the queries of `own_tile` that have a bit in `probing`, four at a time.
INLINE void scan_cluster(const Clusters& clusters, int cluster, i64 own_tile, u32 probing, const Csr& lists,
                         Query& own) {
  const Real* queries = clusters.coordinates + 32 * own_tile * clusters.dim;
  for (i64 tile = clusters.starts[cluster]; tile < clusters.starts[cluster + 1]; ++tile)
    for (u32 waiting = probing; waiting;) {
      int owners[4];
      const Real* others[4];
#pragma unroll
      for (int j = 0; j < 4; ++j, waiting &= waiting - 1)
        owners[j] = __ffs(waiting) - 1, others[j] = queries + greater(owners[j], 0);
      Packed<Real, 4> distances = measure_four<32>(clusters, tile, others);
#pragma unroll
      for (int j = 0; j < 4; ++j)
        if (owners[j] >= 0) offer_tile(clusters, tile, distances.at[j], owners[j], lists, own);
    }
}

// A warp owns a tile, from `first_tile` on, and a lane one of its points. That is a query where its entry of
// `row_of` is not negative, and the other arrays then have a row for it.
//
// A row of `nearby` starts with the cluster itself, and has the distances between the centres. The query probes
// that cluster, and each other one whose border with it lies within the root of the query's bound: in full
// until it has probed `sure_probes`, and times `depth` from then on.
//
// Its row of `lists` gets the nearest points within its limit, in no order, and is left alone where there are
// too few. Unless they are too many for a row that is not empty, `counts` says how many were within the limit.
// `measured` counts the tiles that it met.
KERNEL(32) probe_clusters(i64 count, i64 first_tile, Clusters clusters, Csr nearby, double depth, i64 sure_probes,
                          const int* row_of, const Real* limits, Csr lists, int* counts, int* measured) {
  if (warp_index() >= count) return;
  i64 tile = first_tile + warp_index();
  int point = clusters.members[32 * tile + lane_index()], row = point >= 0 ? row_of[point] : -1;
  if (!__any_sync(ALL_LANES, row >= 0)) return;
  Query own = {};
  if (row >= 0) own = {lists.indptr[row], (int)(lists.indptr[row + 1] - lists.indptr[row]), 0, limits[row]};

  i64 first = nearby.indptr[clusters.homes[tile]], last = nearby.indptr[clusters.homes[tile] + 1] - 1;
  Packed<Real, 4> to_centers;
  Real to_home = 0, reach = 0;
  int probes = 0, tiles = 0;
  for (i64 at = first; at <= last; ++at) {
    if ((at - first) % 4 == 0) to_centers = measure_centers(clusters, tile, clusters.centers, nearby, at, last);
    Real to_center = to_centers.at[0];
#pragma unroll
    for (int j = 0; j < 3; ++j) to_centers.at[j] = to_centers.at[j + 1];  // a variable index would leave the registers
    if (at == first) to_home = to_center;
    bool is_probing = row >= 0 && (at == first || to_center - to_home <= reach * (2 * sqrt(nearby.data[at])));
    u32 probing = __ballot_sync(ALL_LANES, is_probing);
    if (!probing) continue;
    int cluster = nearby.indices[at];
    scan_cluster(clusters, cluster, tile, probing, lists, own);
    if (!is_probing) continue;
    tiles += clusters.starts[cluster + 1] - clusters.starts[cluster];
    reach = sqrt((double)own.bound) * (++probes < sure_probes ? 1 : depth);
  }
  if (row >= 0) counts[row] = own.found, measured[row] = tiles;
}
