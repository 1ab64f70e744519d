"""The spectrum from the paper's graph, which suits noisy points and any dimension."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends.records import Array
from ..eigen.eigenpairs import solver_bytes
from ..eigen.embedding import Embedding
from ..errors import INPUT, Message, Option
from ..graph.from_points import graph_of_points
from ..graph.nodes import Nodes
from ..graph.rows import Rows
from ..graph.weight_function import WeightFunction
from ..neighborhood import check_column_count
from ..options import GraphOptions
from ..progress import Reporter
from .cloud import Cloud
from .estimate import Estimate, solve
from .graph_errors import Halves, graph_errors, unbiased
from .selection import Selection

_RELIABLE_COUNT = 10  # with fewer points in a ball, the shortfall outgrows its law
_SHORT_CUT = 1.8  # a wider ball that raises an eigenvalue by this factor has reached another sheet
_AGREEING = 1.1
_NARROWEST_COUNT, _NARROWEST_ON_CURVES = 24, 60  # points in a ball that still holds a shape together
_SATURATED = 0.9  # a graph's eigenvalues level off at 1, whatever the manifold's do
_LEAST_BALLS = 3  # a component of less volume has no shape at this radius


class _Fit(NamedTuple):
    found: Embedding
    values: np.ndarray  # in the manifold's units, with their biases
    masses: Array
    n_edges: int


_Fitter = Callable[[Nodes, Rows, GraphOptions], _Fit]


def graph_estimate(
    selection: Selection, options: GraphOptions, k: int, seed: int, reporter: Reporter
) -> Estimate:
    """`options` has a number for the dimension."""
    fit_graph, weight_function = partial(_fit, k, seed, reporter), WeightFunction.of(options.kernel)
    cloud = Cloud(selection, options, seed)
    if (thinned := cloud.evened_out(k)) is not None:
        cloud = Cloud(thinned, options, seed)
    fit = _fit_without_specks(fit_graph, cloud, options)
    if options.radius == "auto":
        cloud, fit = _on_one_sheet(fit_graph, cloud, options, fit, seed)

    selection, found, count, volume = cloud.selection, fit.found, cloud.typical_count(), cloud.volume()
    n_used = selection.nodes.rows.n_nodes
    halves = _fit_halves(fit_graph, cloud, options, fit.n_edges - n_used, fit.values)
    values = unbiased(fit.values, weight_function, cloud.dim, cloud.radius, count)
    return Estimate(
        method="graph",
        eigenvalues=values,
        errors=graph_errors(cloud, weight_function, fit.values, halves),
        eigenvectors=found.vectors,
        masses=selection.row_masses(fit.masses) * (volume / cloud.backend.summarize(fit.masses).total),
        intrinsic_dim=cloud.dim,
        volume=volume,
        radius=cloud.radius,
        outliers=selection.outliers(),
        n_used=n_used,
        n_edges=fit.n_edges,
        n_connected_components=len(found.components.sizes),
        n_iter=max(1, found.iterations),
        residuals=found.residuals,
        search=selection.nodes.search.name,
        doubts=tuple(_doubts(cloud, count, seen_dim=math.log(halves.growth, halves.stretch))),
    )


def _fit(k: int, seed: int, reporter: Reporter, nodes: Nodes, rows: Rows, options: GraphOptions) -> _Fit:
    backend, n, radius = nodes.search.backend, nodes.rows.count, float(options.radius)
    check_column_count(k, n, n)
    graph = graph_of_points(nodes, options, solver_bytes(backend, n, k, 4), seed, reporter)
    factor = WeightFunction.of(options.kernel).manifold_factor(True, n, int(options.intrinsic_dim), radius)
    if not 0 < factor < math.inf:
        cause = f"At radius {radius:.4g} the eigenvalues are beyond float64. "
        raise ValueError(Message(cause, "Change the units of ", INPUT, "."))
    found = solve(graph.normalized, rows, k, graph.dtype, seed, reporter)
    return _Fit(found, found.values * factor, graph.normalized.mass, graph.affinity.n_edges)


def _fit_without_specks(fit_graph: _Fitter, cloud: Cloud, options: GraphOptions) -> _Fit:
    options = replace(options, radius=cloud.radius)
    fit = fit_graph(cloud.selection.nodes, cloud.selection.rows(), options)
    if (labels := fit.found.components.labels) is not None:
        is_speck = np.bincount(labels, cloud.backend.to_host(cloud.cells())) < _LEAST_BALLS
        if is_speck.any():
            cloud.leave_out(cloud.backend.to_device(is_speck[labels]))
            fit = fit_graph(cloud.selection.nodes, cloud.selection.rows(), options)
    if (resolved := int(np.sum(fit.found.values < _SATURATED))) < len(values := fit.values):
        raise ValueError(
            f"Radius {cloud.radius:.4g} is so wide for this shape that it resolves only {resolved} of the "
            f"{len(values)} eigenvalues. Ask for fewer, or give more points or a smaller radius."
        )
    return fit


def _on_one_sheet(
    fit_graph: _Fitter, cloud: Cloud, options: GraphOptions, fit: _Fit, seed: int
) -> tuple[Cloud, _Fit]:
    """Compares with the narrowest useful ball. If this one takes a short cut, narrows it until they agree."""
    dim, nodes, weight_function = cloud.dim, cloud.selection.nodes, WeightFunction.of(options.kernel)
    least = _NARROWEST_ON_CURVES if dim == 1 else _NARROWEST_COUNT
    if (count := cloud.typical_count()) < 1.5 * least:
        return cloud, fit
    radius = cloud.radius * (least / count) ** (1 / dim)
    narrow = fit_graph(nodes, nodes.rows, replace(options, radius=radius, min_neighbors=least // 2))
    if len(narrow.found.components.sizes) > 2 * len(fit.found.components.sizes) + 1:
        return cloud, fit  # the shape itself falls apart there, as scan lines do
    reference, limit = unbiased(narrow.values, weight_function, dim, radius, least), _SHORT_CUT
    while (fit.values > limit * reference).any() and cloud.radius > radius:
        narrower = replace(options, radius=max(radius, cloud.radius * 0.6 ** (1 / dim)))
        cloud, limit = Cloud(cloud.selection, narrower, seed), _AGREEING
        fit = _fit_without_specks(fit_graph, cloud, options)
    return cloud, fit


def _fit_halves(
    fit_graph: _Fitter, cloud: Cloud, options: GraphOptions, own_pairs: int, values: np.ndarray
) -> Halves:
    for stretch in (2, math.sqrt(2)):
        wide, rows, pairs = replace(options, radius=stretch * cloud.radius), [], 0
        for nodes in cloud.halves(wide):
            half = fit_graph(nodes, nodes.rows, wide)
            rows.append(half.values)
            pairs += half.n_edges - nodes.rows.count
        if (np.mean(rows, axis=0) <= _SHORT_CUT * values)[values > 0].all():
            break
    return Halves(stretch, np.array(rows), 2 * pairs / own_pairs)


def _doubts(cloud: Cloud, count: float, seen_dim: float) -> Iterator[Warning]:
    if count < _RELIABLE_COUNT:
        yield UserWarning(
            f"A ball of radius {cloud.radius:.4g} holds only about {count:.0f} points, so the eigenvalues "
            "may be too low by more than their errors. Give a larger radius."
        )
    elif abs(seen_dim - cloud.dim) > 0.75:
        yield UserWarning(
            Message(
                f"Just beyond radius {cloud.radius:.4g} the points look {seen_dim:.1f}-dimensional, not "
                f"{cloud.dim}-dimensional, so the eigenvalues may be off by more than their errors. Check ",
                Option("intrinsic_dim"),
                ", or give more points.",
            )
        )
