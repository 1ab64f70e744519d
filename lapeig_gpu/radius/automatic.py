"""Chooses the radius and the neighbour bounds, and estimates the dimension."""

import math
import sys

import numpy as np

from ..backends.records import Array
from ..neighbors.search import Search
from ..options import GraphOptions
from .local import nearest_squared_distances

_SAMPLES = 1000
_SHEET_JUMP = 1.4  # a rise in dimension that means the ball has reached another sheet
OFF_TIES = 1.001  # keeps a radius off the distances of a lattice


def paper_radius(n: int, dim: int) -> float:
    """(log n / n) ** (1 / (m + 2)), at which the eigenvalue error is proven to be O(radius)."""
    return (math.log(n) / n) ** (1 / (dim + 2))


class NeighborDistances:
    """How the distance to the k-th neighbour grows with k, on a seeded sample of distinct points.

    The distances stay on the device. The host gets the mean logarithm at each rank.
    """

    def __init__(self, search: Search, canonical: Array, seed: int) -> None:
        """`canonical` lists the search's points in an order that ignores the input's order and units."""
        backend, self._search, self.n = search.backend, search, len(search.points)
        picks = np.random.default_rng(seed).choice(self.n, min(self.n, _SAMPLES), replace=False)
        self._rows = canonical[backend.to_device(picks.astype(np.int32))]
        self._squared_distances: Array = None  # [k - 1][sample]
        self._mean_logs = np.empty(0)  # [k - 1]
        self.base_rank = min(max(2, min(self.n // 4, 10)), self.n - 1)

    def _measure(self, rank: int) -> None:
        """Searches again if the distances do not yet go up to `rank`."""
        backend, rank, samples = self._search.backend, min(rank, self.n - 1), len(self._rows)
        if rank <= len(self._mean_logs):
            return
        nearest = nearest_squared_distances(self._search, self._rows, rank)
        by_rank, means = backend.xp.empty((rank, samples), nearest.dtype), backend.xp.empty(rank)
        backend.launch("mean_log_distances", rank, nearest, samples, sys.float_info.max, by_rank, means)
        self._squared_distances, self._mean_logs = by_rank, backend.to_host(means)

    def dimension(self, first: int, last: int) -> float:
        """The inverse slope of the mean log distance against log k."""
        last = min(last, self.n - 1)
        first = max(1, min(first, last // 2))
        ranks = np.log(np.arange(first, last + 1))
        ranks -= ranks.mean()
        self._measure(last)
        rise = ranks @ self._mean_logs[first - 1 : last]
        return float(ranks @ ranks / rise) if rise > 1e-9 else math.inf

    def intrinsic_dim(self) -> int:
        return max(1, round(min(self.dimension(5, 40), self._search.points.shape[1])))

    def neighbour_count(self, dim: int) -> int:
        """Doubles up to the paper's rate, for as long as the ball stays on one sheet."""
        rank, most = self.base_rank, self.n * paper_radius(max(self.n, 3), dim) ** dim / 4
        if 2 * rank <= most:  # one search serves every doubling, the last of which looks twice as far
            self._measure(2 * rank * 2 ** int(math.log2(most / rank)))
        lowest = self.dimension(3, 10)
        while 2 * rank <= most and (ahead := self.dimension(rank, 4 * rank)) <= _SHEET_JUMP * lowest:
            # Noise inflates the dimension at small scales, so a jump is measured from the lowest so far.
            rank, lowest = 2 * rank, min(lowest, ahead)
        return rank

    def median_distance(self, rank: int) -> float:
        self._measure(rank)
        squares = self._search.backend.to_host(self._squared_distances[rank - 1])
        return float(np.median(np.sqrt(squares, dtype=np.float64)))


def choose_radius(
    options: GraphOptions, distances: NeighborDistances, n: int, dim: int, unit: float
) -> tuple[float, int, int]:
    """ε in the input's units, and the floor and ceiling on neighbours, 0 standing for none."""
    floor = ceiling = 0
    if options.radius == "auto":
        rank = distances.neighbour_count(dim)
        radius = OFF_TIES * distances.median_distance(rank) * unit
        floor, ceiling = distances.base_rank, 4 * rank
    else:
        radius = paper_radius(n, dim) if options.radius == "paper" else float(options.radius)
    # A bound that was given moves an automatic one out of its way.
    if options.max_neighbors != "auto":
        ceiling = int(options.max_neighbors or 0)
        floor = min(floor, ceiling or floor)
    if options.min_neighbors != "auto":
        floor = int(options.min_neighbors)
        ceiling = ceiling and max(ceiling, floor)
    return radius, min(floor, distances.n - 1), ceiling if ceiling < distances.n else 0
