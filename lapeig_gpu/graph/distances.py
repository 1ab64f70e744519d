"""Notices a matrix of distances that was passed as weights.

Two nodes with similar rows are close to each other. Their own entry is then large among weights, and small
among distances.
"""

import numpy as np
import scipy.sparse

from ..backends import Backend, csr
from ..backends.records import Csr

_ROWS, _NEIGHBOURS = 32, 16  # that are sampled
_LEAST_ROWS, _LEAST_VALUES = 6, 5  # that show anything; the second are the distinct entries of a row
_CORRELATION, _STANDARD_ERRORS = -0.2, 4  # the mean is under the first, and that many of those under zero


def looks_like_distances(backend: Backend, matrix: Csr) -> bool:
    nodes = _spread(np.arange(matrix.n_rows), _ROWS)
    rows = _host_rows(backend, matrix, nodes)
    if rows[np.arange(len(nodes)), nodes].any():
        return False
    correlations = []
    for columns, entries in zip(
        np.split(rows.indices, rows.indptr[1:-1]), np.split(rows.data, rows.indptr[1:-1]), strict=True
    ):
        if len(np.unique(entries)) >= _LEAST_VALUES:
            places = _spread(np.arange(len(entries)), _NEIGHBOURS)
            others = _host_rows(backend, matrix, columns[places]) / entries.max()
            correlations.append(_correlation(entries / entries.max(), columns, places, others))
            if len(correlations) >= _LEAST_ROWS and np.mean(correlations) > 0:
                break
    if len(correlations) < _LEAST_ROWS:
        return False
    standard_error = np.std(correlations) / np.sqrt(len(correlations) - 1)
    return bool(np.mean(correlations) < min(_CORRELATION, -_STANDARD_ERRORS * standard_error))


def _correlation(
    entries: np.ndarray, columns: np.ndarray, places: np.ndarray, others: scipy.sparse.csr_array
) -> float:
    """Between a row's entries at `places`, and how much the rows of those neighbours resemble it.

    Weights that follow the degrees pass for distances by one measure of that, so the greater of two counts.
    """
    shared = others[:, columns].toarray()
    if 2 * len(columns) > others.shape[1]:  # the row is nearly full, so its values tell
        shared[np.arange(len(places)), places] = entries[places]  # in place of the diagonal
        shares = shared / shared.sum(axis=1, keepdims=True)
        likenesses = [-abs(shared - entries).sum(axis=1), -abs(shares - entries / entries.sum()).sum(axis=1)]
    else:  # common neighbours tell
        common = np.count_nonzero(shared, axis=1)
        likenesses = [common, common / np.diff(others.indptr)]
    return max(
        np.corrcoef(entries[places], each)[0, 1] if np.ptp(each) * np.ptp(entries[places]) else 0
        for each in likenesses
    )


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[:: -(-len(values) // most)]


def _host_rows(backend: Backend, matrix: Csr, rows: np.ndarray) -> scipy.sparse.csr_array:
    indptr, indices, data = map(backend.to_host, csr.take_rows(backend, matrix, backend.to_device(rows))[:3])
    return scipy.sparse.csr_array((data, indices, indptr), (len(rows), matrix.n_columns))
