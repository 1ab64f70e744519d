"""The CUDA primitives, in terms of an array module and a way to start a kernel."""

import numpy as np

from ..base import Backend
from ..records import INDICATOR, Array, Constant, Csr, Summary, TileOperator, TilePairs, blocks_of, panel_of

_DIGIT_TILES = 1 << 18  # cut pairs of one tile that 32-bit sums of bytes can take
_SUMMARY_WARPS = 2048
_HELD_STEPS = 4
_WARP_RUN = 4096  # points that one warp partitions


class CudaBackend(Backend):
    block_dtype = np.float32
    batch_entries = 1 << 26
    gram_slab = 256
    tile_cost = 30.0
    query_tiles = 2048
    filter_rows = 1 << 16
    filter_dtype = np.float16
    capability: int  # 80 for sm_80
    resident_warps: int  # enough to fill the card

    def summarize(self, values: Array) -> Summary:
        partial = self.xp.empty((min(_SUMMARY_WARPS, blocks_of(values.size, 1024)), 3))
        self.launch("summarize", len(partial), values, values.size, partial)
        least, greatest, totals = self.to_host(partial).T
        with np.errstate(invalid="ignore", over="ignore"):
            return Summary(float(least.min()), float(greatest.max()), float(totals.sum()))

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

    def component_roots(self, graph: Csr) -> Array:
        parents = self.xp.arange(graph.n_rows, dtype=np.int32)
        roots = self.xp.empty_like(parents)
        self.launch("link_components", graph.n_rows, graph.indptr, graph.indices, parents)
        self.launch("component_roots", graph.n_rows, parents, roots)
        return roots

    def apply_tiles(self, operator: TileOperator, x: Array, y: Array) -> Array:
        rows, _, pairs, weighting, scale, reach, _ = operator
        is_integer_sum = weighting.kind == INDICATOR and reach is not None and x.dtype == np.float32
        if not (is_integer_sum and self.capability >= 80 and self._fits_digit_sums(pairs)):
            return super().apply_tiles(operator, x, y)
        (n, width), tiles = x.shape, len(pairs.cut_stop)
        panel, stored = panel_of(width), Constant(pairs.stored)
        peaks = self.xp.zeros(width, np.uint32)
        digits, sums = self.xp.empty((tiles * 32, width), np.uint32), self.xp.empty((tiles, width))
        slabs = min(n, blocks_of(32 * self.resident_warps, width))
        self.launch("column_peaks", slabs * width, x, scale, n, width, peaks)
        self.launch("pack_digits", tiles * width // 8, x, scale, peaks, n, width, digits, sums)
        arguments = (rows, pairs, stored, scale, reach, peaks, digits, sums, x, width, panel, y)
        self.launch("apply_digits", tiles * width // panel, *arguments)
        return y

    def _fits_digit_sums(self, pairs: TilePairs) -> bool:
        if len(pairs.cut_stop) <= _DIGIT_TILES:
            return True
        return int((pairs.cut_stop - pairs.cut_start[:-1]).max()) <= _DIGIT_TILES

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
