"""Chooses between cells and the graph for bare points, by measuring them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import INPUT, DisconnectedGraphWarning, Message, Option
from ..graph.nodes import Nodes
from ..neighbors.kd_order import spaced_rows
from ..options import GraphOptions
from ..progress import Reporter
from ..radius.automatic import NeighborDistances
from ..radius.local import PROBES
from .cells import NoCellsError, cells_estimate
from .cloud import ball_count
from .estimate import POINTS_PER_VALUE, Estimate
from .graph import graph_estimate
from .selection import Selection
from .voronoi import NEIGHBOURS, nearest_charts

_LEAST_POINTS = 50
# Cells are best up to one roughness, which depends on the dimension, and the graph from another.
_CLEAN, _NOISY = {1: 5e-5, 2: 6e-4}, 5e-3
# The graph's bar is weighed against the cells' by one of these. It sees less, so on clean points it is the
# likelier to be understated. On noisy ones the cells' error fills their bar, and the graph's does not.
_IF_CLEAN, _IF_NOISY = 1.5, 0.8
_UNRESOLVED = 0.22  # a relative error at which cells have no claim to see more
_SHORT_CUT = 2.2  # noise does not lower a surface's eigenvalues by so great a factor
_HAZY = 0.01  # of the points are strays
_THINNER = 0.6  # a fall in dimension that shows the smaller scale to be noise
_MANY_LINES = 8


def points_estimate(
    nodes: Nodes, method: str, options: GraphOptions, k: int, seed: int, reporter: Reporter
) -> Estimate:
    _check_size(nodes.rows.n_nodes, k)
    estimate = _run(Selection.of(nodes), method, options, k, seed, reporter)
    return estimate._replace(doubts=(*_doubts(estimate), *estimate.doubts))


def _run(
    selection: Selection, method: str, options: GraphOptions, k: int, seed: int, reporter: Reporter
) -> Estimate:
    nodes = selection.nodes
    distances = NeighborDistances(nodes.search, nodes.by_rank, seed)  # measured only if asked
    is_given = options.intrinsic_dim != "auto"
    wide_dim = int(options.intrinsic_dim) if is_given else _dimension_above_noise(distances)
    dim = wide_dim if is_given else distances.intrinsic_dim()

    def by_graph() -> Estimate:
        return graph_estimate(selection, replace(options, intrinsic_dim=wide_dim), k, seed, reporter)

    def by_cells() -> Estimate:
        estimate = cells_estimate(selection, dim, k, seed, reporter)
        if dim == 1 and not is_given and _are_scan_lines(estimate, distances):
            with suppress(NoCellsError):
                return cells_estimate(selection, 2, k, seed, reporter)
        return estimate

    if method == "cells":
        if dim > 2:
            cause = f" suits curves and surfaces, but the dimension is {dim}. Use "
            remedy = Option("method", "graph"), ", or check ", Option("intrinsic_dim"), "."
            raise ValueError(Message(Option("method", "cells"), cause, *remedy))
        return by_cells()
    if method == "graph" or dim > 2:
        return by_graph()
    least_roughness, most_roughness = _roughness(nodes, dim)
    if least_roughness > _NOISY:
        return by_graph()
    try:
        estimate = by_cells()
    except NoCellsError:
        return by_graph()
    is_hazy = len(estimate.outliers) > _HAZY * len(estimate.masses)
    if most_roughness <= _CLEAN[dim] and wide_dim == dim and not is_hazy:
        return estimate
    try:
        other = by_graph()
    except ValueError:  # the graph is too large, or its radius too wide
        return estimate
    if wide_dim == 2 and not is_hazy and (other.eigenvalues > _SHORT_CUT * estimate.eigenvalues).any():
        return estimate
    error = _relative_error(estimate)
    weight = _IF_NOISY if least_roughness > 0 or error > _UNRESOLVED else _IF_CLEAN
    return other if weight * _relative_error(other) < error else estimate


def _dimension_above_noise(distances: NeighborDistances) -> int:
    """Noise thickens a shape, so that it has more dimensions among near neighbours than in a graph's ball."""
    dim = distances.intrinsic_dim()
    while dim > 1 and 80 * (count := ball_count(distances, dim)) <= distances.n:
        if distances.dimension(count, 4 * count) > dim - _THINNER:
            break
        dim -= 1
    return dim


def _roughness(nodes: Nodes, dim: int) -> tuple[float, float]:
    """A low and a high estimate of the tilt that noise gives a typical point's plane.

    Among four times as many neighbours, noise tilts it less, and curvature up to four times more.
    """
    search, n = nodes.search, nodes.rows.n_nodes
    backend, count = search.backend, min(NEIGHBOURS, (n - 1) // 4)
    rows, reaches = nodes.by_rank[spaced_rows(backend, n, PROBES)], backend.xp.empty(n, search.points.dtype)
    near, far = (
        np.concatenate(
            [backend.to_host(chart.tilts) for chart in nearest_charts(search, dim, rows, size, reaches)]
        )
        for size in (count, 4 * count)
    )
    return float(np.median(near - far)), float(np.median(near - far / 4))


def _are_scan_lines(estimate: Estimate, distances: NeighborDistances) -> bool:
    """Many separate curves, which side by side fill a surface."""
    return estimate.n_connected_components >= _MANY_LINES and distances.dimension(100, 800) > 1.5


def _relative_error(estimate: Estimate) -> float:
    return float(np.mean(estimate.errors / np.maximum(estimate.eigenvalues + estimate.errors, 1e-300)))


def _check_size(n: int, k: int) -> None:
    if n < (least := max(_LEAST_POINTS, POINTS_PER_VALUE * k)):
        remedy = "Give more points" + (", or ask for fewer." if n >= _LEAST_POINTS else ".")
        cause = f" has {n:,} distinct point(s), and {k} eigenvalue(s) need at least {least:,}. "
        raise ValueError(Message(INPUT, cause, remedy))


def _doubts(estimate: Estimate) -> Iterator[Warning]:
    where = "" if estimate.radius is None else f" at radius {estimate.radius:.4g}"
    remedy = (
        "give more points, or a radius that joins them."
        if estimate.radius is None
        else "give a larger radius."
    )
    if count := len(estimate.outliers):
        yield UserWarning(
            f"Left out {count:,} of {len(estimate.eigenvectors):,} points as outliers: "
            f"they are isolated{where}. If they belong to the shape, {remedy}"
        )
    if (pieces := estimate.n_connected_components) > 1:
        yield DisconnectedGraphWarning(
            f"The points form {pieces:,} separate pieces{where}, so the spectrum is the union of theirs and "
            f"starts with {pieces - 1:,} zero(s). If they are one shape, {remedy}"
        )
