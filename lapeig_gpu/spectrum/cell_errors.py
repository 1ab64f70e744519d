"""Estimates how far each eigenvalue of the cells is from the shape's."""

from typing import NamedTuple

import numpy as np

from .voronoi import Cells

# The parts' margins. docs/spectra.md says on which shapes they were chosen.
_RISE, _SCATTER, _CREASED, _ONE_SIDED, _OPEN = 1.35, 0.1, {1: 2.5, 2: 1.6}, 0.5, 0.35
_CURVED = 0.35  # of a crease's margin
_POOL = 9  # eigenvalues on either side


class Resolution(NamedTuple):
    values: np.ndarray
    cells: Cells
    tol: float  # of the solve


def cell_errors(fine: Resolution, coarse: Resolution | None, dim: int) -> np.ndarray:
    """`coarse` is that of a quarter of the points, unless those traced no shape."""
    values, cells, tol = fine
    if coarse is None:
        return np.full(len(values), values.max())
    changes = np.divide(coarse.values - values, values, out=np.zeros(len(values)), where=values > 0)
    # One change can vanish by chance, so its neighbours in the spectrum vouch for it.
    pools = [changes[max(0, at - _POOL) : at + _POOL + 1] for at in range(len(values))]
    means, mean_squares = np.array([(pool.mean(), np.mean(pool**2)) for pool in pools]).T
    # Creases, edges, noise and short cuts all make the coarse values higher, by about the error itself.
    squares = (_RISE * np.maximum(means, 0)) ** 2
    # The rest of a change falls fast with more points, and faster on a curve. A large one may be anything.
    squares += (_SCATTER * dim) ** 2 * (changes**2 + mean_squares / 2)
    squares += np.minimum(2 * changes**2, abs(changes)) ** 2
    # Unfolding adds volume as the spacing does at a crease, and as its square where the shape is smooth.
    growth = 4 ** (1 / dim)
    creased = (cells.bent - coarse.cells.bent / growth**2) / (1 - 1 / growth)
    creased = min(cells.bent, max(creased, _CURVED * cells.bent))
    # These show trouble at the finer resolution alone, even where two errors cancel in the change.
    squares += (
        (_CREASED[dim] * creased) ** 2 + (_ONE_SIDED * cells.one_sided) ** 2 + (_OPEN * cells.open_share) ** 2
    )
    return np.where(values > 0, (np.sqrt(squares) + tol) * values, coarse.values)
