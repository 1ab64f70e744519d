"""Chooses the radius and the neighbour bounds, and estimates the dimension."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends.records import Array
from ..distributed.sample import SpreadSample
from ..neighbors.search import Search
from ..options import GraphOptions
from .local import nearest_squared_distances

_SAMPLES = 1000
_SHEET_JUMP = 1.4  # a rise in dimension that means the ball has reached another sheet
_RAMP = 0.05  # of the limit on the count, over which a doubling comes in
_LOW_DIM = 3  # above it, the distances to the nearest neighbours differ too little for one radius to serve
# Neighbours in a typical ball, from which the indicator is as good as soft weights.
_ENOUGH_IF_EVEN, _ENOUGH_IN_LOW_DIM = 40, 80
_UNEVEN_SHARE = 0.01  # of the points, that the radius may leave short of neighbours
_SOFT_FLOOR = 7
_BLURRED_SHARE = 0.05  # of the steps from one neighbour to the next
OFF_TIES = 1.001  # keeps a radius off the distances of a lattice


def paper_radius(n: int, dim: int) -> float:
    """(log n / n) ** (1 / (m + 2)), at which the eigenvalue error is proven to be O(radius)."""
    return (math.log(n) / n) ** (1 / (dim + 2))


class NeighborDistances:
    """How the distance to the k-th neighbour grows with k, on a seeded sample of distinct points.

    The distances stay on the device. The host gets the mean logarithm at each rank.
    """

    def __init__(self, search: Search, canonical: Array, seed: int, places: Array = None) -> None:
        """`canonical` lists the search's points in an order that ignores the input's order and units.

        In a group, `places` has each point's place in that order among the points of all.
        """
        backend, self._search, self.n = search.backend, search, search.backend.group.sum(len(search.points))
        picks = np.random.default_rng(seed).choice(self.n, min(self.n, _SAMPLES), replace=False)
        self._nearest: Callable[[int], Array]  # [sample][k - 1], up to a rank
        if backend.group.is_alone:
            rows = canonical[backend.to_device(picks.astype(np.int32))]
            rows.sort()  # queries are fastest in the search's own order
            self._nearest = partial(nearest_squared_distances, search, rows)
        else:
            self._nearest = SpreadSample(search, canonical, places, picks).nearest_squared_distances
        self._squared_distances: Array = None  # [k - 1][sample]
        self._mean_logs = np.empty(0)  # [k - 1]
        self.base_rank = min(max(2, min(self.n // 4, 10)), self.n - 1)

    def _measure(self, rank: int) -> None:
        """Searches again if the distances do not yet go up to `rank`."""
        backend, rank, samples = self._search.backend, min(rank, self.n - 1), min(self.n, _SAMPLES)
        if rank <= len(self._mean_logs):
            return
        nearest = self._nearest(rank)
        by_rank, means = backend.xp.empty((rank, samples), nearest.dtype), backend.xp.empty(rank)
        backend.launch("mean_log_distances", rank, nearest, samples, sys.float_info.max, by_rank, means)
        self._squared_distances, self._mean_logs = by_rank, backend.group.agree(backend.to_host(means))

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

    def neighbour_count(self, dim: int, share: float = 0.25) -> int:
        """Doubles up to this share of the paper's count, for as long as the ball stays on one sheet."""
        limit = share * self.n * paper_radius(max(self.n, 3), dim) ** dim
        rank, most = self.base_rank, limit / (1 - _RAMP)
        if 2 * rank <= most:  # one search serves every doubling, the last of which looks twice as far
            self._measure(2 * rank * 2 ** int(math.log2(most / rank)))
        lowest = self.dimension(3, 10)
        while 2 * rank <= most and (ahead := self.dimension(rank, 4 * rank)) <= _SHEET_JUMP * lowest:
            # Noise inflates the dimension at small scales, so a jump is measured from the lowest so far.
            rank, lowest = 2 * rank, min(lowest, ahead)
        # The last doubling is partial just short of its limit, so a few more points change the count little.
        return max(self.base_rank, rank - round(max(0, rank - limit) / (2 * _RAMP)))

    def _distances(self, rank: int) -> np.ndarray:
        self._measure(rank)
        return np.sqrt(self._search.backend.to_host(self._squared_distances[rank - 1]), dtype=np.float64)

    def median_distance(self, rank: int) -> float:
        return float(np.median(self._distances(rank)))

    def short_share(self, rank: int) -> float:
        """Of the points, those that a typical ball of `rank` neighbours leaves under the floor."""
        return float(np.mean(self._distances(self.base_rank) > self.median_distance(rank)))

    def has_blurred_ties(self) -> bool:
        """Whether neighbours all but tie far more often than by chance, as on a jittered lattice."""
        self._measure(self.base_rank + 1)
        distances = self._search.backend.to_host(self._squared_distances[: self.base_rank + 1])
        steps, blur = np.diff(distances, axis=0), (OFF_TIES - 1) / 2 * distances[1:]
        blurred, by_chance = (
            np.sum((steps > 0) & (steps < blur)),
            np.sum((steps >= blur) & (steps < 2 * blur)),
        )
        return bool(blurred > 2 * by_chance + _BLURRED_SHARE * steps.size)

    def are_plentiful(self, rank: int, dim: int) -> bool:
        """Whether balls of about `rank` neighbours are full enough to need no soft weights."""
        if rank < _ENOUGH_IF_EVEN:
            return False
        if rank >= _ENOUGH_IN_LOW_DIM and dim <= _LOW_DIM:
            return True
        return self.short_share(rank) <= _UNEVEN_SHARE


class RadiusChoice(NamedTuple):
    radius: float  # ε, in the input's units
    floor: int
    ceiling: int  # 0 for none
    is_soft: bool


def choose_radius(
    options: GraphOptions, distances: NeighborDistances, n: int, dim: int, unit: float
) -> RadiusChoice:
    if options.radius == "auto":
        radius, floor, ceiling, is_soft = _automatic_choice(options, distances, dim, unit)
    else:
        radius = paper_radius(n, dim) if options.radius == "paper" else float(options.radius)
        floor, ceiling, is_soft = 0, 0, False
    # A bound that was given moves an automatic one out of its way.
    if options.max_neighbors != "auto":
        ceiling = int(options.max_neighbors or 0)
        floor = min(floor, ceiling or floor)
    if options.min_neighbors != "auto":
        # Where the floor is all there is to an automatic graph, a lower one would not ask for fewer edges.
        floor = max(int(options.min_neighbors), 0 if radius else floor)
        ceiling = ceiling and max(ceiling, floor)
    return RadiusChoice(radius, min(floor, distances.n - 1), ceiling if ceiling < distances.n else 0, is_soft)


def _automatic_choice(
    options: GraphOptions, distances: NeighborDistances, dim: int, unit: float
) -> RadiusChoice:
    rank, floor = distances.neighbour_count(dim), distances.base_rank
    # The density correction holds only under one radius, so the floor and the ceiling should bind nowhere.
    corrects_density = options.alpha > 0
    if corrects_density and dim <= _LOW_DIM and distances.short_share(rank):
        rank = distances.neighbour_count(dim, share=1)
    radius = OFF_TIES * distances.median_distance(rank) * unit
    if corrects_density:
        return RadiusChoice(radius, floor, max(rank, 4) * rank, is_soft=False)
    if options.kernel != "auto" or options.min_neighbors == 0 or distances.are_plentiful(rank, dim):
        return RadiusChoice(radius, floor, 4 * rank, is_soft=False)
    if dim > _LOW_DIM:
        return RadiusChoice(0.0, floor, 0, is_soft=True)
    # One chance gap cuts a curve, so it keeps the higher floor.
    return RadiusChoice(radius, floor if dim == 1 else min(floor, _SOFT_FLOOR), 4 * rank, is_soft=True)
