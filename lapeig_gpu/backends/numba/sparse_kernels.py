"""Numba twins of the kernels in `kernels/sparse_search.cu`."""

from typing import Any

from numpy import ndarray

from ..records import Csr
from .compiler import inline, kernel
from .lanes import element

# The next entries of the query and of the point, the end of the point's, and the sum so far.
_Merge = tuple[int, int, int, Any]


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


@inline
def _advance(queries: Csr, points: Csr, merge: _Merge) -> _Merge:
    """By one column. There is no branch, since which row has it cannot be predicted."""
    own, other, other_stop, distance = merge
    own_column, other_column = element(queries.indices, own), element(points.indices, other)
    takes_own, takes_other, real = (
        own_column <= other_column,
        other_column <= own_column,
        points.data.dtype.type,
    )
    gap = element(queries.data, own) * real(takes_own) - element(points.data, other) * real(takes_other)
    return own + takes_own, other + takes_other, other_stop, distance + gap * gap


@inline
def _begin(queries: Csr, points: Csr, row: int, point: int) -> _Merge:
    return queries.indptr[row], points.indptr[point], points.indptr[point + 1], points.data.dtype.type(0)


@inline
def _has_both(merge: _Merge, own_stop: int) -> bool:
    return (merge[0] < own_stop) & (merge[1] < merge[2])


@inline
def _finish(queries: Csr, points: Csr, merge: _Merge, own_stop: int) -> Any:
    while _has_both(merge, own_stop):
        merge = _advance(queries, points, merge)
    own, other, other_stop, distance = merge
    for at in range(own, own_stop):
        distance += element(queries.data, at) * element(queries.data, at)
    for at in range(other, other_stop):
        distance += element(points.data, at) * element(points.data, at)
    return distance


@kernel(grain=8)
def measure_sparse_pairs(start: int, stop: int, queries: Csr, points: Csr, pairs: Csr) -> None:
    for row in range(start, stop):
        own_stop, last = queries.indptr[row + 1], pairs.indptr[row + 1] - 1
        # Two merges at a time, since each step of one must wait for the step before.
        for pair in range(pairs.indptr[row], last + 1, 2):
            partner = min(pair + 1, last)
            first = _begin(queries, points, row, pairs.indices[pair])
            second = _begin(queries, points, row, pairs.indices[partner])
            while _has_both(first, own_stop) & _has_both(second, own_stop):
                first, second = _advance(queries, points, first), _advance(queries, points, second)
            pairs.data[pair] = _finish(queries, points, first, own_stop)
            pairs.data[partner] = _finish(queries, points, second, own_stop)
