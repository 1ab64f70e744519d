"""The Laplacian of K = A A' without its diagonal, for non-negative features A. K is never formed."""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..backends.sparse_rows import by_column, restricted
from .operator import CsrLaplacian, Laplacian


class CosineLaplacian(Laplacian):
    needs_float64 = True  # its product subtracts two sums, and cannot take differences along edges
    least_gap = 1e-5  # most eigenvalues crowd around 1

    def __init__(self, backend: Backend, features: Csr) -> None:
        """Of float64 features."""
        self.backend, self.n = backend, features.n_rows
        # A column that only one row has adds to the diagonal alone. So a lone row becomes exactly empty.
        columns, transposed = by_column(backend, features)
        shared = backend.xp.flatnonzero(csr.row_lengths(transposed) > 1)
        self._features = features = restricted(backend, features, columns[shared])
        self._transposed = transposed = csr.take_rows(backend, transposed, shared)

        totals = csr.row_sums(backend, transposed.indptr, transposed.data)[features.indices]
        self.diagonal = csr.row_sums(backend, features.indptr, features.data * (totals - features.data))
        self.jacobi_diagonal = self.diagonal
        self._looped_degrees = csr.row_sums(backend, features.indptr, features.data * totals)
        self._negated_sums = csr.Product(backend, transposed._replace(data=-transposed.data))
        self._spread = csr.Product(backend, features)

    def apply(self, x: Array, out: Array) -> Array:
        sums = self._negated_sums(x, self.backend.empty((self._transposed.n_rows, x.shape[1]), x.dtype))
        return self._spread(sums, out, base=x, base_factors=self._looped_degrees)

    def apply_to_direction(self, w: Array, out: Array) -> Array:
        return self.apply(w, out)

    def weights(self) -> Csr:
        """K itself, with ascending columns."""
        backend, lengths = self.backend, csr.row_lengths(self._transposed).astype(np.float64)
        size = int(min(backend.summarize(lengths * lengths).total, self.n**2))
        backend.require(64 * size, f"The affinity matrix, with up to {size:,} entries,")
        product = backend.multiply_sparse(self._features, self._transposed)
        product = csr.select(backend, product, product.indices != csr.rows_of(backend, product))
        return csr.transpose(backend, product)

    def as_csr(self) -> CsrLaplacian:
        return CsrLaplacian(self.backend, self.weights())

    def component_labels(self) -> np.ndarray | None:
        """Those of a graph that joins each row to the first row of each of its columns."""
        features, firsts = self._features, self._transposed.indices[self._transposed.indptr[:-1]]
        links = Csr(features.indptr, firsts[features.indices], features.data.copy(), self.n, self.n)
        return CsrLaplacian(self.backend, links).component_labels()
