"""NumPy twins of the kernels in `kernels/sparse_search.cu`. Each does all its work items at once."""

import numpy as np
from numpy import ndarray

from ..records import Csr
from .csr_kernels import to_scipy

_MERGED_ENTRIES = 1 << 18  # at a time


def finish_bounds(
    queries: Csr, postings: Csr, span: int, width: int, lower: ndarray, minima: ndarray
) -> None:
    lower[:, : postings.n_columns] += (to_scipy(queries) @ to_scipy(postings)).toarray()
    lower.reshape(-1, span // width, width).min(axis=1, out=minima.reshape(-1, width))


def measure_sparse_pairs(queries: Csr, points: Csr, pairs: Csr) -> None:
    own, others = to_scipy(queries), to_scipy(points)
    rows = np.repeat(np.arange(pairs.n_rows), np.diff(pairs.indptr))
    step = max(
        1, _MERGED_ENTRIES // int(1 + np.diff(queries.indptr).max() + len(points.data) / points.n_rows)
    )
    for chunk in (slice(first, first + step) for first in range(0, len(rows), step)):
        gaps = own[rows[chunk]] - others[pairs.indices[chunk]]
        # SciPy's product adds a row's terms in order, as NumPy's own sums do not.
        squares = Csr(gaps.indptr, np.zeros(gaps.nnz, np.int32), np.square(gaps.data), gaps.shape[0], 1)
        pairs.data[chunk] = to_scipy(squares) @ np.ones(1, pairs.data.dtype)
