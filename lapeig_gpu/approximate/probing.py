"""Neighbours from the clusters near each point. Distances are exact and squared, but some may be missed."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import TILE, Array, Clusters, Csr, blocks_of
from ..neighbors.rechecking import apply_rule
from ..neighbors.rule import RadiusRule, least_squared_radius
from ..progress import report_progress
from .keys import keys_of

# A point probes this many clusters wherever its ball reaches them at all. Along a curve or a surface that is
# every one. Without it, a graph that kept 98% of its edges could still be cut at each border.
_SURE_PROBES = 3
_FIRST_DEPTH = 0.12
_SERVED_SHARE = 0.9
_LONGEST_BY_CHOICE = 128  # entries of a list, each of which is read whenever a nearer point comes in
_TILES_A_REPORT = 1 << 15


class Neighbors(NamedTuple):
    """Of some points, each of which is its own neighbour too."""

    squared_radii: Array
    keys: list[Array]  # parts, of `point << 32 | neighbour`. A key may repeat
    pairs: float  # that were measured, for each point on average


def list_length(rule: RadiusRule, counts: np.ndarray) -> int:
    """Given some points' exact numbers of neighbours, a length that serves most in one pass, or 0."""
    usual = int(np.quantile(counts, _SERVED_SHARE))
    needed = 0 if rule.is_uniform else max(rule.floor, rule.ceiling) + 1  # a list holds the point itself too
    length = max(needed, usual if usual <= _LONGEST_BY_CHOICE else 0)
    return length and length + 1  # one more entry shows whether the list holds all that the radius does


class Prober:
    """A point probes a cluster if its border is nearer than `depth` times the point's radius so far.

    Only the clusters in its own one's row of `nearby` are considered. A point's neighbours do not depend on
    which other points are asked about, so a sample shows what all would get.
    """

    def __init__(
        self, backend: Backend, clusters: Clusters, nearby: Csr, n: int, rule: RadiusRule, length: int
    ) -> None:
        """Each of the n points first lists its `length` nearest."""
        self.backend, self.depth = backend, _FIRST_DEPTH
        self._clusters, self._nearby, self._n, self._rule, self._length = clusters, nearby, n, rule, length

    def neighbors(self, points: Array) -> Neighbors:
        """`points` are distinct int32 numbers."""
        backend, xp, rule, length = self.backend, self.backend.xp, self._rule, self._length
        count, dtype = len(points), self._clusters.centers.dtype
        squared_radius = max(rule.squared_radius, least_squared_radius(dtype))
        if not length:
            return self._within(points, xp.full(count, squared_radius, dtype))

        indptr, size = xp.arange(count + 1, dtype=np.int64) * length, count * length
        lists = Csr(indptr, xp.empty(size, np.int32), xp.full(size, np.inf, dtype), count, self._n)
        pairs = self._probe(points, xp.full(count, np.inf if rule.floor else squared_radius, dtype), lists)[1]
        rule = rule._replace(squared_radius=squared_radius)
        counts, squared_radii = apply_rule(backend, lists, rule)[1:3]
        places = xp.flatnonzero(lists.data.reshape(count, length) <= squared_radii[:, None])
        keys = [points[places // length].astype(np.int64) << 32 | lists.indices[places]]
        del lists, places
        # Ties, or a radius with no ceiling, may hold more than a list does.
        if len(crowded := xp.flatnonzero(counts == length)):
            rest = self._within(points[crowded], squared_radii[crowded])
            keys, pairs = keys + rest.keys, pairs + rest.pairs * len(crowded) / count
        return Neighbors(squared_radii, keys, pairs)

    def _within(self, points: Array, squared_radii: Array) -> Neighbors:
        """One pass counts the neighbours, and a second lists them."""
        backend, dtype = self.backend, squared_radii.dtype
        no_lists = csr.allocate(backend, backend.xp.zeros(len(points) + 1, np.int64), self._n, dtype)
        counts, pairs = self._probe(points, squared_radii, no_lists)
        edges = csr.allocate(backend, csr.offsets_of(backend, counts), self._n, dtype)
        self._probe(points, squared_radii, edges)
        return Neighbors(squared_radii, [keys_of(backend, points, edges)], 2 * pairs)

    def _probe(self, points: Array, limits: Array, lists: Csr) -> tuple[Array, float]:
        """See the kernel `probe_clusters`. Returns its counts, and the mean number of pairs measured."""
        backend, xp, count, n_tiles = self.backend, self.backend.xp, len(points), len(self._clusters.homes)
        row_of, (counts, measured) = xp.full(self._n, -1, np.int32), xp.empty((2, count), np.int32)
        row_of[points] = xp.arange(count, dtype=np.int32)
        arguments = self._clusters, self._nearby, self.depth, _SURE_PROBES, row_of, limits, lists
        step = blocks_of(n_tiles, blocks_of(count, TILE * _TILES_A_REPORT))
        for first in range(0, n_tiles, step):
            backend.launch("probe_clusters", min(step, n_tiles - first), first, *arguments, counts, measured)
            if first + step < n_tiles:
                report_progress((first + step) / n_tiles)
        centers = len(self._nearby.indices) / self._nearby.n_rows
        return counts, centers + TILE * backend.summarize(measured).total / count
