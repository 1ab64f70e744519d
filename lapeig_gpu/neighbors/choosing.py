"""Picks a search for the points, and puts them in its order."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.records import TILE, Array
from .brute import BruteSearch
from .faiss import FaissSearch
from .kd_order import bound_nodes, kd_order, spaced_rows, squared_gaps
from .search import Search
from .tiles import TileSearch

SEARCHES: dict[str, type[Search]] = {"tiles": TileSearch, "faiss": FaissSearch, "brute": BruteSearch}

# Up to here, NumPy finishes long before Numba could have compiled.
SMALL_POINTS, SMALL_EDGES = 6000, 4_000_000
_DENSE_SHARE = 0.05  # of all pairs, past which bit masks beat any list of edges
_FILTER_OVERHEAD = 4  # what a filtered pair costs besides its product, in a tile's coordinates
_PROBES = 32


class Index(NamedTuple):
    search: Search
    order: Array  # the input row of each of the search's points


def is_small(n: int, edges: float) -> bool:
    return n <= SMALL_POINTS and edges <= SMALL_EDGES


def build_index(backend: Backend, points: Array, method: str) -> Index:
    order = kd_order(backend, points, SEARCHES[method].leaf)
    return Index(SEARCHES[method](backend, points[order]), order)


def choose_index(backend: Backend, points: Array, method: str, radius: float, has_floor: bool) -> Index:
    """`radius` is squared, and 0 where it is not known yet. The index's backend suits the size."""
    n, dim = points.shape
    may_be_plain = backend.compiles_slowly and method != "tiles"
    if may_be_plain and is_small(n, _edge_share(backend, points, radius) * n * n):
        return build_index(backend, points, "brute" if method == "auto" else method)
    backend = backend.with_tiles()
    if method != "auto":
        return build_index(backend, points, method)
    index = build_index(backend, points, "tiles")
    ordered = index.search.points
    affordable = (dim / backend.tile_cost + _FILTER_OVERHEAD) / dim
    if (
        affordable >= 1
        or _unpruned_share(backend, ordered, radius, has_floor) <= affordable
        or _edge_share(backend, ordered, radius) >= _DENSE_SHARE
    ):
        return index
    return Index(BruteSearch(backend, ordered), index.order)


def _squared_distances(points: Array, others: Array) -> Array:
    return ((points - others).astype(np.float64) ** 2).sum(axis=-1)


def _edge_share(backend: Backend, points: Array, radius: float) -> float:
    """The share of all pairs that lie within the radius."""
    sample = points[spaced_rows(backend, len(points), 2 * _PROBES)]
    joined = int((_squared_distances(sample[:, None], sample) <= radius).sum())
    return (joined - len(sample)) / len(sample) ** 2


def _unpruned_share(backend: Backend, points: Array, radius: float, has_floor: bool) -> float:
    """The share of pairs of tiles whose boxes come within the radius, or within a few neighbours."""
    xp, tiles = backend.xp, len(points) // TILE
    if not tiles:
        return 0.0
    lows, highs = (bounds[:tiles] for bounds in bound_nodes(backend, points))
    probes, others = spaced_rows(backend, tiles, _PROBES), spaced_rows(backend, tiles, 256)
    members = points[: tiles * TILE].reshape(tiles, TILE, -1)[probes]
    tenth = xp.sort(_squared_distances(members, members[:, :1]), axis=1)[:, 10:11]
    gaps = squared_gaps(backend, lows[others], highs[others], lows[probes, None], highs[probes, None])
    return float((gaps <= xp.maximum(tenth * has_floor, radius)).mean())
