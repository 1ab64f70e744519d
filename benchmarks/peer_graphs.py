"""The graphs that the CPU peers solve. Each is built and timed once a run, and charged to each peer."""

import hashlib
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from .trial import Trial, peak_host_bytes


class PeerGraph(NamedTuple):
    weights: Any
    seconds: float  # that a peer needs to get it
    peak_bytes: int


def degrees_of(weights: Any) -> np.ndarray:
    return np.asarray(weights.sum(axis=1)).ravel()


def _once(trial: Trial, recipe: Any, build: Callable[[], tuple[Any, float]]) -> PeerGraph:
    """Peers run in processes of their own, so they share a graph through the run's folder."""
    if trial.folder is None:
        return PeerGraph(*build(), peak_host_bytes())
    key = repr((trial.case.cloud, trial.case.n, trial.case.dtype, recipe))
    path = trial.folder / hashlib.sha256(key.encode()).hexdigest()
    if path.exists():
        with path.open("rb") as file:
            return pickle.load(file)
    graph = PeerGraph(*build(), peak_host_bytes())
    with path.with_suffix(".draft").open("wb") as file:
        pickle.dump(graph, file, protocol=5)
    path.with_suffix(".draft").replace(path)
    return graph


def nearest_graph(trial: Trial) -> PeerGraph:
    """What SpectralEmbedding(n_neighbors=10) builds."""

    def build() -> Any:
        connectivity = kneighbors_graph(trial.points, 10, include_self=True, n_jobs=-1)
        return (connectivity + connectivity.T) / 2

    return _once(trial, "nearest", partial(trial.time_repeatedly, build))


def same_graph(trial: Trial) -> PeerGraph:
    """The K that lapeig solves."""
    options = {name: value for name, value in trial.case.options.items() if name != "laplacian"}
    is_given = trial.case.interface == "precomputed"
    if trial.reference["one_radius"] and not is_given:
        return _once(trial, options, partial(trial.time_repeatedly, partial(_radius_graph, trial)))
    # No peer builds a graph with a floor or a ceiling. It gets ours, for the price of the cheapest search.
    seconds = 0 if is_given else nearest_graph(trial).seconds
    return _once(trial, (options, is_given), lambda: (trial.fit().affinity_matrix(), seconds))


def _radius_graph(trial: Trial) -> Any:
    radius, options = trial.reference["radius"], trial.case.options
    is_gaussian = options.get("kernel") == "gaussian"
    search = NearestNeighbors(radius=radius, n_jobs=-1).fit(trial.points)
    weights = search.radius_neighbors_graph(trial.points, mode="distance" if is_gaussian else "connectivity")
    if is_gaussian:
        weights.data = np.exp(-((weights.data / radius) ** 2))
    if "alpha" in options:
        scale = sparse.diags(degrees_of(weights) ** -options["alpha"])
        weights = scale @ weights @ scale
    return weights
