"""Every eigenpair of a tiny graph, on the host."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from ..backends import NumpyBackend
from ..backends.records import Array
from ..laplacian.operator import Laplacian

DENSE_SIZE = 200


class DensePairs(NamedTuple):
    rows: np.ndarray  # the nodes that have edges; the vectors are zero on the rest
    values: np.ndarray  # ascending, without the null space
    vectors: np.ndarray  # orthonormal under the mass


def dense_pairs(graph: Laplacian, mass: Array, count: int | None = None) -> DensePairs:
    """The lowest `count`, or all."""
    to_host, edges = graph.backend.to_host, graph.as_csr().weights
    matrix = scipy.sparse.csr_array(tuple(map(to_host, edges[2::-1])), shape=(graph.n, graph.n), copy=True)
    matrix.eliminate_zeros()
    rows = np.flatnonzero(np.diff(matrix.indptr))
    if not len(rows):
        return DensePairs(rows, np.empty(0), np.empty((0, 0)))
    NumpyBackend().require(
        40 * len(rows) ** 2, f"A dense solve for so many components of {len(rows):,} points"
    )
    matrix, roots = matrix[rows][:, rows], np.sqrt(to_host(mass)[rows])
    n_null, labels = connected_components(matrix, directed=False)
    weights = matrix.toarray()
    weights = (weights + weights.T) / 2
    laplacian = (np.diag(weights.sum(axis=1)) - weights) / roots / roots[:, None]
    # Lifting the exact null space past the spectrum keeps it apart from eigenvalues that are only tiny.
    null = roots / np.sqrt(np.bincount(labels, roots**2))[labels]
    laplacian += 2 * np.abs(laplacian).sum(axis=1).max() * np.outer(null, null) * (labels == labels[:, None])
    values, vectors = scipy.linalg.eigh(laplacian, driver="evd", overwrite_a=True, check_finite=False)
    kept = slice(min(len(rows) - n_null, count or len(rows)))
    return DensePairs(rows, np.maximum(values[kept], 0), vectors[:, kept] / roots[:, None])
