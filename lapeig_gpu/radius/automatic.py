"""Chooses the radius and the neighbour bounds, and estimates the dimension."""

import math

import numpy as np

from ..backends import csr
from ..backends.records import Array
from ..neighbors.search import Search
from ..options import Options
from .local import RadiusRule, bounded_neighbours

_SAMPLES = 1000
_SHEET_JUMP = 1.4  # a rise in dimension that means the ball has reached another sheet
OFF_TIES = 1.001  # keeps a radius off the distances of a lattice


def paper_radius(n: int, dim: int) -> float:
    """(log n / n) ** (1 / (m + 2)), at which the eigenvalue error is proven to be O(radius)."""
    return (math.log(n) / n) ** (1 / (dim + 2))


class NeighborDistances:
    """How the distance to the k-th neighbour grows with k, on a seeded sample of distinct points."""

    def __init__(self, search: Search, canonical: Array, seed: int) -> None:
        """`canonical` lists the search's points in an order that ignores the input's order and units."""
        backend, self._search, self.n = search.backend, search, len(search.points)
        picks = np.random.default_rng(seed).choice(self.n, min(self.n, _SAMPLES), replace=False)
        self._sample = search.points[backend.xp.sort(canonical[backend.xp.asarray(picks)])]
        self._distances = np.empty((0, 0))
        self.base_rank = min(int(np.clip(self.n // 4, 2, 10)), self.n - 1)

    def _measure(self, rank: int) -> np.ndarray:
        """distances[sample][k - 1], for k up to `rank` at least."""
        backend, xp = self._search.backend, self._search.backend.xp
        rank = min(rank, self.n - 1)
        if self._distances.shape[1] < rank:
            radii, edges = bounded_neighbours(self._search, self._sample, RadiusRule(0, rank))
            nearer = csr.select(
                backend, edges, (edges.data > 0) & (edges.data < radii[csr.rows_of(backend, edges)])
            )
            rows = csr.rows_of(backend, nearer)
            squares = xp.repeat(radii[:, None], rank, axis=1)
            squares[rows, xp.arange(len(rows)) - nearer.indptr[rows]] = nearer.data
            squares.sort(axis=1)
            self._distances = np.sqrt(backend.to_host(squares), dtype=np.float64)
        return self._distances

    def dimension(self, first: int, last: int) -> float:
        """The inverse slope of the mean log distance against log k."""
        last = min(last, self.n - 1)
        first = max(1, min(first, last // 2))
        ranks = np.log(np.arange(first, last + 1))
        ranks -= ranks.mean()
        distances = self._measure(last)[:, first - 1 : last]
        rise = ranks @ np.log(np.minimum(distances, np.finfo(float).max)).mean(axis=0)
        return float(ranks @ ranks / rise) if rise > 1e-9 else math.inf

    def intrinsic_dim(self) -> int:
        return max(1, round(min(self.dimension(5, 40), self._search.points.shape[1])))

    def neighbour_count(self, dim: int) -> int:
        """Doubles up to the paper's rate, for as long as the ball stays on one sheet."""
        rank, most = self.base_rank, self.n * paper_radius(max(self.n, 3), dim) ** dim / 4
        if 2 * rank <= most:
            self._measure(rank << int(math.log2(most / rank)) + 1)
        lowest = self.dimension(3, 10)
        while 2 * rank <= most and (ahead := self.dimension(rank, 4 * rank)) <= _SHEET_JUMP * lowest:
            # Noise inflates the dimension at small scales, so a jump is measured from the lowest so far.
            rank, lowest = 2 * rank, min(lowest, ahead)
        return rank

    def median_distance(self, rank: int) -> float:
        return float(np.median(self._measure(rank)[:, rank - 1]))


def choose_radius(
    options: Options, growth: NeighborDistances, n: int, dim: int, unit: float
) -> tuple[float, int, int]:
    """ε in the input's units, and the floor and ceiling on neighbours, 0 standing for none."""
    floor = ceiling = 0
    if options.radius == "auto":
        rank = growth.neighbour_count(dim)
        radius, floor, ceiling = OFF_TIES * growth.median_distance(rank) * unit, growth.base_rank, 4 * rank
    else:
        radius = paper_radius(n, dim) if options.radius == "paper" else float(options.radius)
    # A bound that was given moves an automatic one out of its way.
    if options.max_neighbors != "auto":
        ceiling = int(options.max_neighbors or 0)
        floor = min(floor, ceiling or floor)
    if options.min_neighbors != "auto":
        floor = int(options.min_neighbors)
        ceiling = ceiling and max(ceiling, floor)
    return radius, min(floor, growth.n - 1), ceiling if ceiling < growth.n else 0
