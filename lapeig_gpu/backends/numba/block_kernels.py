"""Numba twins of `kernels/blocks.cu`."""

from typing import Any

from numpy import ndarray

from .compiler import inline, kernel
from .lanes import element, like, load, multiply_add, on_stack, store

_ROWS = 64  # summed in the blocks' precision before they join a float64 total


@inline
def _add_panel_product(
    lefts: ndarray,
    first: int,
    stride: int,
    rights: ndarray,
    right: int,
    width: int,
    rows: int,
    panel: tuple,
    partial: ndarray,
    corner: int,
) -> None:
    """Adds lefts' rights over `rows` rows to a square of `partial`. Offsets are those of the first row."""
    size = partial.shape[3]
    for line in range(0, len(panel), 4):
        a = b = c = d = like(0, rights, panel)
        for r in range(rows):
            values, at = load(rights, right + r * width, panel), first + r * stride + line
            a, b = (
                multiply_add(values, element(lefts, at), a),
                multiply_add(values, element(lefts, at + 1), b),
            )
            c, d = (
                multiply_add(values, element(lefts, at + 2), c),
                multiply_add(values, element(lefts, at + 3), d),
            )
        for offset, sums in enumerate((a, b, c, d)):
            to = corner + (line + offset) * size
            store(partial, to, load(partial, to, panel) + sums)


@kernel(grain=6)
def gram(
    start: int,
    stop: int,
    basis: Any,
    mass: ndarray,
    n: int,
    width: int,
    panel: tuple,
    size: int,
    slab: int,
    partial: ndarray,
) -> None:
    # A slab's panels share their rows, so the range that holds its first item does them all.
    step = len(panel)
    jobs = size // step * (size // step + 1) // 2
    weighted = on_stack(mass, 1024)
    for index in range((start + jobs - 1) // jobs, (stop + jobs - 1) // jobs):
        for first in range(index * slab, min(index * slab + slab, n), _ROWS):
            rows = min(_ROWS, min(index * slab + slab, n) - first)
            for left in range(0, size, step):
                lefts, at = basis[left // width], first * width + left % width
                images = basis[3 + left // width]
                for r in range(rows):
                    store(weighted, r * step, load(lefts, at + r * width, panel) * mass[first + r])
                for right in range(left, size, step):
                    rights, offset = basis[right // width], first * width + right % width
                    corner = (2 * index * size + left) * size + right
                    _add_panel_product(weighted, 0, step, rights, offset, width, rows, panel, partial, corner)
                    corner += size * size
                    _add_panel_product(images, at, width, rights, offset, width, rows, panel, partial, corner)


@inline
def _add_row_products(
    totals: Any, block: ndarray, rows: Any, coefficients: ndarray, column: int, panel: tuple
) -> Any:
    a, b, c, d = totals
    width = block.shape[1]
    for k in range(width):
        line = load(coefficients, k * width + column, panel)
        a = multiply_add(line, element(block, rows[0] * width + k), a)
        b = multiply_add(line, element(block, rows[1] * width + k), b)
        c = multiply_add(line, element(block, rows[2] * width + k), c)
        d = multiply_add(line, element(block, rows[3] * width + k), d)
    return a, b, c, d


@kernel(grain=4096)
def combine(
    start: int,
    stop: int,
    a: ndarray,
    a_coefficients: ndarray,
    b: ndarray,
    b_coefficients: ndarray | None,
    width: int,
    panel: tuple,
    out: ndarray,
) -> None:
    zero = like(0, out, panel)
    for first in range(start, stop, 4):
        rows = (first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1))
        for column in range(0, width, len(panel)):
            totals = _add_row_products((zero, zero, zero, zero), a, rows, a_coefficients, column, panel)
            if b_coefficients is not None:
                totals = _add_row_products(totals, b, rows, b_coefficients, column, panel)
            for row, values in zip(rows, totals):  # noqa: B905
                at = row * width + column
                store(out, at, values + load(b, at, panel) if b_coefficients is None else values)


@kernel(grain=16384)
def add_scaled(
    start: int,
    stop: int,
    base: ndarray | None,
    row_factors: ndarray,
    column_factors: ndarray | None,
    a: ndarray,
    minus: ndarray | None,
    width: int,
    panel: tuple,
    out: ndarray,
) -> None:
    for row in range(start, stop):
        for column in range(0, width, len(panel)):
            at = row * width + column
            term = load(a, at, panel)
            if minus is not None:
                term -= load(minus, at, panel)
            term *= row_factors[row]
            if column_factors is not None:
                term *= load(column_factors, column, panel)
            if base is not None:
                term += load(base, at, panel)
            store(out, at, term)
