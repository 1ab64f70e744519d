"""Numba twins of the kernels in `kernels/csr_assembly.cu` and `ranks.cu` that NumPy is slow at."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..records import Csr
from .compiler import inline, kernel
from .lanes import (
    bits_at_most,
    count_bits,
    element,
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
    column_radii: ndarray | None,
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
            radius = radii[row]
            if column_radii is not None:
                radius = max(radius, column_radii[candidates.indices[at]])
            counts[row] += candidates.data[at] <= radius


@inline
def _count_between(edges: Csr, row: int, low: Any, high: Any) -> int:
    found = 0
    for at in range(edges.indptr[row], edges.indptr[row + 1]):
        found += (element(edges.data, at) > low) & (element(edges.data, at) <= high)
    return found


@inline
def _ranked_distance(edges: Csr, row: int, rank: int, tail: ndarray) -> Any:
    zero, infinity = tail.dtype.type(0), tail.dtype.type(np.inf)
    zeros, infinities = like(zero, tail, _RUN), like(infinity, tail, _RUN)
    first, whole = edges.indptr[row], (edges.indptr[row + 1] - edges.indptr[row]) // len(_RUN)
    store(tail, 0, zeros)  # pads the last run, since a distance of zero is never ranked
    for at in range(first + whole * len(_RUN), edges.indptr[row + 1]):
        tail[(at - first) % len(_RUN)] = edges.data[at]
    low, high, pivot = zero, infinity, infinity
    while low < high:
        within, below, above = 0, zeros, infinities
        for run in range(whole + 1):
            values = load(edges.data, first + run * len(_RUN), _RUN) if run < whole else load(tail, 0, _RUN)
            pivots = like(pivot, tail, _RUN)
            within += count_bits(bits_at_most(values, pivots) & ~bits_at_most(values, zeros))
            below = maximum(below, where_at_most(values, values, pivots))
            above = minimum(above, values + where_at_most(infinities, values, pivots))
        if within >= rank:
            high = greatest(below)
        if within <= rank:
            low = high if within == rank else least(above)
        pivot = low + tail.dtype.type(0.5) * (high - low)
        if pivot >= high:
            pivot = low
    return high


@kernel(grain=256)
def apply_rule(
    start: int,
    stop: int,
    edges: Csr,
    radius: float,
    floor: int,
    ceiling: int,
    least_radius: float,
    radii: ndarray,
    counts: ndarray,
) -> None:
    tail, zero = on_stack(radii, 16), radii.dtype.type(0)
    for row in range(start, stop):
        radii[row] = radius
        found = _count_between(edges, row, zero, radii[row])
        rank = floor if found < floor else ceiling if found >= ceiling else 0
        if rank:
            radii[row] = max(_ranked_distance(edges, row, rank, tail), least_radius)
        counts[row] = _count_between(edges, row, radii.dtype.type(-1), radii[row])


@inline
def _one_way_weight(distance: Any, nearest: Any, radius: Any, sharpness: float, least_width: float) -> float:
    if distance == 0 or distance > radius:
        return 0.0
    start, end = np.sqrt(np.float64(nearest)), np.sqrt(np.float64(radius))
    t = max(np.sqrt(np.float64(distance)) - start, 0.0) / max(end - start, least_width * end)
    return np.exp(-sharpness * t * t)


@kernel(grain=1024)
def soften_edges(
    start: int,
    stop: int,
    edges: Csr,
    row_nearest: ndarray,
    row_radii: ndarray,
    column_nearest: ndarray,
    column_radii: ndarray,
    sharpness: float,
    greater_share: float,
    least_width: float,
    weights: ndarray,
) -> None:
    for row in range(start, stop):
        for at in range(edges.indptr[row], edges.indptr[row + 1]):
            column, distance = edges.indices[at], edges.data[at]
            own = _one_way_weight(distance, row_nearest[row], row_radii[row], sharpness, least_width)
            other = _one_way_weight(
                distance, column_nearest[column], column_radii[column], sharpness, least_width
            )
            weights[at] = (1 - greater_share) * min(own, other) + greater_share * max(own, other)
