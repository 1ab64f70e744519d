"""Checks sparse coordinates, and keeps them sparse."""

import math
from typing import Any

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr, Summary
from ..backends.sparse_rows import SparseRows
from ..errors import INPUT, Message, Option
from .arrays import is_sparse, precision_of
from .points import far_beyond, is_far_beyond, not_finite, pairs_with_origin, working_unit, zero_row
from .wild_values import check_wild_values, largest_entry

_DENSE_SHARE = 8  # with one entry in so many stored, a dense array is hardly larger, and faster to search
_MOST_ENTRIES = 2**31 - 1  # columns, or non-zeros


def stays_sparse(data: Any) -> bool:
    return is_sparse(data) and _DENSE_SHARE * data.nnz < math.prod(data.shape)


def nonzeros(backend: Backend, matrix: Any, dtype: Any) -> Csr:
    """A copy of the non-zero entries of a sparse or dense matrix on the backend's device."""
    xp = backend.xp
    if not is_sparse(matrix):
        is_stored = xp.ascontiguousarray(matrix != 0)
        backend.require(28 * int(backend.summarize(is_stored).total), "The matrix's non-zeros")
        rows, columns = xp.nonzero(is_stored)
        keys, entries = rows.astype(np.int64) << 32 | columns, matrix[rows, columns].astype(dtype)
        copy = csr.from_sorted_keys(backend, keys, entries, *matrix.shape)
    else:
        copy = csr.from_library(backend.sparse.csr_matrix(matrix, dtype=dtype, copy=True))
    return csr.select(backend, copy, copy.data != 0)


def first_entry(backend: Backend, matrix: Csr, flags: Array) -> tuple[int, int, float]:
    """The row, column and value of the first entry that is flagged."""
    at = int(backend.xp.flatnonzero(flags)[0])
    return int(csr.rows_of(backend, matrix)[at]), int(matrix.indices[at]), float(matrix.data[at])


def read_sparse_points(backend: Backend, data: Any, metric: str) -> tuple[SparseRows, float]:
    """Finite points in their working unit, and that unit."""
    matrix, summary = _finite_entries(backend, data, precision_of(data))
    if metric == "cosine":
        return _unit_rows(backend, matrix), 1.0
    unit = working_unit(abs(largest_entry(summary)))
    if len(matrix.data):
        reduced, columns = extreme_columns(backend, matrix, summary)
        check_wild_values(backend, reduced, summary, unit, drops_strays=False, column_numbers=columns)
    return _in_unit(backend, matrix, unit), unit


def read_new_sparse_points(backend: Backend, data: Any, metric: str, dtype: Any, unit: float) -> SparseRows:
    """Sparse or dense points to place among sparse ones, in the fit's precision and working unit."""
    matrix, summary = _finite_entries(backend, data, dtype)
    if metric == "cosine":
        return _unit_rows(backend, matrix)
    if is_far_beyond(value := largest_entry(summary), unit):
        raise far_beyond(*first_entry(backend, matrix, matrix.data == value))
    return _in_unit(backend, matrix, unit)


def read_directions(backend: Backend, data: Any) -> SparseRows:
    """The non-negative rows of a sparse or dense matrix, at length 1 and in float64."""
    matrix, summary = _finite_entries(backend, data, np.float64)
    if summary.least < 0:
        row, column, value = first_entry(backend, matrix, matrix.data < 0)
        place = f" has {value:g} at row {row}, column {column}, but "
        remedy = " needs values of 0 or more. For others, use ", Option("metric", "cosine"), " instead."
        raise ValueError(
            Message("Negative values in data: ", INPUT, place, Option("affinity", "cosine"), *remedy)
        )
    return _unit_rows(backend, matrix, "affinity")


def _in_unit(backend: Backend, matrix: Csr, unit: float) -> SparseRows:
    return SparseRows(backend, matrix if unit == 1 else matrix._replace(data=matrix.data / unit))


def _finite_entries(backend: Backend, data: Any, dtype: Any) -> tuple[Csr, Summary]:
    if is_sparse(data) and max(data.shape[1], data.nnz) > _MOST_ENTRIES:
        size = f" has {data.shape[1]:,} columns and {data.nnz:,} non-zeros, and the limit of each is"
        raise ValueError(Message(INPUT, f"{size} {_MOST_ENTRIES:,}. Keep fewer columns or rows."))
    with np.errstate(over="ignore"):
        matrix = nonzeros(backend, data, dtype)
    if not len(matrix.data):
        return matrix, Summary(0.0, 0.0, 0.0)
    summary = backend.summarize(matrix.data)
    if (
        not math.isfinite(summary.total)
        and backend.summarize(broken := ~backend.xp.isfinite(matrix.data)).total
    ):
        raise not_finite(*first_entry(backend, matrix, broken))
    return matrix, summary


def _unit_rows(backend: Backend, matrix: Csr, option: str = "metric") -> SparseRows:
    """By the same steps as for dense points. `option` is the one that asked for cosines."""
    xp, rows = backend.xp, csr.rows_of(backend, matrix)
    if not backend.summarize(lengths := csr.row_lengths(matrix)).least:
        raise zero_row(int(xp.flatnonzero(lengths == 0)[0]), option)
    # With no entry on the diagonal, a Laplacian's heaviest weights are the rows' largest entries.
    sizes = matrix._replace(indices=xp.full_like(rows, -1), data=abs(matrix.data).astype(np.float64))
    _, peaks, _ = described = xp.empty((3, matrix.n_rows))
    backend.launch("describe_rows", matrix.n_rows, sizes, *described)
    points = SparseRows(backend, matrix._replace(data=matrix.data / peaks.astype(matrix.data.dtype)[rows]))
    origin = Csr(xp.zeros(2, np.int64), matrix.indices[:0], matrix.data[:0], 1, matrix.n_columns)
    norms = points.squared_distances(SparseRows(backend, origin), pairs_with_origin(backend, points)).data
    points.matrix.data[:] /= xp.sqrt(norms)[rows]
    return points


def extreme_columns(backend: Backend, matrix: Csr, summary: Summary) -> tuple[Array, list[int]]:
    """The columns of the least and greatest entries, dense, with one more for the rest; and their numbers."""
    xp, rows = backend.xp, csr.rows_of(backend, matrix)
    columns = sorted({first_entry(backend, matrix, matrix.data == value)[1] for value in summary[:2]})
    reduced, is_other = (
        xp.zeros((matrix.n_rows, len(columns) + 1), matrix.data.dtype),
        xp.ones(len(rows), bool),
    )
    for place, column in enumerate(columns):
        entries = xp.flatnonzero(matrix.indices == column)
        reduced[rows[entries], place], is_other[entries] = matrix.data[entries], False
    # The length of the rest varies from row to row as a column would. It must hold no extreme itself.
    others = SparseRows(backend, matrix._replace(data=matrix.data * is_other))
    with np.errstate(over="ignore"):
        reduced[:, -1] = xp.minimum(xp.sqrt(others.dots(others.matrix.data)), abs(largest_entry(summary)) / 2)
    return reduced, columns
