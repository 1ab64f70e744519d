"""k-means from the top down, in which a point is compared only with the centres around it."""

import math

import numpy as np

from ..backends import Backend, csr
from ..backends.records import TILE, Array, Clusters, Csr
from ..neighbors.brute import BruteSearch
from ..neighbors.rule import RadiusRule
from ..radius.local import bounded_neighbours

_CLUSTER_POINTS = 256  # on average
_MOST_CHILDREN = 64  # of a cluster of average size
_RIVALS = 48  # nearby centres that may take a cluster's points
_REFINEMENTS = 2  # on each level


class KMeans:
    clusters: Clusters

    def __init__(self, backend: Backend, points: Array, seed: int) -> None:
        """Each level splits every cluster round some of its own points, and then moves the borders."""
        self._backend, self._points = backend, points
        n, random = len(points), np.random.default_rng(seed)
        count = max(2, n / _CLUSTER_POINTS)
        levels = math.ceil(math.log(count, _MOST_CHILDREN))
        self._group(backend.xp.zeros(n, np.int32), 1)
        for level in range(1, levels + 1):
            self._split(n / count ** (level / levels), random)
            for _ in range(_REFINEMENTS):
                self.refine(_RIVALS)

    def refine(self, rivals: int) -> None:
        """One of Lloyd's iterations, among each cluster's centre and its `rivals` nearest."""
        self._assign(self.clusters.centers, self.nearby(rivals))

    def nearby(self, count: int) -> Csr:
        """Each centre and then its `count` nearest, in order, with their squared distances."""
        backend, centers = self._backend, self.clusters.centers
        rule = RadiusRule(0, min(count, len(centers)))
        found = bounded_neighbours(BruteSearch(backend, centers), centers, rule)[1]
        rows = csr.rows_of(backend, found)
        # As integers, positive floats keep their order. A centre comes before any other at the same place.
        lengths = found.data.astype(np.float32).view(np.int32).astype(np.int64) + (found.indices != rows)
        order = backend.stable_argsort(rows.astype(np.int64) << 32 | lengths)
        return found._replace(indices=found.indices[order], data=found.data[order])

    def labels_of(self, points: Array) -> Array:
        """The cluster of each of these point numbers."""
        return self._numbers[self._labels[points]]

    def _split(self, size: float, random: np.random.Generator) -> None:
        """Into clusters of about `size` points."""
        backend, sizes = self._backend, np.diff(self._offsets)
        children = np.maximum(1, np.round(sizes / size)).astype(np.int64)
        indptr = np.concatenate([[0], np.cumsum(children)])
        parents, count = np.repeat(np.arange(len(sizes)), children), int(indptr[-1])
        # One seed from each stretch of a cluster's points.
        shares = (np.arange(count) - indptr[parents] + random.random(count)) / children[parents]
        places = np.minimum(shares * sizes[parents], sizes[parents] - 1).astype(np.int64)
        chosen = self._order[backend.to_device(self._offsets[parents] + places)]
        seeds = backend.xp.take(self._points, chosen, axis=0)
        numbers, no_data = backend.xp.arange(count, dtype=np.int32), backend.xp.empty(0, seeds.dtype)
        self._assign(seeds, Csr(backend.to_device(indptr), numbers, no_data, len(sizes), count))

    def _assign(self, centers: Array, listed: Csr) -> None:
        """Each point goes to the nearest of the centres that are listed for its cluster."""
        labels, n_tiles = self._backend.xp.empty(len(self._points), np.int32), len(self.clusters.homes)
        self._backend.launch("nearest_centers", n_tiles, self.clusters, centers, listed, labels)
        del self.clusters  # so that one copy of the points serves
        self._group(labels, len(centers))

    def _group(self, labels: Array, n_labels: int) -> None:
        """Makes a cluster of the points of each label that has any."""
        backend, xp, (n, dim) = self._backend, self._backend.xp, self._points.shape
        keys = labels.astype(np.int64) << 32 | xp.arange(n, dtype=np.int64)
        keys.sort()
        by_label = csr.from_sorted_keys(backend, keys, None, n_labels, n)
        offsets, numbers = np.unique(backend.to_host(by_label.indptr), return_inverse=True)
        self._order, self._offsets = by_label.indices, offsets
        self._labels, self._numbers = labels, backend.to_device(numbers.astype(np.int64))

        tile_counts = -(-np.diff(offsets) // TILE)
        starts = np.concatenate([[0], np.cumsum(tile_counts)])
        homes = np.repeat(np.arange(len(tile_counts), dtype=np.int32), tile_counts)
        n_tiles = len(homes)
        # Where each tile's points begin in the order.
        firsts = backend.to_device(np.append(offsets[homes] + TILE * (np.arange(n_tiles) - starts[homes]), n))
        self.clusters = Clusters(
            backend.empty((n_tiles, dim, TILE), self._points.dtype),
            xp.empty((n_tiles, TILE), np.int32),
            backend.to_device(homes),
            backend.to_device(starts),
            xp.empty((len(tile_counts), dim), self._points.dtype),
            dim,
        )
        sums = xp.empty((n_tiles, dim))
        backend.launch("fill_clusters", n_tiles, self._points, self._order, firsts, self.clusters, sums)
        backend.launch("average_clusters", self.clusters.centers.size, self.clusters, firsts, sums)
