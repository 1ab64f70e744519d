"""k-means from the top down, in which a point is only ever compared with a few dozen centres."""

import math

import numpy as np

from ..backends import Backend, csr
from ..backends.clusters import Clusters
from ..backends.records import TILE, Array, Csr
from ..neighbors.brute import BruteSearch
from ..neighbors.rule import RadiusRule
from ..radius.local import bounded_neighbours

CLUSTER_POINTS = 256  # on average
_MOST_CHILDREN = 64  # of a cluster of average size
_RIVALS = 48  # nearby centres that may take a cluster's points
_REFINEMENTS = 2  # Lloyd's iterations on each level


def cluster_points(backend: Backend, points: Array, seed: int) -> Clusters:
    """Each level splits every cluster round some of its own points, and then moves the borders."""
    xp, n, random = backend.xp, len(points), np.random.default_rng(seed)
    count = max(2, n / CLUSTER_POINTS)
    levels = math.ceil(math.log(count, _MOST_CHILDREN))
    grouping = _Grouping(backend, points, xp.zeros(n, np.int32), 1)
    for level in range(1, levels + 1):
        grouping = grouping.split(n / count ** (level / levels), random)
        for _ in range(_REFINEMENTS):
            centers = grouping.clusters.centers
            grouping = grouping.moved_to(centers, nearby_centers(backend, centers, _RIVALS))
    return grouping.clusters


def nearby_centers(backend: Backend, centers: Array, count: int) -> Csr:
    """Each centre and then its `count` nearest, in order, with their squared distances."""
    xp, rule = backend.xp, RadiusRule(0, min(count, len(centers)))
    found = bounded_neighbours(BruteSearch(backend, centers), centers, rule)[1]
    rows = csr.rows_of(backend, found)
    # As integers, positive floats keep their order. A centre comes before any other at the same place.
    lengths = found.data.astype(np.float32).view(np.int32).astype(np.int64) + (found.indices != rows)
    order = xp.argsort(rows.astype(np.int64) << 32 | lengths)
    return found._replace(indices=found.indices[order], data=found.data[order])


class _Grouping:
    def __init__(self, backend: Backend, points: Array, labels: Array, n_labels: int) -> None:
        """Makes a cluster of the points of each label that has any."""
        xp, dim, self._backend, self._points = backend.xp, points.shape[1], backend, points
        keys = labels.astype(np.int64) << 32 | xp.arange(len(points), dtype=np.int64)
        keys.sort()
        by_label = csr.from_sorted_keys(backend, keys, None, n_labels, len(points))
        self._order, self._offsets = by_label.indices, np.unique(backend.to_host(by_label.indptr))

        tile_counts = -(-np.diff(self._offsets) // TILE)
        starts = np.concatenate([[0], np.cumsum(tile_counts)])
        homes = np.repeat(np.arange(len(tile_counts), dtype=np.int32), tile_counts)
        n_tiles = len(homes)
        # Where each tile's points begin in the order.
        firsts = np.append(self._offsets[homes] + TILE * (np.arange(n_tiles) - starts[homes]), len(points))
        firsts, sums = backend.to_device(firsts), xp.empty((n_tiles, dim))
        self.clusters = Clusters(
            backend.empty((n_tiles, dim, TILE), points.dtype),
            xp.empty((n_tiles, TILE), np.int32),
            backend.to_device(homes),
            backend.to_device(starts),
            xp.empty((len(tile_counts), dim), points.dtype),
            dim,
        )
        backend.launch("fill_clusters", n_tiles, points, self._order, firsts, self.clusters, sums)
        backend.launch("average_clusters", self.clusters.centers.size, self.clusters, firsts, sums)

    def moved_to(self, centers: Array, listed: Csr) -> "_Grouping":
        """Each point goes to the nearest of the centres that are listed for its cluster. Consumes self."""
        labels = self._backend.xp.empty(len(self._points), np.int32)
        self._backend.launch(
            "nearest_centers", len(self.clusters.homes), self.clusters, centers, listed, labels
        )
        del self.clusters
        return _Grouping(self._backend, self._points, labels, len(centers))

    def split(self, size: float, random: np.random.Generator) -> "_Grouping":
        """Into clusters of about `size` points."""
        backend, sizes = self._backend, np.diff(self._offsets)
        children = np.maximum(1, np.round(sizes / size)).astype(np.int64)
        indptr = np.concatenate([[0], np.cumsum(children)])
        parents, count = np.repeat(np.arange(len(sizes)), children), int(indptr[-1])
        # One seed from each stretch of a cluster's points.
        shares = (np.arange(count) - indptr[parents] + random.random(count)) / children[parents]
        places = self._offsets[parents] + np.minimum(shares * sizes[parents], sizes[parents] - 1).astype(
            np.int64
        )
        seeds = backend.xp.take(self._points, self._order[backend.to_device(places)], axis=0)
        numbers, unused = backend.xp.arange(count, dtype=np.int32), backend.xp.empty(0, seeds.dtype)
        return self.moved_to(seeds, Csr(backend.to_device(indptr), numbers, unused, len(sizes), count))
