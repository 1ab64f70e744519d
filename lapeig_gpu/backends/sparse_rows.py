"""Points that are stored as the rows of a CSR matrix, and the columns that they share."""

from typing import Self

import numpy as np

from . import csr
from .base import Backend
from .records import Array, Csr


class SparseRows:
    """Stands in for an (n, d) array wherever whole rows are counted or taken.

    Within a row the columns ascend, and no zero is stored.
    """

    ndim = 2

    def __init__(self, backend: Backend, matrix: Csr) -> None:
        self.backend, self.matrix = backend, matrix
        self.shape, self.dtype = (matrix.n_rows, matrix.n_columns), matrix.data.dtype

    def __len__(self) -> int:
        return self.matrix.n_rows

    def __getitem__(self, rows: slice | Array) -> Self:
        if isinstance(rows, slice):
            if rows.step is None:
                return type(self)(self.backend, row_range(self.matrix, rows))
            rows = self.backend.xp.arange(*rows.indices(len(self)), dtype=np.int32)
        return type(self)(self.backend, csr.take_rows(self.backend, self.matrix, rows))

    def scaled(self, factors: Array | None) -> Csr:
        """Each row times its factor, if there are any."""
        matrix = self.matrix
        return (
            matrix
            if factors is None
            else matrix._replace(data=matrix.data * factors[csr.rows_of(self.backend, matrix)])
        )

    def dots(self, entries: Array) -> Array:
        """Each row's sum of its entries times these, in float64."""
        return csr.row_sums(self.backend, self.matrix.indptr, self.matrix.data.astype(np.float64) * entries)

    def squared_distances(self, points: "SparseRows", pairs: Csr) -> Csr:
        """Of these pairs of a row here and a row there, with the bits that dense rows would give."""
        pairs = pairs._replace(data=self.backend.xp.empty(len(pairs.indices), self.dtype))
        self.backend.launch("measure_sparse_pairs", len(self), self.matrix, points.matrix, pairs)
        return pairs

    def squared_gaps(self, points: "SparseRows", partners: Array) -> Array:
        """From each row to its int32 partner among the points."""
        pairs = Csr(
            self.backend.xp.arange(len(self) + 1, dtype=np.int64), partners, None, len(self), len(points)
        )
        return self.squared_distances(points, pairs).data


def row_range(matrix: Csr, rows: slice) -> Csr:
    """Consecutive rows, which share the matrix's entries."""
    first, last, _ = rows.indices(matrix.n_rows)
    indptr = matrix.indptr[first : last + 1]
    entries = slice(int(indptr[0]), int(indptr[-1]))
    return Csr(
        indptr - entries.start, matrix.indices[entries], matrix.data[entries], last - first, matrix.n_columns
    )


def by_column(backend: Backend, matrix: Csr) -> tuple[Array, Csr]:
    """The columns that are in use, and the transpose with a row for each of those alone.

    So memory follows the non-zeros, however many columns there are.
    """
    xp, size = backend.xp, len(matrix.data)
    backend.require(40 * size, f"An index of {size:,} non-zeros")
    keys = matrix.indices.astype(np.int64) << 32 | xp.arange(size, dtype=np.int64)
    keys.sort()
    columns, order, edge = (keys >> 32).astype(np.int32), keys & 0xFFFFFFFF, xp.ones(min(size, 1), bool)
    starts = xp.flatnonzero(xp.concatenate([edge, columns[1:] != columns[:-1]])).astype(np.int64, copy=False)
    indptr = xp.concatenate([starts, xp.full(1, size, np.int64)])
    rows = csr.rows_of(backend, matrix)[order]
    return columns[starts], Csr(indptr, rows, matrix.data[order], len(starts), matrix.n_rows)


def places_among(backend: Backend, columns: Array, wanted: Array) -> Array:
    """Where each of `wanted` is among the ascending `columns`, as int32, or -1."""
    xp = backend.xp
    if not len(columns):
        return xp.full(len(wanted), -1, np.int32)
    places = xp.minimum(xp.searchsorted(columns, wanted), len(columns) - 1)
    return xp.where(columns[places] == wanted, places, -1).astype(np.int32)


def column_places(backend: Backend, matrix: Csr, columns: Array) -> Array:
    """The same for each entry's column. A table of all the columns is faster, where it is no larger."""
    if matrix.n_columns > len(matrix.indices):
        return places_among(backend, columns, matrix.indices)
    table = backend.xp.full(matrix.n_columns, -1, np.int32)
    table[columns] = backend.xp.arange(len(columns), dtype=np.int32)
    return table.take(matrix.indices)


def restricted(backend: Backend, matrix: Csr, columns: Array) -> Csr:
    """The entries in the ascending `columns`, which are numbered anew from 0."""
    places = column_places(backend, matrix, columns)
    return csr.select(backend, matrix._replace(indices=places, n_columns=len(columns)), places >= 0)
