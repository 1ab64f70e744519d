"""Keeps a handful of rows from taking an eigenvector for themselves under soft weights.

A set of rows has an eigenvalue of about the weight that leaves it over the weight inside it. Soft weights
make an edge up to 500 times weaker than the indicator does, which parts large clusters well, but lets a
handful undercut the shape's own eigenvalues. So each node gets a least weight for its edges.
"""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..distributed.halo import Halo
from ..laplacian.operator import Affinity, CsrLaplacian, product_of
from .soft import Scales, raised

_HANDFUL, _HANDFUL_SHARE = 20, 0.02  # the most nodes, and the greatest share of the rows
_STRONG_WEIGHTS = 0.25, 0.5, 0.75  # a handful is a component of the edges above one of these
_LEAVING_SHARE = 0.1  # of the weight inside a handful, beyond the shape's eigenvalue
_SMOOTHING_STEPS, _DAMPING = 15, 0.7
_FLAT = 1e-6  # values that differ by less are constant, as on a lattice
_REACH_FACTOR = 10  # the least weight of all edges, over the share of pairs that repeated rows add


def least_weights(
    backend: Backend, weights: Csr, scales: Scales, multiplicities: Array | None, halo: Halo
) -> Array:
    """For each row of the symmetric `weights`, from 0 to 1."""
    xp, counts, rows = backend.xp, halo.extend(multiplicities), csr.rows_of(backend, weights)
    pairs = None if counts is None else counts[rows] * counts[weights.indices]  # of rows, on each edge
    copies = np.ones(weights.n_rows) if multiplicities is None else backend.to_host(multiplicities)
    share = _LEAVING_SHARE + _low_eigenvalue(backend, weights, scales, multiplicities, halo)
    needed = np.zeros(weights.n_rows)
    for strong in _STRONG_WEIGHTS:
        graph = CsrLaplacian(backend, csr.select(backend, weights, weights.data > strong), halo)
        if (labels := graph.component_labels()) is not None:
            shortfalls = _for_handfuls(backend, weights, rows, pairs, copies, labels, share, halo)
            needed = np.maximum(needed, shortfalls)
    least = _passed_on(backend, weights, pairs, backend.to_device(np.minimum(needed, 1)), halo)
    if pairs is None:
        return least
    return xp.maximum(least, min(1.0, _REACH_FACTOR * _added_reach(backend, pairs, copies)))


def has_loose_handful(affinity: Affinity) -> bool:
    """Whether one is a component of the graph, so that it has no edge to strengthen."""
    backend, labels = affinity.laplacian.backend, affinity.laplacian.component_labels()
    if labels is None:
        return False
    sizes = backend.group.sum(np.bincount(labels, minlength=backend.group.max(int(labels.max())) + 1))
    return bool(sizes.min() <= min(_HANDFUL, _HANDFUL_SHARE * sizes.sum()))


def _low_eigenvalue(
    backend: Backend, edges: Csr, scales: Scales, multiplicities: Array | None, halo: Halo
) -> float:
    """Roughly, as the rate at which smoothed noise fades when all edges weigh 1.

    The noise is the nodes' own, so it does not depend on their order. It is measured by absolute values,
    which one handful cannot dominate as it would the squares.
    """
    xp = backend.xp

    def sums(values: Array) -> Array:
        extended = halo.extend(product_of(values, multiplicities))
        return csr.row_sums(backend, edges.indptr, extended, edges.indices)

    degrees = xp.maximum(sums(xp.ones(edges.n_rows)), 1)
    volumes = product_of(degrees, multiplicities)
    volume = backend.summarize_all(volumes).total

    def mean(values: Array) -> float:
        return backend.summarize_all(volumes * values).total / volume

    noise = xp.sqrt(scales.nearest.astype(np.float64) / scales.radii)
    for _ in range(_SMOOTHING_STEPS):
        noise += _DAMPING * (sums(noise) / degrees - noise)
    return mean(abs(sums(noise) / degrees - noise)) / max(mean(abs(noise - mean(noise))), _FLAT)


def _passed_on(backend: Backend, weights: Csr, pairs: Array | None, least: Array, halo: Halo) -> Array:
    """Raised to the neighbours' mean, or nodes that lean on a handful would just share its column."""
    xp, of_columns = backend.xp, halo.extend(least)
    attached = raised(backend, weights._replace(data=weights.data.copy()), least, of_columns)
    data = product_of(attached.data, pairs)
    sums, degrees = (
        csr.row_sums(backend, weights.indptr, each) for each in (data * of_columns[weights.indices], data)
    )
    return xp.maximum(least, sums / xp.where(degrees > 0, degrees, 1))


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
    share: float,
    halo: Halo,
) -> np.ndarray:
    """For each node of a small component, by how much less than `share` leaves it, for each edge out."""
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
    shortfall = edge_totals(weights.data * (share - (1 + share) * leaves))
    return (is_handful * shortfall / np.maximum(edge_totals(leaves), 1))[labels]
