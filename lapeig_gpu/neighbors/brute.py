"""All pairs of nearby blocks, as a matrix product."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..backends import csr
from ..backends.records import Array, Csr
from .dense import DenseBounds, nearest_of_all
from .filtered import FilterSearch
from .rechecking import Candidates, recheck
from .rule import RadiusRule

_MEASURED_BYTES = 24_576  # of points, up to which measuring all of them beats listing the near ones
_UNFILTERED_POINTS = 4096  # in a list of every pair, which one warp must rank
_PAIR_TERMS = 16  # what listing and ranking a pair costs, in terms of a distance
_UNBOXED_POINTS = 2048  # up to here, there are too few blocks for boxes to prune
_MUTUAL_DIM = 16  # from here, half the products save more than sorting the mirrored edges costs


class BruteSearch(FilterSearch):
    name = "brute"

    @property
    def rough_dtype(self) -> type:
        return self.backend.filter_dtype

    def propose(
        self, queries: Array, points: Array, limits: Array, point_limits: Array | None, capacity: int
    ) -> Array | None:
        return self.backend.filter_pairs(queries, points, limits, point_limits, capacity)

    @cached_property
    def _dense(self) -> DenseBounds:
        return DenseBounds(self.backend, self.points)

    def _is_dense(self, n_queries: int) -> bool:
        """Whether a whole matrix of bounds is the fastest search."""
        n, most = len(self.points), self.backend.dense_points
        return n <= most and (n <= _UNBOXED_POINTS or n * n_queries <= most * most)

    def can_cover(self, n_queries: int) -> bool:
        n, dim = self.points.shape
        terms = n_queries * n * (dim + _PAIR_TERMS)
        return self._is_dense(n_queries) or (
            n <= _UNFILTERED_POINTS and terms <= self.backend.unfiltered_terms
        )

    def cover(self, queries: Array, rule: RadiusRule, rows: Array | None = None) -> Csr:
        backend, xp, count, n = self.backend, self.backend.xp, len(queries), len(self.points)
        if self._is_dense(count):
            return csr.stack(
                backend, [batch.pairs for batch in self._dense.batches(queries, rule, rows=rows)]
            )
        indptr, columns = (
            xp.arange(0, count * n + 1, n, dtype=np.int64),
            xp.arange(count * n, dtype=np.int32) % n,
        )
        every_pair = Csr(indptr, columns, xp.empty(count * n, queries.dtype), count, n)
        return recheck(backend, queries, self.points, every_pair, xp.zeros(count, queries.dtype), None).pairs

    def nearest_outright(self, queries: Array, rank: int) -> Array | None:
        is_cheap = len(self.points) <= self.backend.dense_points and self.points.nbytes <= _MEASURED_BYTES
        return nearest_of_all(queries, self.points, rank) if is_cheap else None

    def _batches(
        self, queries: Array, squared_radii: Array, point_squared_radii: Array | None, mutual: bool = False
    ) -> Iterator[Candidates]:
        if self._is_dense(len(queries)):
            return self._dense.batches(queries, squared_radii, point_squared_radii)
        return super()._batches(queries, squared_radii, point_squared_radii, mutual)

    def joined(
        self, queries: Array, squared_radii: Array, point_squared_radii: Array, found: Csr | None = None
    ) -> Csr:
        if queries is self.points:
            return super().joined(queries, squared_radii, point_squared_radii, found)
        return self._edges(queries, squared_radii, point_squared_radii)

    def within(self, queries: Array, squared_radii: Array) -> Csr:
        backend, xp, (n, dim) = self.backend, self.backend.xp, queries.shape
        if queries is not self.points or dim < _MUTUAL_DIM or n <= backend.filter_rows or self._is_dense(n):
            return super().within(queries, squared_radii)
        # Each pair of batches is filtered once, and the earlier finds the later one's edges for it.
        entries, first = [], 0
        for batch in self._batches(queries, squared_radii, None, mutual=True):
            own, (_, columns, distances, size, _) = batch.edges(backend), batch.pairs
            entries.append((first + csr.rows_of(backend, own), own.indices, own.data))
            later = xp.flatnonzero((columns >= first + size) & (distances <= squared_radii[columns]))
            entries.append(
                (columns[later], first + csr.rows_of(backend, batch.pairs)[later], distances[later])
            )
            first += size
        rows, columns, distances = (xp.concatenate(parts) for parts in zip(*entries, strict=True))
        del entries
        return csr.from_entries(backend, rows, columns, distances, (n, n))
