"""What each method hands to `laplace_beltrami`, and the solve that they share."""

from typing import Any, NamedTuple

import numpy as np

from ..backends.records import Array
from ..eigen.embedding import Embedding, embed
from ..errors import INPUT, Message
from ..graph.rows import Rows
from ..multigrid.hierarchy import Level
from ..options import SolverOptions
from ..progress import Reporter

TOL = 1e-5  # far below any error that a sample allows
POINTS_PER_VALUE = 5  # at the least
MOST_STRAYS = 0.25  # of the points


class Estimate(NamedTuple):
    """The fields are those of `Spectrum`, in the input's units.

    `eigenvectors` and `masses` have a row for each input row, and are on the backend's device.
    """

    method: str
    eigenvalues: np.ndarray
    errors: np.ndarray
    eigenvectors: Array
    masses: Array  # in float64; they sum to the volume
    intrinsic_dim: int
    volume: float
    n_used: int
    n_edges: int
    n_connected_components: int
    n_iter: int
    residuals: np.ndarray
    search: str = "none"
    radius: float | None = None
    outliers: np.ndarray = np.empty(0, np.intp)
    doubts: tuple[Warning, ...] = ()  # the dispatcher warns of each, at its caller's line


def solve(
    level: Level, rows: Rows, k: int, dtype: Any, seed: int, reporter: Reporter, tol: float = TOL
) -> Embedding:
    """The first k pairs after the constant's, or a ConvergenceError."""
    with reporter.stage("solve"):
        found = embed(level, rows, SolverOptions(n_components=k, tol=tol), dtype, seed, reporter)
    if not found.error <= tol:
        raise found.shortfall(tol, found.values, level.backend.to_host(found.vectors))
    return found


def in_input_units(values: np.ndarray, unit: float, power: int) -> np.ndarray:
    """From lengths in multiples of `unit`, to the given power."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        scaled = values * np.float64(unit) ** power
    if not np.isfinite(scaled).all() or ((scaled == 0) & (values != 0)).any():
        raise ValueError(Message("The spectrum is beyond float64. Change the units of ", INPUT, "."))
    return scaled
