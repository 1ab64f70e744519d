"""The Rayleigh-Ritz step: the best vectors in the span of a basis."""

from typing import NamedTuple

import numpy as np

from ..backends.records import Array
from ..backends.subspace import Projection


class RitzPairs(NamedTuple):
    values: np.ndarray
    coefficients: Array
    biases: np.ndarray  # the part of each value that is the ridge's


def rayleigh_ritz(projection: Projection, count: int, ridge: float) -> RitzPairs:
    """The lowest `count` pairs, in a basis whose first `count` are independent.

    The rest may be dependent, or zero. So each gets `ridge` more mass, and enough stiffness with it that a
    combination which cancels to nothing has a high value and is never chosen. The first `count` are left
    as they are, so no Ritz value rises.
    """
    backend, masses, stiffness = projection
    xp, squared_lengths = backend.xp, backend.to_host(masses.diagonal())
    is_used = squared_lengths > 1e-290
    scale = np.where(is_used, squared_lengths, np.inf) ** -0.5
    quotients = abs(backend.to_host(stiffness.diagonal())) * scale**2
    penalties = np.where(is_used, quotients, 4 * quotients.max()) + 4 * quotients[:count].max()
    ridges = np.where(np.arange(len(scale)) < count, 0, np.where(is_used, ridge, 1))

    column_scale = backend.to_device(scale)
    outer_scale = column_scale[:, None] * column_scale
    masses, stiffness = masses * outer_scale, stiffness * outer_scale
    while (whitening := backend.inverse_cholesky(masses + xp.diag(backend.to_device(ridges)))) is None:
        if ridges.min() > 1:
            raise FloatingPointError("The eigensolver's vectors are not finite.")
        ridges = np.maximum(10 * ridges, ridge)  # rounding outweighed them
    added = backend.to_device(ridges * penalties)
    values, vectors = xp.linalg.eigh(whitening @ (stiffness + xp.diag(added)) @ whitening.T)
    vectors = whitening.T @ vectors[:, :count]
    biases = backend.to_host(added @ (vectors * vectors))
    return RitzPairs(backend.to_host(values)[:count], column_scale[:, None] * vectors, biases)
