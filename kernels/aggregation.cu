// Groups the nodes of a CSR graph around roots that are more than two strong edges apart.
//
// Each node has a key: 0 once it is ruled out as a root, over ROOT once it is chosen, and until then a
// random priority above the node's number. A node is chosen if its key is the greatest within two edges.
#define VALUE double
#include "common.cuh"

#define ROOT (1ll << 62)
enum { FIRST_KEYS, SPREAD, DECIDE, JOIN };

// One step from the keys `from` to the keys `to`. An edge is strong if it has more than `strength` of its
// row's heaviest weight. A warp owns a node.
//   SPREAD  takes the greatest key within one edge.
//   DECIDE  spreads those once more, and updates the keys in `to`. It sets any `pending` if some are open.
//   JOIN    gives a node with no key the greatest one within one edge, which names its root.
KERNEL(32) choose_roots(i64 count, Csr weights, const double* heaviest, double strength, i64 step, const i64* from,
                        i64* to, int* pending) {
  i64 row = warp_index();
  if (row >= count) return;
  if (step == FIRST_KEYS) {
    i64 hash = row * 0x9E3779B1 & 0x7FFFFFFF, priority = ((hash ^ hash >> 15) * 0x2C1B3C6D & 0x3FFFFFFF) + 1;
    if (lane_index() == 0) to[row] = heaviest[row] > 0 ? priority << 31 | row : 0;
    return;
  }
  i64 most = from[row], own = step == DECIDE ? to[row] : most;
  for (i64 at = weights.indptr[row] + lane_index(); at < weights.indptr[row + 1]; at += 32)
    if (weights.data[at] > strength * heaviest[row]) most = greater(most, from[weights.indices[at]]);
  most = warp_max(most);
  __syncwarp();  // every lane has read to[row]
  if (lane_index()) return;
  if (step == SPREAD) to[row] = most;
  else if (step == JOIN) to[row] = own ? own : most;
  else if (own && own < ROOT) {
    if (most == own) to[row] = own | ROOT;
    else if (most >= ROOT) to[row] = 0;
    else if (pending) *pending = 1;
  }
}

// Each node's aggregate, or -1, from its root's key and the number of roots up to each node.
KERNEL(1) number_aggregates(i64 count, const i64* keys, const i64* roots_so_far, int* aggregates) {
  i64 node = thread_index();
  if (node < count) aggregates[node] = keys[node] ? roots_so_far[keys[node] & 0x7FFFFFFF] - 1 : -1;
}
