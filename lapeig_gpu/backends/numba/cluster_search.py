"""Numba twins of `kernels/cluster_search.cu`."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from ..records import TILE, Clusters, Csr
from .compiler import inline, kernel
from .lanes import (
    bits_at_most,
    element,
    like,
    load,
    lowest_bit,
    minimum,
    on_stack,
    put,
    store,
)
from .tile_edges import ROW


@kernel(grain=64)
def fill_clusters(
    start: int, stop: int, points: ndarray, order: ndarray, firsts: ndarray, clusters: Clusters, sums: ndarray
) -> None:
    dim = clusters.dim
    for tile in range(start, stop):
        size = firsts[tile + 1] - firsts[tile]
        for axis in range(dim):
            put(sums, tile * dim + axis, 0.0)
            store(clusters.coordinates, (tile * dim + axis) * TILE, like(np.nan, points, ROW))
        for lane in range(TILE):
            clusters.members[tile, lane] = order[firsts[tile] + lane] if lane < size else -1
        for lane in range(size):
            first = clusters.members[tile, lane] * dim
            for axis in range(dim):
                value = element(points, first + axis)
                put(clusters.coordinates, (tile * dim + axis) * TILE + lane, value)
                put(sums, tile * dim + axis, element(sums, tile * dim + axis) + value)


@kernel(grain=4096)
def average_clusters(start: int, stop: int, clusters: Clusters, firsts: ndarray, sums: ndarray) -> None:
    for item in range(start, stop):
        cluster, axis = divmod(item, clusters.dim)
        first, last, total = clusters.starts[cluster], clusters.starts[cluster + 1], 0.0
        for tile in range(first, last):
            total += sums[tile, axis]
        clusters.centers[cluster, axis] = total / (firsts[last] - firsts[first])


@inline
def _measure_four(
    clusters: Clusters, tile: int, others: ndarray, firsts: tuple, stride: int, distances: ndarray
) -> None:
    """distances[4][32], from four points of `others` to the tile's."""
    a = b = c = d = like(0, others, ROW)
    for axis in range(clusters.dim):
        own, at = load(clusters.coordinates, (tile * clusters.dim + axis) * TILE, ROW), axis * stride
        p, q = own - element(others, firsts[0] + at), own - element(others, firsts[1] + at)
        a, b = a + p * p, b + q * q
        p, q = own - element(others, firsts[2] + at), own - element(others, firsts[3] + at)
        c, d = c + p * p, d + q * q
    store(distances, 0, a)
    store(distances, TILE, b)
    store(distances, 2 * TILE, c)
    store(distances, 3 * TILE, d)


@inline
def _measure_centers(
    clusters: Clusters, tile: int, centers: ndarray, listed: Csr, at: int, last: int, distances: ndarray
) -> None:
    """To the four centres that are listed from `at` on. The one at `last` fills any spare places."""
    numbers, dim = listed.indices, clusters.dim
    a, b = numbers[at], numbers[min(at + 1, last)]
    c, d = numbers[min(at + 2, last)], numbers[min(at + 3, last)]
    _measure_four(clusters, tile, centers, (a * dim, b * dim, c * dim, d * dim), 1, distances)


@kernel(grain=32)
def nearest_centers(
    start: int, stop: int, clusters: Clusters, centers: ndarray, listed: Csr, labels: ndarray
) -> None:
    distances, best = on_stack(centers, 128), on_stack(labels, 32)
    for tile in range(start, stop):
        first, last = listed.indptr[clusters.homes[tile]], listed.indptr[clusters.homes[tile] + 1] - 1
        least = like(np.inf, centers, ROW)
        for lane in range(TILE):
            best[lane] = listed.indices[first]
        for at in range(first, last + 1):
            if (at - first) % 4 == 0:
                _measure_centers(clusters, tile, centers, listed, at, last, distances)
            measured = load(distances, (at - first) % 4 * TILE, ROW)
            nearer = bits_at_most(measured, least) & ~bits_at_most(least, measured)
            least = minimum(measured, least)
            while nearer:
                put(best, lowest_bit(nearer), element(listed.indices, at))
                nearer &= nearer - 1
        for lane in range(TILE):
            if clusters.members[tile, lane] >= 0:
                labels[clusters.members[tile, lane]] = best[lane]


@inline
def _offer(lists: Csr, counts: ndarray, row: int, point: int, distance: Any, bound: Any) -> Any:
    """Returns the row's new bound."""
    first, stop, found = element(lists.indptr, row), element(lists.indptr, row + 1), element(counts, row)
    put(counts, row, found + 1)
    place = first + found
    if place >= stop:
        if first == stop or distance >= bound:
            return bound
        for at in range(first, stop):
            place = at if element(lists.data, at) == bound else place
    put(lists.indices, place, point)
    put(lists.data, place, distance)
    if first + found + 1 < stop:
        return bound
    for at in range(first, stop):
        distance = max(distance, element(lists.data, at))
    return distance


@inline
def _scan_cluster(
    clusters: Clusters,
    cluster: int,
    own_tile: int,
    probing: ndarray,
    size: int,
    rows: ndarray,
    bounds: ndarray,
    distances: ndarray,
    lists: Csr,
    counts: ndarray,
) -> None:
    """Offers the cluster's points to the first `size` of the queries in `probing`, four at a time."""

    def place_of(at: int) -> int:
        query = element(probing, min(at, size - 1))
        return (own_tile + (query >> 5)) * clusters.dim * TILE + (query & 31)

    for first in range(0, size, 4):
        places = place_of(first), place_of(first + 1), place_of(first + 2), place_of(first + 3)
        for tile in range(clusters.starts[cluster], clusters.starts[cluster + 1]):
            _measure_four(clusters, tile, clusters.coordinates, places, TILE, distances)
            for slot in range(min(4, size - first)):
                query = element(probing, first + slot)
                bound = element(bounds, query)
                hits = bits_at_most(load(distances, slot * TILE, ROW), bound)
                while hits:
                    lane, hits = lowest_bit(hits), hits & hits - 1
                    point = element(clusters.members, tile * TILE + lane)
                    distance = element(distances, slot * TILE + lane)
                    if distance <= bound:
                        bound = _offer(lists, counts, element(rows, query), point, distance, bound)
                put(bounds, query, bound)


@kernel(grain=16)
def probe_clusters(
    start: int,
    stop: int,
    first_tile: int,
    clusters: Clusters,
    nearby: Csr,
    depth: float,
    sure_probes: int,
    row_of: ndarray,
    limits: ndarray,
    lists: Csr,
    counts: ndarray,
    measured: ndarray,
) -> None:
    # Up to 16 tiles of one cluster go together, so that a probed cluster leaves memory once for them all.
    rows, probing, probes = on_stack(row_of, 512), on_stack(row_of, 512), on_stack(row_of, 512)
    queries = on_stack(clusters.starts, 16)  # for each tile, a bit for each point that is one
    bounds, reaches, to_home = on_stack(limits, 512), on_stack(limits, 512), on_stack(limits, 512)
    distances, to_centers = on_stack(limits, 128), on_stack(limits, 2048)
    tile = first_tile + start
    while tile < first_tile + stop:
        home = clusters.homes[tile]
        n_tiles = min(len(queries), first_tile + stop - tile, clusters.starts[home + 1] - tile)
        for part in range(n_tiles):
            queries[part] = 0
            for lane in range(TILE):
                query, point = part * TILE + lane, clusters.members[tile + part, lane]
                row = rows[query] = row_of[point] if point >= 0 else -1
                reaches[query] = probes[query] = 0
                if row >= 0:
                    bounds[query], counts[row], measured[row] = limits[row], 0, 0
                    queries[part] |= 1 << lane
        first, last = nearby.indptr[home], nearby.indptr[home + 1] - 1
        for at in range(first, last + 1):
            size, slot, slack = 0, (at - first) % 4, 2 * math.sqrt(nearby.data[at])
            for part in range(n_tiles):
                bits = element(queries, part)
                if not bits:
                    continue
                if not slot:
                    own = to_centers[4 * TILE * part :]
                    _measure_centers(clusters, tile + part, clusters.centers, nearby, at, last, own)
                to_center = load(to_centers, (4 * part + slot) * TILE, ROW)
                if at == first:
                    store(to_home, part * TILE, to_center)
                else:
                    excess = to_center - load(to_home, part * TILE, ROW)
                    bits &= bits_at_most(excess, load(reaches, part * TILE, ROW) * slack)
                while bits:
                    put(probing, size, part * TILE + lowest_bit(bits))
                    size, bits = size + 1, bits & bits - 1
            cluster = nearby.indices[at]
            _scan_cluster(clusters, cluster, tile, probing, size, rows, bounds, distances, lists, counts)
            for query in probing[:size]:
                probes[query] += 1
                reaches[query] = math.sqrt(bounds[query]) * (1 if probes[query] < sure_probes else depth)
                measured[rows[query]] += clusters.starts[cluster + 1] - clusters.starts[cluster]
        tile += n_tiles
