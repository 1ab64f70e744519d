"""A curve's cells, merged into stretches of even length.

The gaps between n random points of a curve span a factor of n, and their matrix has a condition number
near n⁴. No solver in floating point could tell its lowest eigenvalues from zero.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from ..backends import Backend, csr
from ..graph.rows import Rows
from .voronoi import Cells

_LEAST_LENGTH = 0.01  # of a stretch, for the one that is left over at an end


def merge_into_stretches(backend: Backend, cells: Cells, rows: Rows, count: int) -> tuple[Cells, Rows]:
    """Finite volumes on about `count` stretches or fewer, and the stretch that each row reads."""
    indptr, columns, weights = map(backend.to_host, cells.weights[:3])
    masses, n = backend.to_host(cells.masses), rows.n_nodes
    gaps, step = scipy.sparse.csr_matrix((1 / weights, columns, indptr), (n, n)), masses.sum() / count

    # A stretch is a connected set of points within one step of arc length from their piece's first point.
    firsts = np.unique(connected_components(gaps, directed=False)[1], return_index=True)[1]
    steps = dijkstra(gaps, indices=firsts, min_only=True) // step
    owners = np.repeat(np.arange(n), np.diff(indptr))
    inside = steps[owners] == steps[columns]
    links = scipy.sparse.coo_matrix((weights[inside], (owners[inside], columns[inside])), (n, n))
    size, stretches = connected_components(links, directed=False)

    lengths = np.maximum(np.bincount(stretches, masses), _LEAST_LENGTH * step)
    left, right = np.divmod(
        np.unique(stretches[owners[~inside]].astype(np.int64) * size + stretches[columns[~inside]]), size
    )
    keys, conductances = left << 32 | right, 2 / (lengths[left] + lengths[right])
    matrix = csr.from_sorted_keys(
        backend, backend.to_device(keys), backend.to_device(conductances), size, size
    )
    squared_edge = float((lengths**3).sum() / lengths.sum())
    merged = cells._replace(weights=matrix, masses=backend.to_device(lengths), squared_edge=squared_edge)

    least_ranks = np.full(size, n)
    np.minimum.at(least_ranks, stretches, backend.to_host(rows.ranks))
    ranks = backend.to_device(least_ranks.argsort().argsort().astype(np.int32))
    return merged, Rows(backend, size, backend.to_device(stretches.astype(np.int32))[rows.nodes], ranks)
