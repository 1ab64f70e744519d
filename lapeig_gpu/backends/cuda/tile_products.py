"""Chooses among the products of a tile graph. Those on tensor cores sum integers, within limits."""

import numpy as np

from ..base import Backend
from ..records import GAUSSIAN, INDICATOR, TILE, Array, Constant, TileGraph, blocks_of

# The most neighbours for which 32-bit sums cannot overflow.
_SHORT_NEIGHBOURS = {INDICATOR: (1 << 16) - 1, GAUSSIAN: 1 << 14}
_DIGIT_NEIGHBOURS = 1 << 23
# Fixed point holds scale * x, so an uneven scale costs the small entries this factor of their precision.
_SHORT_SPREAD, _DIGIT_SPREAD = 64, 1024
_GAUSSIAN_DIM = 8  # coordinates that fit in registers


class CudaTileProducts(Backend):
    rounds_directions = True
    capability: int  # 80 for sm_80
    resident_warps: int  # enough to fill the card

    def apply_tiles(self, graph: TileGraph, x: Array, y: Array) -> Array:
        fits = graph.most_neighbours <= _DIGIT_NEIGHBOURS and graph.scale_spread <= _DIGIT_SPREAD
        if not (fits and graph.weighting.kind == INDICATOR and self._has_integer_cores(x)):
            return super().apply_tiles(graph, x, y)
        (n, width), tiles, peaks = x.shape, blocks_of(len(x), TILE), self._peaks(graph, x)
        digits, sums = self.xp.empty((tiles * TILE, width), np.uint32), self.xp.empty((tiles, width))
        self.launch("pack_digits", tiles * width // 8, x, graph.scale, peaks, n, digits, sums)
        operands = graph.scale, graph.scaled_sums, peaks, digits, sums, x, y
        self.launch(
            "apply_digits", blocks_of(len(y), TILE), graph.tiles, graph.pairs, graph.has_all_masks, *operands
        )
        return y

    def apply_tiles_to_direction(self, graph: TileGraph, w: Array, y: Array) -> Array:
        kind, dim = graph.weighting.kind, graph.tiles.dim
        fits = graph.most_neighbours <= _SHORT_NEIGHBOURS.get(kind, 0) and graph.scale_spread <= _SHORT_SPREAD
        if not (fits and self._has_integer_cores(w) and (kind == INDICATOR or dim <= _GAUSSIAN_DIM)):
            if kind == INDICATOR and self._has_integer_cores(w):
                return self.apply_tiles(graph, w, y)
            return super().apply_tiles_to_direction(graph, w, y)
        (n, width), tiles, row_tiles = w.shape, blocks_of(len(w), TILE), blocks_of(len(y), TILE)
        # A node and its ghosts must be rounded alike.
        peaks = self.group.on_device(self, self.group.max, self._peaks(graph, w))
        digits, sums = (
            self.xp.empty((tiles * TILE, width // 2), np.uint32),
            self.xp.empty((tiles, width), np.int32),
        )
        self.launch("pack_shorts", tiles, w, graph.scale, peaks, n, digits, sums)
        operands = graph.scale, graph.scaled_sums, peaks, digits
        if kind == INDICATOR:
            self.launch(
                "apply_shorts",
                row_tiles,
                graph.tiles,
                graph.pairs,
                graph.has_all_masks,
                *operands,
                sums,
                w,
                y,
            )
        else:
            shape = Constant(dim), Constant(graph.has_one_radius)
            self.launch("apply_gaussian", row_tiles, graph.tiles, graph.pairs, *shape, *operands, w, y)
        return y

    def _has_integer_cores(self, x: Array) -> bool:
        return x.dtype == np.float32 and self.capability >= 80

    def _peaks(self, graph: TileGraph, x: Array) -> Array:
        (n, width), peaks = x.shape, self.xp.zeros(x.shape[1], np.uint32)
        self.launch("column_peaks", width * min(n, 2 * self.resident_warps), x, graph.scale, n, peaks)
        return peaks
