"""NumPy twins of the searches' kernels. Each does all its work items at once."""

import numpy as np
from numpy import ndarray

from ..records import GAUSSIAN, INDICATOR, TILE, Csr, Weighting

_CHUNK = 1 << 18  # entries of a temporary array


def _per_entry(indptr: ndarray, values: ndarray) -> ndarray:
    return np.repeat(values, np.diff(indptr), axis=0)


def merge_boxes(
    lows: ndarray, highs: ndarray, children: int, dim: int, merged_lows: ndarray, merged_highs: ndarray
) -> None:
    firsts = np.arange(0, children, TILE)
    np.minimum.reduceat(lows, firsts, out=merged_lows)
    np.maximum.reduceat(highs, firsts, out=merged_highs)


def count_edges(
    queries: ndarray, points: ndarray, dim: int, radii: ndarray, candidates: Csr, counts: ndarray
) -> None:
    rows = _per_entry(candidates.indptr, np.arange(len(queries), dtype=np.int32))
    step = max(256, _CHUNK // dim)
    for first in range(0, len(rows), step):
        chunk = slice(first, first + step)
        squares = np.square(
            queries.take(rows[chunk], axis=0) - points.take(candidates.indices[chunk], axis=0)
        )
        distances = candidates.data[chunk]
        distances[:] = 0
        for axis in range(dim):  # ndarray.sum adds in pairs, which rounds otherwise
            distances += squares[:, axis]
    counts[:] = np.bincount(rows[candidates.data <= radii[rows]], minlength=len(counts))


def fill_edges(candidates: Csr, radii: ndarray, edges: Csr) -> None:
    kept = candidates.data <= _per_entry(candidates.indptr, radii)
    np.compress(kept, candidates.indices, out=edges.indices)
    np.compress(kept, candidates.data, out=edges.data)


def weigh_edges(
    edges: Csr, row_radii: ndarray, column_radii: ndarray, weighting: Weighting, weights: ndarray
) -> None:
    if weighting.kind == INDICATOR:
        weights[:] = 1
        return
    radii = np.maximum(_per_entry(edges.indptr, row_radii), column_radii[edges.indices])
    np.divide(edges.data, radii, out=weights, dtype=np.float64)
    if weighting.kind == GAUSSIAN:
        np.exp(-weights, out=weights)
        return
    t, support = np.sqrt(weights), weighting.table[-1]
    position = np.minimum(t / support, 1) * weighting.steps
    step = position.astype(np.int32)
    weights[:] = (weighting.table[step] + (position - step) * np.diff(weighting.table)[step]) * (t <= support)


def ranked_distances(edges: Csr, rank: int, ranked: ndarray) -> None:
    lengths = np.diff(edges.indptr)
    width = max(rank, lengths.max())
    positive = np.where(edges.data > 0, edges.data, np.inf)
    step = max(1, _CHUNK // width)
    for first in range(0, edges.n_rows, step):
        last = min(first + step, edges.n_rows)
        padded = np.full((last - first, max(rank, lengths[first:last].max())), np.inf, ranked.dtype)
        filled = np.arange(padded.shape[1]) < lengths[first:last, None]
        padded[filled] = positive[edges.indptr[first] : edges.indptr[last]]
        ranked[first:last] = np.partition(padded, rank - 1, axis=1)[:, rank - 1]
