"""NumPy twins of the kernels for CSR graphs in `kernels/`. Each does all its work items at once."""

from functools import cached_property

import numpy as np
import scipy.sparse
from numpy import ndarray
from scipy.sparse.csgraph import connected_components

from ..records import EXACT_DIFFERENCES, Csr, Jacobi, RootStep, RowSharing

_ROOT = 1 << 62
_NODE_BITS = (1 << 31) - 1
_CANCELLED = 1e-3  # x'L x over x'D x, below which too few digits would be left


def to_scipy(matrix: Csr) -> scipy.sparse.csr_array:
    indptr = matrix.indptr.astype(np.int32) if len(matrix.indices) < 2**31 else matrix.indptr
    return scipy.sparse.csr_array(
        (matrix.data, matrix.indices, indptr), shape=(matrix.n_rows, matrix.n_columns)
    )


class KeptCsr(Csr):
    """Keeps what each product needs, since wrapping a small matrix for SciPy costs as much as using it."""

    @cached_property
    def for_scipy(self) -> scipy.sparse.csr_array:
        return to_scipy(self)

    @cached_property
    def row_totals(self) -> ndarray:
        return self.for_scipy @ np.ones((self.n_columns, 1))


def _per_entry(indptr: ndarray, values: ndarray) -> ndarray:
    return np.repeat(values, indptr[1:] - indptr[:-1], axis=0)


def _reduce_rows(operation: np.ufunc, indptr: ndarray, entries: ndarray, out: ndarray) -> None:
    filled = indptr[1:] > indptr[:-1]
    out[:] = 0
    out[filled] = operation.reduceat(entries, indptr[:-1][filled], dtype=out.dtype)


def row_numbers(indptr: ndarray, rows: ndarray) -> None:
    rows[:] = _per_entry(indptr, np.arange(len(indptr) - 1, dtype=np.int32))


def row_sums(indptr: ndarray, indices: ndarray | None, data: ndarray, sums: ndarray) -> None:
    _reduce_rows(np.add, indptr, data if indices is None else data.take(indices), sums)


def describe_rows(weights: Csr, diagonal: ndarray, heaviest: ndarray, jacobi: ndarray) -> None:
    weights.data[weights.indices == _per_entry(weights.indptr, np.arange(weights.n_rows, dtype=np.int32))] = 0
    positive = np.maximum(weights.data, 0)
    _reduce_rows(np.add, weights.indptr, weights.data, diagonal)
    _reduce_rows(np.maximum, weights.indptr, positive, heaviest)
    _reduce_rows(np.add, weights.indptr, positive, jacobi)
    jacobi += heaviest


def add_diagonal(matrix: Csr, row_factors: ndarray | None, diagonal: ndarray, out: Csr) -> None:
    out.indptr[:] = matrix.indptr + np.arange(matrix.n_rows + 1)
    added, is_old = out.indptr[1:] - 1, np.ones(len(out.data), bool)
    is_old[added] = False
    out.indices[is_old], out.indices[added] = matrix.indices, np.arange(matrix.n_rows)
    out.data[is_old] = (
        matrix.data if row_factors is None else matrix.data * _per_entry(matrix.indptr, row_factors)
    )
    out.data[added] = diagonal


def fill_dense(weights: Csr, diagonal: ndarray, mass: ndarray, shift: float, matrix: ndarray) -> None:
    matrix[_per_entry(weights.indptr, np.arange(weights.n_rows)), weights.indices] = -weights.data
    np.fill_diagonal(matrix, diagonal + shift * mass)


def transpose_entries(matrix: Csr, order: ndarray, rows: ndarray, out: Csr) -> None:
    out.indices[:], out.data[:] = rows.take(order), matrix.data.take(order)
    np.cumsum(np.bincount(matrix.indices, minlength=out.n_rows), out=out.indptr[1:])


def link_components(weights: Csr, parents: ndarray) -> None:
    # SciPy takes a stored zero for an edge, so each becomes a self-loop.
    columns = np.where(weights.data == 0, _per_entry(weights.indptr, parents), weights.indices)
    count, labels = connected_components(to_scipy(weights._replace(indices=columns)), directed=False)
    parents[:] = np.unique(labels, return_index=True)[1][labels] if count > 1 else 0


def component_roots(parents: ndarray, roots: ndarray) -> None:
    roots[:] = parents


def choose_roots(
    weights: Csr,
    heaviest: ndarray,
    strength: float,
    step: int,
    source: ndarray,
    target: ndarray,
    pending: ndarray | None,
) -> None:
    if step == RootStep.FIRST_KEYS:
        nodes = np.arange(len(target), dtype=np.int64)
        hashes = nodes * 0x9E3779B1 & _NODE_BITS
        priorities = ((hashes ^ hashes >> 15) * 0x2C1B3C6D & 0x3FFFFFFF) + 1
        target[:] = (priorities << 31 | nodes) * (heaviest > 0)
        return
    most, keys = np.empty_like(source), source.take(weights.indices)
    keys *= weights.data > _per_entry(weights.indptr, strength * heaviest)
    _reduce_rows(np.maximum, weights.indptr, keys, most)
    np.maximum(most, source, out=most)
    if step != RootStep.DECIDE:
        target[:] = most if step == RootStep.SPREAD else np.where(source > 0, source, most)
        return
    is_open = (target > 0) & (target < _ROOT)
    is_chosen, is_ruled_out = is_open & (most == target), is_open & (most >= _ROOT)
    target[is_chosen] |= _ROOT
    target[is_ruled_out] = 0
    if pending is not None:
        pending[0] = (is_open & ~is_chosen & ~is_ruled_out).any()


def number_aggregates(keys: ndarray, roots_so_far: ndarray, aggregates: ndarray) -> None:
    aggregates[:] = np.where(keys > 0, roots_so_far[keys & _NODE_BITS] - 1, -1)


def _sum_differences(matrix: KeptCsr, x: ndarray, is_exact: bool) -> ndarray:
    """D x - K x. If `is_exact`, the columns in which that cancels are summed edge by edge instead."""
    own = matrix.row_totals * x
    sums = own - matrix.for_scipy @ x
    if is_exact:
        for column in np.flatnonzero(np.einsum("ij,ij->j", x, sums - _CANCELLED * own) < 0):
            steps = _per_entry(matrix.indptr, x[:, column]) - x[:, column].take(matrix.indices)
            row_sums(matrix.indptr, None, matrix.data * steps, sums[:, column])
    return sums


def apply_csr(
    matrix: KeptCsr,
    sharing: RowSharing,
    differences: int,
    x: ndarray,
    base: ndarray | None,
    base_factors: ndarray | None,
    width: int,
    y: ndarray,
) -> None:
    product = (
        _sum_differences(matrix, x, differences == EXACT_DIFFERENCES) if differences else matrix.for_scipy @ x
    )
    if base is not None:
        product += base if base_factors is None else base_factors[:, None] * base
    y[:] = product


def relax_rows(
    weights: KeptCsr,
    sharing: RowSharing,
    jacobi: Jacobi,
    rhs: ndarray,
    x: ndarray | None,
    width: int,
    out: ndarray,
) -> None:
    start = jacobi.steps[:, None] * rhs if x is None else x
    rest = weights.for_scipy @ start
    rest += (jacobi.diagonal[:, None] - weights.row_totals) * start
    if x is None:
        out[:] = rest
    else:
        np.multiply(jacobi.steps[:, None], np.add(rest, rhs, out=rest), out=out)
