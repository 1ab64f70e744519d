"""scikit-learn and SciPy, each at the loosest of its settings that reaches the accuracy."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import eigsh
from sklearn.manifold import spectral_embedding
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from lapeig_gpu import laplacian_eigenmaps

from .trial import ACCURACY, Trial, peak_host_bytes


def _same_graph(trial: Trial) -> tuple[Any, float]:
    """K, and the seconds that a peer needs to get it."""
    if trial.case.interface == "precomputed":
        return trial.fit().affinity_matrix(), 0
    if not trial.reference["one_radius"]:
        # No peer builds these graphs. It gets ours, for the price of the cheapest search that could.
        return trial.fit().affinity_matrix(), trial.time_repeatedly(lambda: _nearest_graph(trial))[1]
    radius, options = trial.reference["radius"], trial.case.options

    def build() -> Any:
        is_gaussian = options.get("kernel") == "gaussian"
        search = NearestNeighbors(radius=radius, n_jobs=-1).fit(trial.points)
        weights = search.radius_neighbors_graph(
            trial.points, mode="distance" if is_gaussian else "connectivity"
        )
        if is_gaussian:
            weights.data = np.exp(-((weights.data / radius) ** 2))
        if "alpha" in options:
            scale = sparse.diags(_degrees(weights) ** -options["alpha"])
            weights = scale @ weights @ scale
        return weights

    return trial.time_repeatedly(build)


def _nearest_graph(trial: Trial) -> Any:
    """What SpectralEmbedding(n_neighbors=10) builds."""
    connectivity = kneighbors_graph(trial.points, 10, include_self=True, n_jobs=-1)
    return (connectivity + connectivity.T) / 2


def _degrees(weights: Any) -> np.ndarray:
    return np.asarray(weights.sum(axis=1)).ravel()


def _ritz_values(weights: Any, vectors: np.ndarray, normalized: bool) -> np.ndarray:
    """In the span of a peer's vectors, in float64 and untimed. The span holds the constant's place."""
    degrees, vectors = _degrees(weights)[:, None], vectors.astype(np.float64)
    mass = degrees if normalized else 1
    stiffness, masses = vectors.T @ (degrees * vectors - weights @ vectors), vectors.T @ (mass * vectors)
    return np.sort(np.linalg.eigvals(np.linalg.solve(masses, stiffness)).real)[1:]


def _loosest(
    trial: Trial, used: float, settings: Iterable[dict[str, Any]], solve: Callable[..., Any], error_of: Any
) -> dict[str, Any]:
    for setting in settings:
        vectors, seconds = trial.time_repeatedly(partial(solve, **setting), used)
        peak = peak_host_bytes()
        if (error := error_of(vectors)) <= ACCURACY:
            break
    return {"seconds": seconds, "graph_seconds": used, "error": error, "setting": setting, "peak_bytes": peak}


def scipy_eigsh(trial: Trial) -> dict[str, Any]:
    """Lanczos for the top of the reflected spectrum, which needs no factorisation."""
    weights, used = _same_graph(trial)
    count, lowest = trial.case.k + 1, max(trial.reference["eigenvalues"])

    def solve(dtype: str, tol: float) -> np.ndarray:
        degrees, top = _degrees(weights), 1.0
        roots = np.sqrt(degrees) if trial.normalized else np.ones_like(degrees)
        if trial.normalized:
            data = weights.data / roots[weights.indices]
            data /= np.repeat(roots, np.diff(weights.indptr))
            reflected = sparse.csr_matrix((data.astype(dtype), weights.indices, weights.indptr))
        else:
            reflected = (weights + sparse.diags((top := degrees.max()) - degrees)).astype(dtype)
        start = np.random.default_rng(0).standard_normal(len(roots)).astype(dtype)
        vectors = eigsh(
            reflected, count, which="LA", tol=tol * lowest / top, ncv=max(48, 2 * count + 1), v0=start
        )[1]
        return vectors / roots[:, None]

    ladder = [("float32", 0.1), ("float32", 0.02), ("float32", 1e-3), ("float64", 1e-3), ("float64", 1e-6)]
    settings = [{"dtype": dtype, "tol": tol} for dtype, tol in ladder]
    return _loosest(
        trial, used, settings, solve, lambda u: trial.error(_ritz_values(weights, u, trial.normalized))
    )


def scikit_learn(solver: str, own_graph: bool, trial: Trial) -> dict[str, Any]:
    weights, used = trial.time_repeatedly(lambda: _nearest_graph(trial)) if own_graph else _same_graph(trial)
    # It leaves self-loops out of the degrees, so its error is against that problem's eigenvalues.
    weights.setdiag(0)
    weights.eliminate_zeros()
    laplacian = trial.case.options.get("laplacian", "normalized")

    @cache
    def exact() -> np.ndarray:
        given: dict[str, Any] = {"affinity": "precomputed", "laplacian": laplacian, "device": "cpu"}
        return laplacian_eigenmaps(weights, trial.case.k, tol=1e-8, **given).eigenvalues

    options = {
        "eigen_solver": solver,
        "norm_laplacian": trial.normalized,
        "drop_first": False,
        "random_state": 0,
    }

    def solve(eigen_tol: float) -> np.ndarray:
        return spectral_embedding(weights, n_components=trial.case.k + 1, eigen_tol=eigen_tol, **options)

    def error_of(vectors: np.ndarray) -> float:
        return trial.error(_ritz_values(weights, vectors, trial.normalized), exact())

    unit = 1.0 if solver == "arpack" else float(exact().max())
    settings = [{"eigen_tol": unit * tol} for tol in (0.1, 1e-2, 1e-3, 1e-5)]
    return _loosest(trial, used, settings, solve, error_of)


def nystroem(trial: Trial) -> dict[str, Any]:
    """No peer has a `transform`, so this is the few lines that a user would write."""
    fitted, new_points = trial.fit(), trial.new_points
    search = NearestNeighbors(radius=fitted.radius, n_jobs=-1).fit(trial.points)

    def extend() -> np.ndarray:
        weights = search.radius_neighbors_graph(new_points)
        return weights @ fitted.embedding / _degrees(weights)[:, None] / (1 - fitted.eigenvalues)

    return {"seconds": trial.time_repeatedly(extend)[1]}
