"""Finds groups of distinct points that are far tighter than the spacing around them.

Near copies are near in the canonical order, so each point is compared with the next few there. Where they
exist, those distances fall into two lots with a valley between. That look is all that other inputs pay for.
Some points from below a valley then show by exact counts whether there are such groups, and how wide.

Distances and radii are squared. Nothing depends on the order of the rows, their units or the ranks.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..backends.sparse_rows import SparseRows
from ..distributed.ordering import in_canonical_order, in_turn, shared_rows
from .choosing import search_for_radius
from .kd_order import spaced_numbers
from .rechecking import apply_rule, recheck
from .rule import THINNING, RadiusRule, least_squared_radius
from .search import Search

_LEAST_WINDOW, _GREATEST_WINDOW = 4, 32  # points that follow. With more columns, more strangers come between
_RUNG = 4.0  # each rung of a ladder of radii doubles the distance
_VALLEY_RUNGS = 3
_VALLEY_DEPTH = 0.25  # the distances in a valley, over those on its emptier side
_CHANCE = 1e-3  # that points drawn at random leave such a valley below their closest pairs
_PROBES = 128
_GROWING_SHARE = 0.02  # of the probes, that may gain a neighbour by chance as their radius doubles
# A group must be as many times tighter than the spacing as it has points, since many may have a structure.
_LEAST_CONTRAST, _GREATEST_CONTRAST = 8, 100
_UNLED = np.iinfo(np.int64).max


class Valley(NamedTuple):
    """A range that hardly any distance falls in."""

    start: float
    stop: float
    probes: Array | SparseRows  # points with a neighbour just below it, the same on all ranks


def find_valleys(search: Search, canonical: Array, places: Array) -> list[Valley]:
    """In ascending order. `canonical` and `places` are as in `NeighborDistances`."""
    backend, group, xp = search.backend, search.backend.group, search.backend.xp
    window = min(max(search.points.shape[1], _LEAST_WINDOW), _GREATEST_WINDOW)
    points, n = in_canonical_order(search, canonical, places, overlap=window)
    gaps = _nearest_following(backend, points, n, window)
    ordered, dtype = xp.sort(gaps), gaps.dtype
    least, greatest = group.min(float(ordered[0])), float(np.finfo(dtype).max) / 1e6
    if least > greatest:
        return []
    # Just above the least distance, which keeps the rungs off a lattice's ties.
    rungs = np.exp2(np.arange(math.log2(least) + 0.01, math.log2(greatest), math.log2(_RUNG)))
    below = group.sum(backend.to_host(xp.searchsorted(ordered, backend.to_device(rungs.astype(dtype)))))

    valleys, previous = [], 0.0
    for first, last in _empty_stretches(below):
        start = float(rungs[first])
        rows = xp.flatnonzero((gaps >= previous) & (gaps < start))
        valleys.append(Valley(start, float(rungs[last]), _probes(backend, points, rows)))
        previous = start
    return valleys


def _nearest_following(backend: Backend, points: Array | SparseRows, n: int, window: int) -> Array:
    """From each of the first n points to the nearest of the next few, or infinity."""
    xp = backend.xp
    columns = xp.arange(n, dtype=np.int32)[:, None] + xp.arange(1, window + 1, dtype=np.int32)
    columns = xp.minimum(columns, len(points) - 1, out=columns).reshape(-1)
    indptr = xp.arange(0, n * window + 1, window, dtype=np.int64)
    pairs = Csr(indptr, columns, xp.empty(n * window, points.dtype), n, len(points))
    if isinstance(points, SparseRows):
        pairs = points.squared_distances(points, pairs)
    else:
        pairs = recheck(backend, points[:n], points, pairs, xp.zeros(n, points.dtype), None).pairs
    return apply_rule(backend, pairs, RadiusRule(least_squared_radius(points.dtype), floor=1)).squared_radii


def _empty_stretches(below: np.ndarray) -> Iterator[tuple[int, int]]:
    """The first and last rung of each valley, from the number of distances below each rung."""
    under, over = below[:-_VALLEY_RUNGS], below[-1:] - below[_VALLEY_RUNGS:]
    is_empty = below[_VALLEY_RUNGS:] - under < _VALLEY_DEPTH * np.minimum(under, over)
    for first, stop in np.flatnonzero(np.diff(is_empty, prepend=False, append=False)).reshape(-1, 2):
        last = stop - 1 + _VALLEY_RUNGS
        # Among random points, each rung down keeps this share of the pairs, or a half at most.
        share = min(0.5, math.sqrt(below[last] / below[min(last + 2, len(below) - 1)]))
        if share ** float(below[first] * (last - first)) < _CHANCE:
            yield first, last


def _probes(backend: Backend, points: Array | SparseRows, rows: Array) -> Array | SparseRows:
    """Evenly spaced among these rows of all the ranks."""
    starts = backend.group.starts(len(rows))
    picks = spaced_numbers(int(starts[-1]), _PROBES) - starts[backend.group.rank]
    return shared_rows(backend, points[rows[backend.to_device(picks[(picks >= 0) & (picks < len(rows))])]])


def count_within(
    search: Search, queries: Array | SparseRows, squared_radii: np.ndarray | float
) -> np.ndarray:
    """The points of this rank around each query, on the host."""
    radii = np.full(len(queries), squared_radii, queries.dtype)
    return search.backend.to_host(search.counts(queries, search.backend.to_device(radii))).astype(np.int64)


def copy_radius(search: Search, valley: Valley) -> float | None:
    """Within which the points below the valley have all their near copies. None if they are no copies."""

    def counts(squared_radii: np.ndarray | float) -> np.ndarray:
        return search.backend.group.sum(count_within(search, valley.probes, squared_radii))

    radius, sizes = valley.start, counts(valley.start)
    while np.mean((wider := counts(_RUNG * radius)) > sizes) > _GROWING_SHARE:
        if (radius := _RUNG * radius) >= valley.stop:
            return None
        sizes = wider
    contrasts = np.clip(sizes, _LEAST_CONTRAST, _GREATEST_CONTRAST)
    return _RUNG * radius if np.mean(counts(contrasts**2 * radius) == wider) >= 0.5 else None


def find_leaders(search: Search, places: Array, squared_radius: float) -> Array:
    """For each point, the number of one within the radius. A tight group of points all get the same.

    Ever more of the points that have no leader yet become one, so a crowd's pairs are never all listed.
    """
    backend, xp, n = search.backend, search.backend.xp, len(search.points)
    search, starts = search_for_radius(search, squared_radius), backend.group.starts(n)
    # The least of these keys is the first in the canonical order.
    keys = places.astype(np.int64) << 32 | (xp.arange(n, dtype=np.int64) + int(starts[backend.group.rank]))
    leaders = xp.full(n, _UNLED, np.int64)
    for level in reversed(range(1 + (int(starts[-1]).bit_length() - 1) // (THINNING.bit_length() - 1))):
        is_free = leaders == _UNLED
        rows = xp.flatnonzero(is_free & (places % THINNING**level == 0))
        for points, offers in in_turn(backend, search.points[rows], keys[rows]):
            if len(offers):
                near = search.within(points, xp.full(len(offers), squared_radius, points.dtype))
                _take_least_offers(backend, csr.select(backend, near, is_free[near.indices]), offers, leaders)
    return (leaders & 0xFFFFFFFF).astype(np.int32)


def _take_least_offers(backend: Backend, near: Csr, offers: Array, leaders: Array) -> None:
    """Each row of `near` makes its offer to its columns."""
    xp = backend.xp
    if len(near.indices):
        offers = offers[csr.rows_of(backend, near)]
        order = xp.argsort(near.indices.astype(np.int64) << 32 | offers >> 32)
        columns, is_first = near.indices[order], xp.ones(len(order), bool)
        is_first[1:] = columns[1:] != columns[:-1]
        firsts = order[xp.flatnonzero(is_first)]
        leaders[near.indices[firsts]] = xp.minimum(leaders[near.indices[firsts]], offers[firsts])
