"""The graph as pairs of 32-point tiles, which takes about a bit for each pair of nearby points."""

from functools import cached_property

import numpy as np

from ..backends import csr
from ..backends.records import INDICATOR, TILE, Array, Csr, Pieces, TileOperator
from ..graph.weight_function import WeightFunction
from ..neighbors.search import weigh
from ..neighbors.tiles import TileSearch, pair_tiles
from .operator import (
    Affinity,
    Coarsening,
    CsrLaplacian,
    Laplacian,
    aggregate_transfers,
    density_scale,
    rescale,
    without_loops,
)

_NEIGHBOURS_PER_AGGREGATE = 8  # an aggregate of several tiles holds at most 1/8 of a mean neighbourhood


class TileLaplacian(Laplacian):
    def __init__(
        self, search: TileSearch, radii: Array, weight_function: WeightFunction, alpha: float, mask_bytes: int
    ) -> None:
        backend, xp = search.backend, search.backend.xp
        self.backend, self.n = backend, len(radii)
        self._search, self._radii, self._strong_share = search, radii, weight_function.strong_share()
        self._tiles, self._weighting = search.row_tiles(search.points, radii), weight_function.on(backend)
        plain = weight_function.kind == INDICATOR
        self._pairs, counts = pair_tiles(
            backend, self._tiles, self._tiles, self._weighting, plain, mask_bytes * plain
        )
        self._n_edges = int(counts.sum(dtype=np.int64))
        self._plain_degrees = counts.astype(np.float64) if plain else self._row_sums(xp.ones(self.n))
        self._scale, self._is_scaled = density_scale(backend, self._plain_degrees, alpha), bool(alpha)
        self._reach = self._row_sums(self._scale) if alpha else self._plain_degrees
        self.diagonal = xp.maximum(self._reach - self._scale, 0) * self._scale * (counts > 1)

    @cached_property
    def jacobi_diagonal(self) -> Array:
        """The degrees, self-loops included."""
        return self._scale * self._reach

    @property
    def affinity(self) -> Affinity:
        return Affinity(self, self.jacobi_diagonal, self._scale, self._plain_degrees, self._n_edges)

    def _row_sums(self, scale: Array) -> Array:
        ones, sums = (self.backend.empty_block(self.n, 8, np.float64) for _ in range(2))
        ones.fill(1)
        return self.backend.apply_tiles(self._operator(scale), ones, sums)[:, 0].copy()

    def _operator(self, scale: Array) -> TileOperator:
        return TileOperator(self._tiles, self._tiles, self._pairs, self._weighting, scale)

    def apply(self, x: Array, out: Array, careful: bool = False) -> Array:
        operator = self._operator(self._scale)._replace(reach=self._reach, by_edge=int(careful))
        return self.backend.apply_tiles(operator, x, out)

    def component_roots(self) -> Array:
        aggregates = self._coarsening.prolongation.indices
        return self._coarsening.graph.component_roots()[aggregates]

    def as_csr(self) -> CsrLaplacian:
        backend, radii = self.backend, self._radii
        edges = self._search.joined(self._search.points, radii, radii)
        weights = rescale(backend, weigh(backend, edges, radii, radii, self._weighting), self._scale)
        return CsrLaplacian(backend, without_loops(backend, weights))

    def own_coarsening(self) -> Coarsening:
        return self._coarsening

    @cached_property
    def _coarsening(self) -> Coarsening:
        backend, xp = self.backend, self.backend.xp
        pieces, aggregates = self._split()
        n_pieces, count = len(pieces.tile), int(pieces.aggregate[-1]) + 1
        arguments = (self._tiles, self._pairs, self._weighting, pieces)
        lengths = xp.zeros(n_pieces + 1, np.int64)
        backend.launch(
            "coarsen_tiles", n_pieces, *arguments, 1, Csr(lengths, xp.empty(0, np.int32), xp.empty(0), 0, 0)
        )
        entries = csr.allocate(backend, xp.cumsum(lengths), count, np.float64)
        backend.launch("coarsen_tiles", n_pieces, *arguments, 0, entries)
        rows = pieces.aggregate[csr.rows_of(backend, entries)]
        kept = xp.flatnonzero((entries.data > 0) & (entries.indices != rows))
        weights = csr.from_entries(
            backend, rows[kept], entries.indices[kept], entries.data[kept], (count, count), repeats=True
        )

        prolongation, restriction = aggregate_transfers(backend, aggregates, count)
        if self._is_scaled:  # a mean for each aggregate is close enough for a preconditioner
            totals = csr.row_sums(backend, restriction.indptr, self._scale[restriction.indices])
            weights = rescale(backend, weights, totals / xp.diff(restriction.indptr))
        return Coarsening(restriction, prolongation, restriction, CsrLaplacian(backend, weights))

    def _split(self) -> tuple[Pieces, Array]:
        """The pieces, and each point's aggregate."""
        backend, xp, n_tiles = self.backend, self.backend.xp, len(self._pairs.cut_stop)
        bits, leaders = xp.empty(self.n, np.uint32), xp.empty(self.n, np.int32)
        backend.launch("split_tiles", n_tiles, self._tiles, self._strong_share, bits, leaders)
        firsts = xp.flatnonzero(leaders == xp.arange(self.n, dtype=np.int32))
        tile = (firsts // TILE).astype(np.int32)
        start = xp.searchsorted(tile, xp.arange(n_tiles + 1, dtype=np.int32)).astype(np.int64, copy=False)
        aggregate = (xp.cumsum(~self._continues_clique()[tile]) - 1).astype(np.int32)
        aggregate_of_first = xp.empty(self.n, np.int32)
        aggregate_of_first[firsts] = aggregate
        return Pieces(start, tile, bits[firsts], aggregate), aggregate_of_first[leaders]

    def _continues_clique(self) -> Array:
        """For each tile, whether a small run holds it and the tile before, with all its points joined."""
        xp, tiles, n_tiles = self.backend.xp, self._tiles, len(self._pairs.cut_stop)
        continues = xp.zeros(n_tiles, bool)
        lows, highs, radii = tiles.lows[:n_tiles], tiles.highs[:n_tiles], tiles.least_radii[:n_tiles, 0]
        run = 2
        while run * TILE * _NEIGHBOURS_PER_AGGREGATE * self.n <= self._n_edges:
            even, odd = slice(0, n_tiles // run * 2, 2), slice(1, n_tiles // run * 2, 2)
            lows, highs = xp.minimum(lows[even], lows[odd]), xp.maximum(highs[even], highs[odd])
            radii = xp.minimum(radii[even], radii[odd])
            is_clique = ((highs - lows) ** 2).sum(axis=1) <= 0.99 * self._strong_share * radii
            continues[run // 2 : n_tiles // run * run : run] = is_clique
            run *= 2
        return continues
