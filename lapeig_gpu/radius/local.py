"""Each point's own radius: ε, raised to a floor and lowered to a ceiling on its neighbours.

The search's points must be distinct. Radii are squared.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backends import csr
from ..backends.records import Array, Csr
from ..neighbors.kd_order import spaced_rows
from ..neighbors.search import THINNING, Search
from ..neighbors.tiles import TileSearch

PROBES = 256
_SHORT_LISTS = 256


class RadiusRule(NamedTuple):
    radius: float
    floor: int = 0
    ceiling: int = 0  # 0 for none

    @property
    def is_uniform(self) -> bool:
        return not (self.floor or self.ceiling)

    def thinned(self, margin: float) -> "RadiusRule":
        """A rule whose radii among one point in 16 very probably exceed this rule's among all."""

        def rank(full_rank: int) -> int:
            expected = full_rank / THINNING
            return math.ceil(margin * (expected + 3 * math.sqrt(expected) + 0.5)) if full_rank else 0

        return RadiusRule(self.radius, rank(self.floor), rank(self.ceiling))


def local_radii(search: Search, queries: Array, rule: RadiusRule) -> tuple[Array, Csr | None]:
    """The queries' radii, and the points within them where those were found on the way."""
    xp = search.backend.xp
    radii = xp.full(len(queries), rule.radius, queries.dtype)
    if rule.is_uniform:
        return radii, None
    if not isinstance(search, TileSearch):  # each pass costs all pairs, so one must serve for both
        return bounded_neighbours(search, queries, rule)
    if rule.radius:
        counts = _capped_counts(search, queries, radii, rule.ceiling)
        groups = [(xp.flatnonzero(counts <= rule.floor), rule._replace(ceiling=0))] if rule.floor else []
        if rule.ceiling:
            groups.append((xp.flatnonzero(counts >= rule.ceiling), rule))
    else:
        groups = [(xp.arange(len(queries)), rule)]
    for rows, group_rule in groups:
        if len(rows):
            radii[rows] = xp.concatenate([found for found, _ in _batches(search, queries[rows], group_rule)])
    return radii, None


def bounded_neighbours(search: Search, queries: Array, rule: RadiusRule) -> tuple[Array, Csr]:
    """The queries' radii, and the points within them."""
    backend = search.backend
    all_radii, parts = [], []
    for radii, edges in _batches(search, queries, rule):
        all_radii.append(radii)
        parts.append(csr.select(backend, edges, edges.data <= radii[csr.rows_of(backend, edges)]))
    return backend.xp.concatenate(all_radii), csr.stack(backend, parts)


def _batches(search: Search, queries: Array, rule: RadiusRule) -> Iterator[tuple[Array, Csr]]:
    if not rule.radius:
        rule = rule._replace(ceiling=0)
    expected = THINNING * max(rule.thinned(1)[1:])
    if expected <= _SHORT_LISTS and not isinstance(search, TileSearch):  # it can then filter pairs once
        yield _settle(search, queries, rule, margin=1)
        return
    step = max(1, search.backend.batch_entries // min(expected, len(search.points)))
    step = 1 << step.bit_length() >> 1  # whole boxes of the k-d order
    for first in range(0, len(queries), step):
        yield _settle(search, queries[first : first + step], rule, margin=1)


def _settle(search: Search, queries: Array, rule: RadiusRule, margin: float) -> tuple[Array, Csr]:
    """Exact radii, and lists that reach at least that far. Rows whose bound fell short go again."""
    backend, xp = search.backend, search.backend.xp
    reach = _bound(search, queries, rule, margin)
    edges = search.within(queries, reach)
    radii = _apply_rule(search, edges, rule)
    short = xp.flatnonzero(radii > reach)
    if not len(short):
        return radii, edges
    radii[short], more = _settle(search, queries[short], rule, 4 * margin)
    rows, more_rows = csr.rows_of(backend, edges), short[csr.rows_of(backend, more)]
    new = more.data > reach[more_rows]
    entries = ((rows, more_rows), (edges.indices, more.indices), (edges.data, more.data))
    rows, columns, distances = [xp.concatenate([old, added[new]]) for old, added in entries]
    return radii, csr.from_entries(backend, rows, columns, distances, (edges.n_rows, edges.n_columns))


def _bound(search: Search, queries: Array, rule: RadiusRule, margin: float) -> Array:
    """Probably no less than the rule's radii: those of a looser rule among fewer points."""
    xp, looser = search.backend.xp, rule.thinned(margin)
    if len(search.points) <= 2 * THINNING * (looser.floor or looser.ceiling):
        return xp.full(len(queries), np.inf if rule.floor else rule.radius, queries.dtype)
    reach = _bound(search.thinned, queries, looser, 1)
    return xp.minimum(reach, _apply_rule(search, search.thinned.within(queries, reach), looser))


def _apply_rule(search: Search, edges: Csr, rule: RadiusRule) -> Array:
    """Right for each row whose list reaches as far as the radius returned."""
    xp = search.backend.xp
    radii, ranked = (
        xp.full(edges.n_rows, rule.radius, edges.data.dtype),
        xp.empty(edges.n_rows, edges.data.dtype),
    )
    for rank, limit in ((rule.ceiling, xp.minimum), (rule.floor, xp.maximum)):
        if rank:
            search.backend.launch("ranked_distances", edges.n_rows, edges, rank, ranked)
            limit(radii, ranked, out=radii)
    return radii


def _capped_counts(search: Search, queries: Array, radii: Array, cap: int) -> Array:
    """Points within the radii, or any number from `cap` up. Crowds are told from a thinned search."""
    probes = spaced_rows(search.backend, len(queries), PROBES)
    if not cap or search.counts(queries[probes], radii[probes]).mean() <= 4 * cap:
        return search.counts(queries, radii)
    counts = _capped_counts(search.thinned, queries, radii, cap).copy()
    rows = search.backend.xp.flatnonzero(counts < cap)
    if len(rows):
        counts[rows] = search.counts(queries[rows], radii[rows])
    return counts
