// A warp's walk down the three levels of boxes over a set of tiles.
#pragma once
#include "common.cuh"

// Calls visit(first_leaf, near_leaves) for each run of 32 tiles under boxes that pass `is_near(node)`,
// in order, until it returns false. Bit j of near_leaves is set where tile first_leaf + j passes too.
template <typename Test, typename Visit>
INLINE void walk_boxes(const Tiles& tiles, Test is_near, Visit visit) {
  i64 leaves = (tiles.n + 31) / 32, branches = (leaves + 31) / 32, roots = (branches + 31) / 32;
  // A lane tests one of the 32 nodes from `first`, on a level of `size` nodes that starts at `offset`.
  auto passing = [&](i64 offset, i64 size, i64 first) {
    i64 node = first + lane_index();
    return __ballot_sync(ALL_LANES, node < size && is_near(offset + node));
  };
  // `bits &= bits - 1` clears the lowest bit, which is the one just visited.
  for (i64 first_root = 0; first_root < roots; first_root += 32)
    for (u32 near_roots = passing(leaves + branches, roots, first_root); near_roots; near_roots &= near_roots - 1) {
      i64 first_branch = 32 * (first_root + __ffs(near_roots) - 1);
      for (u32 near_branches = passing(leaves, branches, first_branch); near_branches;
           near_branches &= near_branches - 1) {
        i64 first_leaf = 32 * (first_branch + __ffs(near_branches) - 1);
        if (!visit(first_leaf, passing(0, leaves, first_leaf))) return;
      }
    }
}
