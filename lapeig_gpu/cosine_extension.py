"""Places new points in a graph of cosines, where each is joined to every fitted point."""

from typing import Any, NoReturn

import numpy as np

from .backends import Backend, csr
from .backends.records import Array
from .backends.sparse_rows import by_column, restricted
from .extension import Averages, Links, means_of, pull_of, weighted_sums
from .graph.definition import CosineDefinition
from .inputs.points import direction_rounding
from .inputs.sparse_points import read_directions
from .neighbors.duplicates import projection

_NEAR = 0.02  # radians, within which a fitted row draws a new one to its own coordinates
_CANDIDATES = 2  # for that, on each side in the order of the keys


class CosineExtension:
    def __init__(self, backend: Backend, definition: CosineDefinition, embedding: Array) -> None:
        """The arrays are on the backend's device."""
        self._backend, self._points = backend, definition.directions
        self._columns, transposed = by_column(backend, definition.features)
        # Each feature's sums over the fitted points are all that a new point needs of them.
        links = Links(transposed.n_rows, None, csr.Product(backend, transposed))
        self._feature_sums = weighted_sums(backend, links, lambda _: embedding, None)
        keys = projection(backend, self._points)
        self._order = backend.stable_argsort(keys).astype(np.int32)
        self._keys = keys[self._order]
        backend.synchronize()  # before a thread on another stream can use them

    def average(self, data: Any, embedding: Array) -> Averages:
        backend, xp, queries = self._backend, self._backend.xp, read_directions(self._backend, data)
        weights = restricted(backend, queries.matrix, self._columns)
        links = Links(len(queries), None, csr.Product(backend, weights))
        sums = weighted_sums(backend, links, lambda _: self._feature_sums, None)[:, 1:]
        # A fitted row of nearly the same direction has nearly the same key, so it is near this one's place.
        after, near_sums = xp.searchsorted(self._keys, projection(backend, queries)), xp.zeros_like(sums)
        for offset in range(-_CANDIDATES, _CANDIDATES):
            places = xp.clip(after + offset, 0, len(self._keys) - 1)
            partners = self._order[places]
            gaps = queries.squared_gaps(self._points, partners)
            pulls = pull_of(backend, gaps, _NEAR**2, direction_rounding(queries.dtype)) * (
                places == after + offset
            )
            near_sums[:, 0] += pulls
            near_sums[:, 1:] += pulls[:, None] * embedding[partners]
        return Averages(means_of(backend, sums), sums[:, 0], near_sums)

    def interpolate(self, data: Any, columns: Array) -> NoReturn:
        raise ValueError(
            "interpolate needs a radius, which affinity='cosine' lacks. Fit with metric='cosine'."
        )
