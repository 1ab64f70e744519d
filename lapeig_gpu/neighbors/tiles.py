"""Neighbour search by boxes, for points that boxes can prune."""

from functools import cached_property

import numpy as np

from ..backends import Backend, csr
from ..backends.records import (
    INDICATOR,
    TILE,
    Array,
    Csr,
    TilePairs,
    Tiles,
    Weighting,
    blocks_of,
)
from .kd_order import level_sizes, merge_boxes
from .rule import RadiusRule, least_squared_radius
from .search import Search, shared_property

_NO_RADIUS = -1  # joins nothing, not even a coincident point
_SCATTERED = 64  # points to a query, past which a tile of queries spans too many of them


def _pack(backend: Backend, values: Array, levels: int) -> tuple[Array, Array, Array]:
    """values[n][dim] as [tile][dim][32], and the lows and highs of the box tree's first `levels`."""
    xp, (n, dim) = backend.xp, values.shape
    sizes = level_sizes(n)[:levels]
    packed = xp.empty((sizes[0], dim, TILE), values.dtype)
    lows, highs = (xp.empty((sum(sizes), dim), values.dtype) for _ in range(2))
    backend.launch("pack_tiles", sizes[0], xp.ascontiguousarray(values), n, dim, packed, lows, highs)
    children = slice(0, sizes[0])
    for size in sizes[1:]:
        parents = slice(children.stop, children.stop + size)
        merge_boxes(backend, lows[children], highs[children], lows[parents], highs[parents])
        children = parents
    return packed, lows, highs


def _pack_points(backend: Backend, points: Array, levels: int) -> Tiles:
    """As yet without radii."""
    coordinates, lows, highs = _pack(backend, points, levels)
    n, dim = points.shape
    return Tiles(coordinates, lows, highs, None, None, None, n, dim, backend.as_floats(coordinates))


def _with_radii(backend: Backend, tiles: Tiles, packed: Array, least: Array, greatest: Array) -> Tiles:
    floats = backend.as_floats(packed)
    return tiles._replace(
        radii=packed.reshape(-1), least_radii=least, greatest_radii=greatest, radius_floats=floats
    )


def _count_pairs(backend: Backend, rows: Tiles, columns: Tiles, find_full: bool) -> tuple[TilePairs, Array]:
    """Pairs that list nothing yet, and their two arrays of starts, which hold the counts from entry 1 on."""
    xp, count = backend.xp, blocks_of(rows.n, TILE)
    starts, nothing = xp.zeros((2, count + 1), np.int64), xp.empty(0, np.int32)
    pairs = TilePairs(
        starts[0], xp.empty(count, np.int64), nothing, xp.empty(0, np.uint32), 0, starts[1], nothing
    )
    backend.launch("list_tiles", count, rows, columns, int(find_full), 1, pairs)
    return pairs, starts


def count_near_tiles(backend: Backend, rows: Tiles, columns: Tiles) -> Array:
    """For each row tile, the column tiles whose box comes within a radius of its own."""
    return _count_pairs(backend, rows, columns, find_full=False)[0].cut_start[1:]


def pair_tiles(
    backend: Backend, rows: Tiles, columns: Tiles, weighting: Weighting, find_full: bool, mask_bytes: int = 0
) -> tuple[TilePairs, Array]:
    """The pairs that hold edges, and each row's edge count. As many masks as fit `mask_bytes` are kept."""
    xp, count = backend.xp, blocks_of(rows.n, TILE)
    # One walk down the boxes counts the pairs, and a second lists them.
    pairs, starts = _count_pairs(backend, rows, columns, find_full)
    for offsets in starts[: 1 + find_full]:
        xp.cumsum(offsets, out=offsets)
    n_cut, n_full = int(starts[0, -1]), int(starts[1, -1]) if find_full else 0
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

    @shared_property
    def tiles(self) -> Tiles:
        """With radii that join nothing."""
        tiles = _pack_points(self.backend, self.points, levels=3)
        squared_radii = self.backend.xp.full(TILE * len(tiles.coordinates), _NO_RADIUS, self.points.dtype)
        bounds = squared_radii[: len(tiles.lows)].reshape(-1, 1)
        return _with_radii(self.backend, tiles, squared_radii, bounds, bounds)

    @shared_property
    def _prepared_tiles(self) -> Tiles:
        return self._with_radii(self.point_squared_radii)

    @cached_property
    def _unweighted(self) -> Weighting:
        return Weighting(INDICATOR, self.backend.xp.empty(0), 0)

    def _with_radii(self, squared_radii: Array) -> Tiles:
        packed = _pack(self.backend, squared_radii.reshape(-1, 1), levels=3)
        return _with_radii(self.backend, self.tiles, *packed)

    def row_tiles(self, queries: Array, squared_radii: Array) -> Tiles:
        """Those of the search's own points serve as columns too. Other rows need one level of boxes."""
        if queries is self.points:
            is_prepared = squared_radii is self.point_squared_radii
            return self._prepared_tiles if is_prepared else self._with_radii(squared_radii)
        packed = _pack(self.backend, squared_radii.reshape(-1, 1), levels=1)
        return _with_radii(self.backend, _pack_points(self.backend, queries, levels=1), *packed)

    def _are_scattered(self, n_queries: int) -> bool:
        """Whether the queries do better to walk the boxes one by one than in tiles."""
        return n_queries <= max(self.backend.few_queries, len(self.points) // _SCATTERED)

    def _count_scattered(self, queries: Array, squared_radii: Array, columns: Tiles) -> Array:
        counts = self.backend.xp.empty(len(queries), np.int32)
        queries = self.backend.xp.ascontiguousarray(queries)
        self.backend.launch("count_neighbors", len(queries), queries, squared_radii, columns, counts)
        return counts

    def _allocate(self, counts: Array) -> Csr:
        return csr.allocate(
            self.backend, csr.offsets_of(self.backend, counts), len(self.points), self.points.dtype
        )

    def _edges(self, queries: Array, squared_radii: Array, columns: Tiles, rows: Tiles | None = None) -> Csr:
        backend = self.backend
        if self._are_scattered(len(queries)):
            queries = backend.xp.ascontiguousarray(queries)
            edges = self._allocate(self._count_scattered(queries, squared_radii, columns))
            backend.launch(
                "fill_neighbors",
                len(queries),
                queries,
                squared_radii,
                columns,
                edges.indptr,
                edges.indices,
                edges.data,
            )
            return edges
        rows = rows or self.row_tiles(queries, squared_radii)
        pairs, counts = pair_tiles(backend, rows, columns, self._unweighted, find_full=False)
        edges = self._allocate(counts)
        backend.launch("fill_tile_rows", len(pairs.cut_stop), rows, columns, pairs, edges)
        return edges

    def within(self, queries: Array, squared_radii: Array) -> Csr:
        return self._edges(queries, squared_radii, self.tiles)

    def counts(self, queries: Array, squared_radii: Array) -> Array:
        if self._are_scattered(len(queries)):
            return self._count_scattered(queries, squared_radii, self.tiles)
        rows = self.row_tiles(queries, squared_radii)
        return pair_tiles(self.backend, rows, self.tiles, self._unweighted, find_full=True)[1]

    def reached_by(self, queries: Array, squared_radii: Array) -> Array:
        """The tiles that have a point within some query's radius."""
        backend, columns = self.backend, TileSearch(self.backend, queries)._with_radii(squared_radii)
        pairs = pair_tiles(backend, self.tiles, columns, self._unweighted, find_full=True)[0]
        n_cut, n_full = pairs.cut_stop - pairs.cut_start[:-1], pairs.full_start[1:] - pairs.full_start[:-1]
        return backend.xp.flatnonzero(n_cut + n_full)

    def joined(
        self, queries: Array, squared_radii: Array, point_squared_radii: Array, found: Csr | None = None
    ) -> Csr:
        columns = self.row_tiles(self.points, point_squared_radii)
        is_symmetric = queries is self.points and squared_radii is point_squared_radii
        return self._edges(queries, squared_radii, columns, columns if is_symmetric else None)

    def can_cover(self, n_queries: int) -> bool:
        return self._are_scattered(n_queries)

    def cover(self, queries: Array, rule: RadiusRule, rows: Array | None = None) -> Csr:
        bounds = self.backend.xp.empty(len(queries), queries.dtype)
        least = least_squared_radius(queries.dtype)
        queries = self.backend.xp.ascontiguousarray(queries)
        self.backend.launch("bound_radii", len(queries), queries, self.tiles, *rule, least, bounds)
        return self.within(queries, bounds)
