"""The records that kernels take. `kernels/common.cuh` declares the same fields in the same order."""

from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any  # a NumPy or a CuPy array

TILE = 32  # points in a tile, and children of a node in the box tree
INDICATOR, GAUSSIAN, TABLE = 0, 1, 2
# Forms of `apply_csr`. Only SciPy tells them apart: its fast one is D x - K x.
DIFFERENCES, EXACT_DIFFERENCES = 1, 2


class Constant(int):
    """An argument that is fixed when its kernel is compiled."""


class Csr(NamedTuple):
    indptr: Array  # int64
    indices: Array  # int32, ascending within a row
    data: Array
    n_rows: int
    n_columns: int


class Tiles(NamedTuple):
    """Points in runs of 32 under a three-level box tree. The last point is repeated to fill its tile.

    Nodes are numbered level by level, tiles first. Radii are squared.
    """

    coordinates: Array  # [tile][dim][32]
    lows: Array  # [node][dim]
    highs: Array
    radii: Array  # [tile][32]
    least_radii: Array  # [node]
    greatest_radii: Array
    n: int
    dim: int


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


class TileOperator(NamedTuple):
    """The leading arguments of `apply_tiles`: K diag(scale), or with `reach` its Laplacian."""

    rows: Tiles
    columns: Tiles
    pairs: TilePairs
    weighting: Weighting
    scale: Array
    reach: Array | None = None  # K scale
    by_edge: int = 0


class Summary(NamedTuple):
    least: float
    greatest: float
    total: float  # summed in float64, and NaN if any value is


def blocks_of(count: int, size: int) -> int:
    return -(-count // size)


def panel_of(width: int) -> Constant:
    """Kernels cross a block of vectors in panels of 16 columns, or 8 where 16 does not divide it."""
    return Constant(8 if width % 16 else 16)
