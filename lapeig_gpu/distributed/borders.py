"""The other ranks' points that may be joined to a rank's own, found by comparing boxes."""

from itertools import pairwise

import numpy as np

from ..backends import Backend
from ..backends.records import TILE, Array, Tiles, blocks_of
from ..neighbors.kd_order import level_sizes
from ..neighbors.tiles import TileSearch, count_near_tiles
from .halo import NO_HALO, Ghosts, Halo
from .route import Route

_OUT_OF_REACH = 1e19  # a coordinate: no radius exceeds 1e18, and its square still fits in float32
_MANY_POINTS = 1 << 15  # on a rank, from which a box stands for 32 tiles and not for one


def border_tiles(search: TileSearch, squared_radii: Array) -> list[Array]:
    """For each rank, own tiles that hold every point within either one's radius of one of its points.

    The others' radii count point by point. Added to a box, an outlier's would reach every tile.
    """
    backend, xp, n = search.backend, search.backend.xp, len(search.points)
    borders = _tiles_that_reach(search, squared_radii)
    route, lent = _route_of(backend, borders, n)
    points, radii = route.send(xp.take(search.points, lent, axis=0)), route.send(squared_radii[lent])
    for rank, (first, stop) in enumerate(pairwise(np.cumsum([0, *route.receive_counts]).tolist())):
        if first < stop:
            reached = search.reached_by(points[first:stop], radii[first:stop])
            borders[rank] = _united(backend, [borders[rank], reached], blocks_of(n, TILE))
    return borders


def _tiles_that_reach(search: TileSearch, squared_radii: Array) -> list[Array]:
    """For each rank, the own tiles whose radii reach one of its boxes."""
    backend, xp, points = search.backend, search.backend.xp, search.points
    own, (n_tiles, n_branches, _) = search.row_tiles(points, squared_radii), level_sizes(len(points))
    level = slice(n_tiles, n_tiles + n_branches) if len(points) >= _MANY_POINTS else slice(n_tiles)
    outlines = backend.group.share((backend.to_host(own.lows[level]), backend.to_host(own.highs[level])))
    return [
        xp.empty(0, np.int64)
        if rank == backend.group.rank
        else xp.flatnonzero(count_near_tiles(backend, own, _as_tiles(backend, *outline)))
        for rank, outline in enumerate(outlines)
    ]


def _as_tiles(backend: Backend, lows: np.ndarray, highs: np.ndarray) -> Tiles:
    """A tile for each box, whose points are its two corners over and over."""
    corners = np.repeat(np.stack([lows, highs], axis=1), TILE // 2, axis=1).reshape(-1, lows.shape[1])
    return TileSearch(backend, backend.to_device(corners)).tiles


def _united(backend: Backend, parts: list[Array], count: int) -> Array:
    """Numbers under `count`, ascending and without repeats."""
    is_listed = backend.xp.zeros(count, bool)
    is_listed[backend.xp.concatenate(parts)] = True
    return backend.xp.flatnonzero(is_listed)


def border_rows(backend: Backend, borders: list[Array], n: int) -> Array:
    """Of the n own points, those in any of these tiles."""
    return _united(backend, [_rows_of_tiles(backend, borders, n)], n)


def _rows_of_tiles(backend: Backend, parts: list[Array], n: int) -> Array:
    """32 for each, so the last of the n rows may repeat."""
    rows = backend.xp.concatenate(parts)[:, None] * TILE + backend.xp.arange(TILE)
    return backend.xp.minimum(rows, n - 1).astype(np.int32).reshape(-1)


def _route_of(backend: Backend, borders: list[Array], n: int) -> tuple[Route, Array]:
    """For the rows of each rank's tiles, and those rows."""
    counts = TILE * np.array([len(tiles) for tiles in borders])
    return Route(backend, counts), _rows_of_tiles(backend, borders, n)


def trade_tiles(search: TileSearch, borders: list[Array]) -> tuple[TileSearch, Ghosts]:
    """Lends each rank its tiles of `borders`. Returns a search of the own points and then the ghosts."""
    backend, xp, n = search.backend, search.backend.xp, len(search.points)
    starts, (route, lent) = backend.group.starts(n), _route_of(backend, borders, n)
    numbers = route.send(lent + int(starts[backend.group.rank]))
    halo = Ghosts(backend, starts, numbers, first_ghost=TILE * blocks_of(n, TILE))

    # Tiles stay whole, so each rank's last one is filled up with copies of its last point. They join nothing.
    points, rows = halo.extend(search.points), halo.extend(xp.arange(n, dtype=np.int32))
    copies = xp.flatnonzero((rows - xp.arange(len(rows), dtype=np.int32)) % TILE)
    points[:, 0][copies] = _OUT_OF_REACH
    return TileSearch(backend, points), halo


def with_ghost_tiles(search: TileSearch, squared_radii: Array) -> tuple[TileSearch, Halo]:
    """A search that also has every point of another rank that an own point is joined to."""
    if search.backend.group.is_alone:
        return search, NO_HALO
    return trade_tiles(search, border_tiles(search, squared_radii))
