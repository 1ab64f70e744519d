"""The CPU backend for large inputs: Numba kernels where there is one, NumPy for the rest."""

from typing import Any

import numpy as np

from .. import csr
from ..numpy.backend import NumpyBackend
from ..records import Constant, Csr
from ..sparse_rows import row_range
from ..workers import run_in_parallel, thread_count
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

_THREAD_ENTRIES = 1 << 16  # of a sparse factor, that are worth handing to another thread


class NumbaBackend(NumbaSearching, NumpyBackend):
    vector_dtype = np.float32
    weighs_by_edge = True

    @property
    def projection_slabs(self) -> int:
        return 64

    def for_products(self, matrix: Csr) -> Csr:
        return matrix

    def multiply_sparse(self, left: Csr, right: Csr) -> Csr:
        """SciPy's product takes one thread, so each gets some of the rows."""
        multiply, count = super().multiply_sparse, min(thread_count(), len(left.data) // _THREAD_ENTRIES)
        if count <= 1:
            return multiply(left, right)
        bounds = [*np.searchsorted(left.indptr, np.arange(count) * len(left.data) // count), left.n_rows]
        parts = [left] * count

        def multiply_parts(start: int, stop: int) -> None:
            for part in range(start, stop):
                parts[part] = multiply(row_range(left, slice(bounds[part], bounds[part + 1])), right)

        run_in_parallel(multiply_parts, count)
        return csr.stack(self, parts)

    def launch(self, name: str, count: int, *arguments: Any) -> None:
        if name not in KERNELS:
            return super().launch(name, count, *arguments)
        function, grain = KERNELS[name]
        typed = [(0,) * value if isinstance(value, Constant) else value for value in arguments]
        run_in_parallel(lambda start, stop: function(start, stop, *typed), count, grain)
