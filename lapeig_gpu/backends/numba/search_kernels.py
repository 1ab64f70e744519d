"""Numba twins of the kernels in `kernels/csr_assembly.cu` that NumPy is slow at."""

import numpy as np
from numpy import ndarray

from ..records import Csr
from .compiler import kernel
from .lanes import (
    bits_at_most,
    count_bits,
    greatest,
    least,
    like,
    load,
    maximum,
    minimum,
    on_stack,
    store,
    where_at_most,
)

_RUN = (0,) * 16


@kernel(grain=64)
def count_edges(
    start: int,
    stop: int,
    queries: ndarray,
    points: ndarray,
    dim: int,
    radii: ndarray,
    candidates: Csr,
    counts: ndarray,
) -> None:
    for row in range(start, stop):
        last = candidates.indptr[row + 1] - 1
        # Four sums at a time, since each must add its terms one after another.
        for at in range(candidates.indptr[row], last + 1, 4):
            places = (at, min(at + 1, last), min(at + 2, last), min(at + 3, last))
            p, q = points[candidates.indices[places[0]]], points[candidates.indices[places[1]]]
            r, s = points[candidates.indices[places[2]]], points[candidates.indices[places[3]]]
            a = b = c = d = points.dtype.type(0)
            for axis in range(dim):
                own = queries[row, axis]
                a, b = a + (own - p[axis]) * (own - p[axis]), b + (own - q[axis]) * (own - q[axis])
                c, d = c + (own - r[axis]) * (own - r[axis]), d + (own - s[axis]) * (own - s[axis])
            for place, distance in zip(places, (a, b, c, d)):  # noqa: B905
                candidates.data[place] = distance
        counts[row] = 0
        for at in range(candidates.indptr[row], last + 1):
            counts[row] += candidates.data[at] <= radii[row]


@kernel(grain=256)
def ranked_distances(start: int, stop: int, edges: Csr, rank: int, ranked: ndarray) -> None:
    tail, zero, infinity = on_stack(ranked, 16), ranked.dtype.type(0), ranked.dtype.type(np.inf)
    zeros, infinities = like(zero, ranked, _RUN), like(infinity, ranked, _RUN)
    for row in range(start, stop):
        first, whole = edges.indptr[row], (edges.indptr[row + 1] - edges.indptr[row]) // len(_RUN)
        store(tail, 0, zeros)  # a distance of zero is never ranked
        for at in range(first + whole * len(_RUN), edges.indptr[row + 1]):
            tail[(at - first) % len(_RUN)] = edges.data[at]
        low, high, pivot = zero, infinity, infinity
        while low < high:
            within, below, above = 0, zeros, infinities
            for run in range(whole + 1):
                values = (
                    load(edges.data, first + run * len(_RUN), _RUN) if run < whole else load(tail, 0, _RUN)
                )
                pivots = like(pivot, ranked, _RUN)
                within += count_bits(bits_at_most(values, pivots) & ~bits_at_most(values, zeros))
                below = maximum(below, where_at_most(values, values, pivots))
                above = minimum(above, values + where_at_most(infinities, values, pivots))
            if within >= rank:
                high = greatest(below)
            if within <= rank:
                low = high if within == rank else least(above)
            pivot = low + ranked.dtype.type(0.5) * (high - low)
            if pivot >= high:
                pivot = low
        ranked[row] = high
