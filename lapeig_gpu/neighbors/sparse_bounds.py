"""Lower bounds on the distances between sparse rows, from their products.

The common columns form a dense block, whose products belong to BLAS. The rare ones go through an inverted
index, in which a query meets only the points that share a column with it.

With S = |q|² + |p|², u = 2⁻²⁴ and m terms in the product, S - 2 q·p in float32 is off by at most
2(m + 12)uS, centring included. The exact test has t terms of precision v, and is off by 2(t + 3)vS. So with c
a little over their sum, the exact distance is at least (1 - c)S - 2 q·p as computed, and at most 2cS more.
"""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr, blocks_of
from ..backends.sparse_rows import SparseRows, by_column, column_places, restricted, row_range
from .duplicates import row_dots
from .kd_order import typical_point
from .rule import RadiusRule

_COMMON_SHARE = 12  # a column is common if one point in so many has it
_DEEPEST = 32  # points in a group
_GROUPS_PER_RANK = 8  # with so many, few of a query's nearest points share a group
_UNDERFLOW = 1e-30  # more than all that underflow can move a distance
_FAR = 1e38  # more than any squared distance, and half the bound of the points that only pad a row


class SparseIndex:
    """The points' side of the products."""

    def __init__(self, backend: Backend, points: SparseRows) -> None:
        xp, n, matrix = backend.xp, len(points), points.matrix
        self.backend = backend
        columns, postings = by_column(backend, matrix._replace(data=matrix.data.astype(np.float32)))
        is_common = csr.row_lengths(postings) * _COMMON_SHARE >= n
        rare = xp.flatnonzero(~is_common)
        self.common_columns, self.rare_columns = columns[xp.flatnonzero(is_common)], columns[rare]
        self.postings = csr.take_rows(backend, postings, rare)
        del postings

        # A column that most points have may lie far from zero, which would loosen every bound.
        self._center = xp.zeros(len(self.common_columns), points.dtype)
        center = typical_point(backend.to_host(self.split(points[:: max(1, n // 32)])[0]))[:-2]
        self._center = backend.to_device(center).astype(points.dtype)
        self.n_centred = int(np.count_nonzero(center))

        self.span = min(backend.sparse_span, blocks_of(n, _DEEPEST) * _DEEPEST)  # points in a work item
        self.n_padded = blocks_of(n, self.span) * self.span
        dense, norms = self.split(points)
        self.block = xp.zeros((dense.shape[1], self.n_padded), np.float32)
        self.block[:, :n] = dense.T
        self.block[-2, :n], self.block[-2, n:], self.block[-1] = norms, 3 * _FAR, 1
        self.greatest_norm = backend.summarize(norms).greatest
        self.most_terms = backend.summarize(csr.row_lengths(matrix)).greatest

    def split(self, rows: SparseRows) -> tuple[Array, Array]:
        """The centred common columns with two spare ones after them, and the centred squared norms."""
        backend, xp, matrix, width = self.backend, self.backend.xp, rows.matrix, len(self._center) + 2
        backend.require(
            3 * rows.dtype.itemsize * len(rows) * width, "The common columns of the sparse points"
        )
        places = column_places(backend, matrix, self.common_columns)
        dense, common = xp.zeros((len(rows), width), rows.dtype), xp.flatnonzero(places >= 0)
        dense[csr.rows_of(backend, matrix)[common], places[common]] = matrix.data[common]
        dense[:, :-2] -= self._center
        norms = row_dots(backend, dense, dense) + rows.dots(matrix.data * (places < 0))
        return dense.astype(np.float32, copy=False), norms


class SparseBounds:
    """Those from some queries to all the points, a batch at a time.

    A query's bounds are dealt into groups, and only the least of each group is looked at again.
    """

    def __init__(self, index: SparseIndex, queries: SparseRows, rank: int, point_radii: Array | None) -> None:
        """It can bound each query's `rank` nearest points. Radii are squared."""
        backend = self._backend = index.backend
        xp, self._index = backend.xp, index
        terms, exact_rounding = csr.row_lengths(queries.matrix), float(np.finfo(queries.dtype).eps) / 2
        self._errors = 2.1 * (
            (terms + (index.n_centred + 12)) * 2.0**-24 + (terms + (index.most_terms + 3)) * exact_rounding
        )
        self._block, self._norms = index.split(queries)
        self._block *= -2
        self._block[:, -2], self._block[:, -1] = (
            1 - self._errors,
            (1 - self._errors) * self._norms - _UNDERFLOW,
        )
        rare = restricted(backend, queries.matrix, index.rare_columns)
        self._rare = rare._replace(data=rare.data.astype(np.float32) * -2)

        self._depth = _DEEPEST
        while self._depth > 1 and index.n_padded < self._depth * rank * _GROUPS_PER_RANK:
            self._depth //= 2
        self.batch_size = min(
            len(queries), max(backend.sparse_rows, backend.sparse_entries // index.n_padded)
        )
        backend.require(8 * self.batch_size * index.n_padded, "The sparse search")
        self._lower = xp.empty((self.batch_size, index.n_padded), np.float32)
        self._minima = xp.empty((self.batch_size, index.n_padded // self._depth), np.float32)
        self._point_radii = point_radii
        self._greatest_point_radius = 0.0 if point_radii is None else backend.summarize(point_radii).greatest

    def near_pairs(self, batch: slice, reach: Array | RadiusRule) -> Csr:
        """At least those within the queries' radii, which a rule may give, or within the points'."""
        backend, xp, index, count = self._backend, self._backend.xp, self._index, batch.stop - batch.start
        lower, minima, width = self._lower[:count], self._minima[:count], index.span // self._depth
        backend.multiply_dense([(self._block[batch], index.block, lower)])
        rare, spans = row_range(self._rare, batch), count * index.n_padded // index.span
        backend.launch("finish_bounds", spans, rare, index.postings, index.span, width, lower, minima)

        limits = self._rule_limits(batch, reach) if isinstance(reach, RadiusRule) else reach
        limits = xp.minimum(limits, _FAR).astype(np.float32)
        groups = xp.flatnonzero(minima <= xp.maximum(limits, min(self._greatest_point_radius, _FAR))[:, None])
        rows, places = groups // minima.shape[1], groups % minima.shape[1]
        points = (places // width * index.span + places % width)[:, None] + width * xp.arange(self._depth)
        limits = limits[rows][:, None]
        if self._point_radii is not None:
            radii = self._point_radii[xp.minimum(points, len(self._point_radii) - 1)]
            limits = xp.maximum(limits, xp.minimum(radii, _FAR).astype(np.float32))
        near = xp.flatnonzero(lower.ravel().take(points + (rows * index.n_padded)[:, None]) <= limits)
        keys = rows[near // self._depth] << 32 | points.ravel()[near]
        keys.sort()
        return csr.from_sorted_keys(backend, keys, None, count, index.postings.n_columns)

    def _rule_limits(self, batch: slice, rule: RadiusRule) -> Array:
        """No less than the rule's radii."""
        backend, xp, count = self._backend, self._backend.xp, batch.stop - batch.start
        minima, norms, errors = self._minima[:count], self._norms[batch], self._errors[batch]
        indptr = xp.arange(count + 1, dtype=np.int64) * minima.shape[1]
        groups = Csr(indptr, None, minima.ravel(), count, minima.shape[1])

        def ranked(rank: int) -> Array:
            # A bound that is not positive may be of a point at distance zero, and so has no rank.
            bounds, counts = xp.empty(count, np.float32), xp.empty(count, np.int32)
            backend.launch("apply_rule", count, groups, _UNDERFLOW, rank, 0, _UNDERFLOW, bounds, counts)
            # No point within that bound has a squared norm past either of these.
            others = xp.minimum(
                xp.where(errors < 0.05, 3 * (norms + bounds), np.inf), self._index.greatest_norm
            )
            return bounds + 2 * (errors * (norms + others) + _UNDERFLOW)

        limits = xp.full(count, rule.squared_radius)
        if rule.ceiling:
            limits = xp.minimum(limits, ranked(rule.ceiling))
        return xp.maximum(limits, ranked(rule.floor)) if rule.floor else limits
