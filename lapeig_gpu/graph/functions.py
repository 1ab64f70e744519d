"""Applies and inverts a graph's Laplacian on functions that are given at the input's rows.

Identical rows may be given different values. The solvers see only their mean. What a row differs from
that by is an eigenvector of its own, and is dealt with directly.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends.panels import add_scaled, as_panel, panel_width
from ..backends.records import PANEL_WIDTH, Array
from ..errors import ConvergenceError, Message, Option
from ..inputs import precision_of
from ..multigrid.conjugate_gradients import SMOOTHING_PANELS, smooth_panel
from .built import BuiltGraph


def apply_laplacian(graph: BuiltGraph, columns: Array) -> Array:
    backend, affinity = graph.backend, graph.affinity

    def apply(panel: Array) -> Array:
        image = affinity.laplacian.apply(panel, backend.empty(panel.shape, panel.dtype))
        if affinity.multiplicities is None:
            return image
        return add_scaled(
            backend, image, by_row=(1 / affinity.multiplicities).astype(image.dtype), term=image
        )

    # The weights of a precomputed or corrected graph may span more than float32 does.
    is_single = precision_of(columns) == np.float32 and graph.normalized.suits_float32
    dtype = backend.vector_dtype if is_single else np.float64
    result, deviations = _through_nodes(graph, columns, dtype, apply, graph.weight_unit)
    if deviations is not None:
        result += (graph.degrees() + graph.missing_loops())[:, None] * deviations
    return result


def smooth(graph: BuiltGraph, columns: Array, t: float, tol: float, max_iter: int) -> Array:
    """The solution of (D + t L) u = D columns."""
    if t < np.finfo(float).eps:
        return columns.astype(precision_of(columns))
    level = graph.normalized
    level.make_room(SMOOTHING_PANELS * level.n * PANEL_WIDTH * 8, "Smoothing")

    def solve(panel: Array) -> Array:
        if not (error := smooth_panel(level, panel, 1 / t, tol, max_iter)) <= tol:
            reached = f"The smoothed values are good to about {error:.1e} after {max_iter} iterations. Raise "
            raise ConvergenceError(Message(reached, Option("max_iter"), " or ", Option("tol"), "."))
        return panel

    result, deviations = _through_nodes(graph, columns, np.float64, solve, 1.0)
    if deviations is not None:
        degrees = graph.degrees()
        rates = 1 + graph.missing_loops() / graph.backend.xp.where(degrees > 0, degrees, 1)
        result += deviations / (1 + t * rates)[:, None]
    return result


def smooth_adjoint(graph: BuiltGraph, columns: Array, t: float, tol: float, max_iter: int) -> Array:
    """The transpose of `smooth`, which is symmetric but for the degrees."""
    degrees = graph.degrees()
    degrees = graph.backend.xp.where(degrees > 0, degrees, 1)[:, None]
    return (degrees * smooth(graph, columns / degrees, t, tol, max_iter)).astype(columns.dtype, copy=False)


def _through_nodes(
    graph: BuiltGraph, columns: Array, dtype: Any, step: Callable[[Array], Array], factor: float
) -> tuple[Array, Array | None]:
    """`factor` times `step` of the nodes' means, panel by panel, and what the rows differ from those by."""
    backend, rows, count = graph.backend, graph.rows, columns.shape[1]
    result, width = backend.xp.empty(columns.shape, precision_of(columns)), panel_width(backend, count)
    means = rows.node_means(columns)
    for first in range(0, count, width):
        panel = step(as_panel(backend, means[:, first : first + width], width, dtype))
        places = np.arange(first, first + width)
        rows.write(panel, np.where(places < count, places, -1), np.full(width, factor), result)
    return result, columns - rows.of_nodes(means) if rows.has_repeats else None
