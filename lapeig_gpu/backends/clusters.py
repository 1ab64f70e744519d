"""The record that the approximate search's kernels take. `kernels/cluster_search.cu` declares it too."""

from typing import NamedTuple

from .records import Array


class Clusters(NamedTuple):
    """Points, cluster by cluster, in tiles of 32. A cluster's last tile is padded with NaN."""

    coordinates: Array  # [tile][dim][32]
    members: Array  # [tile][32]: each point's row, or -1 for padding
    homes: Array  # [tile]: its cluster
    starts: Array  # [cluster + 1]: its first tile
    centers: Array  # [cluster][dim]
    dim: int
