"""Searches that propose pairs with fast, rough distances and then measure each one exactly.

The device holds the points. The host holds a box for each block of 1,024, and decides which blocks a
batch of queries must meet.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backends import csr
from ..backends.records import TILE, Array, Csr, blocks_of
from ..progress import report_progress
from .kd_order import boxes_on_host, kd_order, squared_gaps, typical_point
from .rechecking import Candidates, recheck
from .search import Search, with_reversed

_BLOCK = TILE * TILE  # points under one box of the tree's second level
_COLUMN_ENTRIES = 1 << 27  # coordinates of the points that one filter call takes
_TOP_EXPONENT = 13  # coordinates are scaled to under 2**13, well within float16
_CENTER_SAMPLES = 32


class _Side(NamedTuple):
    """The queries or the points of a search, and on the host the bounds of each of their blocks."""

    points: Array
    squared_radii: Array | None  # None where they admit no pair
    boxes: np.ndarray  # [low, high][block][dim]
    greatest_radii: np.ndarray


class _Frame(NamedTuple):
    """The coordinates that the filter sees: (x - center) * scale."""

    center: Array
    scale: float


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

    def within(self, queries: Array, squared_radii: Array) -> Csr:
        return self._edges(queries, squared_radii, None)

    def counts(self, queries: Array, squared_radii: Array) -> Array:
        parts = [batch.counts for batch in self._batches(queries, squared_radii, None)]
        return parts[0] if len(parts) == 1 else self.backend.xp.concatenate(parts)

    def joined(
        self, queries: Array, squared_radii: Array, point_squared_radii: Array, found: Csr | None = None
    ) -> Csr:
        backend = self.backend
        found = self.within(queries, squared_radii) if found is None else found
        own = backend.summarize(squared_radii)
        if (
            own if point_squared_radii is squared_radii else backend.summarize(point_squared_radii)
        ).greatest <= own.least:
            return found
        # What remains are the pairs that only the point's radius reaches, which it finds as a query.
        if queries is self.points:
            reverse, query_of = found, found.indices
        else:
            order = kd_order(backend, queries, self.leaf)
            reverse = type(self)(backend, queries[order]).within(self.points, point_squared_radii)
            query_of = order[reverse.indices]
        return with_reversed(backend, found, squared_radii, reverse, query_of)

    def _edges(self, queries: Array, squared_radii: Array, point_squared_radii: Array | None) -> Csr:
        batches = self._batches(queries, squared_radii, point_squared_radii)
        return csr.stack(self.backend, [batch.edges(self.backend) for batch in batches])

    @cached_property
    def _boxes(self) -> np.ndarray:
        return boxes_on_host(self.backend, self.points, level=2)

    @cached_property
    def _prepared_side(self) -> _Side:
        return self._bound_side(self.points, self.point_squared_radii)

    def _bound_side(self, points: Array, squared_radii: Array | None) -> _Side:
        boxes = self._boxes if points is self.points else boxes_on_host(self.backend, points, level=2)
        if squared_radii is None:
            return _Side(points, None, boxes, np.zeros(boxes.shape[1]))
        return _Side(
            points,
            squared_radii,
            boxes,
            boxes_on_host(self.backend, squared_radii.reshape(-1, 1), level=2)[1, :, 0],
        )

    def _batches(
        self, queries: Array, squared_radii: Array, point_squared_radii: Array | None, mutual: bool = False
    ) -> Iterator[Candidates]:
        """For consecutive queries. A batch with too many candidates is halved.

        If `mutual`, the queries are the points. A batch then skips the points before it, and has
        candidates for the radii of those after it too, which it does not count as its edges.
        """
        backend, n = self.backend, len(self.points)
        rows = columns = self._bound_side(queries, squared_radii)
        if not mutual:
            is_prepared = point_squared_radii is self.point_squared_radii
            columns = (
                self._prepared_side if is_prepared else self._bound_side(self.points, point_squared_radii)
            )
        first, size = 0, backend.filter_rows
        while first < len(queries):
            batch = slice(first, min(first + size, len(queries)))
            count = batch.stop - first
            capacity = backend.batch_entries if count > 1 else n
            keys = self._candidate_keys(rows, batch, columns, first if mutual else 0, capacity)
            if keys is None:
                size = (count + 1) // 2
                continue
            keys.sort()
            pairs = csr.from_sorted_keys(backend, keys, backend.xp.empty(len(keys), queries.dtype), count, n)
            yield recheck(
                backend, queries[batch], self.points, pairs, squared_radii[batch], point_squared_radii
            )
            first = batch.stop
            if queries is self.points and first < n:
                report_progress(1 - (1 - first / n) ** (2 if mutual else 1))
            if 4 * len(keys) < capacity:
                size = min(2 * size, backend.filter_rows)

    def _candidate_keys(
        self, rows: _Side, batch: slice, columns: _Side, first_point: int, capacity: int
    ) -> Array | None:
        """`query << 32 | point` for a batch and the points from `first_point`, or None if over `capacity`."""
        backend, xp, (n, dim) = self.backend, self.backend.xp, self.points.shape
        assert rows.squared_radii is not None
        queries, squared_radii = rows.points[batch], rows.squared_radii[batch]

        # Only blocks whose box comes within a radius of the batch's box can hold a neighbour.
        own = slice(batch.start // _BLOCK, blocks_of(batch.stop, _BLOCK))
        low, high = rows.boxes[0, own].min(axis=0), rows.boxes[1, own].max(axis=0)
        (lows, highs), squared_radius = (
            columns.boxes,
            np.maximum(rows.greatest_radii[own].max(), columns.greatest_radii),
        )
        is_near = squared_gaps(lows, highs, low, high) * (1 - self._exact_error) <= squared_radius
        is_near[: first_point // _BLOCK] = False
        near = np.flatnonzero(is_near).astype(np.int32)
        if not len(near):
            return xp.empty(0, np.int64)

        # The rounding error grows with the distance from the origin, so that goes among the queries.
        sample = xp.ascontiguousarray(queries[:: max(1, len(queries) // _CENTER_SAMPLES)])
        center = typical_point(backend.to_host(sample))
        center_on_device, found = backend.to_device(center), []

        step = max(1, _COLUMN_ENTRIES // (_BLOCK * dim))
        for blocks in (near[first : first + step] for first in range(0, len(near), step)):
            extent = max(
                (np.maximum(highs[blocks].max(axis=0), high) - center).max(),
                (center - np.minimum(lows[blocks].min(axis=0), low)).max(),
            )
            frame = _Frame(center_on_device, 2.0 ** min(_TOP_EXPONENT - math.frexp(extent)[1], 100))
            # The first block may start before `first_point`, and the last may be short.
            skipped = max(0, first_point - int(blocks[0]) * _BLOCK)
            count = (len(blocks) - 1) * _BLOCK + min(_BLOCK, n - int(blocks[-1]) * _BLOCK) - skipped
            taken = backend.to_device(blocks), skipped
            left, limits = self._operands(queries, squared_radii, (None, 0), len(queries), frame)
            right, point_limits = self._operands(self.points, columns.squared_radii, taken, count, frame)
            keys = self.propose(left, right, limits, point_limits, capacity)
            if keys is None:
                return None
            backend.launch("renumber_keys", len(keys), *taken, keys)
            capacity -= len(keys)
            found.append(keys)
        return found[0] if len(found) == 1 else xp.concatenate(found)

    @property
    def _exact_error(self) -> float:
        """Bounds the relative rounding of any float32 sum over the coordinates, with room to spare."""
        return (self.points.shape[1] + 8) * 2.0**-22

    def _operands(
        self,
        points: Array,
        squared_radii: Array | None,
        taken: tuple[Array | None, int],
        count: int,
        frame: _Frame,
    ) -> tuple[Array, Array]:
        """Rows for `propose`, and their radii widened by the error bound that docs/architecture.md proves."""
        xp, dim, rough = self.backend.xp, points.shape[1], np.finfo(self.rough_dtype)
        largest_radius = 4.0 ** (_TOP_EXPONENT + 1) * dim  # no two scaled points are farther apart
        relative = 0.51 * float(rough.eps) + 2 * self._exact_error
        underflow = max(float(rough.smallest_subnormal), 1e-18) * math.sqrt(dim)
        rows, limits = (
            xp.empty((count, dim), np.float32),
            None if squared_radii is None else xp.empty(count, np.float32),
        )
        errors = largest_radius, relative, underflow
        self.backend.launch(
            "center_rows", count, points, squared_radii, *taken, dim, *frame, *errors, rows, limits
        )
        return rows, limits
