"""NumPy twins of the CSR and block kernels in `kernels/`. Each does all its work items at once."""

import numpy as np
import scipy.sparse
from numpy import ndarray

from ..records import EXACT_DIFFERENCES, Csr

_CHUNK = 1 << 18  # entries of a temporary array


def to_scipy(matrix: Csr) -> scipy.sparse.csr_array:
    indptr = matrix.indptr.astype(np.int32) if len(matrix.indices) < 2**31 else matrix.indptr
    return scipy.sparse.csr_array(
        (matrix.data, matrix.indices, indptr), shape=(matrix.n_rows, matrix.n_columns)
    )


def _per_entry(indptr: ndarray, values: ndarray) -> ndarray:
    return np.repeat(values, np.diff(indptr), axis=0)


def _reduce_rows(operation: np.ufunc, indptr: ndarray, entries: ndarray, out: ndarray) -> None:
    filled = indptr[1:] > indptr[:-1]
    out[:] = 0
    out[filled] = operation.reduceat(entries, indptr[:-1][filled], dtype=out.dtype)


def row_numbers(indptr: ndarray, rows: ndarray) -> None:
    rows[:] = _per_entry(indptr, np.arange(len(indptr) - 1, dtype=np.int32))


def row_sums(indptr: ndarray, data: ndarray, sums: ndarray) -> None:
    _reduce_rows(np.add, indptr, data, sums)


def row_maxima(indptr: ndarray, data: ndarray, maxima: ndarray) -> None:
    _reduce_rows(np.maximum, indptr, data, maxima)
    np.maximum(maxima, 0, out=maxima)


def neighbour_maxima(indptr: ndarray, indices: ndarray, keys: ndarray, maxima: ndarray) -> None:
    _reduce_rows(np.maximum, indptr, keys.take(indices), maxima)
    np.maximum(maxima, keys, out=maxima)


def _sum_differences(matrix: Csr, x: ndarray) -> ndarray:
    sums = np.empty(x.shape[::-1])
    for column, values in zip(sums, np.ascontiguousarray(x.T), strict=True):
        steps = _per_entry(matrix.indptr, values) - values.take(matrix.indices)
        row_sums(matrix.indptr, matrix.data * steps, column)
    return sums.T


def apply_csr(
    matrix: Csr, differences: int, x: ndarray, base: ndarray | None, width: int, panel: int, y: ndarray
) -> None:
    if differences == EXACT_DIFFERENCES:
        y[:] = _sum_differences(matrix, x) + (0 if base is None else base)
        return
    product = to_scipy(matrix) @ x
    if differences:
        totals = np.empty(matrix.n_rows)
        row_sums(matrix.indptr, matrix.data, totals)
        product = totals[:, None] * x - product
    y[:] = product if base is None else base + product


def gram(
    basis: tuple[ndarray, ...],
    mass: ndarray,
    n: int,
    width: int,
    panel: int,
    size: int,
    slab: int,
    partial: ndarray,
) -> None:
    for left in range(size // width):
        for matrix, lefts in zip(partial[0], (mass[:, None] * basis[left], basis[3 + left]), strict=True):
            for right in range(left, size // width):
                corner = matrix[left * width :, right * width :]
                corner[:width, :width] = lefts.T @ basis[right]


def combine(
    a: ndarray,
    a_coefficients: ndarray,
    b: ndarray,
    b_coefficients: ndarray | None,
    width: int,
    panel: int,
    out: ndarray,
) -> None:
    np.matmul(a, a_coefficients, out=out)
    out += b if b_coefficients is None else b @ b_coefficients


def add_scaled(
    base: ndarray | None,
    row_factors: ndarray,
    column_factors: ndarray | None,
    a: ndarray,
    minus: ndarray | None,
    width: int,
    panel: int,
    out: ndarray,
) -> None:
    term = row_factors[:, None] * (a if minus is None else a - minus)
    if column_factors is not None:
        term *= column_factors
    out[:] = term if base is None else base + term


def fill_noise(seed: int, out: ndarray) -> None:
    np.random.default_rng(seed).random(dtype=out.dtype, out=out)
    out *= 2
    out -= 1
