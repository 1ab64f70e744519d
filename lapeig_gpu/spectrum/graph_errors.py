"""The known biases of a graph's eigenvalues, and an estimate of the error that remains."""

from typing import NamedTuple

import numpy as np

from ..graph.weight_function import WeightFunction
from .cloud import Cloud

_SHORTFALL = 2.5  # a ball of q random points lowers each eigenvalue by about 2.5 / q, in any dimension
# The parts' margins. docs/spectra.md says on which shapes they were chosen.
_OWN_SLOPE, _POOLED_SLOPE, _OPEN_EDGE, _FOLD, _SCATTER, _PEAKED = 0.6, 1.2, 1.4, 0.35, 0.4, 0.4


class Halves(NamedTuple):
    """Two random halves of the points, fitted at `stretch` times the radius."""

    stretch: float
    values: np.ndarray  # a row for each
    growth: float  # the neighbours that a point has at this radius, over those at the cloud's


def unbiased(
    values: np.ndarray, weight_function: WeightFunction, dim: int, radius: float, count: float
) -> np.ndarray:
    """Takes out the two biases of known size, for balls of `count` points."""
    values = values * (1 + _shortfall(weight_function, dim, count))
    # Even in flat space a ball blurs a wave, by a share of O(λ ε²).
    blur = radius**2 * weight_function.moment(dim + 3) / weight_function.moment(dim + 1) / (4 * (dim + 2))
    return values * (1 + blur * values * (1 + blur * values))


def graph_errors(
    cloud: Cloud, weight_function: WeightFunction, values: np.ndarray, halves: Halves
) -> np.ndarray:
    """Of the unbiased values: the shape's own bias and the noise, which the halves measure."""
    dim, stretch, count, wide_values = (
        cloud.dim,
        halves.stretch,
        cloud.typical_count(),
        halves.values.mean(axis=0),
    )
    corrected = unbiased(values, weight_function, dim, cloud.radius, count)
    wide = unbiased(wide_values, weight_function, dim, stretch * cloud.radius, count * stretch**dim / 2)
    # The rest are shares of an eigenvalue. This slope gives a crease's O(ε) bias, and overstates a
    # curvature's O(ε²). One slope can vanish by chance, so all k are pooled too.
    slopes = _shares(wide - corrected, corrected) / (stretch - 1)
    squares = (_OWN_SLOPE * slopes) ** 2 + _POOLED_SLOPE**2 * np.mean(slopes**2)
    # Wider balls lack neighbours at an open edge, and have too many at a fold or a thin wall.
    lack = 1 - halves.growth / stretch**dim
    squares += ((_OPEN_EDGE if lack > 0 else _FOLD) * lack) ** 2
    squares += _SCATTER**2 * np.mean(_shares(np.ptp(halves.values, axis=0), wide_values) ** 2)
    # Noise also splits a repeated eigenvalue. It does so alike in both halves, so they cannot show that.
    squares += _shortfall(weight_function, dim, count) ** 2 * np.arange(1, len(values) + 1) / cloud.balls()
    # The shortfall's law was measured on flat kernels, and holds only roughly for a peaked one.
    squares += (_PEAKED * _SHORTFALL * (_kernel_waste(weight_function, dim) - 1) / count) ** 2
    return np.where(values > 0, np.sqrt(squares) * corrected, wide)


def _shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return np.divide(parts, wholes, out=np.zeros(len(parts)), where=wholes > 0)


def _shortfall(weight_function: WeightFunction, dim: int, count: float) -> float:
    return _SHORTFALL * _kernel_waste(weight_function, dim) / count


def _kernel_waste(weight_function: WeightFunction, dim: int) -> float:
    """How many points weighted by the kernel are worth one unweighted point, in variance."""
    if weight_function.table is None:  # the built-in kernels are flat enough to share one shortfall
        return 1.0
    shells = np.linspace(0, 1, len(weight_function.table)) ** (dim - 1)
    mean, mean_square = (np.average(weight_function.table**power, weights=shells) for power in (1, 2))
    return float(mean_square / mean**2) / weight_function.support**dim
