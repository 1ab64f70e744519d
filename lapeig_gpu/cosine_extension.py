"""Places new points in a graph of cosines, where each is joined to every fitted point."""

from typing import Any, NoReturn

from .backends import Backend, csr
from .backends.records import Array
from .backends.sparse_rows import by_column, restricted
from .extension import Averages, Links, means_of, weighted_sums
from .graph.definition import CosineDefinition
from .inputs.points import direction_rounding
from .inputs.sparse_points import read_directions
from .near_rows import RowsByKey, pull_of
from .neighbors.duplicates import projection

_NEAR = 0.02  # radians, within which a fitted row draws a new one to its own coordinates


class CosineExtension:
    def __init__(self, backend: Backend, definition: CosineDefinition, embedding: Array) -> None:
        """The arrays are on the backend's device."""
        self._backend, self._points = backend, definition.directions
        self._columns, transposed = by_column(backend, definition.features)
        # Each feature's sums over the fitted points are all that a new point needs of them.
        links = Links(transposed.n_rows, None, csr.Product(backend, transposed))
        self._feature_sums = weighted_sums(backend, links, lambda _: embedding, None)
        self._rows = RowsByKey(backend, projection(backend, self._points))
        backend.synchronize()  # before a thread on another stream can use them

    def average(self, data: Any, embedding: Array) -> Averages:
        backend, queries = self._backend, read_directions(self._backend, data)
        weights = restricted(backend, queries.matrix, self._columns)
        links = Links(len(queries), None, csr.Product(backend, weights))
        sums = weighted_sums(backend, links, lambda _: self._feature_sums, None)[:, 1:]

        def pulls_of(partners: Array) -> Array:
            gaps = queries.squared_gaps(self._points, partners)
            return pull_of(backend, gaps, _NEAR**2, direction_rounding(queries.dtype))

        near_sums = self._rows.near_sums(projection(backend, queries), pulls_of, embedding)
        return Averages(means_of(backend, sums), sums[:, 0], near_sums)

    def interpolate(self, data: Any, columns: Array) -> NoReturn:
        raise ValueError(
            "interpolate needs a radius, which affinity='cosine' lacks. Fit with metric='cosine'."
        )
