"""Each point's own radius: ε, raised to a floor and lowered to a ceiling on its neighbours.

The search's points must be distinct. Radii are squared, and every one returned is at least the least
normal number.

A radius is selected exactly from a list of neighbours that reaches it. Where the search cannot make
such lists outright, a looser rule among every 16th point bounds the radius, recursively.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..neighbors.kd_order import spaced_rows
from ..neighbors.rechecking import Candidates, apply_rule
from ..neighbors.rule import THINNING, RadiusRule, least_squared_radius
from ..neighbors.search import Search
from ..neighbors.tiles import TileSearch

PROBES = 256
_SHORT_LISTS = 256


class _Lists(NamedTuple):
    """Exact radii and counts, and lists that reach them, but for rows whose bound fell short."""

    found: Candidates
    short_rows: Array | None = None
    retried: "_Lists | None" = None  # the lists of those rows

    def edges(self, backend: Backend) -> Csr:
        """The points within the radii. A retried row overwrites what its shorter list wrote."""
        edges, lists = self.found.edges(backend), self
        starts = edges.indptr
        while lists.retried is not None:
            starts, lists = starts[lists.short_rows], lists.retried
            lists.found.fill(backend, starts, edges)
        return edges


def local_radii(search: Search, queries: Array, rule: RadiusRule) -> tuple[Array, Csr | None]:
    """The queries' radii, and the points within them where those were found on the way."""
    xp, rule = search.backend.xp, _in_range(rule, queries)
    if rule.is_uniform:
        return xp.full(len(queries), rule.squared_radius, queries.dtype), None
    if not isinstance(search, TileSearch):  # each pass costs all pairs, so one must serve for both
        return bounded_neighbours(search, queries, rule)
    if rule.squared_radius == least_squared_radius(queries.dtype) or (
        rule.ceiling and search.can_cover(len(queries))
    ):
        return _radii(search, queries, rule), None
    # Counting is cheap, and leaves only the few points that the floor or the ceiling moves.
    squared_radii = xp.full(len(queries), rule.squared_radius, queries.dtype)
    counts = _capped_counts(search, queries, squared_radii, rule.ceiling)
    groups = [(xp.flatnonzero(counts <= rule.floor), rule._replace(ceiling=0))] if rule.floor else []
    if rule.ceiling:
        groups.append((xp.flatnonzero(counts >= rule.ceiling), rule))
    for rows, group_rule in groups:
        if len(rows):
            squared_radii[rows] = _radii(search, queries[rows], group_rule)
    return squared_radii, None


def bounded_neighbours(search: Search, queries: Array, rule: RadiusRule) -> tuple[Array, Csr]:
    """The queries' radii, and the points within them."""
    backend = search.backend
    squared_radii, parts = [], []
    for lists in _batches(search, queries, _in_range(rule, queries)):
        squared_radii.append(lists.found.squared_radii)
        parts.append(lists.edges(backend))
    return _joined(backend, squared_radii), csr.stack(backend, parts)


def nearest_squared_distances(search: Search, rows: Array, rank: int) -> Array:
    """[row][rank]: from some of the search's own points to their nearest, in ascending order."""
    return nearest_to(search, search.points[rows], rank, rows)


def nearest_to(search: Search, queries: Array, rank: int, rows: Array | None = None) -> Array:
    """The same from any queries. `rows` is as in `Search.cover`."""
    backend, nearest = search.backend, search.nearest_outright(queries, rank)
    if nearest is None:
        nearest, first = backend.xp.empty((len(queries), rank), queries.dtype), 0
        for lists in _batches(search, queries, _in_range(RadiusRule(0, rank), queries), rows):
            pairs = lists.found.pairs if lists.retried is None else lists.edges(backend)
            batch = nearest[first : first + pairs.n_rows]
            backend.launch("nearest_distances", pairs.n_rows, pairs, lists.found.squared_radii, rank, batch)
            first += pairs.n_rows
    nearest.sort(axis=1)
    return nearest


def narrowed(backend: Backend, pairs: Csr, rule: RadiusRule) -> tuple[Array, Csr]:
    """The rule's radii from lists that reach them, and the lists cut to those."""
    found = apply_rule(backend, pairs, _in_range(rule, pairs.data))
    return found.squared_radii, found.edges(backend)


def _in_range(rule: RadiusRule, queries: Array) -> RadiusRule:
    """With a radius that cannot underflow. No ceiling can lower the least one."""
    least = least_squared_radius(queries.dtype)
    if rule.squared_radius > least:
        return RadiusRule(
            float(rule.squared_radius), rule.floor, rule.ceiling and max(rule.ceiling, rule.floor)
        )
    return RadiusRule(least, rule.floor)


def _joined(backend: Backend, parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else backend.xp.concatenate(parts)


def _radii(search: Search, queries: Array, rule: RadiusRule) -> Array:
    return _joined(search.backend, [lists.found.squared_radii for lists in _batches(search, queries, rule)])


def _batches(search: Search, queries: Array, rule: RadiusRule, rows: Array | None = None) -> Iterator[_Lists]:
    """For as many consecutive queries at a time as their lists leave room for."""
    looser = rule.thinned(1)
    length = max(1, min(THINNING * max(looser.floor, looser.ceiling), len(search.points)))
    # A power of two, so that a batch is whole boxes of the k-d order.
    step = 2 ** int(math.log2(max(1, search.backend.batch_entries // length)))
    # A filter that is given the points themselves needs to see each pair only once.
    if len(queries) <= step or (length <= _SHORT_LISTS and not isinstance(search, TileSearch)):
        yield _find_lists(search, queries, rule, rows=rows)
        return
    for first in range(0, len(queries), step):
        batch = slice(first, first + step)
        yield _find_lists(search, queries[batch], rule, rows=None if rows is None else rows[batch])


def _find_lists(
    search: Search, queries: Array, rule: RadiusRule, margin: float = 1, rows: Array | None = None
) -> _Lists:
    backend = search.backend
    if search.can_cover(len(queries)):
        return _Lists(apply_rule(backend, search.cover(queries, rule, rows), rule))
    bounds = _probable_bounds(search, queries, rule, margin)
    found = apply_rule(backend, search.within(queries, bounds), rule)
    short = backend.xp.flatnonzero(found.squared_radii > bounds)
    if not len(short):
        return _Lists(found)
    retried = _find_lists(search, queries[short], rule, 4 * margin)
    found.squared_radii[short], found.counts[short] = retried.found.squared_radii, retried.found.counts
    return _Lists(found, short, retried)


def _probable_bounds(search: Search, queries: Array, rule: RadiusRule, margin: float) -> Array:
    """Probably no less than the rule's radii: those of a looser rule among fewer points."""
    backend, looser = search.backend, rule.thinned(margin)
    if len(search.points) <= 2 * THINNING * max(1, looser.floor or looser.ceiling):
        return backend.xp.full(len(queries), np.inf if rule.floor else rule.squared_radius, queries.dtype)
    thinned = search.thinned
    if thinned.can_cover(len(queries)):
        return apply_rule(backend, thinned.cover(queries, looser), looser).squared_radii
    bounds = _probable_bounds(thinned, queries, looser, 1)
    return backend.xp.minimum(
        bounds, apply_rule(backend, thinned.within(queries, bounds), looser).squared_radii
    )


def _capped_counts(search: Search, queries: Array, squared_radii: Array, cap: int) -> Array:
    """Points within the radii, or any number from `cap` up. Crowds are told from a thinned search."""
    backend = search.backend
    if not cap:
        return search.counts(queries, squared_radii)
    probes = spaced_rows(backend, len(queries), PROBES)
    if backend.to_host(search.counts(queries[probes], squared_radii[probes])).mean() <= 4 * cap:
        return search.counts(queries, squared_radii)
    counts = _capped_counts(search.thinned, queries, squared_radii, cap)
    rows = backend.xp.flatnonzero(counts < cap)
    if len(rows):
        counts[rows] = search.counts(queries[rows], squared_radii[rows])
    return counts
