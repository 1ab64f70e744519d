"""Chooses between cells and the graph for bare points, by measuring them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from ..errors import INPUT, DisconnectedGraphWarning, Message, Option
from ..graph.nodes import Nodes
from ..options import GraphOptions
from ..progress import Reporter
from ..radius.automatic import NeighborDistances
from .cells import NoCellsError, cells_estimate
from .cloud import ball_count
from .estimate import POINTS_PER_VALUE, Estimate
from .graph import graph_estimate
from .limb_errors import allow_for_gaps, allow_for_strays
from .noise import loss_to_noise
from .rescans import one_scan
from .selection import Selection

_LEAST_POINTS = 50
_NEGLIGIBLE = 0.003  # a relative error that the graph seldom beats
_CLEAR_WIN = 0.3  # of the loss to noise. A graph that good spares the cells
_MOST_OVER_BAR = 2  # the loss to noise, over the cells' own bar
_LOSS_PER_STRAY = 8  # times their share, since the haze that is not found adds area
_THINNER = 0.6  # a fall in dimension that shows the smaller scale to be noise
_MANY_LINES = 8


def points_estimate(
    nodes: Nodes, method: str, options: GraphOptions, k: int, seed: int, reporter: Reporter
) -> Estimate:
    least_points = max(_LEAST_POINTS, POINTS_PER_VALUE * k)
    _check_size(nodes.rows.n_nodes, k, least_points)
    every_point, distances = Selection.of(nodes), NeighborDistances(nodes.search, nodes.by_rank, seed)
    if (selection := one_scan(every_point, distances, least_points)) is not every_point:
        distances = NeighborDistances(selection.nodes.search, selection.nodes.by_rank, seed)
    estimate = allow_for_gaps(_run(selection, distances, method, options, k, seed, reporter), selection)
    return estimate._replace(doubts=(*_doubts(estimate), *estimate.doubts))


def _run(
    selection: Selection,
    distances: NeighborDistances,
    method: str,
    options: GraphOptions,
    k: int,
    seed: int,
    reporter: Reporter,
) -> Estimate:
    is_given = options.intrinsic_dim != "auto"
    wide_dim = int(options.intrinsic_dim) if is_given else _dimension_above_noise(distances)
    dim = wide_dim if is_given else distances.intrinsic_dim()

    @cache
    def by_graph() -> Estimate:
        estimate = graph_estimate(selection, replace(options, intrinsic_dim=wide_dim), k, seed, reporter)
        return allow_for_strays(estimate, selection)

    def by_cells() -> Estimate:
        estimate = cells_estimate(selection, dim, k, seed, reporter)
        if dim == 1 and not is_given and _are_scan_lines(estimate, distances):
            with suppress(NoCellsError):
                estimate = cells_estimate(selection, 2, k, seed, reporter)
        return allow_for_strays(estimate, selection)

    if method == "cells":
        if dim > 2:
            cause = f" suits curves and surfaces, but the dimension is {dim}. Use "
            remedy = Option("method", "graph"), ", or check ", Option("intrinsic_dim"), "."
            raise ValueError(Message(Option("method", "cells"), cause, *remedy))
        return by_cells()
    if method == "graph" or dim > 2:
        return by_graph()

    def graph_is_within(error: float) -> bool:
        try:
            return error > _NEGLIGIBLE and _relative_error(by_graph()) < error
        except ValueError:  # the graph is too large, or its radius too wide
            return False

    loss = loss_to_noise(selection.nodes, dim)
    if graph_is_within(_CLEAR_WIN * loss):
        return by_graph()
    try:
        estimate = by_cells()
    except NoCellsError:
        return by_graph()
    # The graph must beat what noise costs the cells, and not their whole bar. That is also wide on a folded
    # shape, where the graph takes short cuts that its own bar cannot show.
    error = _relative_error(estimate)
    if wide_dim == dim:  # or else noise fills a further dimension, which no patch shows
        loss += _LOSS_PER_STRAY * len(estimate.outliers) / len(estimate.masses)
        error = min(loss, _MOST_OVER_BAR * error)
    return by_graph() if graph_is_within(error) else estimate


def _dimension_above_noise(distances: NeighborDistances) -> int:
    """Noise thickens a shape, so that it has more dimensions among near neighbours than in a graph's ball."""
    dim = distances.intrinsic_dim()
    while dim > 1 and 80 * (count := ball_count(distances, dim)) <= distances.n:
        if distances.dimension(count, 4 * count) > dim - _THINNER:
            break
        dim -= 1
    return dim


def _are_scan_lines(estimate: Estimate, distances: NeighborDistances) -> bool:
    """Many separate curves, which side by side fill a surface."""
    return estimate.n_connected_components >= _MANY_LINES and distances.dimension(100, 800) > 1.5


def _relative_error(estimate: Estimate) -> float:
    return float(np.mean(estimate.errors / np.maximum(estimate.eigenvalues + estimate.errors, 1e-300)))


def _check_size(n: int, k: int, least: int) -> None:
    if n < least:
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
