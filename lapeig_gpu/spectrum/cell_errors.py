"""Estimates how far each eigenvalue of the cells is from the shape's."""

import numpy as np

from .estimate import TOL
from .voronoi import Cells

# The parts' margins. docs/spectra.md says on which shapes they were chosen.
_OWN_CHANGE, _POOLED_CHANGE, _ONE_SIDED, _OPEN, _DISPERSION = 0.3, 1.5, 1.3, 0.3, 0.3
_POOL = 9  # eigenvalues on either side


def dispersion(values: np.ndarray, squared_edge: float, dim: int) -> np.ndarray:
    """A wave's energy over an edge d goes as 2 - 2 cos(κ d), which falls short of (κ d)² by this share."""
    return values * squared_edge / (4 * (dim + 2))


def cell_errors(values: np.ndarray, coarse: np.ndarray | None, cells: Cells, dim: int) -> np.ndarray:
    """`coarse` has the values of a quarter of the points, unless those traced no shape.

    That doubles a surface's spacing. The change is then about the error that creases, open edges or noise
    cause, and three times that of curvature.
    """
    if coarse is None:
        return np.full(len(values), values.max())
    changes = np.divide(coarse - values, values, out=np.zeros(len(values)), where=values > 0)
    # One change can vanish by chance, so its neighbours in the spectrum vouch for it.
    pooled = [np.mean(changes[max(0, at - _POOL) : at + _POOL + 1] ** 2) for at in range(len(values))]
    squares = (_OWN_CHANGE * changes) ** 2 + _POOLED_CHANGE**2 * np.array(pooled)
    # These show trouble at the finer resolution alone, even where two errors cancel in the change.
    squares += (_ONE_SIDED * cells.one_sided) ** 2 + (_OPEN * cells.open_share) ** 2
    squares += (_DISPERSION * dispersion(values, cells.squared_edge, dim)) ** 2
    return np.where(values > 0, (np.sqrt(squares) + TOL) * values, coarse)
