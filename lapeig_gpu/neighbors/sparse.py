"""The exact search among sparse rows. It bounds every distance, and measures the pairs that may be near."""

from collections.abc import Iterator

import numpy as np

from ..backends import csr
from ..backends.records import Array, Csr
from ..backends.sparse_rows import SparseRows
from ..errors import INPUT, GraphTooLargeError, Message, Option
from ..progress import report_progress
from .rechecking import apply_rule
from .rule import RadiusRule, least_squared_radius
from .search import Search, shared_property, with_reversed
from .sparse_bounds import SparseBounds, SparseIndex

_ALLOWED_PAIRS = 1 << 23  # whatever their ties
_TIED_SHARE = 20  # times the neighbours that were asked for


def _too_many_ties() -> GraphTooLargeError:
    cause = (
        " share a column with so few others that their nearest neighbours tie with most of the rest, so "
        "nearly all pairs would be joined. "
    )
    remedy = Option("affinity", "cosine"), " joins only rows that share a column. Or drop the emptiest rows."
    return GraphTooLargeError(Message("Many rows of ", INPUT, cause, *remedy))


class SparseSearch(Search):
    name = "sparse"
    leaf = 1 << 31  # no order would let it skip a pair

    @shared_property
    def _index(self) -> SparseIndex:
        return SparseIndex(self.backend, self.points)

    def can_cover(self, n_queries: int) -> bool:
        return True

    def cover(self, queries: SparseRows, rule: RadiusRule, rows: Array | None = None) -> Csr:
        lists, left = [], max(_ALLOWED_PAIRS, _TIED_SHARE * max(rule.floor, rule.ceiling) * len(queries))
        least = least_squared_radius(queries.dtype)
        for _, pairs in self._candidates(queries, rule):
            lists.append(pairs)
            # Under a given radius and no ceiling, long lists are what was asked for.
            if (left := left - len(pairs.data)) < 0 and (rule.ceiling or rule.squared_radius <= least):
                raise _too_many_ties()
        return csr.stack(self.backend, lists)

    def nearest_outright(self, queries: SparseRows, rank: int) -> Array:
        """A batch at a time, so that no crowd of ties is kept."""
        backend, rule = self.backend, RadiusRule(least_squared_radius(queries.dtype), rank)
        nearest = backend.xp.empty((len(queries), rank), queries.dtype)
        for batch, pairs in self._candidates(queries, rule):
            radii = apply_rule(backend, pairs, rule).squared_radii
            backend.launch("nearest_distances", pairs.n_rows, pairs, radii, rank, nearest[batch])
        return nearest

    def within(self, queries: SparseRows, squared_radii: Array) -> Csr:
        return csr.stack(self.backend, list(self._edges(queries, squared_radii)))

    def counts(self, queries: SparseRows, squared_radii: Array) -> Array:
        lengths = [csr.row_lengths(edges) for edges in self._edges(queries, squared_radii)]
        return self.backend.xp.concatenate(lengths).astype(np.int32)

    def joined(
        self, queries: SparseRows, squared_radii: Array, point_squared_radii: Array, found: Csr | None = None
    ) -> Csr:
        if queries is not self.points:
            return csr.stack(self.backend, list(self._edges(queries, squared_radii, point_squared_radii)))
        found = self.within(queries, squared_radii) if found is None else found
        return with_reversed(self.backend, found, squared_radii, found, found.indices)

    def _edges(
        self, queries: SparseRows, squared_radii: Array, point_squared_radii: Array | None = None
    ) -> Iterator[Csr]:
        backend = self.backend
        for batch, pairs in self._candidates(queries, squared_radii, point_squared_radii):
            radii = squared_radii[batch][csr.rows_of(backend, pairs)]
            if point_squared_radii is not None:
                radii = backend.xp.maximum(radii, point_squared_radii[pairs.indices])
            yield csr.select(backend, pairs, pairs.data <= radii)

    def _candidates(
        self, queries: SparseRows, reach: Array | RadiusRule, point_squared_radii: Array | None = None
    ) -> Iterator[tuple[slice, Csr]]:
        """For consecutive queries, with their exact distances."""
        rank = max(reach.floor, reach.ceiling) if isinstance(reach, RadiusRule) else 0
        bounds, n = SparseBounds(self._index, queries, rank, point_squared_radii), len(queries)
        for first in range(0, n, bounds.batch_size):
            batch = slice(first, min(first + bounds.batch_size, n))
            pairs = bounds.near_pairs(batch, reach if isinstance(reach, RadiusRule) else reach[batch])
            yield batch, queries[batch].squared_distances(self.points, pairs)
            if queries is self.points and batch.stop < n:
                report_progress(batch.stop / n)
