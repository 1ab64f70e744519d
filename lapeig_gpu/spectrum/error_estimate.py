"""Estimates how far each eigenvalue of a sample is from the manifold's."""

import math
from typing import NamedTuple

import numpy as np

from ..graph.weight_function import WeightFunction
from .cloud import Cloud

_SHORTFALL = 2.5  # a ball of q random points lowers each eigenvalue by about 2.5 / q, in any dimension
_MARGIN = 1.5  # on the parts of the error that are themselves noisy


class Halves(NamedTuple):
    """Two random halves of the points, fitted at `stretch` times the radius."""

    stretch: float
    values: np.ndarray  # a row for each
    growth: float  # the neighbours that a point has at this radius, over those at the cloud's


def estimate_errors(
    cloud: Cloud, weight_function: WeightFunction, values: np.ndarray, halves: Halves
) -> np.ndarray:
    """Two biases of known size, plus the shape's own bias and the noise, which the halves measure."""
    dim, stretch, wide_values = cloud.dim, halves.stretch, halves.values.mean(axis=0)
    # These are shares of an eigenvalue. Even in flat space a ball blurs a wave, by O(λ ε²).
    shortfall = _SHORTFALL * _kernel_waste(weight_function, dim) / cloud.typical_count()
    blur = (
        values
        * cloud.radius**2
        * weight_function.moment(dim + 3)
        / weight_function.moment(dim + 1)
        / (4 * (dim + 2))
    )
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


def _kernel_waste(weight_function: WeightFunction, dim: int) -> float:
    """How many points weighted by the kernel are worth one unweighted point, in variance."""
    if weight_function.table is None:  # the built-in kernels are flat enough to share one shortfall
        return 1.0
    shells = np.linspace(0, 1, len(weight_function.table)) ** (dim - 1)
    mean, mean_square = (np.average(weight_function.table**power, weights=shells) for power in (1, 2))
    return float(mean_square / mean**2) / weight_function.support**dim
