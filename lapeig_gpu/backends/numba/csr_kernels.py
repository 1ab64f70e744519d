"""Numba twins of the kernels for CSR graphs that NumPy is slow at."""

from typing import Any

from numpy import ndarray

from ..records import Csr, Jacobi, RootStep, RowSharing
from .compiler import inline, kernel
from .lanes import element, like, load, multiply_add, put, store

_ROOT = 1 << 62
_FIRST_KEYS, _SPREAD, _DECIDE, _JOIN = map(int, RootStep)


@kernel(grain=8192)
def describe_rows(
    start: int, stop: int, weights: Csr, diagonal: ndarray, heaviest: ndarray, jacobi: ndarray
) -> None:
    for row in range(start, stop):
        total = positive = most = 0.0
        for at in range(weights.indptr[row], weights.indptr[row + 1]):
            if element(weights.indices, at) == row:
                weights.data[at] = 0
            weight = element(weights.data, at)
            total, positive, most = total + weight, positive + max(weight, 0), max(most, weight)
        diagonal[row], heaviest[row], jacobi[row] = total, most, positive + most


@kernel(grain=8192)
def add_diagonal(
    start: int, stop: int, matrix: Csr, row_factors: ndarray | None, diagonal: ndarray, out: Csr
) -> None:
    for row in range(start, stop):
        first, last = matrix.indptr[row], matrix.indptr[row + 1]
        for at in range(first, last):
            put(out.indices, at + row, element(matrix.indices, at))
            put(
                out.data,
                at + row,
                element(matrix.data, at) * (1 if row_factors is None else row_factors[row]),
            )
        out.indices[last + row], out.data[last + row] = row, diagonal[row]
        out.indptr[row], out.indptr[row + 1] = first + row, last + row + 1


@kernel(grain=1)
def multiply_rows(
    start: int, stop: int, left: Csr, right: Csr, places: ndarray, is_counting: bool, product: Csr
) -> None:
    """Gustavson's method. It writes the rows' entries in no order, or their counts to `product.indptr[1:]`.

    `places` starts as -1, and has where each column last went. A place before the row's first is stale.
    """
    end = 0 if is_counting else product.indptr[start]
    for row in range(start, stop):
        first = end
        for at in range(left.indptr[row], left.indptr[row + 1]):
            middle, factor = element(left.indices, at), element(left.data, at)
            for other in range(element(right.indptr, middle), element(right.indptr, middle + 1)):
                column = element(right.indices, other)
                place = element(places, column)
                is_new = place < first
                place = end if is_new else place
                put(places, column, place)
                end += is_new
                if not is_counting:
                    before = 0.0 if is_new else element(product.data, place)
                    put(product.indices, place, column)
                    put(product.data, place, before + factor * element(right.data, other))
        if is_counting:
            product.indptr[row + 1] = end - first


@inline
def _find_root(parents: ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = node = parents[parents[node]]
    return node


@kernel(grain=1 << 31)  # on one thread, since Numba has no atomics
def link_components(start: int, stop: int, weights: Csr, parents: ndarray) -> None:
    for node in range(start, stop):
        own = _find_root(parents, node)
        for at in range(weights.indptr[node], weights.indptr[node + 1]):
            neighbour = element(weights.indices, at)
            if element(parents, neighbour) != own and element(weights.data, at) != 0:
                other = _find_root(parents, neighbour)
                parents[max(own, other)] = own = min(own, other)
    for node in range(start, stop):  # a parent is never after its child, so one pass reaches every root
        parents[node] = parents[parents[node]]


@kernel(grain=4096)
def choose_roots(
    start: int,
    stop: int,
    weights: Csr,
    heaviest: ndarray,
    strength: float,
    step: int,
    source: ndarray,
    target: ndarray,
    pending: ndarray | None,
) -> None:
    for row in range(start, stop):
        if step == _FIRST_KEYS:
            hashed = row * 0x9E3779B1 & 0x7FFFFFFF
            priority = ((hashed ^ hashed >> 15) * 0x2C1B3C6D & 0x3FFFFFFF) + 1
            target[row] = priority << 31 | row if heaviest[row] > 0 else 0
            continue
        most, limit = source[row], strength * heaviest[row]
        own = target[row] if step == _DECIDE else most
        is_decided = own == 0 or own >= _ROOT
        if (
            (step == _SPREAD and most < _ROOT)
            or (step == _JOIN and own == 0)
            or (step == _DECIDE and not is_decided)
        ):
            for at in range(weights.indptr[row], weights.indptr[row + 1]):
                is_strong = element(weights.data, at) > limit
                most = max(most, element(source, element(weights.indices, at)) * is_strong)
        if step != _DECIDE:
            target[row] = most
        elif not is_decided:
            if most == own or most >= _ROOT:
                target[row] = own | _ROOT if most == own else 0
            elif pending is not None:
                pending[0] = 1


@inline
def _sum_row(matrix: Csr, row: int, x: ndarray, scale: ndarray | None, own: Any, width: tuple) -> Any:
    """Σ_j w_ij (scale_j x_j - own)."""
    total = like(0, x, width)
    for at in range(matrix.indptr[row], matrix.indptr[row + 1]):
        column = element(matrix.indices, at)
        other = load(x, column * len(width), width)
        if scale is not None:
            other *= element(scale, column)
        total = multiply_add(other - own, element(matrix.data, at), total)
    return total


@kernel(grain=256)
def apply_csr(
    start: int,
    stop: int,
    matrix: Csr,
    sharing: RowSharing,
    differences: int,
    x: ndarray,
    base: ndarray | None,
    base_factors: ndarray | None,
    width: tuple,
    y: ndarray,
) -> None:
    zero = like(0, x, width)
    for row in range(start, stop):
        at = row * len(width)
        total = _sum_row(matrix, row, x, None, load(x, at, width) if differences else zero, width)
        if differences:
            total = zero - total
        if base is not None:
            total = multiply_add(
                load(base, at, width), 1 if base_factors is None else base_factors[row], total
            )
        store(y, at, total)


@kernel(grain=1024)
def relax_rows(
    start: int,
    stop: int,
    weights: Csr,
    sharing: RowSharing,
    jacobi: Jacobi,
    rhs: ndarray,
    x: ndarray | None,
    width: tuple,
    out: ndarray,
) -> None:
    for row in range(start, stop):
        at, diagonal = row * len(width), jacobi.diagonal[row]
        if x is None:
            own = load(rhs, at, width) * jacobi.steps[row]
            store(out, at, multiply_add(own, diagonal, _sum_row(weights, row, rhs, jacobi.steps, own, width)))
        else:
            own = load(x, at, width)
            rest = multiply_add(own, diagonal, _sum_row(weights, row, x, None, own, width))
            store(out, at, (rest + load(rhs, at, width)) * jacobi.steps[row])
