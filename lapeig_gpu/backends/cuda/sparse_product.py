"""The product of two CSR matrices. A warp merges each ordinary row, and a hub's terms are sorted."""

from itertools import pairwise

import numpy as np

from .. import csr
from ..base import Backend
from ..records import Array, Csr

_MOST_TRIPS = 2048  # to memory, one after another, before a warp gives up its row. Each takes about 1 µs
_SORTED_TERMS = 1 << 24  # at once, at about 100 bytes each


def multiply_sparse(backend: Backend, left: Csr, right: Csr) -> Csr:
    xp, shape = backend.xp, (left.n_rows, right.n_columns)
    arguments = left, right, xp.empty(len(left.data), np.int64), _MOST_TRIPS
    lengths = csr.count_rows(backend, "multiply_sparse", shape, *arguments)
    long_rows = None
    if backend.summarize(lengths).least < 0:
        is_long = lengths[1:] < 0
        long_rows = _multiply_by_sorting(backend, left, right, rows := xp.flatnonzero(is_long))
        lengths[rows + 1] = csr.row_lengths(long_rows)
    product = csr.allocate(backend, xp.cumsum(lengths, out=lengths), right.n_columns, np.float64)
    backend.launch("multiply_sparse", left.n_rows, *arguments, 0, product)
    if long_rows is not None:
        places = xp.flatnonzero(is_long[csr.rows_of(backend, product)])
        product.indices[places], product.data[places] = long_rows.indices, long_rows.data
    return product


def _multiply_by_sorting(backend: Backend, left: Csr, right: Csr, rows: Array) -> Csr:
    """These rows of the product, in slices, since every term takes memory."""
    left = csr.take_rows(backend, left, rows)
    terms_before = csr.offsets_of(backend, csr.row_lengths(right)[left.indices])[left.indptr[:-1]]
    cuts = np.flatnonzero(np.diff(backend.to_host(terms_before) // _SORTED_TERMS)) + 1
    parts = []
    for first, stop in pairwise([0, *cuts.tolist(), left.n_rows]):
        part = csr.take_rows(backend, left, backend.xp.arange(first, stop))
        terms = csr.take_rows(backend, right, part.indices)  # a row for each entry of the part
        entries, shape = csr.rows_of(backend, terms), (part.n_rows, right.n_columns)
        term_rows, products = csr.rows_of(backend, part)[entries], part.data[entries] * terms.data
        parts.append(csr.from_entries(backend, term_rows, terms.indices, products, shape, repeats=True))
    return csr.stack(backend, parts)
