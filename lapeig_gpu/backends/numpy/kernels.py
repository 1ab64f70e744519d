"""NumPy twins of the CSR and block kernels in `kernels/`. Each does all its work items at once."""

import numpy as np
import scipy.sparse
from numpy import ndarray

from ..records import EXACT_DIFFERENCES, GAUSSIAN, INDICATOR, TILE, Csr, Weighting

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


def merge_boxes(
    lows: ndarray, highs: ndarray, children: int, dim: int, merged_lows: ndarray, merged_highs: ndarray
) -> None:
    firsts = np.arange(0, children, TILE)
    np.minimum.reduceat(lows, firsts, out=merged_lows)
    np.maximum.reduceat(highs, firsts, out=merged_highs)


def count_edges(
    queries: ndarray, points: ndarray, dim: int, radii: ndarray, candidates: Csr, counts: ndarray
) -> None:
    rows = _per_entry(candidates.indptr, np.arange(len(queries), dtype=np.int32))
    step = max(256, _CHUNK // dim)
    for first in range(0, len(rows), step):
        chunk = slice(first, first + step)
        squares = np.square(
            queries.take(rows[chunk], axis=0) - points.take(candidates.indices[chunk], axis=0)
        )
        distances = candidates.data[chunk]
        distances[:] = 0
        for axis in range(dim):  # ndarray.sum adds in pairs, which rounds otherwise
            distances += squares[:, axis]
    _reduce_rows(np.add, candidates.indptr, candidates.data <= radii[rows], counts)


def fill_edges(candidates: Csr, radii: ndarray, edges: Csr) -> None:
    kept = candidates.data <= _per_entry(candidates.indptr, radii)
    np.compress(kept, candidates.indices, out=edges.indices)
    np.compress(kept, candidates.data, out=edges.data)


def weigh_edges(
    edges: Csr, row_radii: ndarray, column_radii: ndarray, weighting: Weighting, weights: ndarray
) -> None:
    if weighting.kind == INDICATOR:
        weights[:] = 1
        return
    radii = np.maximum(_per_entry(edges.indptr, row_radii), column_radii[edges.indices])
    np.divide(edges.data, radii, out=weights, dtype=np.float64)
    if weighting.kind == GAUSSIAN:
        np.exp(-weights, out=weights)
        return
    t, support = np.sqrt(weights), weighting.table[-1]
    position = np.minimum(t / support, 1) * weighting.steps
    step = position.astype(np.int32)
    weights[:] = (weighting.table[step] + (position - step) * np.diff(weighting.table)[step]) * (t <= support)


def ranked_distances(edges: Csr, rank: int, ranked: ndarray) -> None:
    lengths = np.diff(edges.indptr)
    width = max(rank, lengths.max())
    positive = np.where(edges.data > 0, edges.data, np.inf)
    step = max(1, _CHUNK // width)
    for first in range(0, edges.n_rows, step):
        last = min(first + step, edges.n_rows)
        padded = np.full((last - first, max(rank, lengths[first:last].max())), np.inf, ranked.dtype)
        filled = np.arange(padded.shape[1]) < lengths[first:last, None]
        padded[filled] = positive[edges.indptr[first] : edges.indptr[last]]
        ranked[first:last] = np.partition(padded, rank - 1, axis=1)[:, rank - 1]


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
