"""Laplace-Beltrami eigenvalues of a point cloud, each with an estimate of its error."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..backends import select_backend
from ..eigen.eigenpairs import solver_bytes
from ..eigen.embedding import Embedding, embed
from ..errors import INPUT, ConvergenceError, DisconnectedGraphWarning, Message, Option
from ..graph.built import BuiltGraph
from ..graph.from_points import graph_of_points
from ..graph.nodes import Nodes, find_nodes
from ..graph.weight_function import WeightFunction
from ..inputs import Origin, check_shape, move, to_numeric
from ..neighborhood import check_column_count, describe_shortfall
from ..options import (
    GraphOptions,
    RandomState,
    SolverOptions,
    check_count,
    check_device,
    check_verbose,
    draw_seed,
)
from ..progress import Listener, Reporter
from ..result import Spectrum
from .cloud import Cloud
from .error_estimate import Halves, estimate_errors

_TOL = 1e-5  # far below any error that a sample allows
_RELIABLE_COUNT = 10  # with fewer points in a ball, the shortfall outgrows that law
_SHORT_CUT = 2  # a wider ball that raises an eigenvalue by this factor has reached another sheet
_SATURATED = 0.9  # a graph's eigenvalues level off at 1, whatever the manifold's do
_LEAST_BALLS = 3  # a component of less volume has no shape at this radius


class _Fit(NamedTuple):
    graph: BuiltGraph
    found: Embedding
    values: np.ndarray  # in the manifold's units


_Fitter = Callable[[Nodes, GraphOptions], _Fit]


def laplace_beltrami(
    X: Any,
    k: int = 10,
    *,
    radius: float | str = "auto",
    intrinsic_dim: int | str = "auto",
    kernel: str | Callable[[Any], Any] = "indicator",
    device: str = "auto",
    random_state: RandomState = 0,
    verbose: bool | Listener = False,
) -> Spectrum:
    """λ_1..λ_k of the manifold that the rows of X lie on, however unevenly, with absolute errors.

    Repeated points count once, crowded regions are thinned, and stray points are left out with a warning.
    """
    check_count("k", k)
    if isinstance(radius, int | float) and radius <= 0:
        raise ValueError(
            Message(Option("radius"), f" must be 'auto', 'paper' or a positive number, not {radius!r}.")
        )
    options = GraphOptions(radius=radius, intrinsic_dim=intrinsic_dim, kernel=kernel, alpha=1)
    check_device(device)
    check_verbose(verbose)
    origin, seed = Origin.of(X), draw_seed(random_state)
    data = to_numeric(X, origin.backend)
    check_shape(data.shape, least_rows=1)
    backend, fit_graph = select_backend(device, origin.cuda_index), partial(_fit, k, seed, Reporter(verbose))
    with backend.activate():
        nodes = find_nodes(backend, move(data, origin.backend, backend), options, drops_strays=True)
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
        outliers = np.flatnonzero(backend.to_host(outliers))
        spectrum = Spectrum(
            eigenvalues=values,
            errors=estimate_errors(cloud, WeightFunction.of(kernel), values, halves),
            eigenvectors=origin.restore(vectors, backend),
            intrinsic_dim=cloud.dim,
            volume=cloud.volume(),
            radius=cloud.radius,
            n_outliers=len(outliers),
            outliers=outliers,
            n_used=n_used,
            n_edges=n_edges,
            n_connected_components=len(found.components.sizes),
            n_iter=max(1, found.iterations),
            residuals=found.residuals,
            search=search,
            device=backend.name,
        )
        count = cloud.typical_count()
    _warn_of_doubts(spectrum, count, seen_dim=math.log(halves.growth, halves.stretch))
    return spectrum


def _fit(k: int, seed: int, reporter: Reporter, nodes: Nodes, options: GraphOptions) -> _Fit:
    backend, n = nodes.search.backend, nodes.rows.count
    check_column_count(k, n, n)
    graph = graph_of_points(nodes, options, solver_bytes(backend, n, k, 4), seed, reporter)
    with reporter.stage("solve"):
        solver = SolverOptions(n_components=k, tol=_TOL)
        found = embed(graph.normalized, graph.rows, solver, graph.dtype, seed, reporter)
    if not found.error <= _TOL:
        message = describe_shortfall(found.error, found.iterations, _TOL)
        raise ConvergenceError(message, found.values, backend.to_host(found.vectors))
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


def _warn_of_doubts(spectrum: Spectrum, count: float, seen_dim: float) -> None:
    radius, pieces = f"{spectrum.radius:.4g}", spectrum.n_connected_components
    if spectrum.n_outliers:
        warnings.warn(
            f"Left out {spectrum.n_outliers:,} of {len(spectrum.eigenvectors):,} points as outliers: "
            f"they are isolated at radius {radius}. If they belong to the shape, give a larger radius.",
            stacklevel=3,
        )
    if pieces > 1:
        warnings.warn(
            f"The points form {pieces:,} separate pieces at radius {radius}, so the spectrum is the union of "
            f"theirs and starts with {pieces - 1:,} zero(s). If they are one shape, give a larger radius.",
            DisconnectedGraphWarning,
            stacklevel=3,
        )
    if count < _RELIABLE_COUNT:
        warnings.warn(
            f"A ball of radius {radius} holds only about {count:.0f} points, so the eigenvalues may be "
            "too low by more than their errors. Give a larger radius.",
            stacklevel=3,
        )
    elif abs(seen_dim - spectrum.intrinsic_dim) > 0.75:
        warnings.warn(
            Message(
                f"Just beyond radius {radius} the points look {seen_dim:.1f}-dimensional, not "
                f"{spectrum.intrinsic_dim}-dimensional, so the eigenvalues may be off by more than their "
                "errors. Check ",
                Option("intrinsic_dim"),
                ", or give more points.",
            ),
            stacklevel=3,
        )
