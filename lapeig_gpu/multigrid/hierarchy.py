"""The preconditioner: a V-cycle over ever coarser graphs, which approximates (L + shift B)⁻¹."""

from functools import cached_property
from typing import Any

import numpy as np

from ..backends import csr
from ..backends.blocks import add_scaled
from ..backends.records import Array, Csr
from ..eigen.dense import DENSE_SIZE, DensePairs, dense_pairs
from ..laplacian.null_space import NullSpace
from ..laplacian.operator import Coarsening, Laplacian
from .aggregation import coarsen

# Steps between aggregates cost more energy than the slopes they stand for, so such a correction falls short.
_OVERCORRECTION = 1.5


class Level:
    """The problem L u = λ B u on one graph. `norm` is about the largest eigenvalue on the finest."""

    def __init__(self, graph: Laplacian, mass: Array, norm: float | None = None) -> None:
        self.graph, self.mass, self.backend = graph, mass, graph.backend
        self.norm = float((graph.diagonal / mass).max()) if norm is None else norm

    def __repr__(self) -> str:
        sizes, level = [self.graph.n], self
        while not level.is_coarsest:
            level = level.coarser
            sizes.append(level.graph.n)
        return f"Level({' > '.join(f'{size:,}' for size in sizes)} nodes)"

    @property
    def is_coarsest(self) -> bool:
        return self.graph.n <= DENSE_SIZE

    @cached_property
    def null_space(self) -> NullSpace:
        return NullSpace(self.graph, self.mass)

    @cached_property
    def all_pairs(self) -> DensePairs:
        return dense_pairs(self.graph, self.mass)

    @cached_property
    def coarsening(self) -> Coarsening:
        return self.graph.own_coarsening() or coarsen(self.graph.as_csr())

    @cached_property
    def coarser(self) -> "Level":
        # Summed over the aggregates rather than restricted, since smoothing could make a mass negative.
        members = self.coarsening.members
        mass = csr.row_sums(self.backend, members.indptr, self.mass[members.indices])
        return Level(self.coarsening.graph, mass, self.norm)


class Cycle:
    """The V-cycle from one level down, for blocks of one width and precision."""

    def __init__(self, level: Level, width: int, dtype: Any) -> None:
        self._level, self._backend, self._dtype = level, level.backend, dtype
        if not level.is_coarsest:
            self._prolongation = csr.in_precision(level.coarsening.prolongation, dtype)
            restriction = level.coarsening.restriction
            factor = 1 if level.coarsening.is_smooth else _OVERCORRECTION
            self._restriction = csr.in_precision(restriction._replace(data=restriction.data * factor), dtype)
            self._coarser = Cycle(level.coarser, width, dtype)
            self._coarse_blocks = [
                level.backend.empty_block(level.coarser.graph.n, width, dtype) for _ in range(3)
            ]

    def set_shift(self, shift: float) -> None:
        level = self._level
        if level.is_coarsest:
            self._inverse = csr.in_precision(_dense_inverse(level, shift), self._dtype)
            return
        self._steps = (1 / (level.graph.jacobi_diagonal + shift * level.mass)).astype(self._dtype)
        self._coarser.set_shift(shift)

    def __call__(self, residual: Array, out: Array, scratch: Array) -> Array:
        backend, graph = self._backend, self._level.graph
        if self._level.is_coarsest:
            return csr.multiply(backend, self._inverse, residual, out)
        coarse_residual, correction, coarse_scratch = self._coarse_blocks
        add_scaled(backend, out, None, self._steps, residual)
        backend.xp.subtract(residual, graph.apply(out, scratch), out=scratch)
        csr.multiply(backend, self._restriction, scratch, coarse_residual)
        self._coarser(coarse_residual, correction, coarse_scratch)
        csr.multiply(backend, self._prolongation, correction, out, base=out)
        return add_scaled(backend, out, out, self._steps, residual, minus=graph.apply(out, scratch))


def _dense_inverse(level: Level, shift: float) -> Csr:
    """Shifted and never truncated: a pseudo-inverse would drop the tiny eigenvalues."""
    (rows, values, vectors), n, xp = level.all_pairs, level.graph.n, level.backend.xp
    inverse = np.zeros((n, n))
    inverse[np.ix_(rows, rows)] = vectors / (values + shift) @ vectors.T
    indptr, columns = n * np.arange(n + 1, dtype=np.int64), np.tile(np.arange(n, dtype=np.int32), n)
    return Csr(xp.asarray(indptr), xp.asarray(columns), xp.asarray(inverse.ravel()), n, n)
