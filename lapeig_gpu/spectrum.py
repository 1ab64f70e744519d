"""Laplace-Beltrami eigenvalues of a point cloud, each with an estimate of its error."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .backends import Backend, cuda_index_of, select_backend
from .backends.layouts import Array
from .errors import DisconnectedGraphWarning
from .geometry import inverse_of
from .graph.indexing import build_index, choose_index
from .graph.locations import find_locations
from .graph.ordering import spaced_rows
from .graph.radii import RadiusRule, bounded_neighbours, local_radii
from .inputs import check_shape, home_of, move, read_points, to_numeric, working_unit
from .options import Options
from .pipeline import laplacian_eigenmaps
from .profile import Profile
from .progress import Listener
from .radius import Growth, paper_radius
from .result import Eigenmap

_LEAST_POINTS, _POINTS_PER_VALUE = 50, 5
_TOL = 1e-5  # far below any error that a sample allows
_OFF_TIES = 1.001
_SHORTFALL = 2.5  # a ball of q random points lowers each eigenvalue by about 2.5 / q, in any dimension
_RELIABLE_COUNT = 10  # with fewer points in a ball, the shortfall outgrows that law
_SHORT_CUT = 2  # a wider ball that raises an eigenvalue by this factor has reached another sheet
_MARGIN = 1.5  # on the parts of the error that are themselves noisy
_SATURATED = 0.9  # a graph's eigenvalues level off at 1, whatever the manifold's do

_THIN_SHARE = 1 / 8  # of the median count; a right-angled corner still has 1/4
_LEAST_COUNT = 3  # in a ball, its centre included
_PROBES = 1000
_FLAT = 0.95  # the share of a neighbourhood's spread that lies in its tangent plane
_LEAST_BALLS = 3  # a component of less volume has no shape at this radius
_MOST_OUTLIERS = 0.25
_UNEVEN = 1.5  # the mean count over the sparse regions' count, past which thinning pays
_LEAST_THINNED = 500  # points that thinning should leave


@dataclass(frozen=True, eq=False)
class Spectrum:
    """What `laplace_beltrami` returns. docs/theory.md describes each field.

    `eigenvectors` is where X was: NumPy for host input, CuPy for device input.
    """

    eigenvalues: np.ndarray
    errors: np.ndarray
    eigenvectors: Array = field(repr=False)
    intrinsic_dim: int
    volume: float
    radius: float
    n_outliers: int
    outliers: np.ndarray = field(repr=False)
    n_used: int
    n_edges: int
    n_connected_components: int
    n_iter: int
    residuals: np.ndarray
    search: str
    device: str


def laplace_beltrami(
    X: Any,
    k: int = 10,
    *,
    radius: float | str = "auto",
    intrinsic_dim: int | str = "auto",
    kernel: str | Callable[[Any], Any] = "indicator",
    device: str = "auto",
    random_state: Any = 0,
    verbose: bool | Listener = False,
) -> Spectrum:
    """λ_1..λ_k of the manifold that the rows of X lie on, however unevenly, with absolute errors.

    Repeated points count once, crowded regions are thinned, and stray points are left out with a warning.
    """
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a positive integer, not {k!r}.")
    if isinstance(radius, int | float) and radius <= 0:
        raise ValueError(f"radius must be 'auto', 'paper' or a positive number, not {radius!r}.")
    given = {"radius": radius, "intrinsic_dim": intrinsic_dim, "kernel": kernel, "device": device}
    defaults = laplacian_eigenmaps.__kwdefaults__ or {}
    options = Options(k, **defaults | given | {"random_state": random_state, "verbose": verbose})
    options = replace(options, alpha=1, tol=_TOL, random_state=options.draw_seed())
    home = home_of(X)
    data = to_numeric(X, home)
    check_shape(data.shape, least_rows=1)
    backend = select_backend(device, cuda_index_of(X))
    with backend.activate():
        whole = _Cloud(backend, move(data, home, backend), options)
        options = replace(options, intrinsic_dim=whole.dim, device=backend.name)
        cloud = _Cloud(backend, whole.points(), options) if whole.even_out(k) else whole
        options = replace(options, radius=cloud.radius)
        fit, values = _fit_without_specks(cloud, options)
        halves = _fit_halves(cloud, options, fit, values)
        rows = cloud.for_input_rows(fit.embedding, backend.xp.zeros(len(fit.embedding), bool))
        vectors, outliers = rows if cloud is whole else whole.for_input_rows(*rows)
        spectrum = Spectrum(
            eigenvalues=values,
            errors=_estimate_errors(cloud, Profile.of(kernel), values, halves),
            eigenvectors=move(vectors, backend, home),
            intrinsic_dim=cloud.dim,
            volume=cloud.volume(),
            radius=cloud.radius,
            n_outliers=int(outliers.sum()),
            outliers=backend.to_host(backend.xp.flatnonzero(outliers)),
            n_used=len(fit.embedding),
            n_edges=fit.n_edges,
            n_connected_components=fit.n_connected_components,
            n_iter=fit.n_iter,
            residuals=fit.residuals,
            search=fit.search,
            device=fit.device,
        )
        count = cloud.typical_count()
    _warn_of_doubts(spectrum, count, seen_dim=math.log(halves.growth, halves.stretch))
    return spectrum


class _Cloud:
    """The distinct points, one radius that suits them all, and which of them lie on the manifold."""

    def __init__(self, backend: Backend, data: Any, options: Options) -> None:
        points, magnitude = read_points(backend, data, "euclidean")
        locations = find_locations(backend, points)
        _check_size(len(locations.rows), points.shape[1], options)
        self._unit = working_unit(magnitude)
        self._search, order = choose_index(backend, points[locations.rows] / self._unit, "auto", 0.0, True)
        self.backend, canonical = self._search.backend, inverse_of(backend, order)
        of_row = inverse_of(backend, locations.rows) if locations.of_row is None else locations.of_row
        self._of_row, self._order, self._seed = canonical[of_row], order, options.random_state

        growth = Growth(self._search, canonical, options.random_state)
        self.dim = growth.intrinsic_dim() if options.intrinsic_dim == "auto" else int(options.intrinsic_dim)
        if options.radius == "auto":
            # Twice an embedding's neighbours: a low degree hardly moves a vector, but it biases a value.
            self._use_radius(
                _OFF_TIES * growth.median_distance(2 * growth.neighbour_count(self.dim)) * self._unit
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
            self._use_radius(max(self.radius, _OFF_TIES * float(np.quantile(reaches[on_sheet], 0.9))))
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
                f"At radius {self.radius:.4g}, {share:.0%} of the points have too few neighbours or lie in "
                "tiny clusters, so they trace no manifold. Give a larger radius, or remove the noise from X."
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

    def halves(self) -> Iterator[Array]:
        in_first = self._draw(stream=0) < 0.5
        return (self._search.points[self._kept & side] * self._unit for side in (in_first, ~in_first))

    def points(self) -> Array:
        return self._search.points[self._kept] * self._unit

    def cells(self) -> Array:
        """The volume that each kept point stands for, in balls."""
        return 1 / self._counts[self._kept]

    def typical_count(self) -> float:
        """The harmonic mean, over the volume, of the points in a ball."""
        cells = self.cells()
        return float(cells.sum() / (cells * cells).sum())

    def volume(self) -> float:
        log_ball = Profile.of("indicator").log_sigma_tilde(self.dim) + self.dim * math.log(self.radius)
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


def _check_size(n: int, columns: int, options: Options) -> None:
    k = options.n_components
    if n < (least := max(_LEAST_POINTS, _POINTS_PER_VALUE * k)):
        remedy = "Give more points" + (", or ask for fewer." if n >= _LEAST_POINTS else ".")
        raise ValueError(
            f"X has {n:,} distinct point(s), and {k} eigenvalue(s) need at least {least:,}. {remedy}"
        )
    if options.intrinsic_dim != "auto" and int(options.intrinsic_dim) > columns:
        raise ValueError(f"intrinsic_dim must be at most {columns}, the number of columns of X.")


def _fit(points: Array, options: Options) -> tuple[Eigenmap, np.ndarray]:
    with warnings.catch_warnings(action="ignore", category=DisconnectedGraphWarning):
        fit = laplacian_eigenmaps(points, **vars(options))
    if fit.manifold_eigenvalues is None:
        raise ValueError(
            f"At radius {fit.radius:.4g} the eigenvalues are beyond float64. Change the units of X."
        )
    return fit, fit.manifold_eigenvalues


def _fit_without_specks(cloud: _Cloud, options: Options) -> tuple[Eigenmap, np.ndarray]:
    fit, values = _fit(cloud.points(), options)
    if fit.n_connected_components > 1:
        is_speck = cloud.backend.xp.bincount(fit.component_labels, cloud.cells()) < _LEAST_BALLS
        if is_speck.any():
            cloud.leave_out(is_speck[fit.component_labels])
            fit, values = _fit(cloud.points(), options)
    if (resolved := int(np.sum(fit.eigenvalues < _SATURATED))) < len(values):
        raise ValueError(
            f"Radius {cloud.radius:.4g} is so wide for this shape that it resolves only {resolved} of the "
            f"{len(values)} eigenvalues. Ask for fewer, or give more points or a smaller radius."
        )
    return fit, values


class _Halves(NamedTuple):
    """Two random halves of the points, fitted at `stretch` times the radius."""

    stretch: float
    values: np.ndarray  # a row for each
    growth: float  # the neighbours that a point has at this radius, over those at the cloud's


def _fit_halves(cloud: _Cloud, options: Options, fit: Eigenmap, values: np.ndarray) -> _Halves:
    for stretch in (2, math.sqrt(2)):
        wide, rows, pairs = replace(options, radius=stretch * cloud.radius), [], 0
        for points in cloud.halves():
            half, half_values = _fit(points, wide)
            rows.append(half_values)
            pairs += half.n_edges - len(points)
        if (np.mean(rows, axis=0) <= _SHORT_CUT * values)[values > 0].all():
            break
    return _Halves(stretch, np.array(rows), 2 * pairs / (fit.n_edges - len(fit.embedding)))


def _estimate_errors(cloud: _Cloud, profile: Profile, values: np.ndarray, halves: _Halves) -> np.ndarray:
    """Two biases of known size, plus the shape's own bias and the noise, which the halves measure."""
    dim, stretch, wide_values = cloud.dim, halves.stretch, halves.values.mean(axis=0)
    # These are shares of an eigenvalue. Even in flat space a ball blurs a wave, by O(λ ε²).
    shortfall = _SHORTFALL * _kernel_waste(profile, dim) / cloud.typical_count()
    blur = values * cloud.radius**2 * profile.moment(dim + 3) / profile.moment(dim + 1) / (4 * (dim + 2))
    corrected = values * (1 + shortfall) * (1 + blur)
    wide_blur = stretch**2 * blur * (1 + shortfall + blur)
    wide_corrected = wide_values * (1 + 2 * shortfall / stretch**dim) * (1 + wide_blur)
    # This slope gives a crease's O(ε) bias, and overstates a curvature's O(ε²).
    shape_bias = abs(wide_corrected - corrected) / (stretch - 1)
    # An open edge cuts balls short, which lowers each eigenvalue by a like share.
    edge_bias = max(0, 1 - halves.growth / stretch**dim) / (stretch - 1) * values
    # One difference is too few to show a spread, so all k are pooled.
    scatter = math.sqrt(
        np.mean((np.ptp(halves.values, axis=0) / np.where(wide_values > 0, wide_values, 1)) ** 2)
    )
    # Noise also splits a repeated eigenvalue. It does so alike in both halves, so they cannot show that.
    splitting = shortfall * np.sqrt(np.arange(1, len(values) + 1) / float(cloud.cells().sum()))
    return corrected - values + edge_bias + _MARGIN * (shape_bias + (scatter + splitting) * values)


def _kernel_waste(profile: Profile, dim: int) -> float:
    """How many points weighted by the kernel are worth one unweighted point, in variance."""
    if profile.table is None:  # the built-in kernels are flat enough to share one shortfall
        return 1.0
    shells = np.linspace(0, 1, len(profile.table)) ** (dim - 1)
    return float(
        np.average(profile.table**2, weights=shells) / np.average(profile.table, weights=shells) ** 2
    )


def _warn_of_doubts(spectrum: Spectrum, count: float, seen_dim: float) -> None:
    radius, pieces = f"{spectrum.radius:.4g}", spectrum.n_connected_components
    if spectrum.n_outliers:
        warnings.warn(
            f"Left out {spectrum.n_outliers:,} of {len(spectrum.eigenvectors):,} points as outliers: "
            f"they are isolated at radius {radius}. If they belong to the shape, give a larger radius.",
            stacklevel=3,
        )
    if pieces > 1:
        warnings.warn(
            f"The points form {pieces:,} separate pieces at radius {radius}, so the spectrum is the union of "
            f"theirs and starts with {pieces - 1:,} zero(s). If they are one shape, give a larger radius.",
            DisconnectedGraphWarning,
            stacklevel=3,
        )
    if count < _RELIABLE_COUNT:
        warnings.warn(
            f"A ball of radius {radius} holds only about {count:.0f} points, so the eigenvalues may be "
            "too low by more than their errors. Give a larger radius.",
            stacklevel=3,
        )
    elif abs(seen_dim - spectrum.intrinsic_dim) > 0.75:
        warnings.warn(
            f"Just beyond radius {radius} the points look {seen_dim:.1f}-dimensional, not "
            f"{spectrum.intrinsic_dim}-dimensional, so the eigenvalues may be off by more than their errors. "
            "Check intrinsic_dim, or give more points.",
            stacklevel=3,
        )
