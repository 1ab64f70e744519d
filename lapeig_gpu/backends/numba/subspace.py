"""Numba twins of `kernels/subspace.cu`."""

from typing import Any

from numpy import ndarray

from ..records import Subspace
from .compiler import inline, kernel
from .lanes import element, like, load, multiply_add, on_stack, store

_ROWS = 64  # that stay in the cache while all twelve products take them


@inline
def _add_product(
    lefts: ndarray, left: int, rights: ndarray, right: int, rows: int, width: tuple, partial: ndarray, to: int
) -> None:
    """Adds lefts' rights over `rows` rows to a square of `partial`. Offsets are of the first row."""
    size = len(width)
    for line in range(0, size, 8):  # eight sums at a time hide the latency of each
        a = b = c = d = e = f = g = h = like(0, rights, width)
        for r in range(rows):
            values, at = load(rights, right + r * size, width), left + r * size + line
            a = multiply_add(values, element(lefts, at), a)
            b = multiply_add(values, element(lefts, at + 1), b)
            c = multiply_add(values, element(lefts, at + 2), c)
            d = multiply_add(values, element(lefts, at + 3), d)
            e = multiply_add(values, element(lefts, at + 4), e)
            f = multiply_add(values, element(lefts, at + 5), f)
            g = multiply_add(values, element(lefts, at + 6), g)
            h = multiply_add(values, element(lefts, at + 7), h)
        for offset, sums in enumerate((a, b, c, d, e, f, g, h)):
            at = to + (line + offset) * size
            store(partial, at, load(partial, at, width) + sums)


@kernel(grain=4)
def project_subspace(
    start: int,
    stop: int,
    subspace: Subspace,
    mass: ndarray,
    n: int,
    slab: int,
    width: tuple,
    partial: ndarray,
) -> None:
    size, weighted = len(width), on_stack(mass, 1024)
    for index in range(start, stop):
        for at in range(index * 12 * size * size, (index + 1) * 12 * size * size, size):
            store(partial, at, like(0, partial, width))
        last = min((index + 1) * slab, n)
        for first in range(index * slab, last, _ROWS):
            rows, offset = min(_ROWS, last - first), first * size
            for left in range(3):
                for r in range(rows):
                    store(
                        weighted, r * size, load(subspace[left], offset + r * size, width) * mass[first + r]
                    )
                for right in range(left, 3):
                    to = (12 * index + right * (right + 1) // 2 + left) * size * size
                    _add_product(weighted, 0, subspace[right], offset, rows, width, partial, to)
                    to += 6 * size * size
                    _add_product(
                        subspace[3 + left], offset, subspace[right], offset, rows, width, partial, to
                    )


@inline
def _add_row_products(
    totals: Any, panel: ndarray, rows: Any, factors: ndarray, first: int, width: tuple
) -> Any:
    """Four rows of a panel times the square of `factors` that starts at row `first`."""
    a, b, c, d = totals
    size = len(width)
    for k in range(size):
        line = load(factors, (first + k) * size, width)
        a = multiply_add(line, element(panel, rows[0] * size + k), a)
        b = multiply_add(line, element(panel, rows[1] * size + k), b)
        c = multiply_add(line, element(panel, rows[2] * size + k), c)
        d = multiply_add(line, element(panel, rows[3] * size + k), d)
    return a, b, c, d


@kernel(grain=4096)
def advance_subspace(start: int, stop: int, subspace: Subspace, factors: ndarray, width: tuple) -> None:
    n, size, zero = subspace.x.shape[1], len(width), like(0, factors, width)
    for side in range(2):
        x, w, p = subspace[3 * side], subspace[3 * side + 1], subspace[3 * side + 2]
        last = min(stop - side * n, n) - 1
        for first in range(max(start - side * n, 0), last + 1, 4):
            rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            steps = _add_row_products((zero, zero, zero, zero), w, rows, factors, size, width)
            steps = _add_row_products(steps, p, rows, factors, 2 * size, width)
            moved = _add_row_products(steps, x, rows, factors, 0, width)
            for at in range(4):
                store(p, rows[at] * size, steps[at])
                store(x, rows[at] * size, moved[at])
