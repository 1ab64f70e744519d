"""Numba twins of the kernels in `kernels/sparse_search.cu`."""

from numpy import ndarray

from ..records import Csr
from .compiler import kernel
from .lanes import element


@kernel(grain=4)
def finish_bounds(
    start: int, stop: int, queries: Csr, postings: Csr, span: int, width: int, lower: ndarray, minima: ndarray
) -> None:
    """A span is a whole row here."""
    for query in range(start, stop):
        bounds, least = lower[query], minima[query]
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            column, value = queries.indices[entry], queries.data[entry]
            for at in range(postings.indptr[column], postings.indptr[column + 1]):
                bounds[element(postings.indices, at) & 0x7FFFFFFF] += value * element(postings.data, at)
        for group in range(width):
            least[group] = bounds[group]
        for first in range(width, span, width):
            run = bounds[first:]
            for group in range(width):
                least[group] = run[group] if run[group] < least[group] else least[group]


@kernel(grain=8)
def measure_sparse_pairs(start: int, stop: int, queries: Csr, points: Csr, pairs: Csr) -> None:
    real = pairs.data.dtype.type
    for row in range(start, stop):
        for pair in range(pairs.indptr[row], pairs.indptr[row + 1]):
            own, own_stop = queries.indptr[row], queries.indptr[row + 1]
            other, other_stop = points.indptr[pairs.indices[pair]], points.indptr[pairs.indices[pair] + 1]
            distance = real(0)
            # Without a branch, since which row goes next cannot be predicted.
            while own < own_stop and other < other_stop:
                own_column, other_column = element(queries.indices, own), element(points.indices, other)
                takes_own, takes_other = own_column <= other_column, other_column <= own_column
                gap = element(queries.data, own) * real(takes_own) - element(points.data, other) * real(
                    takes_other
                )
                distance += gap * gap
                own, other = own + takes_own, other + takes_other
            for at in range(own, own_stop):
                distance += element(queries.data, at) * element(queries.data, at)
            for at in range(other, other_stop):
                distance += element(points.data, at) * element(points.data, at)
            pairs.data[pair] = distance
