// Order statistics of lists of neighbours. Distances and radii are squared. A distance of zero has no rank.
#include "common.cuh"

// How many of the row's distances are within `radius`, and above `least`.
INLINE int count_between(const Csr& edges, i64 row, Value least, Value radius) {
  int found = 0;
  for (i64 at = edges.indptr[row] + lane_index(); at < edges.indptr[row + 1]; at += 32)
    found += edges.data[at] > least && edges.data[at] <= radius;
  return warp_sum(found);
}

// The row's `rank`-th smallest positive distance, or infinity where it has fewer. The bisection
// snaps its bounds to entries, so it ends after about log2 of the row's length passes.
INLINE Value ranked_distance(const Csr& edges, i64 row, i64 rank) {
  const Value infinity = __uint_as_float(0x7f800000u);
  Value low = 0, high = infinity, pivot = infinity;
  do {
    int within = 0;
    Value below = 0, above = infinity;  // the entries next to the pivot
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
  return high;
}

// A warp owns a row. Its radius is `radius`, raised to its `floor`-th distance or lowered to its
// `ceiling`-th (0 for none), and at least `least_radius`. counts[row] entries lie within it.
KERNEL(32) apply_rule(i64 count, Csr edges, double radius, i64 floor, i64 ceiling, double least_radius,
                      Value* radii, int* counts) {
  i64 row = warp_index();
  if (row >= count) return;
  Value own = radius;
  int found = count_between(edges, row, 0, own);
  i64 rank = found < floor ? floor : found >= ceiling ? ceiling : 0;
  if (rank) own = greater(ranked_distance(edges, row, rank), (Value)least_radius);
  found = count_between(edges, row, -1, own);
  if (lane_index() == 0) radii[row] = own, counts[row] = found;
}

// A warp owns a row, whose `rank`-th distance is radii[row]. It copies the `rank` least to
// nearest[row][rank], in no order.
KERNEL(32) nearest_distances(i64 count, Csr edges, const Value* radii, i64 rank, Value* nearest) {
  i64 row = warp_index();
  if (row >= count) return;
  i64 filled = 0, stop = edges.indptr[row + 1];
  for (i64 first = edges.indptr[row]; first < stop; first += 32) {
    Value distance = first + lane_index() < stop ? edges.data[first + lane_index()] : 0;
    bool is_nearer = distance > 0 && distance < radii[row];
    u32 nearer = __ballot_sync(ALL_LANES, is_nearer);
    i64 at = filled + lanes_before(nearer);
    if (is_nearer && at < rank) nearest[row * rank + at] = distance;  // `least_radius` may hold more
    filled += __popc(nearer);
  }
  for (i64 at = filled + lane_index(); at < rank; at += 32) nearest[row * rank + at] = radii[row];
}

// A warp owns a column of nearest[samples][count]. It copies it to by_rank[column][samples], and
// averages the logarithms of its square roots, with infinity taken as `largest`.
KERNEL(32) mean_log_distances(i64 count, const Value* nearest, i64 samples, double largest, Value* by_rank,
                              double* means) {
  i64 column = warp_index();
  if (column >= count) return;
  double total = 0;
  for (i64 row = lane_index(); row < samples; row += 32) {
    Value distance = nearest[row * count + column];
    by_rank[column * samples + row] = distance;
    total += log(lesser(sqrt((double)distance), largest));
  }
  total = warp_sum(total);
  if (lane_index() == 0) means[column] = total / samples;
}
