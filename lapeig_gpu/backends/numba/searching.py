"""The searches' primitives where Numba may be used. Importing it registers their kernels."""

import numpy as np

from ..numpy.searching import NumpySearching
from ..records import blocks_of
from . import cluster_search, ordering, query_search, search_kernels, sparse_kernels, tile_search  # noqa: F401

_COMPILED_FROM = 4096  # points; with fewer, threads and the compiled kernel gain nothing


class NumbaSearching(NumpySearching):
    def halve_runs(self, points: np.ndarray, order: np.ndarray, run: int) -> np.ndarray:
        n, dim = points.shape
        if n < _COMPILED_FROM:
            return super().halve_runs(points, order, run)
        self.launch(
            "partition_runs", blocks_of(n, run), points, order, n, dim, run, np.empty(n, points.dtype)
        )
        return order
