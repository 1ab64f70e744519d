"""A preconditioner for eigenvalues that crowd above a floor, as they do where hubs are joined to most nodes.

Low eigenvectors nearly vanish on such hubs, so the edges to them add about the same to every eigenvalue. An
inverse of L cannot tell those eigenvalues apart, but one of L - floor B on the other nodes can.

For any positive vector g, that matrix is G⁻¹ (L' + V) G⁻¹, where G = diag(g), L' is the Laplacian of the
weights g_i w_ij g_j, and V = G diag(L g - floor B g). V is small if g is nearly an eigenvector, and an
ordinary cycle inverts L' + |V|.
"""

from typing import Self

import numpy as np

from ..backends import csr
from ..backends.panels import add_scaled
from ..backends.records import Array
from ..laplacian.operator import CsrLaplacian, rescale
from .cycle import Cycle
from .hierarchy import Level

_HUB_EDGES = 8  # times the mean
_SWEEPS = 30  # which fit g to the differences between nearby nodes
_TALLEST = 3  # times its mean. Or g would become an eigenvector that sits on a few nodes, below the crowd
_NEAR_FLOOR = 0.25  # of the floor; the block's values are at least that near to it


class HubCycle:
    """It serves LOBPCG as a `Cycle` does, in float64."""

    def __init__(self, level: Level, width: int, is_hub: Array, shape: Array, inner: Level) -> None:
        self.level, self.width, self._shape = level, width, shape
        self._on_hubs = is_hub / (level.laplacian.diagonal + ~is_hub)
        self._inner, self._rest = (
            Cycle(inner, width, np.float64),
            level.backend.empty((level.n, width), float),
        )
        self._inner.use_shift(1.0)

    @classmethod
    def for_crowd(cls, level: Level, width: int, highest: float, tol: float) -> Self | None:
        """None unless hubs crowd the eigenvalues up to `highest`."""
        backend, xp, laplacian = level.backend, level.backend.xp, level.laplacian
        if not isinstance(laplacian, CsrLaplacian):
            return None
        lengths, weights, halo = csr.row_lengths(laplacian.weights), laplacian.weights, laplacian.halo
        is_hub = lengths > _HUB_EDGES * backend.summarize_all(lengths).total / level.size
        if not backend.summarize_all(is_hub).total:
            return None

        def image(vector: Array) -> Array:
            terms = weights.data * halo.extend(vector)[weights.indices]
            return laplacian.diagonal * vector - csr.row_sums(backend, weights.indptr, terms)

        shape = 1.0 - is_hub  # g
        steepest = backend.summarize_all(shape * laplacian.diagonal / level.mass).greatest or 1
        step = 0.6 / steepest / level.mass  # short enough that g stays positive
        for _ in range(_SWEEPS):
            shape = xp.where(is_hub, 0, shape - step * image(shape))
            shape = xp.minimum(shape * (level.size / backend.summarize_all(shape).total), _TALLEST)
        quotients = image(shape) / (level.mass * (shape + is_hub))
        floor = backend.group.agree(float(np.median(backend.to_host(quotients))))
        if not abs(highest - floor) < _NEAR_FLOOR * floor:
            return None
        weights = rescale(backend, weights, halo.extend(shape))
        rest = CsrLaplacian(backend, csr.select(backend, weights, weights.data != 0), halo)
        potential = xp.where(is_hub, 1, (abs(quotients - floor) + tol * floor) * level.mass * shape**2)
        return cls(level, width, is_hub, shape, Level(rest, potential))

    def use_shift(self, shift: float) -> None:
        """It has its own."""

    def solve(self, rhs: Array, scratch: Array) -> Array:
        backend, laplacian, rest = self.level.backend, self.level.laplacian, self._rest
        # The hubs go first. An error in one leaves a residual like g, which the inverse would blow up.
        laplacian.apply_to_direction(add_scaled(backend, scratch, by_row=self._on_hubs, term=rhs), rest)
        add_scaled(backend, rest, by_row=self._shape, term=rhs, minus=rest)
        add_scaled(backend, rest, by_row=self._shape, term=self._inner.solve(rest, scratch))
        # And they go last, which keeps it symmetric, as the estimate of the error needs.
        laplacian.apply_to_direction(rest, scratch)
        return add_scaled(backend, rhs, base=rest, by_row=self._on_hubs, term=rhs, minus=scratch)
