"""From the quadratic correction to the surface's eigenvalues and their error bars."""

from typing import NamedTuple

import numpy as np

from .correction import Correction

# The linear elements' error and its uncertainty, as multiples of the correction. It finds nearly all of the
# error where eigenfunctions are smooth, and less at singular vertices. `benchmarks.meshes bars` checks these.
_SMOOTH_SHARE, _SINGULAR_SHARE = 1.025, 0.8
_SMOOTH_MARGIN, _SINGULAR_MARGIN = 0.04, 0.2
_ROUGH_MARGIN = 0.18  # for many slight saddles, as on a noisy scan
_CROWDED_MARGIN, _USUAL_CROWDING = 3.5, 0.03  # for more crowded saddles than an uneven scan has
_UNSOLVED_MARGIN = 0.2  # of a bound that is pessimistic
_COARSE_MARGIN = 2.0  # for terms of second order, where the mesh may not grow enough to meet the goal

_CROWDED_SHARE = 0.5  # of the goal, that the margin for crowded saddles may take


class Extrapolation(NamedTuple):
    values: np.ndarray  # at infinite resolution
    errors: np.ndarray
    coarseness: np.ndarray  # the relative error of the linear elements, which must meet the goal


def extrapolate(correction: Correction, goal: float) -> Extrapolation:
    quotients, drops, singular, crowded, unsolved, _ = correction
    scales = np.where(quotients > 0, quotients, 1)
    falls = drops * (_SMOOTH_SHARE + _SINGULAR_SHARE * singular) / scales
    # The divisor gives 1 - falls up to third order, and a positive value however coarse the mesh is.
    values = quotients / (1 + falls + falls**2)
    margins = _SMOOTH_MARGIN + _SINGULAR_MARGIN * singular + _ROUGH_MARGIN * np.sqrt(singular)
    errors = drops * margins + _UNSOLVED_MARGIN * unsolved
    from_crowding = drops * _CROWDED_MARGIN * np.maximum(crowded - _USUAL_CROWDING, 0)
    second_order = drops * _COARSE_MARGIN * np.maximum(falls - goal, 0)
    coarseness = np.maximum(falls + errors / scales, from_crowding / scales / _CROWDED_SHARE)
    return Extrapolation(values, errors + from_crowding + second_order, coarseness)
