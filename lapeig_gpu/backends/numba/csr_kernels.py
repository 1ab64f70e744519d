"""Numba twins of the kernels in `kernels/csr_rows.cu` that NumPy is slow at."""

from numpy import ndarray

from ..records import Csr
from .compiler import kernel
from .lanes import (
    element,
    like,
    load,
    multiply_add,
    store,
)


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
