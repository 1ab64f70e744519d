"""Laplace-Beltrami eigenvalues of a point cloud, each with an estimate of its error."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..backends import cuda_index_of, select_backend
from ..backends.records import Array
from ..errors import INPUT, DisconnectedGraphWarning, Message, Option
from ..graph.weight_function import WeightFunction
from ..inputs import check_shape, home_of, move, to_numeric
from ..options import Options, check_count
from ..pipeline import laplacian_eigenmaps
from ..progress import Listener
from ..result import Eigenmap
from .cloud import Cloud
from .error_estimate import Halves, estimate_errors

_TOL = 1e-5  # far below any error that a sample allows
_RELIABLE_COUNT = 10  # with fewer points in a ball, the shortfall outgrows that law
_SHORT_CUT = 2  # a wider ball that raises an eigenvalue by this factor has reached another sheet
_SATURATED = 0.9  # a graph's eigenvalues level off at 1, whatever the manifold's do
_LEAST_BALLS = 3  # a component of less volume has no shape at this radius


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
    check_count("k", k)
    if isinstance(radius, int | float) and radius <= 0:
        raise ValueError(
            Message(Option("radius"), f" must be 'auto', 'paper' or a positive number, not {radius!r}.")
        )
    given: dict[str, Any] = {
        "radius": radius,
        "intrinsic_dim": intrinsic_dim,
        "kernel": kernel,
        "device": device,
        "random_state": random_state,
        "verbose": verbose,
    }
    defaults: dict[str, Any] = laplacian_eigenmaps.__kwdefaults__ or {}
    options = Options(k, **defaults | given)
    options = replace(options, alpha=1, tol=_TOL, random_state=options.draw_seed())
    home = home_of(X)
    data = to_numeric(X, home)
    check_shape(data.shape, least_rows=1)
    backend = select_backend(device, cuda_index_of(X))
    with backend.activate():
        whole = Cloud(backend, move(data, home, backend), options)
        options = replace(options, intrinsic_dim=whole.dim, device=backend.name)
        cloud = Cloud(backend, whole.points(), options) if whole.even_out(k) else whole
        options = replace(options, radius=cloud.radius)
        fit, values = _fit_without_specks(cloud, options)
        halves = _fit_halves(cloud, options, fit, values)
        rows = cloud.for_input_rows(fit.embedding, backend.xp.zeros(len(fit.embedding), bool))
        vectors, outliers = rows if cloud is whole else whole.for_input_rows(*rows)
        spectrum = Spectrum(
            eigenvalues=values,
            errors=estimate_errors(cloud, WeightFunction.of(kernel), values, halves),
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


def _fit(points: Array, options: Options) -> tuple[Eigenmap, np.ndarray]:
    with warnings.catch_warnings(action="ignore", category=DisconnectedGraphWarning):
        fit = laplacian_eigenmaps(points, **vars(options))
    if fit.manifold_eigenvalues is None:
        raise ValueError(
            Message(
                f"At radius {fit.radius:.4g} the eigenvalues are beyond float64. Change the units of ",
                INPUT,
                ".",
            )
        )
    return fit, fit.manifold_eigenvalues


def _fit_without_specks(cloud: Cloud, options: Options) -> tuple[Eigenmap, np.ndarray]:
    fit, values = _fit(cloud.points(), options)
    if fit.n_connected_components > 1:
        labels, cells = map(cloud.backend.to_host, (fit.component_labels, cloud.cells()))
        is_speck = np.bincount(labels, cells) < _LEAST_BALLS  # CuPy's would add in any order
        if is_speck.any():
            cloud.leave_out(cloud.backend.xp.asarray(is_speck[labels]))
            fit, values = _fit(cloud.points(), options)
    if (resolved := int(np.sum(fit.eigenvalues < _SATURATED))) < len(values):
        raise ValueError(
            f"Radius {cloud.radius:.4g} is so wide for this shape that it resolves only {resolved} of the "
            f"{len(values)} eigenvalues. Ask for fewer, or give more points or a smaller radius."
        )
    return fit, values


def _fit_halves(cloud: Cloud, options: Options, fit: Eigenmap, values: np.ndarray) -> Halves:
    for stretch in (2, math.sqrt(2)):
        wide, rows, pairs = replace(options, radius=stretch * cloud.radius), [], 0
        for points in cloud.halves():
            half, half_values = _fit(points, wide)
            rows.append(half_values)
            pairs += half.n_edges - len(points)
        if (np.mean(rows, axis=0) <= _SHORT_CUT * values)[values > 0].all():
            break
    return Halves(stretch, np.array(rows), 2 * pairs / (fit.n_edges - len(fit.embedding)))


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
            Message(
                f"Just beyond radius {radius} the points look {seen_dim:.1f}-dimensional, not "
                f"{spectrum.intrinsic_dim}-dimensional, so the eigenvalues may be off by more than their "
                "errors. Check ",
                Option("intrinsic_dim"),
                ", or give more points.",
            ),
            stacklevel=3,
        )
