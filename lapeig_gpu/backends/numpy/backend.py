"""The CPU backend that needs no compiler."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from ..base import Backend
from ..records import Csr, Summary, blocks_of
from ..workers import run_in_parallel
from . import cell_kernels, csr_kernels, panel_kernels, search_kernels, sparse_kernels
from .memory import available_bytes
from .searching import NumpySearching

_CACHE_LINE = 64
_BLAS_ROWS = 256  # of a product, at most, for one thread. The parts ignore how many there are
_KERNELS = (
    vars(cell_kernels) | vars(search_kernels) | vars(csr_kernels) | vars(panel_kernels) | vars(sparse_kernels)
)


class NumpyBackend(NumpySearching):
    name = "cpu"
    xp = np
    sparse = scipy.sparse
    compiles_slowly = True
    vector_dtype: type = np.float64  # SciPy's product is D x - K x, which cancels in float32
    narrowest_panel = 8
    long_row_split = 1
    blas_entries = 1 << 21

    @property
    def projection_slabs(self) -> int:
        return 1

    def launch(self, name: str, count: int, *arguments: Any) -> None:
        if count:
            _KERNELS[name](*arguments)

    def for_products(self, matrix: Csr) -> Csr:
        return csr_kernels.KeptCsr(*matrix)

    def with_tiles(self) -> Backend:
        from ..numba.backend import NumbaBackend

        return NumbaBackend().among(self.group)

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array

    def to_device(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, order="C")

    def summarize(self, values: np.ndarray) -> Summary:
        with np.errstate(invalid="ignore", over="ignore"):
            return Summary(float(values.min()), float(values.max()), float(values.sum(dtype=np.float64)))

    def free_bytes(self) -> int:
        return available_bytes()

    def stable_argsort(self, keys: np.ndarray) -> np.ndarray:
        return np.argsort(keys, kind="stable")

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        buffer = np.empty(size + _CACHE_LINE, np.uint8)
        start = -buffer.ctypes.data % _CACHE_LINE
        return buffer[start : start + size].view(dtype).reshape(shape)

    def multiply_dense(self, products: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
        parts = []
        for left, right, out in products:
            step = blocks_of(
                len(left), 2 * blocks_of(len(left), 2 * _BLAS_ROWS)
            )  # an even number of equal parts
            parts += [(left[at : at + step], right, out[at : at + step]) for at in range(0, len(left), step)]
        run_in_parallel(lambda start, stop: [np.matmul(*part) for part in parts[start:stop]], len(parts))

    def inverse_cholesky(self, matrix: np.ndarray) -> np.ndarray | None:
        factor, failure = lapack.dpotrf(matrix, lower=True)
        is_factored = not failure and np.isfinite(factor.diagonal()).all()
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] if is_factored else None

    def multiply_sparse(self, left: Csr, right: Csr) -> Csr:
        product = csr_kernels.to_scipy(left) @ csr_kernels.to_scipy(right)
        indptr, indices = product.indptr.astype(np.int64), product.indices.astype(np.int32, copy=False)
        return Csr(indptr, indices, product.data, *product.shape)
