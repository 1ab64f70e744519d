"""Joins new points to a fitted graph, and averages values over their neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .backends import Backend, csr
from .backends.panels import panel_width
from .backends.records import INDICATOR, Array, Csr
from .backends.sparse_rows import SparseRows
from .graph.definition import GraphDefinition, MatrixDefinition, PointsDefinition
from .graph.precomputed import read_affinities
from .graph.rows import Rows, inverse_of
from .graph.soft import Scales, SoftWeights
from .graph.weight_function import WeightFunction
from .inputs import read_new_points, read_new_sparse_points
from .inputs.points import direction_rounding
from .laplacian.operator import product_of
from .neighbors.kd_order import kd_order
from .neighbors.rule import RadiusRule
from .neighbors.search import Search, weigh
from .neighbors.tiles import TileSearch, pair_tiles
from .radius.local import local_radii

_LISTED_EDGES = 1 << 19  # up to which a list of the edges beats tiles, however few the fitted points


class Averages(NamedTuple):
    """For each new point, over its fitted neighbours."""

    means: Array  # weighted; zero where there is no neighbour
    degrees: Array
    coincident: Array | None  # the input row of a fitted point at the same place, or -1; None if none has one


@dataclass
class Links:
    """The weights from new points to nodes."""

    n_queries: int
    nodes: Array | None  # whose values `multiply` takes, one after another; None for all
    multiply: Callable[[Array, Array], Array]  # from a panel of those into one of the new points


class Extension:
    """Keeps the search over the fitted points, so that a small call costs no more than its own edges."""

    def __init__(self, backend: Backend, definition: GraphDefinition, mean_degree: float) -> None:
        """The definition's arrays are on the backend's device."""
        self._backend, self._definition, self._mean_degree = backend, definition, mean_degree
        self._searches: dict[type, Search] = {}
        if isinstance(definition, PointsDefinition):
            self._rows = Rows(backend, len(definition.points), definition.nodes)
        else:
            self._rows = Rows(backend, definition.n_features)
        self._firsts, self._multiplicities = self._rows.firsts, self._rows.multiplicities
        self._scale = product_of(self._multiplicities, definition.density_scale)
        backend.synchronize()  # before a thread on another stream can use them

    def average(self, data: Any, embedding: Array) -> Averages:
        """With the graph's own weights. Identical rows have the same coordinates, so their first serves."""
        definition = self._definition

        def values_at(nodes: Array | None) -> Array:
            return self._backend.xp.take(
                embedding, self._firsts if nodes is None else self._firsts[nodes], axis=0
            )

        if isinstance(definition, MatrixDefinition):
            backend = self._backend
            sums = weighted_sums(
                backend, _listed(backend, read_affinities(backend, data)), values_at, self._scale
            )
            return Averages(means_of(backend, sums), sums[:, 0], None)
        queries = _Queries(self, definition, data)
        if scales := definition.soft_scales:
            links = queries.soft_links(definition.soft_weights, scales)
        else:
            links = queries.links(definition.weight_function)
        sums = weighted_sums(queries.backend, links, values_at, self._scale)
        sums, coincident = sums[queries.positions], queries.coincident_nodes()
        if coincident is not None:
            coincident = self._backend.xp.where(coincident < 0, -1, self._firsts[coincident])[
                queries.positions
            ]
        return Averages(means_of(self._backend, sums), sums[:, 0] * definition.weight_unit, coincident)

    def interpolate(self, data: Any, columns: Array) -> Averages:
        """With the paper's ψ for weights, and no density correction."""
        definition, backend = self._definition, self._backend
        if not isinstance(definition, PointsDefinition):
            raise ValueError(
                "interpolate needs distances, which affinity='precomputed' lacks. Fit on points."
            )
        means, queries = self._rows.node_means(columns), _Queries(self, definition, data)

        def sums_with(weight_function: WeightFunction) -> Array:
            links = queries.links(weight_function)
            return weighted_sums(
                queries.backend,
                links,
                lambda nodes: means if nodes is None else means[nodes],
                self._multiplicities,
            )

        sums = sums_with(definition.weight_function.tail())
        if backend.summarize(sums[:, 0] <= 0).total:  # ψ is 0 for neighbours on the very edge
            sums = backend.xp.where(sums[:, :1] > 0, sums, sums_with(definition.weight_function))
        sums = sums[queries.positions]
        return Averages(means_of(backend, sums), sums[:, 0], None)


class _Queries:
    """New points in k-d order, with radii by the same rule as the fitted ones."""

    def __init__(self, extension: Extension, definition: PointsDefinition, data: Any) -> None:
        dtype, unit = definition.points.dtype, definition.length_unit
        is_sparse = isinstance(definition.points, SparseRows)
        read = read_new_sparse_points if is_sparse else read_new_points
        points = read(extension._backend, data, definition.metric, dtype, unit)
        self._rounding = direction_rounding(dtype) if definition.metric == "cosine" else 0.0
        n_edges = extension._mean_degree * len(points)
        search = definition.open_search(extension._backend, n_edges)
        search = self._search = extension._searches.setdefault(type(search.backend), search)
        backend = self.backend = search.backend
        order = kd_order(backend, points, search.leaf)
        self._points, self.positions = points[order], inverse_of(backend, order)
        rule = RadiusRule(definition.squared_radius, definition.floor, definition.ceiling)
        self._squared_radii, found = local_radii(search, self._points, rule)
        self._node_radii, self._edges = definition.squared_radii, None
        is_short = n_edges <= max(_LISTED_EDGES, len(search.points))
        if is_short or definition.soft_scales or not isinstance(search, TileSearch):
            self._edges = search.joined(self._points, self._squared_radii, self._node_radii, found)

    def links(self, weight_function: WeightFunction) -> Links:
        backend, search, weighting = self.backend, self._search, weight_function.on(self.backend)
        if self._edges is not None:
            return _listed(
                backend, weigh(backend, self._edges, self._squared_radii, self._node_radii, weighting)
            )
        assert isinstance(search, TileSearch)
        rows = search.row_tiles(self._points, self._squared_radii)
        columns = search.row_tiles(search.points, self._node_radii)
        pairs, _ = pair_tiles(backend, rows, columns, weighting, weighting.kind == INDICATOR)
        return Links(
            rows.n, None, lambda x, out: backend.multiply_tiles(rows, columns, pairs, weighting, None, x, out)
        )

    def soft_links(self, soft: SoftWeights, node_scales: Scales) -> Links:
        backend, edges = self.backend, self._edges
        assert edges is not None
        scales = soft.scales(backend, edges, self._squared_radii)
        return _listed(backend, soft.weigh(backend, edges, scales, node_scales))

    def coincident_nodes(self) -> Array | None:
        backend, xp, edges = self.backend, self.backend.xp, self._edges
        if edges is None:
            edges = self._search.within(self._points, xp.full_like(self._squared_radii, self._rounding))
        if not len(edges.data) or (least := backend.summarize(edges.data).least) > self._rounding:
            return None
        nodes = _first_within(backend, edges, self._rounding)
        if self._rounding and least == 0:  # an exact match comes first
            exact = _first_within(backend, edges, 0.0)
            nodes = xp.where(exact < 0, nodes, exact)
        return nodes


def _first_within(backend: Backend, edges: Csr, squared_distance: float) -> Array:
    """In each row, or -1. Some row has one."""
    xp, near = backend.xp, csr.select(backend, edges, edges.data <= squared_distance)
    firsts = near.indices[xp.minimum(near.indptr[:-1], len(near.indices) - 1)]
    return xp.where(csr.row_lengths(near) > 0, firsts, -1)


def _listed(backend: Backend, weights: Csr) -> Links:
    """Where there are fewer edges than nodes, each edge brings its own copy of the values."""
    if len(weights.data) >= weights.n_columns:
        return Links(weights.n_rows, None, csr.Product(backend, weights))
    own_copies = weights._replace(
        indices=backend.xp.arange(len(weights.data), dtype=np.int32), n_columns=len(weights.data)
    )
    return Links(weights.n_rows, weights.indices, csr.Product(backend, own_copies))


def weighted_sums(
    backend: Backend, links: Links, values_at: Callable[[Array | None], Array], scale: Array | None
) -> Array:
    """K diag(scale) [1, values], in float64."""
    values = values_at(links.nodes)
    scale = scale if scale is None or links.nodes is None else scale[links.nodes]
    count = 1 + values.shape[1]
    width = panel_width(backend, count)
    sums = backend.xp.empty((links.n_queries, count))
    panel, out = (backend.empty((rows, width), np.float64) for rows in (len(values), links.n_queries))
    for first in range(0, count, width):
        last = min(first + width, count)
        panel.fill(1)
        panel[:, first == 0 : last - first] = values[:, max(first - 1, 0) : last - 1]
        if scale is not None:
            panel *= scale[:, None]
        sums[:, first:last] = links.multiply(panel, out)[:, : last - first]
    return sums


def means_of(backend: Backend, sums: Array) -> Array:
    return sums[:, 1:] / backend.xp.where(sums[:, :1] > 0, sums[:, :1], np.inf)
