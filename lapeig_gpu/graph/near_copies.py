"""Makes one node of rows that differ by far less than the spacing, as identical rows are one node."""

import numpy as np

from ..backends import csr
from ..backends.records import Array
from ..distributed.halo import NO_HALO, Halo, find_ghosts
from ..distributed.ordering import shared_rows
from ..neighbors.near_copies import copy_radius, count_within, find_leaders, find_valleys
from ..options import GraphOptions
from ..radius.automatic import NeighborDistances
from .nodes import Nodes, nodes_of_points

_FEW_GROUPS = 50  # too few to be the samples of a shape
_MAIN_SHARE = 0.25  # of the points
_MANY, _OVER_THE_MEAN = 40, 10  # points in a group that may be a cluster, and times the mean group's
_APART = 3  # times the typical distance to the tenth neighbour


def merge_near_copies(nodes: Nodes, options: GraphOptions) -> Nodes:
    """The nodes that the same rows would have if each group of near copies were copies of one of them.

    So `rows` maps all of a group's rows to one node, and `multiplicities` counts them. Where there are no
    near copies this returns `nodes` itself, after one pass over the points and no search.

    A group stays as it is if it is a cluster in its own right: it outnumbers the groups, and those are few
    or it has a quarter of the points; or it is large and lies apart from the rest. Of `options`, only the
    search's are used.
    """
    for valley in find_valleys(nodes.search, nodes.by_rank, nodes.rows.ranks):
        if squared_radius := copy_radius(nodes.search, valley):
            nodes = _merged(nodes, find_leaders(nodes.search, nodes.rows.ranks, squared_radius), options)
    return nodes


def _merged(nodes: Nodes, leaders: Array, options: GraphOptions) -> Nodes:
    """`leaders` has the number of a node for each node."""
    backend, xp, n = nodes.search.backend, nodes.search.backend.xp, nodes.rows.total_nodes
    halo, columns = _locate(nodes, leaders)
    members = csr.transpose(backend, csr.indicator(backend, columns, len(leaders) + halo.n_ghosts))
    sizes = halo.fold(csr.row_lengths(members).astype(np.float64))  # 0 for a node that leads none
    n_groups = backend.summarize_all(sizes > 0).total
    themselves = xp.arange(len(leaders), dtype=np.int32) + halo.first

    def without(is_cluster: Array) -> Array:
        return xp.where(halo.extend(is_cluster.astype(np.int32))[columns] > 0, themselves, leaders)

    is_cluster = sizes > (n_groups if n_groups < _FEW_GROUPS else max(n_groups, _MAIN_SHARE * n))
    is_large = (sizes >= max(_MANY, _OVER_THE_MEAN * n / n_groups)) & ~is_cluster
    if backend.summarize_all(is_large).total:
        large = xp.flatnonzero(is_large)
        is_cluster[large] = _lie_apart(
            _moved(nodes, without(is_cluster), options), nodes.search.points[large]
        )
    leaders = without(is_cluster)
    return _moved(nodes, leaders, options) if backend.summarize_all(leaders != themselves).total else nodes


def _locate(nodes: Nodes, numbers: Array) -> tuple[Halo, Array]:
    backend = nodes.search.backend
    return (NO_HALO, numbers) if backend.group.is_alone else find_ghosts(backend, nodes.rows.n_nodes, numbers)


def _moved(nodes: Nodes, leaders: Array, options: GraphOptions) -> Nodes:
    """With each row at its node's leader."""
    halo, columns = _locate(nodes, nodes.rows.of_nodes(leaders))
    return nodes_of_points(
        nodes.search.backend, halo.extend(nodes.search.points)[columns], options, nodes.unit
    )


def _lie_apart(merged: Nodes, own: Array) -> Array:
    """For each of some of the merged nodes, whether only others of those are near it.

    If most of them lie amid the rest, the others are just its outliers.
    """
    search, backend, group = merged.search, merged.search.backend, merged.search.backend.group
    distances = NeighborDistances(search, merged.by_rank, 0, merged.rows.ranks)
    reach, points = (_APART * distances.median_distance(distances.base_rank)) ** 2, shared_rows(backend, own)
    near = group.sum(count_within(search, points, reach))
    is_apart = near <= count_within(type(search)(backend, points), points, reach)
    is_apart &= is_apart.mean() >= 0.5
    first = group.starts(len(own))[group.rank]
    return backend.to_device(is_apart[first : first + len(own)])
