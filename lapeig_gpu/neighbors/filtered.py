"""Searches that propose pairs with fast, rough distances and then measure each one exactly."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backends import csr
from ..backends.records import TILE, Array, Csr
from .kd_order import bound_nodes, kd_order, level_sizes, squared_gaps
from .search import Search

_BLOCK = TILE * TILE  # points under one box of the tree's second level
_COLUMN_ENTRIES = 1 << 27  # coordinates of the points that one filter call takes
_TOP_EXPONENT = 13  # coordinates are scaled to under 2**13, well within float16


class Batch(NamedTuple):
    """The candidates of consecutive queries, measured exactly."""

    first: int
    radii: Array
    candidates: Csr
    counts: Array  # of those within the query's radius


class FilterSearch(Search):
    leaf = _BLOCK

    @property
    @abstractmethod
    def rough_dtype(self) -> type:
        """The precision that `propose` rounds coordinates to."""

    @abstractmethod
    def propose(
        self, queries: Array, points: Array, limits: Array, point_limits: Array | None, capacity: int
    ) -> Array | None:
        """See `Backend.filter_pairs`."""

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        tiles, blocks, _ = level_sizes(len(self.points))
        lows, highs = bound_nodes(self.backend, self.points)
        return lows[tiles : tiles + blocks].copy(), highs[tiles : tiles + blocks].copy()

    def within(self, queries: Array, radii: Array) -> Csr:
        return csr.stack(self.backend, [self._edges(batch) for batch in self._batches(queries, radii)])

    def counts(self, queries: Array, radii: Array) -> Array:
        return self.backend.xp.concatenate([batch.counts for batch in self._batches(queries, radii)])

    def joined(self, queries: Array, radii: Array, point_radii: Array, found: Csr | None = None) -> Csr:
        backend, xp = self.backend, self.backend.xp
        found = self.within(queries, radii) if found is None else found
        if point_radii.max() <= radii.min():
            return found
        # What remains are the pairs that only the point's radius reaches.
        if queries is self.points:
            reverse, query_of = found, found.indices
        else:
            order = kd_order(backend, queries, self.leaf)
            reverse = type(self)(backend, queries[order]).within(self.points, point_radii)
            query_of = order[reverse.indices]
        missing = xp.flatnonzero(reverse.data > radii[query_of])
        rows = xp.concatenate([csr.rows_of(backend, found), query_of[missing]])
        columns = xp.concatenate([found.indices, csr.rows_of(backend, reverse)[missing]])
        distances = xp.concatenate([found.data, reverse.data[missing]])
        return csr.from_entries(backend, rows, columns, distances, (found.n_rows, found.n_columns))

    def _batches(self, queries: Array, radii: Array, mutual: bool = False) -> Iterator[Batch]:
        """A batch with too many candidates is halved.

        If `mutual`, the queries are the points. A batch then skips the points before it, and has
        candidates for the radii of those after it too.
        """
        first, size = 0, self.backend.filter_rows
        while first < len(queries):
            batch = queries[first : first + size], radii[first : first + size]
            capacity = self.backend.batch_entries if len(batch[0]) > 1 else len(self.points)
            keys = self._candidates(*batch, capacity, first * mutual, radii if mutual else None)
            if keys is None:
                size = (len(batch[0]) + 1) // 2
                continue
            yield self._measure(first, *batch, keys)
            first += size
            if queries is self.points and first < len(queries):
                self.report(1 - (1 - first / len(queries)) ** (1 + mutual))
            if 4 * len(keys) < capacity:
                size = min(2 * size, self.backend.filter_rows)

    def _candidates(
        self, queries: Array, radii: Array, capacity: int, first_point: int, point_radii: Array | None
    ) -> Array | None:
        backend, xp, (lows, highs) = self.backend, self.backend.xp, self._boxes
        low, high = (bounds[-level_sizes(len(queries))[2] :] for bounds in bound_nodes(backend, queries))
        low, high, reach = low.min(axis=0), high.max(axis=0), radii.max()
        if point_radii is not None:
            reach = xp.maximum(reach, bound_nodes(backend, point_radii.reshape(-1, 1), 2)[1][-len(lows) :, 0])
        is_near = squared_gaps(backend, lows, highs, low, high) * (1 - self._exact_error) <= reach
        is_near[: first_point // _BLOCK] = False
        near = xp.flatnonzero(is_near)
        # The rounding error grows with the distance from the origin, so that goes among the queries.
        sample = queries[:: max(1, len(queries) // 32)]
        centre = xp.sort(sample, axis=0)[len(sample) // 2]
        extents = xp.maximum(xp.maximum(highs, high) - centre, centre - xp.minimum(lows, low))
        found = [xp.empty(0, np.int64)]
        step = max(1, _COLUMN_ENTRIES // (_BLOCK * queries.shape[1]))
        for blocks in (near[first : first + step] for first in range(0, len(near), step)):
            columns = (blocks[:, None] * _BLOCK + xp.arange(_BLOCK)).ravel()
            columns = columns[(columns >= first_point) & (columns < len(self.points))]
            scale = 2.0 ** min(_TOP_EXPONENT - math.frexp(float(extents[blocks].max()))[1], 100)
            left, right = (
                self._centred(rows, centre, scale) for rows in (queries.copy(), self.points[columns])
            )
            right_limits = None if point_radii is None else self._limits(right, point_radii[columns], scale)
            keys = self.propose(left, right, self._limits(left, radii, scale), right_limits, capacity)
            if keys is None:
                return None
            capacity -= len(keys)
            found.append(keys >> 32 << 32 | columns[keys & 0xFFFFFFFF])
        return xp.concatenate(found)

    @staticmethod
    def _centred(points: Array, centre: Array, scale: float) -> Array:
        points -= centre
        points *= scale
        return points.astype(np.float32, copy=False)

    @property
    def _exact_error(self) -> float:
        """Bounds the relative rounding of any float32 sum over the coordinates, with room to spare."""
        return (self.points.shape[1] + 8) * 2.0**-22

    def _limits(self, queries: Array, radii: Array, scale: float) -> Array:
        """Squared radii, widened by the error bound that docs/architecture.md proves."""
        xp, dim, rough = self.backend.xp, queries.shape[1], np.finfo(self.rough_dtype)
        radii = xp.minimum(radii.astype(np.float64) * scale * scale, 4.0 ** (_TOP_EXPONENT + 1) * dim)
        span = 2 * xp.sqrt((queries * queries).sum(axis=1)) + xp.sqrt(radii)  # at least |q| + |p|
        relative = 0.51 * float(rough.eps) + 2 * self._exact_error
        underflow = max(float(rough.smallest_subnormal), 1e-18) * math.sqrt(dim)
        return (radii + relative * span * span + 2 * underflow * (span + underflow)).astype(np.float32)

    def _measure(self, first: int, queries: Array, radii: Array, keys: Array) -> Batch:
        backend, xp, (count, dim) = self.backend, self.backend.xp, queries.shape
        keys.sort()
        distances, counts = xp.empty(len(keys), queries.dtype), xp.empty(count, np.int32)
        candidates = csr.from_sorted_keys(backend, keys, distances, count, len(self.points))
        backend.launch("count_edges", count, queries, self.points, dim, radii, candidates, counts)
        return Batch(first, radii, candidates, counts)

    def _edges(self, batch: Batch) -> Csr:
        backend = self.backend
        edges = csr.allocate(
            backend, csr.offsets_of(backend, batch.counts), len(self.points), self.points.dtype
        )
        backend.launch("fill_edges", edges.n_rows, batch.candidates, batch.radii, edges)
        return edges
