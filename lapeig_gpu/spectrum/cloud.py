"""Prepares a point cloud for one radius: no strays, and no crowded regions."""

import math
from collections.abc import Iterator

import numpy as np

from ..backends import Backend
from ..backends.records import Array
from ..errors import INPUT, Message
from ..graph.nodes import Nodes
from ..graph.weight_function import WeightFunction
from ..neighbors.kd_order import spaced_rows
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from ..options import GraphOptions
from ..radius.automatic import OFF_TIES, NeighborDistances, paper_radius
from ..radius.local import local_radii
from .estimate import MOST_STRAYS, POINTS_PER_VALUE
from .patches import nearest_patches
from .selection import Selection

_THIN_SHARE = 1 / 8  # of the median count; a right-angled corner still has 1/4
_LEAST_COUNT = 3  # in a ball, its centre included
_PROBES = 1000
_FLAT = 0.95  # the share of a neighbourhood's spread that lies in its tangent plane
_UNEVEN = 1.5  # the mean count over the sparse regions' count, past which thinning pays
_LEAST_THINNED = 500  # points that thinning should leave


def ball_count(distances: NeighborDistances, dim: int) -> int:
    """Twice an embedding's neighbours: a low degree hardly moves a vector, but it biases a value."""
    return min(2 * distances.neighbour_count(dim), distances.n - 1)


class Cloud:
    """One radius that suits all the points, and those of them that lie on the manifold."""

    def __init__(self, selection: Selection, options: GraphOptions, seed: int) -> None:
        """`options` has a number for the dimension."""
        self.selection, self.dim, self._seed = selection, int(options.intrinsic_dim), seed
        nodes, self._unit, n = selection.nodes, selection.nodes.unit, selection.nodes.rows.n_nodes
        if options.radius == "auto":
            distances = NeighborDistances(self._search, nodes.by_rank, seed)
            self._use_radius(
                OFF_TIES * distances.median_distance(ball_count(distances, self.dim)) * self._unit
            )
        else:
            self._use_radius(
                paper_radius(n, self.dim) if options.radius == "paper" else float(options.radius)
            )
        self._rank = min(max(12, 4 * self.dim), n // 4)
        least_count = self._allow_for_sparse_regions(may_widen=options.radius == "auto")
        self.leave_out(self._counts < max(least_count, _LEAST_COUNT))

    @property
    def _search(self) -> Search:
        return self.selection.nodes.search

    @property
    def backend(self) -> Backend:
        return self._search.backend

    def _use_radius(self, radius: float) -> None:
        points = self._search.points
        squares = self.backend.xp.full(len(points), min(radius / self._unit, 1e18) ** 2, points.dtype)
        self.radius, self._counts = radius, self._search.counts(points, squares)

    def _allow_for_sparse_regions(self, may_widen: bool) -> float:
        """Returns the count of neighbours below which a point is a stray."""
        backend, xp = self.backend, self.backend.xp
        least_count = _THIN_SHARE * float(np.median(backend.to_host(self._counts)))
        thin = xp.flatnonzero(self._counts < max(least_count, self._rank))
        if not len(thin):
            return least_count
        probes = thin[spaced_rows(backend, len(thin), _PROBES)]
        on_sheet, reaches = self._probe(probes)
        if on_sheet.sum() < max(5, len(probes) / 20):  # so few can be chance
            return least_count
        if may_widen:
            self._use_radius(max(self.radius, OFF_TIES * float(np.quantile(reaches[on_sheet], 0.9))))
        sparse_counts = backend.to_host(self._counts[probes])[on_sheet]
        return min(least_count, float(np.quantile(sparse_counts, 0.1)) / 3)

    def _probe(self, rows: Array) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point lies amid a flat patch of neighbours, and how far they reach."""
        offsets = nearest_patches(self._search, rows, self._rank)[1]
        reaches = np.linalg.norm(offsets[:, -1], axis=1)
        offsets /= reaches[:, None, None]
        centres = offsets.mean(axis=1)
        spreads = np.linalg.svd(offsets - centres[:, None], compute_uv=False) ** 2
        is_flat = spreads[:, : self.dim].sum(axis=1) >= _FLAT * spreads.sum(axis=1)
        return is_flat & (np.linalg.norm(centres, axis=1) < 0.5), reaches * self._unit

    def leave_out(self, strays: Array) -> None:
        if not (count := self.backend.summarize(strays).total):
            return
        if (share := self.selection.stray_share + count / len(strays)) > MOST_STRAYS:
            raise ValueError(
                Message(
                    f"At radius {self.radius:.4g}, {share:.0%} of the points have too few neighbours or "
                    "lie in tiny clusters, so they trace no manifold. Give a larger radius, "
                    "or remove the noise from ",
                    INPUT,
                    ".",
                )
            )
        self.selection = self.selection.without(strays)
        self._use_radius(self.radius)

    def evened_out(self, k: int) -> Selection | None:
        """Thins crowded regions at random, if there are any. The density correction acts on whole
        balls, so a jump in density within one would pass for a bottleneck.
        """
        cells, points = self.cells(), self._search.points
        balls, counts = self.balls(), self.backend.summarize(self._counts).total
        target = max(self.typical_count(), max(_LEAST_THINNED, 4 * POINTS_PER_VALUE * k) / balls)
        if counts / len(cells) <= _UNEVEN * target:
            return None
        squares = local_radii(self._search, points, RadiusRule(0, self._rank))[0].astype(np.float64)
        chances = target / self._rank * (squares / (self.radius / self._unit) ** 2) ** (self.dim / 2)
        return self.selection.without(self.selection.draw(self._seed, stream=1) >= chances, are_strays=False)

    def halves(self, options: GraphOptions) -> Iterator[Nodes]:
        in_first = self.selection.draw(self._seed, stream=0) < 0.5
        return (self.selection.nodes.subset(side, options) for side in (in_first, ~in_first))

    def cells(self) -> Array:
        """The volume that each point stands for, in balls."""
        return 1 / self._counts

    def balls(self) -> float:
        return self.backend.summarize(self.cells()).total

    def typical_count(self) -> float:
        """The harmonic mean, over the volume, of the points in a ball."""
        cells = self.cells()
        return self.balls() / self.backend.summarize(cells * cells).total

    def volume(self) -> float:
        log_ball = WeightFunction.of("indicator").log_sigma_tilde(self.dim) + self.dim * math.log(self.radius)
        with np.errstate(over="ignore"):
            return self.balls() * float(np.exp(log_ball))
