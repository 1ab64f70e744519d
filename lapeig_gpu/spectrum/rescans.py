"""Keeps one scan of a cloud that was scanned several times, with a jitter of up to a twentieth of a spacing.

`merge_near_copies` needs a much wider gap, since in an embedding a tight group may be a cluster. Here the
points only sample a shape, so to merge too many costs a little resolution and nothing else.
"""

import numpy as np

from ..neighbors.near_copies import find_leaders
from ..radius.automatic import NeighborDistances
from .selection import Selection

_MOST_SCANS = 40  # the dimension's estimate measures as many neighbours anyway
# From one neighbour to the next, a curve's typical distance grows as the rank does, and a surface's less.
_LEAST_JUMP = 1.4  # times that growth
_LEAST_CONTRAST = 3.5  # of a stranger to the nearest copy. A lattice's jumps have 2 at most
_WIDTH = 2.5  # of a group, over the typical distance to a point's farthest copy


def one_scan(selection: Selection, distances: NeighborDistances, least_points: int) -> Selection:
    """`distances` are those of the selection, which comes back as it is if it was scanned once."""
    nodes, most = selection.nodes, min(_MOST_SCANS, distances.n // least_points)
    if most < 2:
        return selection
    typical = np.array([distances.median_distance(rank) for rank in range(most, 0, -1)])[::-1]  # one search
    ranks = np.arange(1, most)
    is_last_copy = typical[1:] * ranks > _LEAST_JUMP * typical[:-1] * (ranks + 1)
    is_last_copy &= typical[1:] > _LEAST_CONTRAST * typical[0]
    if not is_last_copy.any():
        return selection
    radius = _WIDTH * typical[is_last_copy.argmax()]
    leaders = find_leaders(nodes.search, nodes.rows.ranks, float(radius**2))
    is_copy = leaders != nodes.search.backend.xp.arange(distances.n, dtype=np.int32)
    if distances.n - nodes.search.backend.summarize(is_copy).total < least_points:
        return selection
    return selection.without(is_copy, are_strays=False)
