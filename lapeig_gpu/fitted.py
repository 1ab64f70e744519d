"""What a result keeps of its graph, to rebuild it and to join new points to it.

These records are pickled with a result, so their fields are a stored format.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .backends import Backend, csr
from .backends.blocks import padded_block
from .backends.records import Array, Csr
from .graph.building import weighted_edges
from .graph.from_points import inverse_of
from .graph.precomputed import read_affinities
from .graph.weight_function import WeightFunction
from .inputs import read_new_points
from .laplacian.operator import rescale
from .neighbors.choosing import SEARCHES, is_small
from .neighbors.kd_order import kd_order
from .neighbors.search import Search
from .radius.local import RadiusRule, local_radii

_USUAL_DEGREE = 40


class Averages(NamedTuple):
    """For each new point, over its fitted neighbours."""

    means: Array  # weighted; zero where there is no neighbour
    degrees: Array
    coincident: Array  # the input row of a fitted point at the same place, or -1


@dataclass(frozen=True)
class FittedGraph(ABC):
    """Its methods want its arrays, and the data, on the backend's device."""

    normalized: bool
    scale: Array | None  # degree ** -alpha
    weight_unit: float

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @abstractmethod
    def affinities(self, backend: Backend) -> Any:
        """K in input order, as the device's own sparse matrix."""

    @abstractmethod
    def average(self, backend: Backend, data: Any, values: Array) -> Averages:
        """With the graph's own weights. `values` has a row for each input row."""

    def _scaled(self, backend: Backend, weights: Csr) -> Csr:
        weights = weights if self.scale is None else rescale(backend, weights, self.scale)
        weights.data[:] *= self.weight_unit
        return weights


def _with_ones(backend: Backend, values: Array, scale: Array | None) -> Array:
    block = padded_block(
        backend, backend.xp.hstack([backend.xp.ones((len(values), 1), values.dtype), values])
    )
    if scale is not None:
        block *= scale[:, None]
    return block


def _means(backend: Backend, sums: Array, count: int) -> Array:
    return sums[:, 1 : count + 1] / backend.xp.where(sums[:, :1] > 0, sums[:, :1], np.inf)


@dataclass(frozen=True)
class FittedMatrix(FittedGraph):
    indptr: Array
    indices: Array
    data: Array

    @property
    def n_features(self) -> int:
        return len(self.indptr) - 1

    def affinities(self, backend: Backend) -> Any:
        n = self.n_features
        weights = Csr(self.indptr.copy(), self.indices.copy(), self.data.copy(), n, n)
        return csr.to_library(backend, self._scaled(backend, weights))

    def average(self, backend: Backend, data: Any, values: Array) -> Averages:
        weights, block = read_affinities(backend, data), _with_ones(backend, values, self.scale)
        sums = csr.multiply(
            backend, weights, block, backend.empty_block(weights.n_rows, block.shape[1], np.float64)
        )
        return Averages(_means(backend, sums, values.shape[1]), sums[:, 0], backend.xp.full(len(sums), -1))


@dataclass(frozen=True)
class FittedPoints(FittedGraph):
    """Arrays are in k-d order. Radii are squared, and lengths are in `length_unit`."""

    points: Array
    order: Array
    radii: Array
    distinct: Array | None
    radius: float
    floor: int
    ceiling: int
    length_unit: float
    metric: str
    search: str
    kernel_kind: int
    kernel_table: np.ndarray | None
    kernel_support: float

    @property
    def n_features(self) -> int:
        return self.points.shape[1]

    @property
    def _weight_function(self) -> WeightFunction:
        return WeightFunction(self.kernel_kind, self.kernel_table, self.kernel_support)

    def _open(self, backend: Backend, n_queries: int) -> Search:
        is_plain = self.search != "tiles" and is_small(len(self.points), _USUAL_DEGREE * n_queries)
        return SEARCHES[self.search](backend if is_plain else backend.with_tiles(), self.points)

    def ordered_affinities(self, backend: Backend) -> Csr:
        """K in k-d order."""
        search = self._open(backend, len(self.points))
        return self._scaled(backend, weighted_edges(search, self.radii, self._weight_function))

    def affinities(self, backend: Backend) -> Any:
        weights = self.ordered_affinities(backend)
        backend.require(16 * len(weights.data), "The affinity matrix in input order")
        weights = weights._replace(indices=self.order[weights.indices])
        matrix = csr.to_library(backend, weights)[inverse_of(backend, self.order)]
        matrix.sort_indices()
        return matrix

    def average(self, backend: Backend, data: Any, values: Array, interpolating: bool = False) -> Averages:
        """`interpolating` takes the paper's ψ for the weights instead, with no density correction."""
        xp, queries = backend.xp, self._read(backend, data)
        search = self._open(backend, len(queries))
        backend = search.backend
        order = kd_order(backend, queries, search.leaf)
        queries = queries[order]
        rule = RadiusRule(self.radius, self.floor, self.ceiling)
        among = search if self.distinct is None else type(search)(backend, self.distinct)
        radii, found = local_radii(among, queries, rule)
        links = search.link(queries, radii, self.radii, found if among is search else None)

        block = _with_ones(backend, values[self.order], None if interpolating else self.scale)
        sums = links.sums(
            (self._weight_function.tail() if interpolating else self._weight_function).on(backend), block
        )
        if interpolating and not (sums[:, 0] > 0).all():  # ψ is 0 for neighbours on the very edge
            sums = xp.where(sums[:, :1] > 0, sums, links.sums(self._weight_function.on(backend), block))
        coincident, back = links.coincident(), inverse_of(backend, order)
        sums, coincident = sums[back], xp.where(coincident < 0, -1, self.order[coincident])[back]
        return Averages(_means(backend, sums, values.shape[1]), sums[:, 0] * self.weight_unit, coincident)

    def _read(self, backend: Backend, data: Any) -> Array:
        return read_new_points(backend, data, self.metric, self.points.dtype, self.length_unit)
