"""The CUDA primitives, in terms of an array module and a way to start a kernel."""

from typing import Any

import numpy as np

from ..records import Array, Csr, Subspace, Summary, blocks_of
from .searching import CudaSearching
from .sparse_product import multiply_sparse
from .tile_products import CudaTileProducts

_SUMMARY_WARPS = 2048


class CudaBackend(CudaSearching, CudaTileProducts):
    vector_dtype = np.float32
    narrowest_panel = 16
    long_row_split = 8
    longest_row = 512
    blas_entries = 1 << 26
    cublas: Any  # cupy.cublas
    dense_algebra: Any  # cupyx.scipy.linalg

    @property
    def projection_slabs(self) -> int:
        return self.resident_warps * 3 // 16  # twelve warps of that kernel fit on a multiprocessor

    def summarize(self, values: Array) -> Summary:
        partial = self.xp.empty((min(_SUMMARY_WARPS, blocks_of(values.size, 1024)), 3))
        self.launch("summarize", len(partial), values, values.size, partial)
        least, greatest, totals = self.to_host(partial).T
        with np.errstate(invalid="ignore", over="ignore"):
            return Summary(float(least.min()), float(greatest.max()), float(totals.sum()))

    def advance_panel(self, subspace: Subspace, coefficients: np.ndarray) -> None:
        if coefficients.dtype == np.float32:
            return super().advance_panel(subspace, coefficients)
        self.launch("advance_doubles", 2 * subspace.x.shape[1], subspace, self.to_device(coefficients))

    def dot(self, left: Array, right: Array, out: Array) -> Array:
        """Not CuPy's `dot`, which rounds to ten bits under CUPY_TF32=1, and would lose a search its edges."""
        # Given a strided matrix, `gemm` would copy the result twice as well.
        left, right = (
            each if each.flags.f_contiguous else self.xp.ascontiguousarray(each) for each in (left, right)
        )
        return self.cublas.gemm("N", "N", left, right, out=out) if out.size else out

    def multiply_dense(self, products: list[tuple[Array, Array, Array]]) -> None:
        for product in products:
            self.dot(*product)

    def inverse_cholesky(self, matrix: Array) -> Array | None:
        try:
            factor = self.xp.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:  # only under cupyx.seterr(linalg="raise")
            return None
        if not (self.to_host(factor.diagonal()) > 0).all():  # otherwise CuPy leaves the bad pivot
            return None
        return self.dense_algebra.solve_triangular(
            factor, self.xp.eye(len(factor)), lower=True, check_finite=False
        )

    def multiply_sparse(self, left: Csr, right: Csr) -> Csr:
        return multiply_sparse(self, left, right)
