"""Makes one node of rows that differ by far less than the spacing, as identical rows are one node."""

import numpy as np

from ..backends import csr
from ..backends.records import Array
from ..distributed.halo import NO_HALO, Halo, find_ghosts
from ..distributed.ordering import shared_rows
from ..neighbors.near_copies import are_isolated, copy_radius, count_within, find_leaders, find_valleys
from ..options import GraphOptions
from ..radius.automatic import NeighborDistances
from .nodes import Nodes, nodes_of_points

_FEW_GROUPS = 50  # too few to be the samples of a shape
_MAIN_SHARE = 0.25  # of the points
_MANY, _OVER_THE_MEAN = 40, 10  # points in a group that may be a cluster, and times the mean group's
_ROUNDING = 1e-9  # of the gap around a group
_ROUNDED_GROUPS = 8  # so many that are so narrow are no clusters
_SAMPLES = 128
_APART, _JITTER = 3, 0.01  # times the typical distance to the tenth neighbour


def merge_near_copies(nodes: Nodes, options: GraphOptions) -> Nodes:
    """The nodes that the same rows would have if each group of near copies were copies of one of them.

    So `rows` maps all of a group's rows to one node, and `multiplicities` counts them. Where there are no
    near copies this returns `nodes` itself, after one pass over the points and no search.

    A group stays as it is if it is a cluster in its own right: the groups are few and it outnumbers them; or
    it has a quarter of the points, and few others have copies; or it is large and no mere outlier, but lies
    apart from the rest. Of `options`, only the search's are used.
    """
    for valley in find_valleys(nodes.search, nodes.by_rank, nodes.rows.ranks):
        if squared_radius := copy_radius(nodes.search, valley):
            nodes = _merged(nodes, squared_radius, squared_radius < _ROUNDING**2 * valley.stop, options)
    return nodes


def _merged(nodes: Nodes, squared_radius: float, may_be_rounding: bool, options: GraphOptions) -> Nodes:
    """All but the clusters."""
    leaders = find_leaders(nodes.search, nodes.rows.ranks, squared_radius)
    backend, xp, n = nodes.search.backend, nodes.search.backend.xp, nodes.rows.total_nodes
    halo, columns = _locate(nodes, leaders)
    members = csr.transpose(backend, csr.indicator(backend, columns, len(leaders) + halo.n_ghosts))
    sizes = halo.fold(csr.row_lengths(members).astype(np.float64))  # 0 for a node that leads none
    n_groups = backend.summarize_all(sizes > 0).total
    # Beside a few very far rows, all the others look like rounding too.
    if may_be_rounding and n_groups >= _ROUNDED_GROUPS and 2 * backend.summarize_all(sizes).greatest <= n:
        return _moved(nodes, leaders, options)
    themselves = xp.arange(len(leaders), dtype=np.int32) + halo.first

    def without(is_cluster: Array) -> Array:
        return xp.where(halo.extend(is_cluster.astype(np.int32))[columns] > 0, themselves, leaders)

    if n_groups < _FEW_GROUPS:
        is_cluster = sizes > n_groups
    else:  # where many locations have copies, so has the commonest one, however many
        is_cluster = (sizes > _MAIN_SHARE * n) & (backend.summarize_all(sizes > 1).total < _FEW_GROUPS)
    is_large = (sizes >= max(_MANY, _OVER_THE_MEAN * n / n_groups)) & ~is_cluster
    if backend.summarize_all(is_large).total:
        large = xp.flatnonzero(is_large)
        merged, shares = _moved(nodes, without(is_cluster), options), sizes[large] / n
        is_cluster[large] = _are_clusters(merged, nodes.search.points[large], shares, squared_radius)
    leaders = without(is_cluster)
    moving = xp.flatnonzero(leaders != themselves)
    if not backend.group.sum(len(moving)):
        return nodes
    # The radius may be only the clusters' width, and no small one among the other points.
    if backend.summarize_all(is_cluster).total and not _are_copies(nodes, moving, squared_radius):
        return nodes
    return _moved(nodes, leaders, options)


def _are_copies(nodes: Nodes, some: Array, squared_radius: float) -> bool:
    """Judged on a sample that is the same however the nodes are spread over ranks."""
    search, backend = nodes.search, nodes.search.backend
    places = nodes.rows.ranks[some]
    firsts_of_ranks = backend.group.share(np.sort(backend.to_host(places))[:_SAMPLES])
    last = np.sort(np.concatenate(firsts_of_ranks))[:_SAMPLES][-1]
    probes = shared_rows(backend, search.points[some[backend.xp.flatnonzero(places <= int(last))]])
    return are_isolated(search, probes, squared_radius)


def _locate(nodes: Nodes, numbers: Array) -> tuple[Halo, Array]:
    backend = nodes.search.backend
    return (NO_HALO, numbers) if backend.group.is_alone else find_ghosts(backend, nodes.rows.n_nodes, numbers)


def _moved(nodes: Nodes, leaders: Array, options: GraphOptions) -> Nodes:
    """With each row at its node's leader."""
    halo, columns = _locate(nodes, nodes.rows.of_nodes(leaders))
    return nodes_of_points(
        nodes.search.backend, halo.extend(nodes.search.points)[columns], options, nodes.unit
    )


def _are_clusters(merged: Nodes, own: Array, shares: Array, squared_radius: float) -> Array:
    """For each of some of the merged nodes, whether only others of those are near it.

    They are just outliers of the rest if most of them lie amid it, or if they have a small share of the
    points and are far narrower than its spacing.
    """
    search, backend, group = merged.search, merged.search.backend, merged.search.backend.group
    distances = NeighborDistances(search, merged.by_rank, 0, merged.rows.ranks)
    spacing = distances.median_distance(distances.base_rank)
    reach, points = (_APART * spacing) ** 2, shared_rows(backend, own)
    near = group.sum(count_within(search, points, reach))
    is_apart = near <= count_within(type(search)(backend, points), points, reach)
    is_apart &= is_apart.mean() >= 0.5
    if squared_radius < (_JITTER * spacing) ** 2:
        is_apart &= np.concatenate(group.share(backend.to_host(shares))) @ is_apart >= _MAIN_SHARE
    first = group.starts(len(own))[group.rank]
    return backend.to_device(is_apart[first : first + len(own)])
