"""The CPU backend that needs no compiler."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from ..base import Backend
from ..records import Csr, Summary
from . import kernels, search_kernels
from .memory import available_bytes
from .searching import NumpySearching

_CACHE_LINE = 64


class NumpyBackend(NumpySearching):
    name = "cpu"
    xp = np
    sparse = scipy.sparse
    compiles_slowly = True
    block_dtype: type = np.float64  # SciPy's product is D x - K x, which cancels in float32
    gram_slab = 1 << 30

    def launch(self, name: str, count: int, *arguments: Any) -> None:
        getattr(kernels if hasattr(kernels, name) else search_kernels, name)(*arguments)

    def with_tiles(self) -> Backend:
        from ..numba.backend import NumbaBackend

        return NumbaBackend()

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

    def empty_block(self, n: int, width: int, dtype: Any) -> np.ndarray:
        size = n * width * np.dtype(dtype).itemsize
        buffer = np.empty(size + _CACHE_LINE, np.uint8)
        start = -buffer.ctypes.data % _CACHE_LINE
        return buffer[start : start + size].view(dtype).reshape(n, width)

    def component_roots(self, graph: Csr) -> np.ndarray:
        labels = connected_components(kernels.to_scipy(graph), directed=False)[1]
        return np.unique(labels, return_index=True)[1][labels]
