"""Numba twins of the kernels in `kernels/csr_assembly.cu` and `csr_rows.cu` that NumPy is slow at."""

import numpy as np
from numpy import ndarray

from ..layouts import Csr
from .compiler import kernel
from .lanes import element, like, load, multiply_add, store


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
    for row in range(start, stop):
        distances = edges.data[edges.indptr[row] : edges.indptr[row + 1]]
        zero, infinity = ranked.dtype.type(0), ranked.dtype.type(np.inf)
        low, high, pivot = zero, infinity, infinity
        while low < high:
            within, below, above = 0, zero, infinity
            for at in range(len(distances)):
                distance = distances[at]
                within += (distance > 0) & (distance <= pivot)
                below = max(below, distance if distance <= pivot else zero)
                above = min(above, distance if distance > pivot else infinity)
            if within >= rank:
                high = below
            if within <= rank:
                low = high if within == rank else above
            pivot = low + ranked.dtype.type(0.5) * (high - low)
            if pivot >= high:
                pivot = low
        ranked[row] = high


@kernel(grain=8192)
def neighbour_maxima(
    start: int, stop: int, indptr: ndarray, indices: ndarray, keys: ndarray, maxima: ndarray
) -> None:
    for row in range(start, stop):
        most = keys[row]
        for at in range(indptr[row], indptr[row + 1]):
            most = max(most, element(keys, element(indices, at)))
        maxima[row] = most


@kernel(grain=2048)
def apply_csr(
    start: int,
    stop: int,
    matrix: Csr,
    differences: int,
    x: ndarray,
    base: ndarray | None,
    width: int,
    panel: tuple,
    y: ndarray,
) -> None:
    zero = like(0, x, panel)
    for row in range(start, stop):
        for column in range(0, width, len(panel)):
            own = load(x, row * width + column, panel) if differences else zero
            totals = zero
            for at in range(matrix.indptr[row], matrix.indptr[row + 1]):
                other = load(x, element(matrix.indices, at) * width + column, panel)
                totals = multiply_add(other - own, element(matrix.data, at), totals)
            if differences:
                totals = zero - totals
            if base is not None:
                totals += load(base, row * width + column, panel)
            store(y, row * width + column, totals)
