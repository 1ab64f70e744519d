"""Neighbour search by boxes, for points that boxes can prune."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..backends import Backend, csr
from ..backends.records import (
    INDICATOR,
    TILE,
    Array,
    Csr,
    TileOperator,
    TilePairs,
    Tiles,
    Weighting,
    blocks_of,
)
from .kd_order import bound_nodes
from .search import Links, Search, first_coincident

_NO_RADIUS = -1  # joins nothing, not even a coincident point


def _padded(backend: Backend, values: Array) -> Array:
    missing = -len(values) % TILE
    if not missing:
        return values
    return backend.xp.concatenate([values, backend.xp.broadcast_to(values[-1], (missing, *values.shape[1:]))])


def tile_points(backend: Backend, points: Array, levels: int = 3) -> Tiles:
    """With radii that join nothing. Tiles that serve only as rows need one level of boxes."""
    xp, (n, dim) = backend.xp, points.shape
    coordinates = xp.ascontiguousarray(_padded(backend, points).reshape(-1, TILE, dim).transpose(0, 2, 1))
    lows, highs = bound_nodes(backend, points, levels)
    radii = xp.full(TILE * len(coordinates), _NO_RADIUS, points.dtype)
    bounds = radii[: len(lows)].reshape(-1, 1)
    return Tiles(coordinates, lows, highs, radii, bounds, bounds, n, dim)


def with_radii(backend: Backend, tiles: Tiles, radii: Array, levels: int = 3) -> Tiles:
    least, greatest = bound_nodes(backend, radii.reshape(-1, 1), levels)
    return tiles._replace(radii=_padded(backend, radii), least_radii=least, greatest_radii=greatest)


def pair_tiles(
    backend: Backend, rows: Tiles, columns: Tiles, weighting: Weighting, find_full: bool, mask_bytes: int = 0
) -> tuple[TilePairs, Array]:
    """The pairs that hold edges, and each row's edge count. As many masks as fit `mask_bytes` are kept."""
    xp, count = backend.xp, blocks_of(rows.n, TILE)
    starts, nothing = xp.zeros((2, count + 1), np.int64), xp.empty(0, np.int32)
    pairs = TilePairs(
        starts[0], xp.empty(count, np.int64), nothing, xp.empty(0, np.uint32), 0, starts[1], nothing
    )
    backend.launch("list_tiles", count, rows, columns, int(find_full), 1, pairs)
    for offsets in starts[: 1 + find_full]:
        xp.cumsum(offsets, out=offsets)
    n_cut, n_full = backend.to_host(starts[:, -1]).tolist()
    backend.require(4 * (n_cut + n_full), f"Listing {n_cut + n_full:,} pairs of tiles")
    stored = min(n_cut, max(0, int(mask_bytes)) // (4 * TILE))
    pairs = pairs._replace(
        cut=xp.empty(n_cut, np.int32),
        masks=xp.empty(TILE * stored, np.uint32),
        stored=stored,
        full=xp.empty(n_full, np.int32),
    )
    backend.launch("list_tiles", count, rows, columns, int(find_full), 0, pairs)
    counts = xp.empty(rows.n, np.int32)
    backend.launch("mask_tiles", count, rows, columns, weighting, pairs, counts)
    return pairs, counts


class TileSearch(Search):
    name = "tiles"
    leaf = TILE

    @cached_property
    def tiles(self) -> Tiles:
        return tile_points(self.backend, self.points)

    @cached_property
    def _unweighted(self) -> Weighting:
        return Weighting(INDICATOR, self.backend.xp.empty(0), 0)

    def row_tiles(self, queries: Array, radii: Array) -> Tiles:
        if queries is self.points:
            return with_radii(self.backend, self.tiles, radii)
        return with_radii(self.backend, tile_points(self.backend, queries, levels=1), radii, levels=1)

    def _spread(self, queries: Array, radii: Array) -> tuple[Tiles, int]:
        """Few queries would make few, wide tiles, so idle copies pad each one to a stride."""
        stride = min(TILE, 1 << (TILE * self.backend.query_tiles // len(queries)).bit_length() >> 1)
        if stride <= 1 or len(queries) * stride > len(self.points):
            return self.row_tiles(queries, radii), 1
        spread_radii = self.backend.xp.full(stride * len(radii), _NO_RADIUS, radii.dtype)
        spread_radii[::stride] = radii
        return self.row_tiles(self.backend.xp.repeat(queries, stride, axis=0), spread_radii), stride

    def _edges(self, rows: Tiles, columns: Tiles) -> Csr:
        pairs, counts = pair_tiles(self.backend, rows, columns, self._unweighted, find_full=False)
        edges = csr.allocate(self.backend, csr.offsets_of(self.backend, counts), columns.n, self.points.dtype)
        self.backend.launch("fill_tile_rows", len(pairs.cut_stop), rows, columns, pairs, edges)
        return edges

    def within(self, queries: Array, radii: Array) -> Csr:
        rows, stride = self._spread(queries, radii)
        edges = self._edges(rows, self.tiles)
        return edges._replace(
            indptr=self.backend.xp.ascontiguousarray(edges.indptr[::stride]), n_rows=len(queries)
        )

    def counts(self, queries: Array, radii: Array) -> Array:
        rows, stride = self._spread(queries, radii)
        return pair_tiles(self.backend, rows, self.tiles, self._unweighted, find_full=True)[1][::stride]

    def joined(self, queries: Array, radii: Array, point_radii: Array, found: Csr | None = None) -> Csr:
        return self._edges(self.row_tiles(queries, radii), self.row_tiles(self.points, point_radii))

    def link(self, queries: Array, radii: Array, point_radii: Array, found: Csr | None = None) -> Links:
        return TileLinks(
            self, queries, self.row_tiles(queries, radii), self.row_tiles(self.points, point_radii)
        )


@dataclass
class TileLinks:
    search: TileSearch
    queries: Array
    rows: Tiles
    columns: Tiles

    def sums(self, weighting: Weighting, values: Array) -> Array:
        backend = self.search.backend
        pairs, _ = pair_tiles(backend, self.rows, self.columns, weighting, weighting.kind == INDICATOR)
        operator = TileOperator(self.rows, self.columns, pairs, weighting, backend.xp.ones(len(values)))
        return backend.apply_tiles(
            operator, values, backend.empty_block(self.rows.n, values.shape[1], np.float64)
        )

    def coincident(self) -> Array:
        radii = self.search.backend.xp.zeros(len(self.queries), self.queries.dtype)
        return first_coincident(self.search.backend, self.search.within(self.queries, radii))
