"""What each method hands to `laplace_beltrami`, and the solve that they share."""

from typing import Any, NamedTuple

import numpy as np

from ..backends.records import Array
from ..eigen.embedding import Embedding, embed
from ..errors import ConvergenceError
from ..graph.rows import Rows
from ..multigrid.hierarchy import Level
from ..neighborhood import describe_shortfall
from ..options import SolverOptions
from ..progress import Reporter

TOL = 1e-5  # far below any error that a sample allows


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
        message = describe_shortfall(found.error, found.iterations, tol)
        raise ConvergenceError(message, found.values, level.backend.to_host(found.vectors))
    return found
