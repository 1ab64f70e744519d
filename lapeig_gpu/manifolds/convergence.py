"""How fast a graph's eigenvalues and eigenspaces approach a shape's, at the paper's radius."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from ..backends.records import Array
from ..inputs import to_host
from ..pipeline import laplacian_eigenmaps
from ..progress import Listener
from ..radius.automatic import paper_radius
from .catalogue import find_shape
from .shape import LAPLACIANS, Shape
from .trials import run_trials

QUANTITIES = ("eigenvalue", "eigenspace")


@dataclass(frozen=True, eq=False)
class Rate:
    """One error, and the slope of its logarithm against log ε. The paper proves a slope of 1."""

    laplacian: str
    quantity: str
    errors: np.ndarray  # [size][seed]
    slope: float  # the mean of each seed's least-squares slope
    spread: float  # their standard deviation, or NaN for one seed


@dataclass(frozen=True, eq=False)
class Convergence:
    """What `study_convergence` returns: a `Rate` for each Laplacian and quantity."""

    sizes: np.ndarray
    radii: np.ndarray
    rates: tuple[Rate, ...]


def study_convergence(
    shape: str | Shape,
    sizes: Sequence[int] = (4000, 16000, 64000),
    *,
    seeds: int = 5,
    k: int = 10,
    kernel: str | Callable[[Any], Any] = "indicator",
    device: str = "auto",
    verbose: bool | Listener = False,
) -> Convergence:
    """The largest relative error of λ_1..λ_k, and the largest `eigenspace_error` among them."""
    manifold, sizes = find_shape(shape), sorted(set(sizes))
    if len(sizes) < 2:
        raise ValueError(f"A slope needs two different sizes or more, not {sizes}.")
    spaces = manifold.eigenspaces(k)

    def measure(points: Array) -> list[tuple[float, float]]:
        return [_errors(manifold, points, k, spaces, each, kernel, device) for each in LAPLACIANS]

    errors = run_trials(manifold, sizes, seeds, device, verbose, measure)
    radii = np.array([paper_radius(n, manifold.dim) for n in sizes])
    rates = (
        _fit_rate(laplacian, quantity, radii, errors[:, :, i, j])
        for j, quantity in enumerate(QUANTITIES)
        for i, laplacian in enumerate(LAPLACIANS)
    )
    return Convergence(np.array(sizes), radii, tuple(rates))


def eigenspace_error(functions: Array, vectors: Array, weights: Array) -> float:
    """The largest share of its weighted mean square that a combination of `functions` loses when it is
    projected on the span of `vectors`. Theorems 3.18 and 3.28 bound this.
    """
    weighted = functions.T * weights
    own, mixed, other = map(
        to_host, (weighted @ functions, weighted @ vectors, (vectors.T * weights) @ vectors)
    )
    retained = scipy.linalg.eigh(mixed @ np.linalg.solve(other, mixed.T), own, eigvals_only=True)
    return float(1 - retained[0])


def _errors(
    shape: Shape, points: Array, k: int, spaces: list[slice], laplacian: str, kernel: Any, device: str
) -> tuple[float, float]:
    count = spaces[-1].stop
    fit = laplacian_eigenmaps(
        points,
        count,
        radius="paper",
        intrinsic_dim=shape.dim,
        kernel=kernel,
        laplacian=laplacian,
        device=device,
    )
    assert fit.manifold_eigenvalues is not None
    value_error = abs(fit.manifold_eigenvalues[:k] / shape.eigenvalues(k, laplacian) - 1).max()
    functions = shape.eigenfunctions(points, count, laplacian)
    weights = fit.degrees if laplacian == "normalized" else 1
    return value_error, max(
        eigenspace_error(functions[:, each], fit.embedding[:, each], weights) for each in spaces
    )


def _fit_rate(laplacian: str, quantity: str, radii: np.ndarray, errors: np.ndarray) -> Rate:
    slopes = np.polyfit(np.log(radii), np.log(errors), 1)[0]
    spread = float(slopes.std(ddof=1)) if len(slopes) > 1 else math.nan
    return Rate(laplacian, quantity, errors, float(slopes.mean()), spread)
