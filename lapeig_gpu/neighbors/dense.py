"""All pairs among few points on the host, from one matrix of lower bounds on their distances.

The same matrix bounds each query's k-th distance and proposes its pairs, so few are rechecked.

With S = |q|² + |p|² about the centre, and u = 2⁻²⁴, the float32 product that gives S - 2 q·p is off by at
most 2(d + 2)uS, its norms by duS, the centring by 8uS, and the exact test by 2(d + 2)uS. So with
c = 8(d + 8)u, the exact test's distance is at least (1 - c)S - 2 q·p as computed, and at most 2cS more.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..backends import Backend
from ..backends.records import Csr, blocks_of
from ..backends.workers import run_in_parallel
from .kd_order import typical_point
from .rechecking import Candidates, recheck
from .rule import RadiusRule

_UNDERFLOW = np.float32(1e-30)  # more than all that underflow can move a distance
_CACHED_ENTRIES = 1 << 17  # bounds that stay in a core's cache
_PRODUCT_ROWS = 256  # that a product of long rows needs to reach its speed
_THREAD_TERMS = 1 << 22  # of products, that are worth handing to another thread
_KEPT_SHARE = 4  # times the points' own entries, that the matrix among them may take for good


def _least_positive(values: np.ndarray, rank: int) -> np.ndarray:
    """Each row's `rank` least positive values, the greatest last, with infinity for any that it lacks.

    `values` is overwritten.
    """
    # As unsigned integers, positive floats keep their order and negative ones come after them.
    # One step down wraps zero round to the end too.
    keys = values.view(f"u{values.itemsize}")
    keys -= 1
    keys.partition(rank - 1, axis=1)
    least = (keys[:, :rank] + 1).view(values.dtype)
    return np.where(least > 0, least, np.inf)


def nearest_of_all(queries: np.ndarray, points: np.ndarray, rank: int) -> np.ndarray:
    """[query][rank]: the least positive squared distances, in no order, from measuring every pair exactly."""
    nearest, step = np.empty((len(queries), rank), points.dtype), max(1, _CACHED_ENTRIES // 2 // len(points))
    axes, scratch = np.ascontiguousarray(points.T), np.empty((2, step, len(points)), points.dtype)
    for first in range(0, len(queries), step):
        own = queries[first : first + step]
        distances, gaps = scratch[:, : len(own)]
        np.square(np.subtract(own[:, :1], axes[0], out=gaps), out=distances)
        for axis in range(1, len(axes)):
            distances += np.square(np.subtract(own[:, axis, None], axes[axis], out=gaps), out=gaps)
        nearest[first : first + step] = _least_positive(distances, rank)
    return nearest


class DenseBounds:
    def __init__(self, backend: Backend, points: np.ndarray) -> None:
        self._backend, self._points, self._center = backend, points, typical_point(points)
        self._error = np.float32((points.shape[1] + 8) * 2.0**-21)
        # With these two more columns, one product gives the bounds.
        self._columns = self._centered(points)
        self._norms = self._columns[:, -2].copy()
        self._columns[:, -2] *= 1 - self._error

    @staticmethod
    def is_kept(points: np.ndarray) -> bool:
        """Whether the bounds among the points are computed once, since products cost more than memory."""
        return len(points) <= _KEPT_SHARE * points.shape[1]

    def _centered(self, points: np.ndarray) -> np.ndarray:
        """Each row followed by its squared norm and a 1."""
        rows = np.empty((len(points), points.shape[1] + 2), np.float32)
        offsets = np.subtract(points, self._center, out=rows[:, :-2])
        rows[:, -2], rows[:, -1] = np.einsum("ij,ij->i", offsets, offsets), 1
        return rows

    def _lower_bounds(self, queries: np.ndarray, out: np.ndarray) -> np.ndarray:
        """To the last points, as many as out[query][point] takes. Returns the queries' squared norms."""
        rows = self._centered(queries)
        norms = rows[:, -2].copy()
        rows[:, :-2] *= -2
        rows[:, -2], rows[:, -1] = 1, norms * (1 - self._error) - _UNDERFLOW
        np.matmul(rows, self._columns[-out.shape[1] :].T, out=out)
        return norms

    @cached_property
    def _among_points(self) -> np.ndarray:
        """The upper triangle is computed, and mirrored."""
        n = len(self._points)
        matrix = np.empty((n, n), np.float32)

        def fill(start: int, stop: int) -> None:
            for first in range(start * _PRODUCT_ROWS, stop * _PRODUCT_ROWS, _PRODUCT_ROWS):
                rows = slice(first, first + _PRODUCT_ROWS)
                self._lower_bounds(self._points[rows], matrix[rows, first:])
                matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T

        run_in_parallel(fill, blocks_of(n, _PRODUCT_ROWS))
        return matrix

    def _rule_bounds(self, lower: np.ndarray, norms: np.ndarray, rule: RadiusRule) -> np.ndarray:
        """No less than the rule's radii."""

        def ranked(rank: int) -> np.ndarray:
            if rank > lower.shape[1]:
                return np.full(len(lower), np.inf, np.float32)
            # A point whose lower bound is not positive may be at distance zero, and so has no rank.
            bound = _least_positive(lower.copy(), rank)[:, -1]
            # No point within that bound has a squared norm past either of these.
            other_norms = np.minimum(self._norms.max(), 3 * (norms + bound) if self._error < 0.05 else np.inf)
            return bound + 2 * (self._error * (norms + other_norms) + _UNDERFLOW)

        bounds = np.full(len(lower), max(rule.squared_radius, float(_UNDERFLOW)), np.float32)
        if rule.ceiling:
            bounds = np.minimum(bounds, ranked(rule.ceiling))
        return np.maximum(bounds, ranked(rule.floor)) if rule.floor else bounds

    def batches(
        self,
        queries: np.ndarray,
        squared_radii: np.ndarray | RadiusRule,
        point_squared_radii: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> Iterator[Candidates]:
        """For consecutive queries. A rule gets bounds for radii. `rows` is as in `Search.cover`."""
        size = max(1, self._backend.batch_entries // len(self._points))
        rows = np.arange(len(queries)) if queries is self._points else rows
        for first in range(0, len(queries), size):
            batch = slice(first, first + size)
            own_radii = squared_radii if isinstance(squared_radii, RadiusRule) else squared_radii[batch]
            own_rows = rows[batch] if rows is not None and self.is_kept(self._points) else None
            yield self._candidates(queries[batch], own_radii, point_squared_radii, own_rows)

    def _candidates(
        self,
        queries: np.ndarray,
        squared_radii: np.ndarray | RadiusRule,
        point_squared_radii: np.ndarray | None,
        rows: np.ndarray | None,
    ) -> Candidates:
        n, dim = self._points.shape
        step = max(_CACHED_ENTRIES // n, min(dim, _PRODUCT_ROWS))
        limits = (
            np.empty(len(queries), queries.dtype) if isinstance(squared_radii, RadiusRule) else squared_radii
        )
        found = [np.empty(0, np.int64)] * blocks_of(len(queries), step)
        kept = None if rows is None else self._among_points

        @np.errstate(over="ignore")
        def scan(start: int, stop: int) -> None:
            scratch = np.empty((min(step, len(queries)), n), np.float32)
            for first in range(start * step, stop * step, step):
                part = slice(first, first + step)
                if kept is None or rows is None:
                    lower = scratch[: len(queries) - first]
                    norms = self._lower_bounds(queries[part], lower)
                else:
                    lower, norms = kept[rows[part]], self._norms[rows[part]]
                if isinstance(squared_radii, RadiusRule):
                    limits[part] = self._rule_bounds(lower, norms, squared_radii)
                hits = lower <= limits[part, None].astype(np.float32)
                if point_squared_radii is not None:
                    hits |= lower <= point_squared_radii.astype(np.float32)
                found[first // step] = np.flatnonzero(hits) + first * n

        run_in_parallel(scan, len(found), grain=max(1, _THREAD_TERMS // (step * n * dim)))
        places, row_starts = np.concatenate(found), np.arange(len(queries) + 1) * n
        indptr = np.searchsorted(places, row_starts)
        columns = (places - np.repeat(row_starts[:-1], np.diff(indptr))).astype(np.int32)
        pairs = Csr(indptr, columns, np.empty(len(places), queries.dtype), len(queries), n)
        return recheck(self._backend, queries, self._points, pairs, limits, point_squared_radii)
