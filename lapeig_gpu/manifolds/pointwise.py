"""Proposition G.1: on the square's boundary the spectrum converges, but L f does not approach Δ f."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.weight_function import WeightFunction
from ..pipeline import laplacian_eigenmaps
from .curves import Square

_REACH = 50  # grid points on each side within a ball


@dataclass(frozen=True, eq=False)
class Pointwise:
    """For each radius, norms of L_ε F - σ Δ F / 2, and the largest relative error of λ_1..λ_k."""

    radii: np.ndarray
    l1_errors: np.ndarray
    l2_errors: np.ndarray
    eigenvalue_errors: np.ndarray
    l1_limit: float


def study_pointwise(
    radii: Sequence[float] = (0.08, 0.04, 0.02, 0.01, 0.005),
    *,
    phase: float = 0.0,
    k: int = 10,
    device: str = "auto",
) -> Pointwise:
    """For F = sin(θ - phase). Evenly spaced points make the graph's L a quadrature of the paper's L_ε.

    Each radius moves slightly, to fall midway between two of them.
    """
    if not len(radii) or not all(0 < radius < 1 for radius in radii):
        raise ValueError(f"radii must lie between 0 and 1, the square's side, not {list(radii)}.")
    used, l1_errors, l2_errors, value_errors = np.array(
        [_measure(each, phase, k, device) for each in radii]
    ).T
    limit = math.tau * (abs(math.sin(phase)) + abs(math.cos(phase))) / 3
    return Pointwise(used, l1_errors, l2_errors, value_errors, limit)


def _measure(rough_radius: float, phase: float, k: int, device: str) -> tuple[float, float, float, float]:
    square, per_side = Square(), round((_REACH + 0.5) / rough_radius)
    radius, shares = (_REACH + 0.5) / per_side, (np.arange(4 * per_side) + 0.5) / (4 * per_side)
    fit = laplacian_eigenmaps(
        square.place(np, shares), k, radius=radius, intrinsic_dim=1, laplacian="unnormalized", device=device
    )
    assert fit.manifold_eigenvalues is not None
    wave, sigma = np.sin(math.tau * shares - phase), math.exp(WeightFunction.of("indicator").log_sigma(1))
    applied = (fit.degrees * wave - fit.affinity_matrix() @ wave) / (per_side * radius**3)
    gaps = abs(applied - sigma / 2 * square.eigenvalues(1)[0] * wave)
    value_error = abs(fit.manifold_eigenvalues / square.eigenvalues(k, "unnormalized") - 1).max()
    return radius, gaps.sum() / per_side, math.sqrt(gaps @ gaps / per_side), value_error
