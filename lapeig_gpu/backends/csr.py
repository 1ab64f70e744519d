"""Building and reshaping CSR matrices with 64-bit offsets."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .base import Backend
from .records import DIFFERENCES, EXACT_DIFFERENCES, Array, Constant, Csr, Jacobi, RowSharing

_LONG_ROW = 24  # entries on average, from which several work items share a row
_SORT_BYTES = 56  # an entry, at the peak of `from_entries`


def offsets_of(backend: Backend, counts: Array) -> Array:
    offsets = backend.xp.zeros(len(counts) + 1, np.int64)
    offsets[1:] = counts
    return backend.xp.cumsum(offsets, out=offsets)


def allocate(backend: Backend, indptr: Array, n_columns: int, dtype: Any) -> Csr:
    size = int(indptr[-1])
    backend.require(size * (4 + np.dtype(dtype).itemsize), f"{size:,} edges")
    xp = backend.xp
    return Csr(indptr, xp.empty(size, np.int32), xp.empty(size, dtype), len(indptr) - 1, n_columns)


def count_rows(backend: Backend, kernel: str, shape: tuple[int, int], *arguments: Any) -> Array:
    """A zero and then each row's length, from the counting pass of a kernel."""
    xp = backend.xp
    lengths = Csr(xp.zeros(shape[0] + 1, np.int64), xp.empty(0, np.int32), xp.empty(0), *shape)
    backend.launch(kernel, shape[0], *arguments, 1, lengths)
    return lengths.indptr


def count_and_fill(backend: Backend, kernel: str, shape: tuple[int, int], *arguments: Any) -> Csr:
    """A float64 matrix from a kernel that first counts the entries of each row, and then writes them."""
    lengths = count_rows(backend, kernel, shape, *arguments)
    matrix = allocate(backend, backend.xp.cumsum(lengths, out=lengths), shape[1], np.float64)
    backend.launch(kernel, shape[0], *arguments, 0, matrix)
    return matrix


def row_lengths(matrix: Csr) -> Array:
    return matrix.indptr[1:] - matrix.indptr[:-1]


def row_numbers(backend: Backend, indptr: Array, size: int) -> Array:
    rows = backend.xp.empty(size, np.int32)
    backend.launch("row_numbers", len(indptr) - 1, indptr, rows)
    return rows


def rows_of(backend: Backend, matrix: Csr) -> Array:
    return row_numbers(backend, matrix.indptr, len(matrix.indices))


def _segments(backend: Backend, indptr: Array, bound: int, split: int, of_all_rows: bool) -> RowSharing:
    """Cuts rows into segments if some are too long for `split` work items. No row exceeds `bound`."""
    most = backend.longest_row * split
    if bound <= most or (longest := backend.summarize(lengths := indptr[1:] - indptr[:-1]).greatest) <= most:
        return RowSharing(split)
    length = int(max(backend.longest_row, math.sqrt(longest)))  # so that there are no more segments than that
    counts = (lengths + (length - 1)) // length
    starts = offsets_of(backend, counts if of_all_rows else counts * (lengths > most))
    return RowSharing(split, starts, row_numbers(backend, starts, int(starts[-1])), length)


def row_sums(backend: Backend, indptr: Array, data: Array, indices: Array | None = None) -> Array:
    """Of `data`, or of `data[indices]`."""
    xp = backend.xp

    def add_up(indptr: Array, indices: Array | None, data: Array) -> Array:
        sums = xp.empty(len(indptr) - 1)
        backend.launch("row_sums", len(sums), indptr, indices, data, sums)
        return sums

    size = len(data if indices is None else indices) if len(indptr) > 1 else 0
    _, starts, rows, length, _ = _segments(backend, indptr, size, split=1, of_all_rows=True)
    if starts is None or rows is None:
        return add_up(indptr, indices, data)
    firsts = indptr[rows] + length * (xp.arange(len(rows)) - starts[rows])
    return add_up(starts, None, add_up(xp.concatenate([firsts, indptr[-1:]]), indices, data))


def select(backend: Backend, matrix: Csr, kept: Array) -> Csr:
    """The entries where `kept` is true."""
    places = backend.xp.flatnonzero(kept)
    if len(places) == len(kept):
        return matrix
    indptr = backend.xp.searchsorted(places, matrix.indptr).astype(np.int64, copy=False)
    return matrix._replace(indptr=indptr, indices=matrix.indices[places], data=matrix.data[places])


def take_rows(backend: Backend, matrix: Csr, rows: Array) -> Csr:
    starts = matrix.indptr[rows]
    indptr = offsets_of(backend, matrix.indptr[rows + 1] - starts)
    size = int(indptr[-1])
    places = backend.xp.arange(size) + (starts - indptr[:-1])[row_numbers(backend, indptr, size)]
    return Csr(indptr, matrix.indices[places], matrix.data[places], len(rows), matrix.n_columns)


def from_sorted_keys(backend: Backend, keys: Array, data: Array, n_rows: int, n_columns: int) -> Csr:
    """Keys are `row << 32 | column`."""
    xp = backend.xp
    indptr = xp.searchsorted(keys, xp.arange(n_rows + 1, dtype=np.int64) << 32).astype(np.int64, copy=False)
    return Csr(indptr, keys.astype(np.int32), data, n_rows, n_columns)


def from_entries(
    backend: Backend, rows: Array, columns: Array, data: Array, shape: tuple[int, int], repeats: bool = False
) -> Csr:
    """Entries in any order. With `repeats`, those at one place are summed, in the order given."""
    xp = backend.xp
    backend.require(_SORT_BYTES * len(data), f"Sorting {len(data):,} edges")
    keys = rows.astype(np.int64) << 32 | columns
    order = backend.stable_argsort(keys)
    keys, data = keys[order], data[order]
    if repeats and len(keys):
        edge = xp.ones(1, bool)
        runs = xp.flatnonzero(xp.concatenate([edge, keys[1:] != keys[:-1], edge])).astype(
            np.int64, copy=False
        )
        keys, data = keys[runs[:-1]], row_sums(backend, runs, data)
    return from_sorted_keys(backend, keys, data, *shape)


def transpose(backend: Backend, matrix: Csr) -> Csr:
    """Of a float64 matrix."""
    xp, size = backend.xp, len(matrix.data)
    indptr = xp.zeros(matrix.n_columns + 1, np.int64)
    result = Csr(indptr, xp.empty(size, np.int32), xp.empty(size), matrix.n_columns, matrix.n_rows)
    order = backend.stable_argsort(matrix.indices).astype(np.int64, copy=False)
    backend.launch("transpose_entries", size, matrix, order, rows_of(backend, matrix), result)
    return result


def with_diagonal(backend: Backend, matrix: Csr, row_factors: Array | None, diagonal: Array) -> Csr:
    """diag(row_factors) matrix + diag(diagonal), fit only for the left of `multiply_sparse`."""
    xp, size = backend.xp, len(matrix.data) + matrix.n_rows
    result = Csr(xp.empty_like(matrix.indptr), xp.empty(size, np.int32), xp.empty(size), *matrix[3:])
    backend.launch("add_diagonal", matrix.n_rows, matrix, row_factors, diagonal, result)
    return result


def stack(backend: Backend, parts: list[Csr]) -> Csr:
    """The rows of each part, one after another."""
    if len(parts) == 1:
        return parts[0]
    xp = backend.xp
    indptr = offsets_of(backend, xp.concatenate([xp.diff(part.indptr) for part in parts]))
    whole = allocate(backend, indptr, parts[0].n_columns, parts[0].data.dtype)
    xp.concatenate([part.indices for part in parts], out=whole.indices)
    xp.concatenate([part.data for part in parts], out=whole.data)
    return whole


def indicator(backend: Backend, columns: Array, n_columns: int) -> Csr:
    """A 1 in each row, at its int32 column. A row whose column is negative is empty."""
    xp, n = backend.xp, len(columns)
    matrix = Csr(xp.arange(n + 1, dtype=np.int64), columns, xp.ones(n), n, n_columns)
    return matrix if not n or backend.summarize(columns).least >= 0 else select(backend, matrix, columns >= 0)


class Product:
    """Multiplies panels of either precision by one matrix."""

    def __init__(self, backend: Backend, matrix: Csr) -> None:
        self._backend, self.matrix, self.n_rows = backend, backend.for_products(matrix), matrix.n_rows

    @cached_property
    def _sharing(self) -> RowSharing:
        backend, matrix = self._backend, self.matrix
        split = backend.long_row_split if len(matrix.data) >= _LONG_ROW * matrix.n_rows else 1
        bound = min(len(matrix.data), matrix.n_columns)
        return _segments(backend, matrix.indptr, bound, split, of_all_rows=False)

    @cached_property
    def _in_other_precision(self) -> Csr:
        other = np.float32 if self.matrix.data.dtype == np.float64 else np.float64
        return self.matrix._replace(data=self.matrix.data.astype(other))

    def _launch(self, kernel: str, out: Array, terms: tuple[Any, ...], *arguments: Any) -> Array:
        """`terms` tells `sum_segments` what the kernel adds up along a row."""
        backend, sharing, width = self._backend, self._sharing, Constant(out.shape[1])
        matrix = self.matrix if out.dtype == self.matrix.data.dtype else self._in_other_precision
        if sharing.segment_row is not None:
            n_segments = len(sharing.segment_row)
            sharing = sharing._replace(sums=backend.empty((n_segments, width), out.dtype))
            backend.launch("sum_segments", n_segments, matrix, sharing, *terms)
        backend.launch(kernel, self.n_rows * sharing.split, matrix, sharing, *arguments, width, out)
        return out

    def __call__(
        self, x: Array, out: Array, base: Array | None = None, base_factors: Array | None = None
    ) -> Array:
        """out = base_factors[:, None] * base + matrix @ x."""
        return self._launch("apply_csr", out, (0, x, None), 0, x, base, base_factors)

    def of_differences(self, x: Array, out: Array, is_exact: bool) -> Array:
        """out_i = Σ_j matrix_ij (x_i - x_j)."""
        form = EXACT_DIFFERENCES if is_exact else DIFFERENCES
        return self._launch("apply_csr", out, (form, x, None), form, x, None, None)

    def relax(self, jacobi: Jacobi, rhs: Array, x: Array | None, out: Array) -> Array:
        """A Jacobi sweep from x, or with no x the residual after a sweep from zero."""
        terms = (DIFFERENCES, rhs, jacobi.steps) if x is None else (DIFFERENCES, x, None)
        return self._launch("relax_rows", out, terms, jacobi, rhs, x)


def to_library(backend: Backend, matrix: Csr) -> Any:
    """As the device's own sparse matrix, which shares its entries."""
    shape = matrix.n_rows, matrix.n_columns
    return backend.sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=shape)


def from_library(matrix: Any) -> Csr:
    matrix = matrix.tocsr()
    matrix.sum_duplicates()
    indptr, indices = matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int32, copy=False)
    return Csr(indptr, indices, matrix.data, *matrix.shape)
