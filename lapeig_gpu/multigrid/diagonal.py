"""A cycle with no coarse level, for graphs that join nearly every pair.

Their Laplacian is close to its diagonal on all but a few vectors, and has no local structure to aggregate.
"""

import numpy as np

from ..backends import Backend
from ..backends.panels import add_scaled
from ..backends.records import Array, Csr, Jacobi
from ..laplacian.operator import CsrLaplacian
from .coarsening import Coarsening


class DiagonalScaling(Coarsening):
    def __init__(self, backend: Backend) -> None:
        xp, self._backend = backend.xp, backend
        self.coarse = CsrLaplacian(
            backend, Csr(xp.zeros(1, np.int64), xp.empty(0, np.int32), xp.empty(0), 0, 0)
        )

    def sum_members(self, values: Array) -> Array:
        return values[:0]

    def restrict(self, jacobi: Jacobi, rhs: Array, scratch: Array, out: Array) -> Array:
        return out

    def prolong(self, jacobi: Jacobi, correction: Array, rhs: Array, scratch: Array) -> Array:
        return add_scaled(self._backend, rhs, by_row=jacobi.steps, term=rhs)
