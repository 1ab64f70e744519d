"""The share of the exact graph's edges that an approximate search finds, from exact queries on a sample."""

import math
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from ..radius.local import bounded_neighbours
from .keys import keys_of

_LEAST_SAMPLES = 1000
_MISSED_POINTS = 20  # whose neighbours are together as many as the sample may miss
_STANDARD_ERRORS = 3


class Recall(NamedTuple):
    measured: float
    assured: float  # less the sampling error


def sample_size(recall: float, degrees: np.ndarray | None = None) -> int:
    """Enough that the sampling error is a fraction of what may be missed.

    Where some points' `degrees` show that a few hold most of the edges, that takes more.
    """
    unevenness = 1 if degrees is None else np.mean(degrees**2) / np.mean(degrees) ** 2
    return max(_LEAST_SAMPLES, math.ceil(unevenness * _MISSED_POINTS / (1 - recall)))


def draw_points(backend: Backend, n: int, count: int, seed: int) -> Array:
    """Ascending int32 numbers under n."""
    return backend.to_device(
        np.sort(np.random.default_rng(seed).choice(n, count, replace=False)).astype(np.int32)
    )


class ExactSample:
    def __init__(self, search: Search, points: Array, rule: RadiusRule) -> None:
        """`points` are from `draw_points`."""
        backend, self.points = search.backend, points
        edges = bounded_neighbours(search, search.points[points], rule)[1]
        self.counts = np.diff(backend.to_host(edges.indptr))  # each point is one of its own neighbours
        edges = csr.select(backend, edges, points[csr.rows_of(backend, edges)] != edges.indices)
        self._backend, self._edges, self.keys = backend, edges, keys_of(backend, points, edges)

    def recall(self, is_found: np.ndarray, squared_radii: Array | None = None) -> Recall:
        """Given which of the `keys` were found.

        With every point's radius, an edge that lies within both of its ends' counts half. It would be
        sampled from either end, but it is only one edge of the graph.
        """
        backend, edges, weights = self._backend, self._edges, np.ones(len(self.keys))
        if squared_radii is not None:
            weights[backend.to_host(edges.data <= squared_radii[edges.indices])] = 0.5
        owners = np.repeat(np.arange(edges.n_rows), self.counts - 1)
        wanted = np.bincount(owners, weights)
        found, total = np.bincount(owners, weights * is_found), wanted.sum()
        # A point's neighbours tend to be missed together, so this is the error of a ratio of sums by point.
        # One more point that lost all of them stands for any that are too rare to have been drawn.
        share = found.sum() / total
        variance = np.sum((found - share * wanted) ** 2) + (wanted @ wanted / total) ** 2
        return Recall(float(share), float(share - _STANDARD_ERRORS * math.sqrt(variance) / total))
