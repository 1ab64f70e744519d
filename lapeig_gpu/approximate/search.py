"""A graph with at least a given share of the exact one's edges, at a cost that grows about linearly.

The points are clustered, and each looks for neighbours in the clusters around it. How far it must look is
learnt on a sample, which also shows beforehand whether the exact search would be as fast.
"""

import math
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..neighbors.choosing import exact_cost
from ..neighbors.rechecking import recheck
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from .kmeans import CLUSTER_POINTS, cluster_points
from .probing import Neighbors, Prober, list_length
from .recall import ExactSample, sample_size

# Costs are in pairs that are measured for each point.
_LEAST_COST = 6000  # of an exact search that is worth trying to beat
_EDGE_COST = 64  # of finding an edge, and of sorting it in
_EDGE_BYTES = 64  # at the peak of `_symmetric_keys`, for each neighbour of a point

_FIRST_DEPTH, _FIRST_BREADTH = 0.12, 64
_DEEP = 0.5  # from here, most of what is missed lies in clusters that were not considered
_CHOICE = 4  # clusters that are considered for each one that is probed, at the least
_LEAST_STEP, _GREATEST_STEP = 1.07, 1.5  # factors of the depth


class ApproximateGraph(NamedTuple):
    squared_radii: Array  # by the rule, among the neighbours that each point found
    edges: Csr  # symmetric, with exact squared distances
    recall: float


def approximate_graph(search: Search, rule: RadiusRule, recall: float, seed: int) -> ApproximateGraph | None:
    """Of the search's points. None where the exact search should run."""
    backend, n = search.backend, len(search.points)
    if recall == 1 or 4 * sample_size(recall) > n:
        return None
    affordable = exact_cost(search, rule)
    if affordable < _LEAST_COST:
        return None
    picks = np.sort(np.random.default_rng(seed).choice(n, sample_size(recall), replace=False))
    sampled = backend.to_device(picks.astype(np.int32))
    degree = _mean_degree(search, sampled, rule)
    if _EDGE_COST * degree > affordable or not backend.has_room(int(_EDGE_BYTES * degree * n)):
        return None

    sample, clusters = ExactSample(search, sampled, rule), cluster_points(backend, search.points, seed)
    prober = Prober(backend, clusters, n, max(_FIRST_BREADTH, list_length(rule)), _FIRST_DEPTH)
    while _reaches(prober, sample, rule, recall, affordable):
        found = prober.neighbors(backend.xp.arange(n, dtype=np.int32), rule)
        if backend.summarize(found.squared_radii).greatest == math.inf:  # a point found too few neighbours
            return None
        keys = _symmetric_keys(backend, found)
        measured, assured = sample.recall(keys, found.squared_radii)
        if assured >= recall:
            pattern = csr.from_sorted_keys(backend, keys, None, n, n)
            edges = measured_edges(backend, search.points, pattern.indptr, pattern.indices)
            return ApproximateGraph(found.squared_radii, edges, measured)
        if not _extend(prober, found.pairs, _GREATEST_STEP):
            break
    return None


def measured_edges(backend: Backend, points: Array, indptr: Array, indices: Array) -> Csr:
    """These pairs of points with their squared distances, bit for bit as every search gives them."""
    xp, n = backend.xp, len(points)
    pairs = Csr(indptr, indices, xp.empty(len(indices), points.dtype), n, n)
    return recheck(backend, points, points, pairs, xp.zeros(n, points.dtype), None).pairs


def _mean_degree(search: Search, sampled: Array, rule: RadiusRule) -> float:
    """Roughly, and on the high side."""
    if rule.ceiling or not rule.squared_radius:
        return list_length(rule)
    squared_radii = search.backend.xp.full(len(sampled), rule.squared_radius, search.points.dtype)
    counts = search.counts(search.points[sampled], squared_radii)
    return list_length(rule) + search.backend.summarize(counts).total / len(sampled)


def _reaches(prober: Prober, sample: ExactSample, rule: RadiusRule, recall: float, affordable: float) -> bool:
    """Probes ever further until the sample's points find enough neighbours, unless that costs too much."""
    xp = prober.backend.xp
    while True:
        found = prober.neighbors(sample.points, rule)
        keys = xp.concatenate(found.keys)
        keys.sort()
        assured = sample.recall(keys).assured
        # At best, each further pair finds the same share of what is still missing.
        growth = math.log1p(-recall) / math.log1p(-max(assured, 0.01))
        if found.pairs * max(growth, 1) > affordable:
            return False
        if assured >= recall:
            return True
        # The cost grows at most as the square of the depth.
        if not _extend(prober, found.pairs, min(max(math.sqrt(growth), _LEAST_STEP), _GREATEST_STEP)):
            return False


def _extend(prober: Prober, pairs: float, step: float) -> bool:
    """Makes the probing broader or deeper, unless it is complete already."""
    is_narrow = prober.depth >= _DEEP or _CHOICE * pairs > CLUSTER_POINTS * prober.breadth
    if is_narrow and prober.breadth < prober.n_clusters:
        prober.widen()
    elif prober.depth >= 1:
        return False
    prober.depth = min(1, step * prober.depth)
    return True


def _symmetric_keys(backend: Backend, found: Neighbors) -> Array:
    """Each edge from both of its ends, in order and once."""
    xp = backend.xp
    keys = xp.concatenate([*found.keys, *(part << 32 | part >> 32 for part in found.keys)])
    found.keys.clear()
    keys.sort()
    return keys[xp.concatenate([xp.ones(1, bool), keys[1:] != keys[:-1]])]
