"""Where the hierarchy of several ranks becomes small, each takes all of it and repeats the work below."""

from ..backends import csr
from ..backends.records import Array, Csr, Jacobi
from ..distributed.group import ALONE
from ..distributed.route import RowGatherer, gather_rows
from ..laplacian.operator import CsrLaplacian
from .coarsening import Coarsening


def gathered(laplacian: CsrLaplacian) -> CsrLaplacian:
    """The whole of it, on a backend that works alone."""
    backend, weights = laplacian.backend, laplacian.halo.numbered(laplacian.weights)
    parts = csr.row_lengths(weights), weights.indices, weights.data
    lengths, numbers, data = (gather_rows(backend, part) for part in parts)
    whole = Csr(csr.offsets_of(backend, lengths), numbers, data, len(lengths), len(lengths))
    return CsrLaplacian(backend.among(ALONE), whole)


class Gathering(Coarsening):
    """Another coarsening, whose coarse level is gathered."""

    def __init__(self, spread: Coarsening) -> None:
        self.spread, self.coarse = spread, gathered(spread.coarse)
        self._gather = RowGatherer(spread.coarse.backend, spread.coarse.n)
        first = spread.coarse.halo.first
        self._own = slice(first, first + spread.coarse.n)

    def sum_members(self, values: Array) -> Array:
        return self._gather(self.spread.sum_members(values))

    def restrict(self, jacobi: Jacobi, rhs: Array, scratch: Array, out: Array) -> Array:
        return self._gather(self.spread.restrict(jacobi, rhs, scratch, out[self._own]), out)

    def prolong(self, jacobi: Jacobi, correction: Array, rhs: Array, scratch: Array) -> Array:
        return self.spread.prolong(jacobi, correction[self._own], rhs, scratch)
