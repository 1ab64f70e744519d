// Searches for queries that are too few or too far apart to share tiles. A warp owns a query, and a
// lane one point of each tile. Distances and radii are squared. queries: [count][dim].
#include "box_tree.cuh"

#define BISECTIONS 32

// Rounding is monotonic, so these two bound the distances that `distance_in_tile` computes.
INLINE Real nearest_in_box(const Real* query, const Tiles& tiles, i64 node) {
  Real nearest = 0;
  for (i64 axis = 0, at = node * tiles.dim; axis < tiles.dim; ++axis, ++at) {
    Real gap = greater(query[axis] - tiles.highs[at], tiles.lows[at] - query[axis]);
    nearest = add_square(nearest, greater(gap, (Real)0));
  }
  return nearest;
}

INLINE Real farthest_in_box(const Real* query, const Tiles& tiles, i64 node) {
  Real farthest = 0;
  for (i64 axis = 0, at = node * tiles.dim; axis < tiles.dim; ++axis, ++at)
    farthest = add_square(farthest, greater(query[axis] - tiles.lows[at], tiles.highs[at] - query[axis]));
  return farthest;
}

INLINE Real distance_in_tile(const Real* query, const Tiles& tiles, i64 tile) {
  const Real* own = tiles.coordinates + tile * tiles.dim * 32 + lane_index();
  Real distance = 0;
  for (int axis = 0; axis < tiles.dim; ++axis) distance = add_square(distance, query[axis] - own[32 * axis]);
  return distance;
}

// Whether the lane's point exists, and is within its own radius or the query's.
INLINE bool is_joined(Real distance, Real radius, const Tiles& tiles, i64 tile) {
  i64 point = tile * 32 + lane_index();
  return point < tiles.n && distance <= greater(radius, tiles.radii[point]);
}

INLINE bool may_join(const Real* query, Real radius, const Tiles& tiles, i64 node) {
  return nearest_in_box(query, tiles, node) <= greater(radius, tiles.greatest_radii[node]);
}

// The joined points that are farther than `least`. It may stop at any count over `enough`.
INLINE i64 count_joined(const Real* query, Real least, Real radius, const Tiles& tiles, i64 enough) {
  i64 found = 0;
  auto is_near = [&](i64 node) { return may_join(query, radius, tiles, node); };
  walk_boxes(tiles, is_near, [&](i64 first_leaf, u32 near_leaves) {
    // A whole tile that lies inside the ball is counted from its box.
    i64 leaf = first_leaf + lane_index();
    bool is_full = (near_leaves >> lane_index() & 1) && leaf < tiles.n / 32 &&
                   farthest_in_box(query, tiles, leaf) <= radius && nearest_in_box(query, tiles, leaf) > least;
    u32 full = __ballot_sync(ALL_LANES, is_full);
    found += 32 * __popc(full);
    for (u32 cut = near_leaves & ~full; cut && found <= enough; cut &= cut - 1) {
      i64 tile = first_leaf + __ffs(cut) - 1;
      Real distance = distance_in_tile(query, tiles, tile);
      found += __popc(__ballot_sync(ALL_LANES, distance > least && is_joined(distance, radius, tiles, tile)));
    }
    return found <= enough;
  });
  return found;
}

KERNEL(32) count_neighbors(i64 count, const Real* queries, const Real* radii, Tiles tiles, int* counts) {
  i64 row = warp_index();
  if (row >= count) return;
  i64 found = count_joined(queries + row * tiles.dim, -1, radii[row], tiles, tiles.n);
  if (lane_index() == 0) counts[row] = found;
}

// Writes the points that count_neighbors counted, and their distances, from starts[row] on.
KERNEL(32) fill_neighbors(i64 count, const Real* queries, const Real* radii, Tiles tiles, const i64* starts,
                          int* columns, Real* distances) {
  i64 row = warp_index();
  if (row >= count) return;
  const Real* query = queries + row * tiles.dim;
  Real radius = radii[row];
  i64 at = starts[row];
  auto is_near = [&](i64 node) { return may_join(query, radius, tiles, node); };
  walk_boxes(tiles, is_near, [&](i64 first_leaf, u32 near_leaves) {
    for (; near_leaves; near_leaves &= near_leaves - 1) {
      i64 tile = first_leaf + __ffs(near_leaves) - 1;
      Real distance = distance_in_tile(query, tiles, tile);
      bool is_edge = is_joined(distance, radius, tiles, tile);
      u32 edges = __ballot_sync(ALL_LANES, is_edge);
      i64 to = at + lanes_before(edges);
      if (is_edge) columns[to] = tile * 32 + lane_index(), distances[to] = distance;
      at += __popc(edges);
    }
    return true;
  });
}

// A bound that is no less than the radius that `apply_rule` gives, and holds about half as many points again
// at most. It bisects geometrically, counting points, so it needs no guess of the scale.
KERNEL(32) bound_radii(i64 count, const Real* queries, Tiles tiles, double radius, i64 floor, i64 ceiling,
                       double least_radius, Real* bounds) {
  i64 row = warp_index();
  if (row >= count) return;
  const Real* query = queries + row * tiles.dim;
  auto enough_for = [](i64 rank) { return rank + rank / 2 + 16; };
  i64 rank = ceiling ? ceiling : floor;
  i64 found = count_joined(query, 0, radius, tiles, enough_for(rank));
  Real low = radius, high = radius;  // `high` always bounds the answer
  if (found < floor) rank = floor, high = __uint_as_float(0x7f800000u);
  else if (ceiling && found > enough_for(ceiling)) low = least_radius;
  for (int step = 0; step < BISECTIONS && low < high; ++step) {
    Real pivot = sqrt(low) * sqrt(lesser(high, (Real)3e38));
    if (pivot <= low || pivot >= high) break;
    found = count_joined(query, 0, pivot, tiles, enough_for(rank));
    if (found >= rank) high = pivot;
    if (found <= enough_for(rank)) low = pivot;
  }
  if (lane_index() == 0) bounds[row] = high;
}
