"""The records that kernels take. `kernels/` declares the same fields in the same order."""

from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any  # a NumPy or a CuPy array

TILE = 32  # points in a tile, and children of a node in the box tree
PANEL_WIDTH = 16  # vectors that kernels take at once
INDICATOR, GAUSSIAN, TABLE = 0, 1, 2
# Forms of `apply_csr`. Only SciPy tells them apart: its fast one is D x - K x.
DIFFERENCES, EXACT_DIFFERENCES = 1, 2


class Constant(int):
    """An argument that is fixed when its kernel is compiled."""


class RootStep(IntEnum):
    """Of `choose_roots`."""

    FIRST_KEYS, SPREAD, DECIDE, JOIN = range(4)


class Csr(NamedTuple):
    indptr: Array  # int64
    indices: Array  # int32. A search returns them ascending within a row
    data: Array
    n_rows: int
    n_columns: int


class Tiles(NamedTuple):
    """Points in runs of 32 under a three-level box tree. The last point is repeated to fill its tile.

    Nodes are numbered level by level, tiles first. Radii are squared. In a graph that ranks share, whole
    tiles of ghosts follow the n points. They are only ever columns.
    """

    coordinates: Array  # [tile][dim][32]
    lows: Array  # [node][dim]
    highs: Array
    radii: Array  # [tile][32]
    least_radii: Array  # [node]
    greatest_radii: Array
    n: int
    dim: int
    # Where float64 is slow, its coordinates and radii again as pairs of floats: see `Searching.as_floats`.
    coordinate_floats: Array | None = None
    radius_floats: Array | None = None


class TilePairs(NamedTuple):
    """For each row tile, the column tiles that are joined to it in part (cut) or wholly (full)."""

    cut_start: Array  # [tile + 1]
    cut_stop: Array  # [tile]; pairs that proved empty leave a gap after it
    cut: Array
    masks: Array  # [cut pair][row], bit j for column j
    stored: int  # the leading cut pairs that have a mask; the others are measured again each time
    full_start: Array  # [tile + 1]
    full: Array


class Weighting(NamedTuple):
    """A TABLE holds η at `steps + 1` even steps over its support, the last again, then the support's end."""

    kind: int
    table: Array
    steps: int


class Pieces(NamedTuple):
    """Well-connected subsets of tiles."""

    start: Array  # [tile + 1]
    tile: Array
    bits: Array
    aggregate: Array


class TileGraph(NamedTuple):
    """The weights scale_i K_ij scale_j, and the facts that decide how they may be multiplied."""

    tiles: Tiles
    pairs: TilePairs
    weighting: Weighting
    scale: Array | None  # None for 1
    scaled_sums: Array  # K scale
    most_neighbours: int
    scale_spread: float = 1.0  # its greatest over its least
    has_one_radius: bool = False

    @property
    def has_all_masks(self) -> Constant:
        return Constant(self.pairs.stored == len(self.pairs.cut))


class Clusters(NamedTuple):
    """Points, cluster by cluster, in tiles of 32. A cluster's last tile is padded with NaN."""

    coordinates: Array  # [tile][dim][32]
    members: Array  # [tile][32]: each point's number, or -1 for padding
    homes: Array  # [tile]: its cluster
    starts: Array  # [cluster + 1]: its first tile
    centers: Array  # [cluster][dim]
    dim: int


class Jacobi(NamedTuple):
    """For a sweep on L + shift B."""

    diagonal: Array  # J
    steps: Array  # 1 / (J + shift B)


class RowSharing(NamedTuple):
    """How the work items of a product share the rows of a CSR matrix. The CPU takes each row whole."""

    split: int  # work items for each row
    segment_start: Array | None = None  # [row + 1]. Only very long rows have segments, which are summed first
    segment_row: Array | None = None
    segment_length: int = 0
    sums: Array | None = None  # [segment][width]


class Subspace(NamedTuple):
    """LOBPCG's vectors, their preconditioned residuals and their last step, and their images under L."""

    x: Array
    w: Array
    p: Array
    lx: Array
    lw: Array
    lp: Array


class Summary(NamedTuple):
    least: float
    greatest: float
    total: float  # summed in float64, and NaN if any value is


def blocks_of(count: int, size: int) -> int:
    return -(-count // size)
