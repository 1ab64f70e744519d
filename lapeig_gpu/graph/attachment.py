"""Keeps a handful of rows from taking an eigenvector for themselves under soft weights.

A set of rows has an eigenvalue of about the weight that leaves it over the weight inside it. Soft weights
make an edge up to 500 times weaker than the indicator does, which parts large clusters well, but lets a
handful undercut the shape's own eigenvalues. So each node gets a least weight for its edges.
"""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..distributed.halo import Halo
from ..laplacian.operator import CsrLaplacian, product_of

_HANDFUL, _HANDFUL_SHARE = 20, 0.01  # the most nodes, and the greatest share of the rows
_STRONG_WEIGHTS = 0.2, 0.5  # a handful is a component of the edges above one of these
_LEAVING_SHARE = 0.15  # of the weight inside a handful
_REACH_FACTOR = 10  # the least weight of all edges, over the share of pairs that repeated rows add


def least_weights(backend: Backend, weights: Csr, multiplicities: Array | None, halo: Halo) -> Array:
    """For each row of the symmetric `weights`, from 0 to 1."""
    least, counts = np.zeros(weights.n_rows), halo.extend(multiplicities)
    rows = csr.rows_of(backend, weights)
    pairs = None if counts is None else counts[rows] * counts[weights.indices]  # of rows, on each edge
    copies = np.ones(weights.n_rows) if multiplicities is None else backend.to_host(multiplicities)
    if pairs is not None:
        least += _REACH_FACTOR * max(0, _added_reach(backend, pairs, copies))
    for strong in _STRONG_WEIGHTS:
        labels = CsrLaplacian(
            backend, csr.select(backend, weights, weights.data > strong), halo
        ).component_labels()
        if labels is not None:
            least = np.maximum(least, _for_handfuls(backend, weights, rows, pairs, copies, labels, halo))
    return backend.to_device(np.minimum(least, 1))


def _added_reach(backend: Backend, pairs: Array, copies: np.ndarray) -> float:
    """The share of the pairs of rows that are joined, less that of the pairs of nodes.

    Where rounding piles most rows on a few nodes, an edge spans that much more of the data, and the shape's
    eigenvalues rise with it. Those of the sparse tails do not, so the tails need stronger edges.
    """
    n_rows, n_nodes, n_edges = backend.group.sum(np.array([copies.sum(), len(copies), len(pairs)]))
    return backend.summarize_all(pairs).total / n_rows**2 - n_edges / n_nodes**2


def _for_handfuls(
    backend: Backend,
    weights: Csr,
    rows: Array,
    pairs: Array | None,
    copies: np.ndarray,
    labels: np.ndarray,
    halo: Halo,
) -> np.ndarray:
    """For each node of a small component, the weight that too little leaves it by, for each edge out."""
    group, n_labels = backend.group, backend.group.max(int(labels.max())) + 1

    def totals(values: np.ndarray | None) -> np.ndarray:
        return group.sum(np.bincount(labels, values, n_labels))

    def edge_totals(values: Array) -> np.ndarray:
        return totals(backend.to_host(csr.row_sums(backend, weights.indptr, product_of(values, pairs))))

    n_rows = totals(copies)
    is_handful = (totals(None) <= _HANDFUL) & (n_rows <= _HANDFUL_SHARE * n_rows.sum())
    of_columns = halo.extend(backend.to_device(labels))
    leaves = (of_columns[rows] != of_columns[weights.indices]).astype(np.float64)
    # A weight inside counts for the shortfall, and one that leaves against it.
    shortfall = edge_totals(weights.data * (_LEAVING_SHARE - (1 + _LEAVING_SHARE) * leaves))
    return (is_handful * shortfall / np.maximum(edge_totals(leaves), 1))[labels]
