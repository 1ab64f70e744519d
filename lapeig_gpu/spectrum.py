"""Laplace-Beltrami eigenvalues of a point cloud, each with an estimate of its error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .backends.layouts import Array
from .pipeline import laplacian_eigenmaps
from .profile import Profile
from .progress import Listener


@dataclass(frozen=True, eq=False)
class Spectrum:
    """What `laplace_beltrami` returns."""

    eigenvalues: np.ndarray
    errors: np.ndarray
    eigenvectors: Array = field(repr=False)
    intrinsic_dim: int
    volume: float
    radius: float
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
    """The first k eigenvalues, after the constant's zero, of the manifold that the rows of X lie on."""
    shared: dict[str, Any] = {
        "kernel": kernel,
        "device": device,
        "random_state": random_state,
        "verbose": verbose,
    }
    plain = laplacian_eigenmaps(X, 1, radius=radius, intrinsic_dim=intrinsic_dim, **shared)
    assert plain.radius is not None and plain.intrinsic_dim is not None
    width, dim = plain.radius, plain.intrinsic_dim
    fit, wide = (
        laplacian_eigenmaps(X, k, radius=each, intrinsic_dim=dim, alpha=1, **shared)
        for each in (width, 2 * width)
    )
    values, wide_values = fit.manifold_eigenvalues, wide.manifold_eigenvalues
    assert values is not None and wide_values is not None
    ball = math.exp(Profile.of(kernel).log_sigma_tilde(dim)) * width**dim
    return Spectrum(
        values,
        abs(wide_values - values),
        fit.embedding,
        dim,
        ball * float((1 / plain.degrees).sum()),
        width,
        fit.n_edges,
        fit.n_connected_components,
        fit.n_iter,
        fit.residuals,
        fit.search,
        fit.device,
    )
