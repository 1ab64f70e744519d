"""Draws a new point towards the fitted points that are very near it, which makes `transform` continuous."""

from collections.abc import Callable

import numpy as np

from .backends import Backend
from .backends.records import Array

COINCIDENT = 2.0**200  # a pull that rounds all else away, and whose products are exact
_CANDIDATES = 2  # on each side, in the order of the keys


def pull_of(
    backend: Backend, squared_distances: Array, squared_reaches: Array | float, rounding: float
) -> Array:
    """The weight of a fitted point's own values, against 1 for the Nyström extension's.

    It is 0 from the reach on and grows without bound towards the point, so a new point that approaches a
    fitted one approaches its values. Within the squared distance `rounding` the two coincide, and an exact
    match comes first.
    """
    xp, distances = backend.xp, squared_distances.astype(np.float64)
    shares = xp.clip(distances / xp.maximum(squared_reaches, distances + 1e-300), 1 / COINCIDENT, 1)
    return xp.where(distances > rounding, 1 / shares - 1, xp.where(distances > 0, COINCIDENT, COINCIDENT**2))


class RowsByKey:
    """For graphs with no search. Rows that are nearly the same have nearly the same projection, or key."""

    def __init__(self, backend: Backend, keys: Array) -> None:
        self._xp, self._order = backend.xp, backend.stable_argsort(keys).astype(np.int32)
        self._keys = keys[self._order]

    def near_sums(self, keys: Array, pulls_of: Callable[[Array], Array], embedding: Array) -> Array:
        """See `Averages`. `pulls_of` takes a fitted row for each new one."""
        xp, sums = self._xp, self._xp.zeros((len(keys), 1 + embedding.shape[1]))
        after = xp.searchsorted(self._keys, keys)
        for offset in range(-_CANDIDATES, _CANDIDATES):
            places = xp.clip(after + offset, 0, len(self._keys) - 1)
            partners = self._order[places]
            pulls = pulls_of(partners) * (places == after + offset)
            sums[:, 0] += pulls
            sums[:, 1:] += pulls[:, None] * embedding[partners]
        return sums
