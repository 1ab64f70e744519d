"""Laplace-Beltrami eigenvalues of a point cloud, each with an estimate of its error."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..eigen.eigenpairs import solver_bytes
from ..eigen.embedding import Embedding
from ..errors import INPUT, DisconnectedGraphWarning, Message, Option
from ..graph.built import BuiltGraph
from ..graph.from_points import graph_of_points
from ..graph.nodes import Nodes
from ..graph.weight_function import WeightFunction
from ..neighborhood import check_column_count
from ..options import (
    GraphOptions,
)
from ..progress import Reporter
from .cloud import Cloud
from .error_estimate import Halves, estimate_errors
from .estimate import Estimate, solve

_RELIABLE_COUNT = 10  # with fewer points in a ball, the shortfall outgrows that law
_SHORT_CUT = 2  # a wider ball that raises an eigenvalue by this factor has reached another sheet
_SATURATED = 0.9  # a graph's eigenvalues level off at 1, whatever the manifold's do
_LEAST_BALLS = 3  # a component of less volume has no shape at this radius


class _Fit(NamedTuple):
    graph: BuiltGraph
    found: Embedding
    values: np.ndarray  # in the manifold's units


_Fitter = Callable[[Nodes, GraphOptions], _Fit]


def graph_estimate(nodes: Nodes, options: GraphOptions, k: int, seed: int, reporter: Reporter) -> Estimate:
    backend, fit_graph = nodes.search.backend, partial(_fit, k, seed, reporter)
    whole = Cloud(nodes, options, k, seed)
    options = replace(options, intrinsic_dim=whole.dim)
    cloud = Cloud(whole.kept_nodes(options), options, k, seed) if whole.even_out(k) else whole
    options = replace(options, radius=cloud.radius)
    graph, found, values = _fit_without_specks(fit_graph, cloud, options)
    n_used, n_edges, search = graph.rows.count, graph.affinity.n_edges, graph.search_name
    del graph
    halves = _fit_halves(fit_graph, cloud, options, n_edges - n_used, values)
    rows = cloud.for_input_rows(found.vectors, backend.xp.zeros(n_used, bool))
    vectors, outliers = rows if cloud is whole else whole.for_input_rows(*rows)
    estimate = Estimate(
        method="graph",
        eigenvalues=values,
        errors=estimate_errors(cloud, WeightFunction.of(options.kernel), values, halves),
        eigenvectors=vectors,
        masses=backend.xp.full(len(vectors), cloud.volume() / len(vectors)),
        intrinsic_dim=cloud.dim,
        volume=cloud.volume(),
        radius=cloud.radius,
        outliers=np.flatnonzero(backend.to_host(outliers)),
        n_used=n_used,
        n_edges=n_edges,
        n_connected_components=len(found.components.sizes),
        n_iter=max(1, found.iterations),
        residuals=found.residuals,
        search=search,
    )
    seen_dim = math.log(halves.growth, halves.stretch)
    return estimate._replace(doubts=tuple(_doubts(estimate, cloud.typical_count(), seen_dim)))


def _fit(k: int, seed: int, reporter: Reporter, nodes: Nodes, options: GraphOptions) -> _Fit:
    backend, n = nodes.search.backend, nodes.rows.count
    check_column_count(k, n, n)
    graph = graph_of_points(nodes, options, solver_bytes(backend, n, k, 4), seed, reporter)
    found = solve(graph.normalized, graph.rows, k, graph.dtype, seed, reporter)
    if (values := graph.manifold_eigenvalues(found.values, normalized=True)) is None:
        cause = f"At radius {options.radius:.4g} the eigenvalues are beyond float64. "
        raise ValueError(Message(cause, "Change the units of ", INPUT, "."))
    return _Fit(graph, found, values)


def _fit_without_specks(fit_graph: _Fitter, cloud: Cloud, options: GraphOptions) -> _Fit:
    backend, fit = cloud.backend, fit_graph(cloud.kept_nodes(options), options)
    if (labels := fit.found.components.labels) is not None:
        labels = labels[backend.to_host(fit.graph.rows.nodes)]
        is_speck = np.bincount(labels, backend.to_host(cloud.cells())) < _LEAST_BALLS
        if is_speck.any():
            cloud.leave_out(backend.to_device(is_speck[labels]))
            fit = fit_graph(cloud.kept_nodes(options), options)
    if (resolved := int(np.sum(fit.found.values < _SATURATED))) < len(values := fit.values):
        raise ValueError(
            f"Radius {cloud.radius:.4g} is so wide for this shape that it resolves only {resolved} of the "
            f"{len(values)} eigenvalues. Ask for fewer, or give more points or a smaller radius."
        )
    return fit


def _fit_halves(
    fit_graph: _Fitter, cloud: Cloud, options: GraphOptions, own_pairs: int, values: np.ndarray
) -> Halves:
    for stretch in (2, math.sqrt(2)):
        wide, rows, pairs = replace(options, radius=stretch * cloud.radius), [], 0
        for nodes in cloud.halves(wide):
            half = fit_graph(nodes, wide)
            rows.append(half.values)
            pairs += half.graph.affinity.n_edges - nodes.rows.count
        if (np.mean(rows, axis=0) <= _SHORT_CUT * values)[values > 0].all():
            break
    return Halves(stretch, np.array(rows), 2 * pairs / own_pairs)


def _doubts(spectrum: Estimate, count: float, seen_dim: float) -> Iterator[Warning]:
    radius, pieces = f"{spectrum.radius:.4g}", spectrum.n_connected_components
    if len(spectrum.outliers):
        yield UserWarning(
            f"Left out {len(spectrum.outliers):,} of {len(spectrum.eigenvectors):,} points as outliers: "
            f"they are isolated at radius {radius}. If they belong to the shape, give a larger radius.",
        )
    if pieces > 1:
        yield DisconnectedGraphWarning(
            f"The points form {pieces:,} separate pieces at radius {radius}, so the spectrum is the union of "
            f"theirs and starts with {pieces - 1:,} zero(s). If they are one shape, give a larger radius.",
        )
    if count < _RELIABLE_COUNT:
        yield UserWarning(
            f"A ball of radius {radius} holds only about {count:.0f} points, so the eigenvalues may be "
            "too low by more than their errors. Give a larger radius.",
        )
    elif abs(seen_dim - spectrum.intrinsic_dim) > 0.75:
        yield UserWarning(
            Message(
                f"Just beyond radius {radius} the points look {seen_dim:.1f}-dimensional, not "
                f"{spectrum.intrinsic_dim}-dimensional, so the eigenvalues may be off by more than their "
                "errors. Check ",
                Option("intrinsic_dim"),
                ", or give more points.",
            ),
        )
