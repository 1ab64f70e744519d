"""Prepares a point cloud for one radius: distinct points, no strays, and no crowded regions."""

import math
from collections.abc import Iterator

import numpy as np

from ..backends.records import Array
from ..errors import INPUT, Message
from ..graph.nodes import Nodes
from ..graph.weight_function import WeightFunction
from ..neighbors.choosing import build_index
from ..neighbors.kd_order import spaced_rows
from ..options import GraphOptions
from ..radius.automatic import OFF_TIES, NeighborDistances, paper_radius
from ..radius.local import RadiusRule, bounded_neighbours, local_radii

_LEAST_POINTS, _POINTS_PER_VALUE = 50, 5
_THIN_SHARE = 1 / 8  # of the median count; a right-angled corner still has 1/4
_LEAST_COUNT = 3  # in a ball, its centre included
_PROBES = 1000
_FLAT = 0.95  # the share of a neighbourhood's spread that lies in its tangent plane
_MOST_OUTLIERS = 0.25
_UNEVEN = 1.5  # the mean count over the sparse regions' count, past which thinning pays
_LEAST_THINNED = 500  # points that thinning should leave


class Cloud:
    """The distinct points, one radius that suits them all, and which of them lie on the manifold."""

    def __init__(self, nodes: Nodes, options: GraphOptions, k: int, seed: int) -> None:
        _check_size(nodes.rows.n_nodes, k)
        self._nodes, self._search, self._unit, self._seed = nodes, nodes.search, nodes.unit, seed
        backend, order = nodes.search.backend, nodes.rows.ranks
        self.backend, self._of_row, self._order = backend, nodes.rows.nodes, order

        distances = NeighborDistances(self._search, nodes.by_rank, seed)
        self.dim = (
            distances.intrinsic_dim() if options.intrinsic_dim == "auto" else int(options.intrinsic_dim)
        )
        if options.radius == "auto":
            # Twice an embedding's neighbours: a low degree hardly moves a vector, but it biases a value.
            self._use_radius(
                OFF_TIES * distances.median_distance(2 * distances.neighbour_count(self.dim)) * self._unit
            )
        else:
            is_paper = options.radius == "paper"
            self._use_radius(paper_radius(len(order), self.dim) if is_paper else float(options.radius))
        self._kept, self._strays = backend.xp.ones(len(order), bool), backend.xp.zeros(len(order), bool)
        self._rank = min(max(12, 4 * self.dim), len(order) // 4)
        least_count = self._allow_for_sparse_regions(may_widen=options.radius == "auto")
        self.leave_out(self._counts < max(least_count, _LEAST_COUNT))

    def _use_radius(self, radius: float) -> None:
        points = self._search.points
        squares = self.backend.xp.full(len(points), min(radius / self._unit, 1e18) ** 2, points.dtype)
        self.radius, self._counts = radius, self._search.counts(points, squares)

    def _allow_for_sparse_regions(self, may_widen: bool) -> float:
        """Returns the count of neighbours below which a point is a stray."""
        backend, xp = self.backend, self.backend.xp
        least_count = _THIN_SHARE * float(xp.median(self._counts))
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
        backend, points, rank = self.backend, self._search.points, self._rank
        squares, edges = bounded_neighbours(self._search, points[rows], RadiusRule(0, rank))
        patches = points[edges.indices[edges.indptr[:-1, None] + backend.xp.arange(rank + 1)]]
        reaches = np.sqrt(backend.to_host(squares), dtype=np.float64)
        offsets = backend.to_host(patches - points[rows][:, None]) / reaches[:, None, None]
        centres = offsets.mean(axis=1)
        spreads = np.linalg.svd(offsets - centres[:, None], compute_uv=False) ** 2
        is_flat = spreads[:, : self.dim].sum(axis=1) >= _FLAT * spreads.sum(axis=1)
        return is_flat & (np.linalg.norm(centres, axis=1) < 0.5), reaches * self._unit

    def leave_out(self, strays: Array) -> None:
        """`strays` has an entry for each point that is still kept."""
        rows = self.backend.xp.flatnonzero(self._kept)[strays]
        self._kept[rows], self._strays[rows] = False, True
        if (share := float(self._strays.mean())) > _MOST_OUTLIERS:
            raise ValueError(
                Message(
                    f"At radius {self.radius:.4g}, {share:.0%} of the points have too few neighbours or "
                    "lie in tiny clusters, so they trace no manifold. Give a larger radius, "
                    "or remove the noise from ",
                    INPUT,
                    ".",
                )
            )

    def even_out(self, k: int) -> bool:
        """Thins crowded regions at random, if there are any. The density correction acts on whole
        balls, so a jump in density within one would pass for a bottleneck.
        """
        cells, points = self.cells(), self._search.points
        target = max(
            self.typical_count(), max(_LEAST_THINNED, 4 * _POINTS_PER_VALUE * k) / float(cells.sum())
        )
        if float((1 / cells).mean()) <= _UNEVEN * target:
            return False
        squares = local_radii(self._search, points, RadiusRule(0, self._rank))[0].astype(np.float64)
        chances = target / self._rank * (squares / (self.radius / self._unit) ** 2) ** (self.dim / 2)
        self._kept &= self._draw(stream=1) < chances
        return True

    def _draw(self, stream: int) -> Array:
        """A uniform number for each point, which neither the rows' order nor the device changes."""
        generator = np.random.default_rng([self._seed, stream])
        return self.backend.xp.asarray(generator.random(len(self._order), np.float32))[self._order]

    def halves(self, options: GraphOptions) -> Iterator[Nodes]:
        in_first = self._draw(stream=0) < 0.5
        return (self._nodes.subset(self._kept & side, options) for side in (in_first, ~in_first))

    def kept_nodes(self, options: GraphOptions) -> Nodes:
        return self._nodes.subset(self._kept, options)

    def cells(self) -> Array:
        """The volume that each kept point stands for, in balls."""
        return 1 / self._counts[self._kept]

    def typical_count(self) -> float:
        """The harmonic mean, over the volume, of the points in a ball."""
        cells = self.cells()
        return float(cells.sum() / (cells * cells).sum())

    def volume(self) -> float:
        log_ball = WeightFunction.of("indicator").log_sigma_tilde(self.dim) + self.dim * math.log(self.radius)
        with np.errstate(over="ignore"):
            return float(self.cells().sum()) * float(np.exp(log_ball))

    def for_input_rows(self, vectors: Array, outliers: Array) -> tuple[Array, Array]:
        """Spreads both from the kept points. Any other point copies the nearest of them."""
        points, sources = self._search.points, self.backend.xp.cumsum(self._kept) - 1
        if not self._kept.all():
            search, order = build_index(self.backend, points[self._kept], self._search.name)
            edges = bounded_neighbours(search, points[~self._kept], RadiusRule(0, 1))[1]
            sources[~self._kept] = order[edges.indices[edges.indptr[:-1]]]
        sources = sources[self._of_row]
        return vectors[sources], outliers[sources] | self._strays[self._of_row]


def _check_size(n: int, k: int) -> None:
    if n < (least := max(_LEAST_POINTS, _POINTS_PER_VALUE * k)):
        remedy = "Give more points" + (", or ask for fewer." if n >= _LEAST_POINTS else ".")
        raise ValueError(
            Message(
                INPUT,
                f" has {n:,} distinct point(s), and {k} eigenvalue(s) need at least {least:,}. {remedy}",
            )
        )
