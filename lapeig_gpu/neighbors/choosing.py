"""Picks a search for the points, and puts them in its order."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.records import TILE, Array
from .brute import BruteSearch
from .faiss import FaissSearch
from .filtered import FilterSearch
from .kd_order import boxes_on_host, kd_order, spaced_numbers, spaced_rows, squared_gaps, typical_point
from .rule import RadiusRule
from .search import Search
from .tiles import TileSearch

SEARCHES: dict[str, type[Search]] = {"tiles": TileSearch, "faiss": FaissSearch, "brute": BruteSearch}

# Up to here, NumPy finishes long before Numba could have compiled.
SMALL_POINTS, SMALL_EDGES, SMALL_COORDINATES = 6000, 4_000_000, 1_000_000
_DENSE_SHARE = 0.05  # of all pairs, past which bit masks beat any list of edges
_FILTER_OVERHEAD = 4  # what a filtered pair costs besides its product, in a tile's coordinates
_PROBES, _TARGETS = 32, 64  # tiles whose boxes are compared with each other, to judge the pruning


class Index(NamedTuple):
    search: Search
    order: Array  # the input row of each of the search's points


def is_small(n: int, edges: float, dim: int = 1) -> bool:
    return n <= SMALL_POINTS and edges <= SMALL_EDGES and n * dim <= SMALL_COORDINATES


def build_index(backend: Backend, points: Array, method: str) -> Index:
    order = kd_order(backend, points, SEARCHES[method].leaf)
    return Index(SEARCHES[method](backend, points.take(order, axis=0)), order)


def choose_index(
    backend: Backend, points: Array, method: str, squared_radius: float, has_floor: bool
) -> Index:
    """`squared_radius` is 0 where it is not known yet. The index's backend suits the size."""
    n, dim = points.shape
    if backend.compiles_slowly and backend.group.is_alone and method != "tiles" and is_small(n, 0):
        edges = 0 if is_small(n, n * n) else _edge_share(backend, points, squared_radius) * n * n
        if is_small(n, edges):
            backend = backend if is_small(n, edges, dim) else backend.with_tiles()
            return build_index(backend, points, "brute" if method == "auto" else method)
    backend = backend.with_tiles()
    if method != "auto":
        return build_index(backend, points, method)
    index = build_index(backend, points, "tiles")
    ordered = index.search.points
    affordable = _filter_cost(backend, dim)
    suits_tiles = (
        affordable >= 1
        or _unpruned_share(backend, ordered, squared_radius, has_floor) <= affordable
        or _edge_share(backend, ordered, squared_radius) >= _DENSE_SHARE
    )
    if 2 * backend.group.sum(int(suits_tiles)) >= backend.group.size:  # all ranks must search alike
        return index
    return Index(BruteSearch(backend, ordered), index.order)


def exact_cost(search: Search, rule: RadiusRule) -> float:
    """Roughly what the search takes for each point of a graph, in pairs that a tile measures."""
    backend, (n, dim) = search.backend, search.points.shape
    if not isinstance(search, TileSearch):
        return n * _filter_cost(backend, dim)
    share = _unpruned_share(backend, search.points, rule.squared_radius, rule.floor > 0)
    # Two sampled pairs of tiles may be near by chance. One pass finds the radii, and another the edges.
    return 2 * n * max(0, share - 2 / (_PROBES * _TARGETS))


def search_for_samples(search: Search) -> Search:
    """Of the same points: the one that is fastest for a few queries from all over them."""
    backend, (n, dim) = search.backend, search.points.shape
    if isinstance(search, TileSearch):
        walking = backend.scattered_cost * exact_cost(search, RadiusRule(0, floor=10))
        if walking > n * _filter_cost(backend, dim):
            return BruteSearch(backend, search.points)
    return search


def search_for_radius(search: Search, squared_radius: float) -> Search:
    """Of the same points. Under a tiny radius, boxes prune even where they do not for the graph."""
    if isinstance(search, FilterSearch) and not is_small(len(search.points), 0):
        tiles, rule = TileSearch(search.backend.with_tiles(), search.points), RadiusRule(squared_radius)
        if exact_cost(tiles, rule) < exact_cost(search, rule):
            return tiles
    return search


def _filter_cost(backend: Backend, dim: int) -> float:
    """Of a pair, relative to measuring it in a tile."""
    return (dim / backend.tile_cost + _FILTER_OVERHEAD) / dim


def _edge_share(backend: Backend, points: Array, squared_radius: float) -> float:
    """The share of all pairs that lie within the radius, roughly."""
    if not squared_radius:
        return 0.0
    sample = backend.to_host(points[spaced_rows(backend, len(points), _TARGETS)]).astype(np.float64)
    sample -= typical_point(sample)
    products = sample @ sample.T
    norms = products.diagonal()
    joined = np.count_nonzero(norms[:, None] + norms - 2 * products <= squared_radius)
    return (joined - len(sample)) / len(sample) ** 2


def _unpruned_share(backend: Backend, points: Array, squared_radius: float, has_floor: bool) -> float:
    """The share of pairs of tiles whose boxes come within the radius, or within a few neighbours."""
    tiles = len(points) // TILE
    if not tiles:
        return 0.0
    probes, targets = spaced_numbers(tiles, _PROBES), spaced_numbers(tiles, _TARGETS)
    rows = np.concatenate([probes, targets])[:, None] * TILE + np.arange(TILE, dtype=np.int32)
    sample, count = points[backend.to_device(rows.ravel())], len(probes)
    lows, highs = boxes_on_host(backend, sample, level=1)
    squared_radii = np.full(count, squared_radius)
    if has_floor:  # a tile's first point has ten neighbours within its tenth distance inside the tile
        members = backend.to_host(sample[: count * TILE]).reshape(count, TILE, -1)
        offsets = members - members[:, :1]
        squared_radii = np.maximum(
            squared_radii, np.sort(np.einsum("ijk,ijk->ij", offsets, offsets), axis=1)[:, 10]
        )
    gaps = [squared_gaps(lows[count:], highs[count:], lows[probe], highs[probe]) for probe in range(count)]
    return float(np.mean(np.array(gaps) <= squared_radii[:, None]))
