"""scikit-learn and SciPy, each at the loosest of its settings that reaches the accuracy."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import LinearOperator, cg, eigsh
from sklearn.manifold import spectral_embedding
from sklearn.neighbors import NearestNeighbors

from lapeig_gpu import laplacian_eigenmaps

from .factorization import factorize
from .peer_graphs import PeerGraph, degrees_of, nearest_graph, same_graph
from .trial import ACCURACY, SMOOTHING_TIME, Trial, peak_host_bytes


def ritz_values(weights: Any, vectors: np.ndarray, normalized: bool) -> np.ndarray:
    """In the span of a peer's vectors, in float64 and untimed. The span holds the constant's place."""
    degrees, vectors = degrees_of(weights)[:, None], vectors.astype(np.float64)
    mass = degrees if normalized else 1
    stiffness, masses = vectors.T @ (degrees * vectors - weights @ vectors), vectors.T @ (mass * vectors)
    return np.sort(np.linalg.eigvals(np.linalg.solve(masses, stiffness)).real)[1:]


def _loosest(
    trial: Trial,
    graph: PeerGraph,
    settings: Iterable[dict[str, Any]],
    solve: Callable[..., Any],
    error_of: Callable[[Any], float] | None = None,
) -> dict[str, Any]:
    """Only the setting that counts is repeated. By default, `solve` returns eigenvectors."""
    error_of = error_of or (lambda u: trial.error(ritz_values(graph.weights, u, trial.normalized)))
    for setting in settings:
        step = partial(solve, **setting)
        answer, seconds = trial.time(step, graph.seconds)
        peak = max(peak_host_bytes(), graph.peak_bytes)
        if (error := error_of(answer)) <= ACCURACY:
            seconds = trial.best_of_three(step, seconds, graph.seconds)
            break
    record = {"seconds": seconds, "graph_seconds": graph.seconds, "error": error}
    return record | {"setting": setting, "peak_bytes": peak}


def _reflected(weights: Any, normalized: bool, dtype: str) -> tuple[Any, float, np.ndarray]:
    """top - L for the symmetric Laplacian L, that top, and what to divide its eigenvectors by."""
    degrees = degrees_of(weights)
    if not normalized:
        top = degrees.max()
        return (weights + sparse.diags(top - degrees)).astype(dtype), top, np.ones((len(degrees), 1))
    roots = np.sqrt(degrees)
    data = weights.data / roots[weights.indices]
    data /= np.repeat(roots, np.diff(weights.indptr))
    return sparse.csr_matrix((data.astype(dtype), weights.indices, weights.indptr)), 1.0, roots[:, None]


def _start(n: int, dtype: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(n).astype(dtype)


def _ladder(*rungs: tuple[str, float]) -> list[dict[str, Any]]:
    return [{"dtype": dtype, "tol": tol} for dtype, tol in rungs]


EIGSH_SETTINGS = _ladder(
    ("float32", 0.1), ("float32", 0.02), ("float32", 1e-3), ("float64", 1e-3), ("float64", 1e-6)
)


def eigsh_vectors(
    weights: Any, normalized: bool, count: int, largest: float, dtype: str, tol: float
) -> np.ndarray:
    """Lanczos for the top of the reflected spectrum, which needs no factorisation.

    `tol` is relative to `largest`, the last of the eigenvalues that are wanted.
    """
    reflected, top, roots = _reflected(weights, normalized, dtype)
    options = {"ncv": max(48, 2 * count + 1), "v0": _start(len(roots), dtype)}
    return eigsh(reflected, count, which="LA", tol=tol * largest / top, **options)[1] / roots


def scipy_eigsh(trial: Trial) -> dict[str, Any]:
    graph, count, largest = same_graph(trial), trial.case.k + 1, max(trial.reference["eigenvalues"])
    solve = partial(eigsh_vectors, graph.weights, trial.normalized, count, largest)
    return _loosest(trial, graph, EIGSH_SETTINGS, solve)


def scipy_shift_invert(trial: Trial) -> dict[str, Any]:
    """Lanczos on the inverse, shifted to just below zero by a hint from the answer."""
    graph, count = same_graph(trial), trial.case.k + 1
    shift = max(trial.reference["eigenvalues"]) / count or 1e-6
    points = None if trial.case.interface == "precomputed" else trial.host_points

    def solve(dtype: str, tol: float) -> np.ndarray:
        reflected, top, roots = _reflected(graph.weights, trial.normalized, dtype)
        shifted = sparse.diags(np.full(len(roots), top + shift, dtype), format="csr") - reflected
        inverse = LinearOperator(shifted.shape, factorize(shifted, points), dtype=dtype)
        # The inverse's spectrum falls off fast, so a short basis serves, and seldom needs a restart.
        options = {"ncv": count + max(20, count // 2), "v0": _start(len(roots), dtype)}
        return eigsh(shifted, count, sigma=0, OPinv=inverse, tol=tol, **options)[1] / roots

    settings = _ladder(("float32", 1e-2), ("float32", 1e-3), ("float64", 1e-3), ("float64", 1e-6))
    return _loosest(trial, graph, settings, solve)


def scikit_learn(solver: str, own_graph: bool, trial: Trial) -> dict[str, Any]:
    graph = nearest_graph(trial) if own_graph else same_graph(trial)
    # It leaves self-loops out of the degrees, so its error is against that problem's eigenvalues.
    weights = graph.weights
    weights.setdiag(0)
    weights.eliminate_zeros()
    laplacian = trial.case.options.get("laplacian", "normalized")

    @cache
    def exact() -> np.ndarray:
        given: dict[str, Any] = {"affinity": "precomputed", "laplacian": laplacian, "device": "cpu"}
        return laplacian_eigenmaps(weights, trial.case.k, **given).eigenvalues

    options = {
        "eigen_solver": solver,
        "norm_laplacian": trial.normalized,
        "drop_first": False,
        "random_state": 0,
    }

    def solve(eigen_tol: float) -> np.ndarray:
        return spectral_embedding(weights, n_components=trial.case.k + 1, eigen_tol=eigen_tol, **options)

    def error_of(vectors: np.ndarray) -> float:
        return trial.error(ritz_values(weights, vectors, trial.normalized), exact())

    # Self-loops barely move the eigenvalues, so the same graph's tolerance needs no fit of its own.
    unit = 1.0 if solver == "arpack" else float(max(exact() if own_graph else trial.reference["eigenvalues"]))
    settings = [{"eigen_tol": unit * tol} for tol in (0.1, 1e-2, 1e-3, 1e-5)]
    return _loosest(trial, graph, settings, solve, error_of)


def nystroem(trial: Trial) -> dict[str, Any]:
    """No peer has a `transform`, so this is the few lines that a user would write."""
    fitted, new_points = trial.fit(), trial.new_points
    search = NearestNeighbors(radius=fitted.radius, n_jobs=-1 if len(new_points) > 1000 else 1)
    search.fit(trial.points)

    def extend() -> np.ndarray:
        weights = search.radius_neighbors_graph(new_points)
        return weights @ fitted.embedding / degrees_of(weights)[:, None] / (1 - fitted.eigenvalues)

    return {"seconds": trial.time_repeatedly(extend)[1]}


def scipy_cg(trial: Trial) -> dict[str, Any]:
    """Jacobi-preconditioned, on all columns as one vector. Like lapeig, it is not charged for the graph."""
    graph, values, t = same_graph(trial)._replace(seconds=0), trial.values, SMOOTHING_TIME
    weights, degrees = graph.weights, degrees_of(graph.weights)[:, None]

    def solve(dtype: str, tol: float) -> np.ndarray:
        adjacency, _, roots = _reflected(weights, True, dtype)

        def apply(flat: np.ndarray) -> np.ndarray:
            return (1 + t) * flat - t * (adjacency @ flat.reshape(values.shape)).ravel()

        system = LinearOperator((values.size, values.size), apply, dtype=dtype)
        return cg(system, (roots * values).astype(dtype).ravel(), rtol=tol)[0].reshape(values.shape) / roots

    def error_of(smoothed: np.ndarray) -> float:
        return trial.smoothing_error(smoothed, degrees * smoothed - weights @ smoothed, degrees[:, 0])

    settings = _ladder(("float32", 5e-5), ("float32", 2e-5), ("float64", 2e-5), ("float64", 1e-6))
    return _loosest(trial, graph, settings, solve, error_of)
