"""The searches' primitives on CUDA."""

import numpy as np

from ..base import Backend
from ..records import Array, Constant, blocks_of

_HELD_STEPS = 4
_WARP_RUN = 4096  # points that one warp partitions
_KEYS_PER_WARP = 512  # of `split_keys`


class CudaSearching(Backend):
    batch_entries = 1 << 26
    tile_cost = 30.0
    scattered_cost = 30.0  # a thousand warps cannot hide the memory's latency
    few_queries = 8192
    unfiltered_terms = 1 << 26
    dense_points = 0
    filter_rows = 1 << 16
    filter_dtype = np.float16
    sparse_entries = 1 << 28
    sparse_rows = 16
    sparse_span = 2048
    resident_warps: int

    def as_floats(self, packed: Array) -> Array | None:
        if packed.dtype != np.float64:
            return None
        floats = self.xp.empty(2 * packed.size, np.float32)
        self.launch("split_doubles", packed.size, packed, floats)
        return floats

    def halve_runs(self, points: Array, order: Array, run: int) -> Array:
        n, dim = points.shape
        if run > _WARP_RUN:
            keys = self.xp.empty(n, np.uint64)
            self.launch("split_keys", blocks_of(n, _KEYS_PER_WARP), points, order, n, dim, run, keys)
            return order[self.stable_argsort(keys)]
        keys, moved = self.xp.empty(n, np.uint32), self.xp.empty_like(order)
        self.launch("partition_runs", blocks_of(n, run), points, order, n, dim, run, keys, moved)
        return moved

    def filter_pairs(
        self, queries: Array, points: Array, limits: Array, point_limits: Array | None, capacity: int
    ) -> Array | None:
        steps = blocks_of(points.shape[1], 16)
        rows, row_terms = self._operands(queries, limits, steps, octets=2)
        columns, column_terms = self._operands(points, point_limits, steps, octets=1)
        row_warps = len(row_terms) // 64
        slices = min(len(column_terms) // 32, blocks_of(self.resident_warps, row_warps))
        capacity = min(capacity, len(queries) * len(points))
        found, keys = self.xp.zeros(1, np.uint64), self.xp.empty(capacity, np.int64)
        operands = (rows, row_terms, columns, column_terms, len(column_terms))
        held = Constant(steps if steps <= _HELD_STEPS else 0)
        self.launch("filter_pairs", row_warps * slices, *operands, slices, steps, held, capacity, found, keys)
        total = int(found[0])
        return keys[:total] if total <= capacity else None

    def _operands(self, points: Array, limits: Array | None, steps: int, octets: int) -> tuple[Array, Array]:
        """See `pack_operands`. A warp of the filter takes four fragments of either side at a time."""
        (n, dim), multiple = points.shape, 4 * 8 * octets
        count = blocks_of(n, multiple) * multiple
        packed, terms = self.xp.empty(count * 8 * steps, np.uint32), self.xp.empty((count, 2), np.float32)
        self.launch("pack_operands", count, points, limits, n, dim, steps, octets, packed, terms)
        return packed, terms
