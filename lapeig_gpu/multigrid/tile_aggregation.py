"""The first coarse level of a tile graph, whose aggregates are its tiles.

An aggregate must be connected in the graph, or the solver stops early on two close sheets. So each tile
is split into well-connected pieces. Where the degree is high, whole runs of tiles are merged instead.
"""

from functools import cached_property

import numpy as np

from ..backends import csr
from ..backends.panels import add_scaled
from ..backends.records import TABLE, TILE, Array, Constant, Csr, Jacobi, Pieces
from ..distributed.halo import NO_HALO, Halo, find_ghosts
from ..laplacian.operator import CsrLaplacian
from ..laplacian.tiles import TileLaplacian
from .coarsening import Coarsening

_NEIGHBOURS_PER_AGGREGATE = 8  # an aggregate of several tiles holds at most 1/8 of a mean neighbourhood
_OVERCORRECTION = 1.2  # as in aggregation.py; a ball spans several aggregates, so less is needed
_ENOUGH_FULL = 128  # full pairs of a tile, from which they stand for its whole neighbourhood
_EVEN_SPREAD = 64  # of the scale, up to which a plain mean over the neighbours may stand for a weighted one


class TileAggregation(Coarsening):
    """It does not smooth before restricting, since LOBPCG needs no symmetric preconditioner."""

    def __init__(self, laplacian: TileLaplacian) -> None:
        backend, graph, self._laplacian = laplacian.backend, laplacian.graph, laplacian
        self._pieces, self.members, first_pieces, bits = _split_tiles(laplacian)
        self._restriction = csr.Product(backend, self.members)
        n_pieces, count = len(self._pieces.tile), self.members.n_rows
        halo = NO_HALO if backend.group.is_alone else self._add_ghost_pieces(bits)
        arguments = graph.tiles, graph.pairs, graph.weighting, graph.scale, self._pieces
        weights = csr.count_and_fill(backend, "coarsen_tiles", (n_pieces, count + halo.n_ghosts), *arguments)
        if count < n_pieces:  # adds up the rows of each aggregate's pieces
            pieces = backend.xp.arange(n_pieces, dtype=np.int32)
            merge = Csr(first_pieces, pieces, backend.xp.ones(n_pieces), count, n_pieces)
            weights = backend.multiply_sparse(merge, weights)
        self.coarse = CsrLaplacian(backend, weights, halo)

    def _add_ghost_pieces(self, bits: Array) -> Halo:
        """The ghosts' tiles are split as their owners split them. Returns the coarse halo."""
        backend, halo, own = self._laplacian.backend, self._laplacian.halo, self._pieces
        xp, count, n_tiles = backend.xp, self.members.n_rows, len(own.start) - 1
        numbers = self.aggregates + int(backend.group.starts(count)[backend.group.rank])
        bits, numbers = (halo.extend(each)[TILE * n_tiles :] for each in (bits, numbers))
        # A piece is listed at its first point.
        lanes = (xp.arange(len(bits)) % TILE).astype(np.uint32)
        leaders = xp.flatnonzero(bits << (TILE - 1 - lanes) == 1 << (TILE - 1))
        coarse_halo, columns = find_ghosts(backend, count, numbers[leaders])
        ends = xp.searchsorted(leaders, xp.arange(TILE, len(bits) + 1, TILE)) + len(own.tile)
        ghosts = ends, (leaders // TILE + n_tiles).astype(np.int32), bits[leaders], columns
        self._pieces = Pieces(*map(xp.concatenate, zip(own, ghosts, strict=True)))
        return coarse_halo

    def sum_members(self, values: Array) -> Array:
        return csr.row_sums(self._laplacian.backend, self.members.indptr, values, self.members.indices)

    @cached_property
    def aggregates(self) -> Array:
        """Of each point."""
        aggregates = self._laplacian.backend.xp.empty_like(self.members.indices)
        aggregates[self.members.indices] = csr.rows_of(self._laplacian.backend, self.members)
        return aggregates

    def restrict(self, jacobi: Jacobi, rhs: Array, scratch: Array, out: Array) -> Array:
        return self._restriction(rhs, out)

    def prolong(self, jacobi: Jacobi, correction: Array, rhs: Array, scratch: Array) -> Array:
        laplacian, backend, graph = self._laplacian, self._laplacian.backend, self._laplacian.graph
        if graph.weighting.kind != TABLE and graph.scale_spread <= _EVEN_SPREAD:
            # The weights are nearly flat, so the sweep can count neighbours in place of a product.
            masks = graph.tiles, graph.pairs, graph.has_all_masks, self._pieces, laplacian.neighbour_counts
            count, width = len(graph.pairs.cut_stop), Constant(rhs.shape[1])
            correction = self.coarse.halo.extend_panel(correction)
            backend.launch("prolong_and_smooth", count, *masks, _ENOUGH_FULL, jacobi, correction, width, rhs)
            return rhs
        guess = backend.empty(rhs.shape, rhs.dtype)
        backend.xp.take(correction, self.aggregates, axis=0, out=guess)
        laplacian.apply_to_direction(guess, scratch)
        add_scaled(backend, rhs, base=rhs, by_row=jacobi.diagonal, term=guess)
        return add_scaled(backend, rhs, by_row=jacobi.steps, term=rhs, minus=scratch)


def _split_tiles(laplacian: TileLaplacian) -> tuple[Pieces, Csr, Array, Array]:
    """The pieces, the restriction, each aggregate's first piece, and the bits of each point's piece."""
    backend, xp, tiles, n = laplacian.backend, laplacian.backend.xp, laplacian.graph.tiles, laplacian.n
    n_tiles = len(laplacian.graph.pairs.cut_stop)
    longest_run = int(laplacian.mean_neighbours / (TILE * _NEIGHBOURS_PER_AGGREGATE))
    bits, counts = xp.empty(n, np.uint32), xp.zeros(n_tiles + 1, np.int64)
    backend.launch(
        "split_tiles", n_tiles, tiles, laplacian.weight_function.strong_share(), longest_run, bits, counts
    )
    count, n_pieces = divmod(int(xp.cumsum(counts, out=counts)[-1]), 1 << 32)

    pieces = Pieces(
        start=xp.empty(n_tiles + 1, np.int64),
        tile=xp.empty(n_pieces, np.int32),
        bits=xp.empty(n_pieces, np.uint32),
        aggregate=xp.empty(n_pieces, np.int32),
    )
    (first_pieces, starts), points = xp.empty((2, count + 1), np.int64), xp.empty(n, np.int32)
    backend.launch("list_pieces", n_tiles, bits, counts, n, pieces, first_pieces, starts, points)
    return pieces, Csr(starts, points, xp.full(n, _OVERCORRECTION, np.float32), count, n), first_pieces, bits
