"""Building and reshaping CSR matrices with 64-bit offsets."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import GraphTooLargeError
from . import Backend
from .records import Array, Csr, panel_of

_PRODUCT_ROWS, _PRODUCT_TERMS = 1 << 21, 1 << 26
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


def row_numbers(backend: Backend, indptr: Array, size: int) -> Array:
    rows = backend.xp.empty(size, np.int32)
    backend.launch("row_numbers", len(indptr) - 1, indptr, rows)
    return rows


def rows_of(backend: Backend, matrix: Csr) -> Array:
    return row_numbers(backend, matrix.indptr, len(matrix.indices))


def row_sums(backend: Backend, indptr: Array, data: Array) -> Array:
    sums = backend.xp.empty(len(indptr) - 1)
    backend.launch("row_sums", len(sums), indptr, data, sums)
    return sums


def select(backend: Backend, matrix: Csr, kept: Array) -> Csr:
    """The entries where `kept` is true."""
    places = backend.xp.flatnonzero(kept)
    if len(places) == len(kept):
        return matrix
    indptr = backend.xp.searchsorted(places, matrix.indptr).astype(np.int64, copy=False)
    return matrix._replace(indptr=indptr, indices=matrix.indices[places], data=matrix.data[places])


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
    shape = matrix.n_columns, matrix.n_rows
    return from_entries(backend, matrix.indices, rows_of(backend, matrix), matrix.data, shape)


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


def one_per_row(backend: Backend, columns: Array, data: Array, n_columns: int) -> Csr:
    indptr = backend.xp.arange(len(columns) + 1, dtype=np.int64)
    return Csr(indptr, columns.astype(np.int32, copy=False), data, len(columns), n_columns)


def in_precision(matrix: Csr, dtype: Any) -> Csr:
    return matrix._replace(data=matrix.data.astype(dtype, copy=False))


def multiply(
    backend: Backend, matrix: Csr, x: Array, out: Array, base: Array | None = None, differences: int = 0
) -> Array:
    """out = base + matrix @ x, for a block x in the matrix's precision."""
    width = x.shape[1]
    backend.launch("apply_csr", matrix.n_rows, matrix, differences, x, base, width, panel_of(width), out)
    return out


def to_library(backend: Backend, matrix: Csr) -> Any:
    """As the device's own sparse matrix, which shares its entries."""
    shape = matrix.n_rows, matrix.n_columns
    result = backend.sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=shape)
    if len(matrix.data) > np.iinfo(result.indptr.dtype).max:
        raise GraphTooLargeError(f"A sparse matrix of {len(matrix.data):,} entries needs CuPy 14.3 or later.")
    return result


def library_product(backend: Backend, left: Any, right: Any) -> Any:
    """left @ right, in slices of rows. cuSPARSE takes memory for every term, and fails on large products."""
    xp, n, lengths = backend.xp, left.shape[0], backend.xp.diff(right.indptr)
    if n <= _PRODUCT_ROWS and len(left.data) * int(lengths.max()) <= _PRODUCT_TERMS:
        return left @ right
    terms = offsets_of(backend, lengths[left.indices])[left.indptr]
    cuts = backend.to_host(xp.flatnonzero(xp.diff(terms // _PRODUCT_TERMS))) + 1
    bounds = sorted({*range(0, n, _PRODUCT_ROWS), *cuts.tolist(), n})
    parts = [from_library(left[first:last] @ right) for first, last in pairwise(bounds)]
    return to_library(backend, stack(backend, parts))


def from_library(matrix: Any) -> Csr:
    matrix = matrix.tocsr()
    matrix.sum_duplicates()
    indptr, indices = matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int32, copy=False)
    return Csr(indptr, indices, matrix.data, *matrix.shape)
