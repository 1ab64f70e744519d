// Connected components by union-find. A root is always linked under a smaller one, so each
// component ends under its smallest node whatever order the threads run in.
#define VALUE double
#include "common.cuh"

// Halves the path on the way. That may race, but only ever swaps one ancestor for another.
INLINE int find_root(volatile int* parents, int node) {
  for (int parent = parents[node]; parent != node; parent = parents[node]) {
    int grandparent = parents[parent];
    if (grandparent != parent) parents[node] = grandparent;
    node = grandparent;
  }
  return node;
}

// A thread owns a node and joins it to its neighbours, but not by a weight of 0. parents[i] starts as i.
KERNEL(1) link_components(i64 count, Csr weights, int* parents) {
  visit_rows(count, weights.indptr, [&](i64 node, bool is_shared) {
    for (i64 at = weights.indptr[node] + is_shared * lane_index(); at < weights.indptr[node + 1]; at += is_shared ? 32 : 1) {
      if (weights.data[at] == 0) continue;
      int low, high;
      do {
        int own = find_root(parents, node), other = find_root(parents, weights.indices[at]);
        low = lesser(own, other), high = greater(own, other);
      } while (low != high && atomicCAS(parents + high, high, low) != high);
    }
  });
}

KERNEL(1) component_roots(i64 count, int* parents, int* roots) {
  if (thread_index() < count) roots[thread_index()] = find_root(parents, thread_index());
}
