"""From the input's points to a graph's nodes: distinct, in k-d order, and ready to search."""

from typing import Any, NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.records import Array
from ..backends.sparse_rows import SparseRows
from ..distributed.partition import Partition
from ..errors import INPUT, Message, Option
from ..inputs import read_points, read_sparse_points, stays_sparse, working_unit
from ..neighbors.choosing import Index, choose_index, is_small
from ..neighbors.duplicates import Locations, find_locations, find_sparse_locations
from ..neighbors.search import Search
from ..neighbors.sparse import SparseSearch
from ..options import GraphOptions
from .rows import Rows, inverse_of


class Nodes(NamedTuple):
    search: Search
    rows: Rows
    multiplicities: Array | None  # in float64, unless all are 1
    by_rank: Array  # the nodes in an order that ignores the order of the rows, and their units
    unit: float  # the input's length of 1 in the search's points

    def subset(self, kept: Array, options: GraphOptions) -> "Nodes":
        """Some nodes as a cloud of their own, whose rows are those nodes in their present order."""
        backend = self.search.backend
        chosen = backend.xp.flatnonzero(kept)
        locations = Locations(backend.xp.argsort(self.rows.ranks[chosen]).astype(np.int32), None, None)
        return _index(backend, self.search.points[chosen], locations, options, self.unit)


def squared(length: float, points: Array) -> float:
    """Rounded to the points' precision, as every edge test sees it."""
    return float(points.dtype.type(min(length, 1e18) ** 2))


def find_nodes(backend: Backend, data: Any, options: GraphOptions, drops_strays: bool = False) -> Nodes:
    """`data` is on the backend's device. `drops_strays` is as in `read_points`, and needs dense points."""
    n, dim = data.shape
    if options.intrinsic_dim != "auto" and int(options.intrinsic_dim) > dim:
        given = Option("intrinsic_dim", options.intrinsic_dim)
        raise ValueError(Message(given, f" must be at most {dim}, the number of columns of ", INPUT, "."))
    if options.search == "auto" and not drops_strays and stays_sparse(data):
        return _sparse_nodes(backend, data, options)
    points, magnitude = read_points(_for_rows(backend, n), data, options.metric, drops_strays)
    unit = working_unit(magnitude)
    return nodes_of_points(backend, points if unit == 1 else points / unit, options, unit)


def nodes_of_points(
    backend: Backend, points: Array | SparseRows, options: GraphOptions, unit: float
) -> Nodes:
    """From a point for each row, already checked and in `unit`."""
    if isinstance(points, SparseRows):
        return nodes_of_sparse_rows(backend, points, unit)
    for_rows = _for_rows(backend, len(points))
    if not backend.group.is_alone:
        return _spread_nodes(Partition(for_rows, points), options, unit)
    return _index(backend, points, find_locations(for_rows, points), options, unit)


def _for_rows(backend: Backend, n: int) -> Backend:
    return backend if is_small(n, 0) and backend.group.is_alone else backend.with_tiles()


def _spread_nodes(partition: Partition, options: GraphOptions, unit: float) -> Nodes:
    """The nodes of this rank's cell, which need not be those of its rows."""
    search, order = _choose_index(partition.backend, partition.points, options, unit)
    by_rank, multiplicities = inverse_of(search.backend, order), partition.multiplicities
    halo, nodes = partition.nodes_of_rows(by_rank)
    rows = Rows(search.backend, len(order), nodes, partition.places[order], halo)
    return Nodes(search, rows, None if multiplicities is None else multiplicities[order], by_rank, unit)


def _sparse_nodes(backend: Backend, data: Any, options: GraphOptions) -> Nodes:
    backend = backend if is_small(data.shape[0], 0, data.shape[1]) else backend.with_tiles()
    return nodes_of_sparse_rows(backend, *read_sparse_points(backend, data, options.metric))


def nodes_of_sparse_rows(backend: Backend, points: SparseRows, unit: float) -> Nodes:
    locations = find_sparse_locations(backend, points)
    ranks = backend.xp.arange(len(locations.rows), dtype=np.int32)
    return _number(SparseSearch(backend, points[locations.rows]), ranks, locations, unit)


def _index(
    backend: Backend, points: Array, locations: Locations, options: GraphOptions, unit: float
) -> Nodes:
    """The k-d order starts from the order of the locations, so the order of the rows changes no bit."""
    search, ranks = _choose_index(backend, backend.xp.take(points, locations.rows, axis=0), options, unit)
    return _number(search, ranks, locations, unit)


def _choose_index(backend: Backend, points: Array, options: GraphOptions, unit: float) -> Index:
    given = 0.0 if isinstance(options.radius, str) else squared(options.radius / unit, points)
    has_floor = not given or options.min_neighbors not in ("auto", 0)
    return choose_index(backend, points, options.search, given, has_floor)


def _number(search: Search, ranks: Array, locations: Locations, unit: float) -> Nodes:
    """`ranks` has the location of each of the search's points."""
    backend = search.backend
    by_rank = inverse_of(backend, ranks)
    if locations.of_row is None or locations.multiplicities is None:
        nodes, multiplicities = backend.xp.empty_like(by_rank), None
        nodes[locations.rows] = by_rank
    else:
        nodes, multiplicities = by_rank[locations.of_row], locations.multiplicities[ranks].astype(np.float64)
    return Nodes(search, Rows(search.backend, len(ranks), nodes, ranks), multiplicities, by_rank, unit)
