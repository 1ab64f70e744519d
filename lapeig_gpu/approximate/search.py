"""A graph with at least a given share of the exact one's edges, at a cost that grows about linearly.

The points are clustered, and each looks for neighbours in the clusters around it. How far it must look is
learnt on a sample, which also shows beforehand whether the exact search would be as fast.
"""

import math
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..neighbors.choosing import exact_cost, is_small, search_for_samples
from ..neighbors.rechecking import recheck
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from ..neighbors.sparse import SparseSearch
from .islands import with_islands_searched
from .keys import are_among, keys_of, mirrored, sorted_once
from .kmeans import KMeans
from .probing import Prober, list_length
from .recall import ExactSample, draw_points, sample_size

# Costs are in pairs that are measured for each point.
_LEAST_COST = 6000  # of an exact search that is worth trying to beat
_EDGE_COST = 64  # of finding an edge, and of sorting it in
_SAMPLED_SHARE = 0.25  # of the points, past which their exact queries would leave little to gain
_EDGE_BYTES = 64  # for each neighbour of a point, while the edges are made symmetric

_FIRST_BREADTH = 64  # clusters that a point considers
_NEARBY_BYTES = 64  # for each pair of nearby centres, while they are found and sorted
_OVERLOOKED = 0.5  # of the edges that may be missed, those in clusters that are not even considered
_LEAST_STEP, _GREATEST_STEP = 1.07, 1.5  # factors of the depth


class ApproximateGraph(NamedTuple):
    squared_radii: Array  # by the rule, among the neighbours that each point found
    edges: Csr  # symmetric, with exact squared distances
    recall: float


def can_approximate(search: Search) -> bool:
    """Sparse features, and points that are spread over several processes, are always searched exactly."""
    return not isinstance(search, SparseSearch) and search.backend.group.is_alone


def approximate_graph(search: Search, rule: RadiusRule, recall: float, seed: int) -> ApproximateGraph | None:
    """Of the search's points. None where the exact search should run."""
    backend, n = search.backend, len(search.points)
    if (
        recall == 1
        or not can_approximate(search)
        or is_small(n, 0)
        or sample_size(recall) > _SAMPLED_SHARE * n
    ):
        return None
    affordable = exact_cost(search, rule)
    if affordable < _LEAST_COST:
        return None
    search = search_for_samples(search)
    degrees = _degrees(search, draw_points(backend, n, sample_size(recall), seed), rule)
    degree = degrees.mean()
    if (
        not 0 < _EDGE_COST * degree <= affordable
        or (size := sample_size(recall, degrees)) > _SAMPLED_SHARE * n
    ):
        return None
    if not backend.has_room(search.points.nbytes + int(_EDGE_BYTES * degree * n)):
        return None  # the exact search holds a dense graph in less memory, or says what would fit
    sample = ExactSample(search, draw_points(backend, n, size, seed), rule)
    if not len(sample.keys):  # there is nothing to measure the recall on
        return None

    kmeans, length = KMeans(backend, search.points, seed), list_length(rule, sample.counts)
    # With as many clusters as a list has entries, even clusters of one point fill it.
    nearby = _nearby_clusters(backend, kmeans, sample, recall, max(_FIRST_BREADTH, length))
    prober = Prober(backend, kmeans.clusters, nearby, n, rule, length)
    while _calibrate(prober, sample, recall, affordable):
        found = prober.neighbors(backend.xp.arange(n, dtype=np.int32))
        if backend.summarize(found.squared_radii).greatest == math.inf:  # a point found too few neighbours
            return None
        found.keys.extend([mirrored(part) for part in found.keys])
        # As many exact queries as each point measured pairs cost about as much again.
        keys = with_islands_searched(
            search, sorted_once(backend, found.keys), found.squared_radii, int(found.pairs)
        )
        measured, assured = sample.recall(are_among(backend, sample.keys, keys), found.squared_radii)
        if assured >= recall:
            pattern = csr.from_sorted_keys(backend, keys, None, n, n)
            edges = measured_edges(backend, search.points, pattern.indptr, pattern.indices)
            return ApproximateGraph(found.squared_radii, edges, measured)
        if not _deepen(prober, _LEAST_STEP):
            break
    return None


def measured_edges(backend: Backend, points: Array, indptr: Array, indices: Array) -> Csr:
    """These pairs of points with their squared distances, bit for bit as every search gives them."""
    xp, n = backend.xp, len(points)
    pairs = Csr(indptr, indices, xp.empty(len(indices), points.dtype), n, n)
    return recheck(backend, points, points, pairs, xp.zeros(n, points.dtype), None).pairs


def _degrees(search: Search, points: Array, rule: RadiusRule) -> np.ndarray:
    """Of these points, roughly, and without listing any edge."""
    if not rule.squared_radius or (rule.floor and rule.ceiling):
        return np.full(len(points), float(max(rule.floor, rule.ceiling)))
    squared_radii = search.backend.xp.full(len(points), rule.squared_radius, search.points.dtype)
    others = search.backend.to_host(search.counts(search.points[points], squared_radii)) - 1.0
    return np.clip(others, rule.floor, rule.ceiling or None)


def _nearby_clusters(
    backend: Backend, kmeans: KMeans, sample: ExactSample, recall: float, breadth: int
) -> Csr:
    """For each cluster, enough others to hold nearly all neighbours of its points, memory allowing."""
    while True:
        nearby = kmeans.nearby(breadth)
        count, labels_of = nearby.n_rows, kmeans.labels_of
        if breadth >= count or not backend.has_room(2 * _NEARBY_BYTES * len(nearby.data)):
            return nearby
        considered = keys_of(backend, backend.xp.arange(count, dtype=np.int32), nearby)
        considered.sort()
        wanted = labels_of(sample.keys >> 32) << 32 | labels_of(sample.keys & 0xFFFFFFFF)
        if 1 - sample.recall(are_among(backend, wanted, considered)).assured <= _OVERLOOKED * (1 - recall):
            return nearby
        breadth *= 2
        kmeans.refine(breadth)  # an early split may have left points far from the rest of their kind


def _calibrate(prober: Prober, sample: ExactSample, recall: float, affordable: float) -> bool:
    """Probes ever further until the sample's points find enough neighbours, unless that costs too much."""
    while True:
        found = prober.neighbors(sample.points)
        keys = sorted_once(prober.backend, found.keys)
        assured = sample.recall(are_among(prober.backend, sample.keys, keys)).assured
        # At best, each further pair finds the same share of what is still missing.
        growth = math.log1p(-recall) / math.log1p(-max(assured, 0.01))
        if found.pairs * max(growth, 1) > affordable:
            return False
        if assured >= recall:
            return True
        # The cost grows at most as the square of the depth.
        if not _deepen(prober, min(max(math.sqrt(growth), _LEAST_STEP), _GREATEST_STEP)):
            return False


def _deepen(prober: Prober, step: float) -> bool:
    """False at a depth of 1, where a point already probes every cluster that its ball reaches."""
    before, prober.depth = prober.depth, min(1, step * prober.depth)
    return before < 1
