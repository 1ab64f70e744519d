"""The preconditioner: a V-cycle that approximates (L + shift B)⁻¹ on a panel."""

from typing import Any

import numpy as np

from ..backends.records import Array, Jacobi
from .hierarchy import Level

_SHIFT_SLACK = 4  # a shift within this factor of the one in use is not worth a new factorisation


class Cycle:
    """From one level down, for panels of one width and precision. It belongs to one solve."""

    def __init__(self, level: Level, width: int, dtype: Any) -> None:
        self.level, self.width, self.dtype, self.shift = level, width, np.dtype(dtype), 0.0
        if not level.is_dense:
            self.coarser = Cycle(level.coarser, width, dtype)
            self._coarse_panels = level.backend.empty((2, level.coarser.n, width), dtype)
            self._diagonal = level.laplacian.jacobi_diagonal.astype(dtype, copy=False)

    def use_shift(self, shift: float) -> None:
        """Or keep one that is near it."""
        level = self.level
        if not level.is_dense:
            self.coarser.use_shift(shift)
        if shift / _SHIFT_SLACK < self.shift < shift * _SHIFT_SLACK:
            return
        self.shift = shift
        if level.is_dense:
            self.inverse = _dense_inverse(level, shift)
            self._rounded_inverse = self.inverse.astype(self.dtype, copy=False)
        else:
            steps = 1 / (level.laplacian.jacobi_diagonal + shift * level.mass)
            self._jacobi = Jacobi(
                self._diagonal, level.laplacian.halo.extend(steps.astype(self.dtype, copy=False))
            )

    def solve(self, rhs: Array, scratch: Array) -> Array:
        """The approximate solution, which takes the place of `rhs` unless the level is dense."""
        if self.level.is_dense:
            return self.level.backend.dot(self._rounded_inverse, rhs, scratch)
        coarse_rhs, coarse_scratch = self._coarse_panels[0], self._coarse_panels[1]
        self.level.coarsening.restrict(self._jacobi, rhs, scratch, coarse_rhs)
        return self.prolong(self.coarser.solve(coarse_rhs, coarse_scratch), rhs, scratch)

    def prolong(self, correction: Array, rhs: Array, scratch: Array) -> Array:
        """The second half of `solve`."""
        return self.level.coarsening.prolong(self._jacobi, correction, rhs, scratch)


def dense_matrix(level: Level, shift: float) -> Array:
    """L + shift B."""
    backend, laplacian = level.backend, level.laplacian.as_csr()
    matrix = backend.xp.zeros((level.n, level.n))
    backend.launch("fill_dense", level.n, laplacian.weights, laplacian.diagonal, level.mass, shift, matrix)
    return matrix


def _dense_inverse(level: Level, shift: float) -> Array:
    """Shifted and never truncated: a pseudo-inverse would drop the tiny eigenvalues."""
    if not level.n:
        return level.backend.xp.empty((0, 0))
    while (factor := level.backend.inverse_cholesky(dense_matrix(level, shift))) is None:
        if not 0 < shift < 1e3 * level.norm:
            raise FloatingPointError("The coarsest Laplacian is not finite.")
        shift *= 10  # rounding outweighed it
    return factor.T @ factor
