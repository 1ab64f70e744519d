"""Joins new points to a fitted graph of points, and averages values over their neighbours."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .backends import Backend, csr
from .backends.panels import panel_width
from .backends.records import INDICATOR, Array, Csr
from .backends.sparse_rows import SparseRows
from .graph.definition import PointsDefinition
from .graph.rows import Rows, inverse_of
from .graph.soft import Scales, SoftWeights
from .graph.weight_function import WeightFunction
from .inputs import read_new_points, read_new_sparse_points
from .inputs.new_rows import check_new_rows, ranges_of
from .inputs.points import direction_rounding
from .laplacian.operator import product_of
from .near_rows import pull_of
from .neighbors.kd_order import kd_order
from .neighbors.rule import RadiusRule
from .neighbors.search import Search, weigh
from .neighbors.tiles import TileSearch, pair_tiles
from .radius.local import local_radii

_LISTED_EDGES = 1 << 19  # up to which a list of the edges beats tiles, however few the fitted points
_NEAR = 0.25  # of a point's radius over the root of the degree, which on a surface is about the spacing


class Averages(NamedTuple):
    """For each new point, over its fitted neighbours."""

    means: Array  # weighted; zero where there is no neighbour
    degrees: Array
    # The sums of [1, values] over any fitted points that are very near, weighted by `pull_of`.
    near_sums: Array | None
    noise: float = 0.0  # of the means, for values of size 1


@dataclass
class Links:
    """The weights from new points to nodes."""

    n_queries: int
    nodes: Array | None  # whose values `multiply` takes, one after another; None for all
    multiply: Callable[[Array, Array], Array]  # from a panel of those into one of the new points


class Extension:
    """Keeps the search over the fitted points, so that a small call costs no more than its own edges."""

    def __init__(self, backend: Backend, definition: PointsDefinition, mean_degree: float) -> None:
        """The definition's arrays are on the backend's device."""
        self._backend, self._definition, self._mean_degree = backend, definition, mean_degree
        self._searches: dict[type, Search] = {}
        self._rows = Rows(backend, len(definition.points), definition.nodes)
        self._firsts, self._multiplicities = self._rows.firsts, self._rows.multiplicities
        self._scale = product_of(self._multiplicities, definition.density_scale)
        backend.synchronize()  # before a thread on another stream can use them

    @cached_property
    def fitted_ranges(self) -> np.ndarray:
        return ranges_of(self._backend, self._definition.points)

    def average(self, data: Any, embedding: Array) -> Averages:
        """With the graph's own weights. Identical rows have the same coordinates, so their first serves."""
        definition = self._definition

        def values_at(nodes: Array | None) -> Array:
            return self._backend.xp.take(
                embedding, self._firsts if nodes is None else self._firsts[nodes], axis=0
            )

        queries = _Queries(self, definition, data)
        if scales := definition.soft_scales:
            links = queries.soft_links(definition.soft_weights, scales)
        else:
            links = queries.links(definition.weight_function)
        sums = weighted_sums(queries.backend, links, values_at, self._scale)[queries.positions]
        near_sums = None
        if pulls := queries.near_links():
            near_sums = weighted_sums(queries.backend, pulls, values_at, None)[queries.positions]
        noise = sampling_noise(self._mean_degree, len(embedding))
        return Averages(means_of(self._backend, sums), sums[:, 0] * definition.weight_unit, near_sums, noise)

    def interpolate(self, data: Any, columns: Array) -> Averages:
        """With the paper's ψ for weights, and no density correction."""
        definition, backend = self._definition, self._backend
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
        self._near_share = _NEAR**2 / max(extension._mean_degree, 1)
        # Of the fitted points' box, which a radius may far exceed.
        self._squared_extent = points.shape[1] * float(np.mean(np.ptp(extension.fitted_ranges, axis=0) ** 2))
        self._rounding = direction_rounding(dtype) if definition.metric == "cosine" else 0.0
        n_edges = extension._mean_degree * len(points)
        search = definition.open_search(extension._backend, n_edges)
        search = self._search = extension._searches.setdefault(type(search.backend), search)
        backend = self.backend = search.backend
        if definition.metric != "cosine":
            check_new_rows(backend, points, definition.points, extension.fitted_ranges, unit)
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
            return listed(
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
        return listed(backend, soft.weigh(backend, edges, scales, node_scales))

    def near_links(self) -> Links | None:
        """The pulls of the fitted points that are very near, if any is."""
        backend, edges = self.backend, self._edges
        reaches = self._near_share * backend.xp.minimum(self._squared_radii, self._squared_extent)
        reaches = backend.xp.maximum(reaches, self._rounding)
        if edges is None:
            edges = self._search.within(self._points, reaches)
        else:
            edges = csr.select(backend, edges, edges.data <= reaches[csr.rows_of(backend, edges)])
        if not len(edges.data):
            return None
        pulls = pull_of(backend, edges.data, reaches[csr.rows_of(backend, edges)], self._rounding)
        return listed(backend, edges._replace(data=pulls))


def sampling_noise(degree: float, n: int) -> float:
    """Of a mean over the neighbours. It comes from which points those happen to be, so is 0 where all are."""
    return math.sqrt(max(1 / degree - 1 / n, 0))


def listed(backend: Backend, weights: Csr) -> Links:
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
