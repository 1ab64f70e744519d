"""The searches' primitives on CUDA."""

import numpy as np

from ..base import Backend
from ..records import Array, Constant, blocks_of

_HELD_STEPS = 4
_WARP_RUN = 4096  # points that one warp partitions


class CudaSearching(Backend):
    batch_entries = 1 << 26
    tile_cost = 30.0
    query_tiles = 2048
    filter_rows = 1 << 16
    filter_dtype = np.float16
    resident_warps: int

    def halve_runs(self, points: Array, order: Array, run: int) -> Array:
        n, dim = points.shape
        axes, keys = self.xp.empty(blocks_of(n, run), np.int32), self.xp.empty(n, np.uint64)
        self.launch("split_axes", len(axes), points, order, n, dim, run, axes)
        self.launch("split_keys", n, points, order, dim, run, axes, keys)
        if run > _WARP_RUN:
            return order[self.stable_argsort(keys)]
        moved = self.xp.empty_like(order)
        self.launch("partition_runs", len(axes), keys, order, n, run, moved)
        return moved

    def filter_pairs(
        self, queries: Array, points: Array, limits: Array, point_limits: Array | None, capacity: int
    ) -> Array | None:
        steps = blocks_of(points.shape[1], 16)
        rows, row_terms = self._operands(queries, limits, 64, steps)
        columns, column_terms = self._operands(points, point_limits, 32, steps)
        # Axes: [block of rows][row half][g][step][dimension half][q], then pairs of halves.
        rows = self.xp.ascontiguousarray(rows.reshape(-1, 2, 8, steps, 2, 4).transpose(0, 3, 2, 5, 4, 1))
        columns = self.xp.ascontiguousarray(columns.reshape(-1, 8, steps, 2, 4).transpose(0, 2, 1, 4, 3))
        row_warps = len(row_terms) // 64
        slices = min(len(column_terms) // 32, blocks_of(self.resident_warps, row_warps))
        capacity = min(capacity, len(queries) * len(points))
        found, keys = self.xp.zeros(1, np.uint64), self.xp.empty(capacity, np.int64)
        operands = (rows, row_terms, columns, column_terms, len(column_terms))
        held = Constant(steps if steps <= _HELD_STEPS else 0)
        self.launch("filter_pairs", row_warps * slices, *operands, slices, steps, held, capacity, found, keys)
        total = int(found[0])
        return keys[:total] if total <= capacity else None

    def _operands(
        self, points: Array, limits: Array | None, multiple: int, steps: int
    ) -> tuple[Array, Array]:
        """Padded rows as pairs of halves, and their two terms. Padding gets terms that never pass."""
        n, dim = points.shape
        halves = self.xp.zeros((blocks_of(n, multiple) * multiple, 16 * steps), np.float16)
        halves[:n, :dim] = points
        terms = self.xp.full((len(halves), 2), -1e30, np.float32)
        terms[:n, 0] = (points * points).sum(axis=1) / -2
        if limits is not None:
            terms[:n, 1] = terms[:n, 0] + limits / 2
        return halves.view(np.uint32), terms
