"""Eigenpairs of a graph that is small, or small for the number wanted, by a dense solver."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from ..backends import NumpyBackend
from ..backends.records import Array
from ..distributed.route import gather_rows
from ..multigrid.gathering import gathered
from ..multigrid.hierarchy import Level

_NODES_PER_VECTOR = 5  # with fewer, LOBPCG's own dense problems are nearly as large
_HOST_NODES = 200  # up to which the host is faster than a card


def is_small_for(level: Level, columns: int) -> bool:
    limit = _NODES_PER_VECTOR * columns
    return level.size <= limit or level.size - level.null_space.count <= limit


def dense_pairs(level: Level, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` of the lowest values outside the null space, and their B-orthonormal vectors."""
    if not (group := level.backend.group).is_alone:
        laplacian = level.laplacian.as_csr()
        whole = Level(gathered(laplacian), gather_rows(level.backend, level.mass), finer=level)
        values, vectors = group.agree(dense_pairs(whole, count))
        return values, vectors[laplacian.halo.first :][: level.n]
    to_host, weights = level.backend.to_host, level.laplacian.as_csr().weights
    parts = to_host(weights.data), to_host(weights.indices), to_host(weights.indptr)
    labels = level.null_space.labels if level.n else None
    labels = np.zeros(level.n, int) if labels is None else labels
    rows = np.flatnonzero(np.bincount(labels)[labels] > 1)  # the vectors are zero on nodes with no edge
    if not len(rows):
        return np.empty(0), np.empty((level.n, 0))
    NumpyBackend().require(
        40 * len(rows) ** 2, f"A dense solve for so many components of {len(rows):,} points"
    )
    sparse = scipy.sparse.csr_array(parts, shape=(level.n, level.n))
    matrix = (sparse if len(rows) == level.n else sparse[rows][:, rows]).toarray()
    matrix, roots, labels = (matrix + matrix.T) / 2, np.sqrt(to_host(level.mass)[rows]), labels[rows]
    matrix = (np.diag(matrix.sum(axis=1)) - matrix) / roots / roots[:, None]

    # Lifting the exact null space past the spectrum keeps it apart from eigenvalues that are only tiny.
    null = roots / np.sqrt(np.bincount(labels, roots**2))[labels]
    matrix += 2 * np.abs(matrix).sum(axis=1).max() * np.outer(null, null) * (labels == labels[:, None])
    solver = level.backend if len(rows) > _HOST_NODES else NumpyBackend()
    values, vectors = solver.xp.linalg.eigh(solver.to_device(matrix))
    count = min(count, len(rows) - len(np.unique(labels)))
    padded = np.zeros((level.n, count))
    padded[rows] = solver.to_host(vectors[:, :count]) / roots[:, None]
    return np.maximum(solver.to_host(values)[:count], 0), padded


def as_block(level: Level, vectors: np.ndarray, panels: int, width: int, dtype: Any) -> Array:
    """B-orthonormal host vectors as a block on the device, with mean square 1 and then zero columns."""
    padded = np.zeros((level.n, panels * width), dtype)
    if vectors.size:
        padded[:, : vectors.shape[1]] = vectors * math.sqrt(level.masses.total)
    return level.backend.to_device(padded.reshape(level.n, panels, width).transpose(1, 0, 2))
