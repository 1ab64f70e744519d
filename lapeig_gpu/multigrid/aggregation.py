"""Algebraic smoothed aggregation: one coarser graph from a CSR graph."""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..laplacian.operator import Coarsening, CsrLaplacian, aggregate_transfers, without_loops

_STRENGTH = 0.2  # of the heaviest edge in the row
_SMOOTHING = 1.25
_FILL_LIMIT = 8  # products an edge, past which smoothing would fill the coarse graph
_ROOT = 1 << 62
_NODE_BITS = (1 << 31) - 1


def coarsen(graph: CsrLaplacian) -> Coarsening:
    backend, xp, weights, heaviest = graph.backend, graph.backend.xp, graph.weights, graph.heaviest
    rows = csr.rows_of(backend, weights)
    strong = csr.select(backend, weights, weights.data > _STRENGTH * heaviest[rows])
    aggregates, count = _aggregate(backend, strong, heaviest > 0)
    prolongation, members = aggregate_transfers(backend, aggregates, count)
    restriction = members
    if not count:
        return Coarsening(
            members, prolongation, restriction, CsrLaplacian(backend, restriction._replace(n_columns=0))
        )

    identity = csr.one_per_row(backend, xp.arange(graph.n), graph.diagonal, graph.n)
    laplacian = csr.to_library(backend, identity) - csr.to_library(backend, weights)
    tentative = csr.to_library(backend, prolongation)
    image = csr.library_product(backend, laplacian, tentative)
    fill = float((xp.diff(image.indptr).astype(np.float64) * xp.diff(weights.indptr)).sum())
    is_smooth = fill <= _FILL_LIMIT * len(rows)
    if is_smooth:
        diagonal = graph.jacobi_diagonal
        steps = identity._replace(data=_SMOOTHING / xp.where(diagonal > 0, diagonal, np.inf))
        smoothed = tentative - csr.library_product(backend, csr.to_library(backend, steps), image)
        prolongation, restriction = csr.from_library(smoothed), csr.from_library(smoothed.T)
        image = csr.library_product(backend, laplacian, smoothed)
    coarse = csr.from_library(csr.library_product(backend, csr.to_library(backend, restriction), image))
    coarse = without_loops(backend, coarse._replace(data=-coarse.data))
    return Coarsening(members, prolongation, restriction, CsrLaplacian(backend, coarse), is_smooth)


def _aggregate(backend: Backend, strong: Csr, has_edges: Array) -> tuple[Array, int]:
    """Roots are chosen so that none is two strong edges from another, and each node joins one that is."""
    xp, n = backend.xp, strong.n_rows

    def spread(keys: Array) -> Array:
        maxima = xp.empty_like(keys)
        backend.launch("neighbour_maxima", n, strong.indptr, strong.indices, keys, maxima)
        return maxima

    nodes = xp.arange(n, dtype=np.int64)
    priorities = nodes * 0x9E3779B1 & 0x7FFFFFFF
    priorities = (priorities ^ priorities >> 15) * 0x2C1B3C6D & 0x3FFFFFFF
    keys = ((priorities + 1) << 31 | nodes) * has_edges  # 0 once ruled out, and over _ROOT once chosen
    while (undecided := (keys > 0) & (keys < _ROOT)).any():
        nearby = spread(spread(keys))
        keys = xp.where(undecided, xp.where(nearby == keys, keys | _ROOT, keys * (nearby < _ROOT)), keys)
    numbers = xp.cumsum(keys > 0) - 1
    for _ in range(2):
        keys = xp.where(keys > 0, keys, spread(keys))
    return xp.where(has_edges, numbers[keys & _NODE_BITS], -1).astype(np.int32), int(numbers[-1]) + 1
