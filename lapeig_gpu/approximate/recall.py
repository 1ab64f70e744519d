"""The share of the exact graph's edges that an approximate search finds, from exact queries on a sample."""

import math
from typing import NamedTuple

import numpy as np

from ..backends import csr
from ..backends.records import Array
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from ..radius.local import bounded_neighbours

_LEAST_SAMPLES = 1000
_MISSED_POINTS = 20  # whose neighbours are together as many as the sample may miss
_STANDARD_ERRORS = 3


class Recall(NamedTuple):
    measured: float
    assured: float  # less the sampling error


def sample_size(recall: float) -> int:
    """Enough that the sampling error is a fraction of what may be missed."""
    return max(_LEAST_SAMPLES, math.ceil(_MISSED_POINTS / (1 - recall)))


class ExactSample:
    def __init__(self, search: Search, points: Array, rule: RadiusRule) -> None:
        """`points` are ascending int32 numbers of the search's own."""
        backend, self.points = search.backend, points
        edges = bounded_neighbours(search, search.points[points], rule)[1]
        owners = csr.rows_of(backend, edges)
        self._backend, self._edges = backend, edges
        self._keys = points[owners].astype(np.int64) << 32 | edges.indices
        self._owners, self._is_other = (
            backend.to_host(owners),
            backend.to_host(points[owners] != edges.indices),
        )

    def recall(self, sorted_keys: Array, squared_radii: Array | None = None) -> Recall:
        """Of edges that are given as `point << 32 | neighbour`.

        Given every point's radius, an edge that lies within both of its ends' counts half. It would be
        sampled from either end, but it is only one edge of the graph.
        """
        backend, edges = self._backend, self._edges
        places = backend.xp.minimum(backend.xp.searchsorted(sorted_keys, self._keys), len(sorted_keys) - 1)
        is_found, weights = backend.to_host(sorted_keys[places] == self._keys), self._is_other.astype(float)
        if squared_radii is not None:
            weights[backend.to_host(edges.data <= squared_radii[edges.indices])] /= 2
        wanted, found = (
            np.bincount(self._owners, each, edges.n_rows) for each in (weights, weights * is_found)
        )
        if not (total := wanted.sum()):
            return Recall(0.0, 0.0)
        # A point's neighbours tend to be missed together, so this is the error of a ratio of sums by point.
        # One more point that lost all of them stands for any that are too rare to have been drawn.
        share = found.sum() / total
        variance = np.sum((found - share * wanted) ** 2) + (wanted @ wanted / total) ** 2
        return Recall(float(share), float(share - _STANDARD_ERRORS * math.sqrt(variance) / total))
