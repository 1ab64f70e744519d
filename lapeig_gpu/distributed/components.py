"""Joins the components that each rank sees into those of the whole graph."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from ..backends import Backend
from .halo import Halo


def join_components(backend: Backend, halo: Halo, n: int, roots: np.ndarray) -> np.ndarray | None:
    """`roots` has the first column of each column's component, as far as this rank's n rows show them.

    Returns the own nodes' labels, which are the same on all ranks, or None if there is one component.
    """
    group, is_root = backend.group, roots[:n] == np.arange(n)
    starts = group.starts(int(is_root.sum()))
    part_of_root = (np.cumsum(is_root) + (starts[group.rank] - 1)).astype(np.int32)
    parts = part_of_root[roots[:n]]

    # A ghost that an edge reaches links the part here to the part on its owner.
    owners_parts = backend.to_host(halo.extend(backend.to_device(parts)))
    reached = n + np.flatnonzero(roots[n:] < n)
    links = np.unique(part_of_root[roots[reached]].astype(np.int64) << 32 | owners_parts[reached])
    ends = np.divmod(np.concatenate(group.share(links)), 1 << 32)
    linked = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), shape=(starts[-1], starts[-1]))
    count, labels = connected_components(linked, directed=False)
    return labels[parts] if count > 1 else None
