"""Operations on panels. A panel holds 16 vectors, a row for each node, and a block is a stack of panels.

Every product and cycle works on one panel at a time, so their scratch memory does not grow with the block.
"""

from typing import Any, NamedTuple

import numpy as np

from .base import Backend
from .records import PANEL_WIDTH, Array, Constant, blocks_of

_LEAST_SLAB = 256  # rows
_MOST_SLABS = 1024
_SEEDS, _RANK_STRIDE = 1 << 23, 100_003


class ColumnSums(NamedTuple):
    """For each column x of a panel, with r = L x - λ B x."""

    masses: np.ndarray  # x'B x
    energies: np.ndarray  # x'L x
    along_direction: np.ndarray  # r'w
    residual_squares: np.ndarray  # r'B⁻¹r


def panel_width(backend: Backend, columns: int) -> int:
    return backend.narrowest_panel if columns <= backend.narrowest_panel else PANEL_WIDTH


def as_panel(backend: Backend, columns: Array, width: int, dtype: Any) -> Array:
    """A copy, filled up with zero columns."""
    panel = backend.empty((len(columns), width), dtype)
    panel.fill(0)
    panel[:, : columns.shape[1]] = columns
    return panel


def add_scaled(
    backend: Backend,
    out: Array,
    *,
    base: Array | None = None,
    by_row: Array | None = None,
    by_column: Array | None = None,
    term: Array | None = None,
    minus: Array | None = None,
) -> Array:
    """out = base + by_row[:, None] * by_column * (term - minus). What is missing is 0 in a sum, else 1."""
    backend.launch("add_scaled", len(out), base, by_row, by_column, term, minus, Constant(out.shape[1]), out)
    return out


def fill_with_noise(backend: Backend, seed: int, out: Array) -> Array:
    """Uniform on [-1, 1), and different on each rank."""
    backend.launch("fill_noise", out.size, (seed + _RANK_STRIDE * backend.group.rank) % _SEEDS, out)
    return out


def add_up_slabs(backend: Backend, partial: Array) -> np.ndarray:
    """The float64 sum over the first axis and the ranks, on the host. The solvers' sums all end here."""
    totals = backend.xp.empty(partial.shape[1:])
    backend.launch("sum_slabs", totals.size // 4, partial, len(partial), totals)
    return backend.group.sum(backend.to_host(totals))


def _slabs(n: int) -> tuple[int, int]:
    """How many, and their length. They do not follow the number of threads, so sums repeat bit for bit."""
    length = max(_LEAST_SLAB, blocks_of(n, _MOST_SLABS))
    return blocks_of(n, length), length


def sum_columns(backend: Backend, x: Array, lx: Array, w: Array, mass: Array, values: Array) -> ColumnSums:
    (n, width), (count, slab) = x.shape, _slabs(len(x))
    partial = backend.xp.empty((count, 4, width))
    backend.launch("sum_columns", count, x, lx, w, mass, values, n, slab, Constant(width), partial)
    return ColumnSums(*add_up_slabs(backend, partial))


def _find_leading(backend: Backend, x: Array, ranks: Array | None, thresholds: np.ndarray) -> np.ndarray:
    (n, width), (count, slab) = x.shape, _slabs(len(x))
    partial, given = backend.xp.empty((count, 2, width)), backend.to_device(thresholds)
    backend.launch("find_leading", count, x, ranks, given, n, slab, Constant(width), partial)
    return backend.to_host(partial)


def column_peaks(backend: Backend, x: Array, ranks: Array | None = None) -> np.ndarray:
    """The largest magnitudes."""
    return backend.group.max(_find_leading(backend, x, ranks, np.full(x.shape[1], np.inf))[:, 0].max(axis=0))


def leading_signs(backend: Backend, x: Array, ranks: Array | None, share: float) -> np.ndarray:
    """In each column, the sign of the least-ranked entry that has `share` of the largest magnitude."""
    keys = _find_leading(backend, x, ranks, share * column_peaks(backend, x, ranks))[:, 1].min(axis=0)
    return 1 - 2 * (backend.group.min(keys) % 2)
