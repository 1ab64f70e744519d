"""The CPU backend for large inputs: Numba kernels where there is one, NumPy for the rest."""

from typing import Any

import numpy as np

from .. import csr
from ..numpy.backend import NumpyBackend
from ..records import Constant, Csr
from ..workers import run_in_parallel
from . import (
    cell_kernels,  # noqa: F401
    csr_kernels,  # noqa: F401
    panel_kernels,  # noqa: F401
    subspace,  # noqa: F401
    tile_coarsening,  # noqa: F401
    tile_product,  # noqa: F401
    tile_smoothing,  # noqa: F401
)
from .compiler import KERNELS
from .searching import NumbaSearching

_COMPILED_ENTRIES = 1 << 16  # of a sparse factor; with fewer, threads gain nothing


class NumbaBackend(NumbaSearching, NumpyBackend):
    vector_dtype = np.float32
    weighs_by_edge = True

    @property
    def projection_slabs(self) -> int:
        return 64

    def for_products(self, matrix: Csr) -> Csr:
        return matrix

    def multiply_sparse(self, left: Csr, right: Csr) -> Csr:
        """SciPy's product takes one thread. Here each takes some rows, with a mark for every column."""
        if len(left.data) < _COMPILED_ENTRIES:
            return super().multiply_sparse(left, right)
        lengths = Csr(np.zeros(left.n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0), *left[3:])

        def run(is_counting: bool, product: Csr) -> Csr:
            def multiply(start: int, stop: int) -> None:
                places = np.full(right.n_columns, -1, np.int64)
                KERNELS["multiply_rows"].function(start, stop, left, right, places, is_counting, product)

            # A part has at least as many entries as marks to clear.
            run_in_parallel(multiply, left.n_rows, 1 + left.n_rows * right.n_columns // len(left.data))
            return product

        indptr = np.cumsum(run(True, lengths).indptr)
        return run(False, csr.allocate(self, indptr, right.n_columns, np.float64))

    def launch(self, name: str, count: int, *arguments: Any) -> None:
        if name not in KERNELS:
            return super().launch(name, count, *arguments)
        function, grain = KERNELS[name]
        typed = [(0,) * value if isinstance(value, Constant) else value for value in arguments]
        run_in_parallel(lambda start, stop: function(start, stop, *typed), count, grain)
