"""The CUDA primitives, in terms of an array module and a way to start a kernel."""

from itertools import pairwise
from typing import Any

import numpy as np

from .. import csr
from ..records import Array, Csr, Subspace, Summary, blocks_of
from .searching import CudaSearching
from .tile_products import CudaTileProducts

_SUMMARY_WARPS = 2048
_MERGED_ENTRIES = 4096  # in a row that one warp multiplies; its time grows as their square
_LIBRARY_ROWS, _LIBRARY_TERMS = 1 << 21, 1 << 26


class CudaBackend(CudaSearching, CudaTileProducts):
    vector_dtype = np.float32
    narrowest_panel = 16
    long_row_split = 8
    blas_entries = 1 << 26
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

    def multiply_dense(self, products: list[tuple[Array, Array, Array]]) -> None:
        for left, right, out in products:
            self.xp.dot(left, right, out=out)

    def inverse_cholesky(self, matrix: Array) -> Array | None:
        factor = self.xp.linalg.cholesky(matrix)
        if not (self.to_host(factor.diagonal()) > 0).all():  # CuPy raises nothing, and leaves the bad pivot
            return None
        return self.dense_algebra.solve_triangular(
            factor, self.xp.eye(len(factor)), lower=True, check_finite=False
        )

    def multiply_sparse(self, left: Csr, right: Csr) -> Csr:
        if (
            len(left.data) > _MERGED_ENTRIES
            and self.summarize(csr.row_lengths(left)).greatest > _MERGED_ENTRIES
        ):
            return self._multiply_with_cusparse(left, right)
        cursors = self.xp.empty(len(left.data), np.int64)
        shape = left.n_rows, right.n_columns
        return csr.count_and_fill(self, "multiply_sparse", shape, left, right, cursors)

    def _multiply_with_cusparse(self, left: Csr, right: Csr) -> Csr:
        """In slices of rows, because it takes memory for every term and fails on large products."""
        n, terms = left.n_rows, csr.offsets_of(self, csr.row_lengths(right)[left.indices])[left.indptr]
        cuts = np.flatnonzero(np.diff(self.to_host(terms) // _LIBRARY_TERMS)) + 1
        bounds = sorted({*range(0, n, _LIBRARY_ROWS), *cuts.tolist(), n})
        # Copied, since CuPy sorts a matrix's entries in place.
        rows = csr.to_library(self, left._replace(indices=left.indices.copy(), data=left.data.copy()))
        rows.sum_duplicates()
        columns = csr.to_library(self, right)
        return csr.stack(
            self, [csr.from_library(rows[first:last] @ columns) for first, last in pairwise(bounds)]
        )
