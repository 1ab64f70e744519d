"""The CPU backend for large inputs: Numba kernels where there is one, NumPy for the rest."""

from typing import Any

import numpy as np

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


class NumbaBackend(NumbaSearching, NumpyBackend):
    vector_dtype = np.float32
    weighs_by_edge = True

    @property
    def projection_slabs(self) -> int:
        return 64

    def for_products(self, matrix: Csr) -> Csr:
        return matrix

    def launch(self, name: str, count: int, *arguments: Any) -> None:
        if name not in KERNELS:
            return super().launch(name, count, *arguments)
        function, grain = KERNELS[name]
        typed = [(0,) * value if isinstance(value, Constant) else value for value in arguments]
        run_in_parallel(lambda start, stop: function(start, stop, *typed), count, grain)
