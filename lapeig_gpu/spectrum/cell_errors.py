"""Estimates how far each eigenvalue of the cells is from the shape's."""

import numpy as np

from .estimate import TOL
from .voronoi import Cells

# The parts' margins. docs/spectra.md says on which shapes they were chosen.
_RISE, _SCATTER, _BENT, _ONE_SIDED, _OPEN = 1.3, 0.1, 2.0, 1.0, 0.35
_POOL = 9  # eigenvalues on either side


def cell_errors(values: np.ndarray, coarse: np.ndarray | None, cells: Cells, dim: int) -> np.ndarray:
    """`coarse` has the values of a quarter of the points, unless those traced no shape."""
    if coarse is None:
        return np.full(len(values), values.max())
    changes = np.divide(coarse - values, values, out=np.zeros(len(values)), where=values > 0)
    # One change can vanish by chance, so its neighbours in the spectrum vouch for it.
    pools = [changes[max(0, at - _POOL) : at + _POOL + 1] for at in range(len(values))]
    means, mean_squares = np.array([(pool.mean(), np.mean(pool**2)) for pool in pools]).T
    # Creases, edges, noise and short cuts all make the coarse values higher, by about the error itself.
    squares = (_RISE * np.maximum(means, 0)) ** 2
    # The rest of a change falls fast with more points, and faster on a curve. A large one may be anything.
    squares += (_SCATTER * dim) ** 2 * (changes**2 + mean_squares / 2)
    squares += np.minimum(2 * changes**2, abs(changes)) ** 2
    # These show trouble at the finer resolution alone, even where two errors cancel in the change.
    squares += (
        (_BENT * cells.bent) ** 2 + (_ONE_SIDED * cells.one_sided) ** 2 + (_OPEN * cells.open_share) ** 2
    )
    return np.where(values > 0, (np.sqrt(squares) + TOL) * values, coarse)
