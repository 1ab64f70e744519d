"""The CUDA primitives, in terms of an array module and a way to start a kernel."""

import numpy as np

from ..records import INDICATOR, Array, Constant, Csr, Summary, TileOperator, TilePairs, blocks_of, panel_of
from .searching import CudaSearching

_DIGIT_TILES = 1 << 18  # cut pairs of one tile that 32-bit sums of bytes can take
_SUMMARY_WARPS = 2048


class CudaBackend(CudaSearching):
    block_dtype = np.float32
    gram_slab = 256
    capability: int  # 80 for sm_80
    resident_warps: int  # enough to fill the card

    def summarize(self, values: Array) -> Summary:
        partial = self.xp.empty((min(_SUMMARY_WARPS, blocks_of(values.size, 1024)), 3))
        self.launch("summarize", len(partial), values, values.size, partial)
        least, greatest, totals = self.to_host(partial).T
        with np.errstate(invalid="ignore", over="ignore"):
            return Summary(float(least.min()), float(greatest.max()), float(totals.sum()))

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
        panel, stored = panel_of(width), Constant(pairs.stored == len(pairs.cut))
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
