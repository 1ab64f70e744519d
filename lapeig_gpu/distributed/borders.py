"""The other ranks' points that may be joined to a rank's own, found by comparing boxes."""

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
    """For each rank, the own tiles that come within either one's radius of one of its boxes."""
    backend, xp, points = search.backend, search.backend.xp, search.points
    own, (n_tiles, n_branches, _) = search.row_tiles(points, squared_radii), level_sizes(len(points))
    level = slice(n_tiles, n_tiles + n_branches) if len(points) >= _MANY_POINTS else slice(n_tiles)
    outlines = backend.group.share(
        [backend.to_host(each[level]) for each in (own.lows, own.highs, own.greatest_radii)]
    )
    return [
        xp.empty(0, np.int64)
        if rank == backend.group.rank
        else xp.flatnonzero(count_near_tiles(backend, own, _as_tiles(backend, *outline)))
        for rank, outline in enumerate(outlines)
    ]


def _as_tiles(backend: Backend, lows: np.ndarray, highs: np.ndarray, squared_radii: np.ndarray) -> Tiles:
    """A tile for each box, whose points are its two corners over and over."""
    corners = np.repeat(np.stack([lows, highs], axis=1), TILE // 2, axis=1).reshape(-1, lows.shape[1])
    search = TileSearch(backend, backend.to_device(corners))
    return search.row_tiles(search.points, backend.to_device(np.repeat(squared_radii, TILE)))


def rows_of_tiles(backend: Backend, tiles: Array, n: int) -> Array:
    """32 for each, so the last of the n rows may repeat."""
    rows = tiles[:, None] * TILE + backend.xp.arange(TILE)
    return backend.xp.minimum(rows, n - 1).astype(np.int32).reshape(-1)


def trade_tiles(search: TileSearch, borders: list[Array]) -> tuple[TileSearch, Ghosts]:
    """Lends each rank its tiles of `borders`. Returns a search of the own points and then the ghosts."""
    backend, xp, n = search.backend, search.backend.xp, len(search.points)
    starts, lent = backend.group.starts(n), rows_of_tiles(backend, xp.concatenate(borders), n)
    route = Route(backend, TILE * np.array([len(tiles) for tiles in borders]))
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
