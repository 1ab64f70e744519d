"""Spectral clustering: k-means on the directions of the eigenmap's rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors

from .backends import NumpyBackend
from .backends.records import Array
from .errors import DisconnectedGraphWarning
from .estimator_base import GraphEstimator
from .inputs import Origin, home_of, is_sparse, move, to_host, to_numeric
from .options import RandomState, SolverOptions, check_count, draw_seed
from .pipeline import neighborhood_graph
from .progress import Listener
from .result import Eigenmap

_RESTARTED_ROWS = 20_000  # on which k-means is tried `n_init` times. The best try goes on with all the rows
_LEAST_SHARE = 1e-3  # of the weight of a new point's main cluster, under which another is not near it
_OWN_OPTIONS = ("n_clusters", "n_init", "tol", "max_iter")
# What `predict` prepares for each result. scikit-learn lets it change nothing in the estimator.
_WITH_MEMBERSHIPS: WeakKeyDictionary[Eigenmap, Eigenmap] = WeakKeyDictionary()


class SpectralClustering(ClusterMixin, GraphEstimator):
    """Spectral clustering on an exact neighbourhood graph, on CUDA or the CPU.

    It takes the lowest `n_clusters` eigenvectors, the constant included, scales each point's row to length 1,
    and runs k-means. Label 0 is the largest cluster.

    Parameters
    ----------
    n_clusters : int
    n_init : int
        Times that k-means is started afresh.
    radius, min_neighbors, max_neighbors, kernel, alpha, intrinsic_dim, metric, affinity, search, recall
        As in `LaplacianEigenmaps`, like `device`, `tol`, `max_iter`, `random_state` and `verbose`.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Of the kind that X was.
    result_ : Eigenmap
        The eigenvectors that were clustered, and the facts of their graph.

    Examples
    --------
    >>> angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    >>> ring = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> model = SpectralClustering(2).fit(np.vstack([2 * ring, ring[::2]]))
    >>> model.predict([[0, 2.1], [0, 0.9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_init: int = 10,
        radius: float | str = "auto",
        min_neighbors: int | str = "auto",
        max_neighbors: int | str | None = "auto",
        kernel: str | Callable[[Any], Any] = "auto",
        alpha: float = 0.0,
        intrinsic_dim: int | str = "auto",
        metric: str = "euclidean",
        affinity: str = "radius",
        search: str = "auto",
        recall: float = 1.0,
        device: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 500,
        random_state: RandomState = 0,
        verbose: bool | Listener = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.radius = radius
        self.min_neighbors = min_neighbors
        self.max_neighbors = max_neighbors
        self.kernel = kernel
        self.alpha = alpha
        self.intrinsic_dim = intrinsic_dim
        self.metric = metric
        self.affinity = affinity
        self.search = search
        self.recall = recall
        self.device = device
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        count, n_init = check_count("n_clusters", self.n_clusters), check_count("n_init", self.n_init)
        self._record_features(X)
        result = self._eigenmap(X)
        directions = _directions(result.embedding)
        if result.n_connected_components < count:
            centers = _k_means(directions, count, n_init, draw_seed(self.random_state))
            nearest = pairwise_distances_argmin(directions, centers)
            clusters = np.arange(count)
        else:  # each component is a single point of the embedding
            nearest = to_host(result.component_labels)
            firsts = np.unique(nearest, return_index=True)[1]
            centers, clusters = directions[firsts], self._clusters_of_components(X, nearest)

        sizes = np.bincount(clusters[nearest], minlength=count)
        self._centers = centers
        self._center_labels = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)[clusters]
        self.result_ = result
        self.n_iter_: int = result.n_iter
        self.labels_: Array = Origin.of(X).restore(self._center_labels[nearest], NumpyBackend())
        return self

    def predict(self, X: Any) -> Array:
        """The clusters of new points, which `Eigenmap.transform` places. A fitted point gets its own.

        Each gets the nearest centre among the clusters that its neighbours are in.
        """
        count = len(self._fitted_result(X).eigenvalues)
        placed = to_host(self._with_memberships().transform(X, self.device))
        gaps = euclidean_distances(_directions(placed[:, :count]), self._centers)
        shares = placed[:, count:]
        gaps[(shares <= _LEAST_SHARE * shares.max(axis=1, keepdims=True))[:, self._center_labels]] = np.inf
        return Origin.of(X).restore(self._center_labels[gaps.argmin(axis=1)], NumpyBackend())

    def _with_memberships(self) -> Eigenmap:
        """With a further column for each cluster. Its eigenvalue is 0, so it is extended by a plain mean."""
        if (result := self.result_) not in _WITH_MEMBERSHIPS:
            members = to_host(self.labels_)[:, None] == np.arange(self._center_labels.max() + 1)
            columns = np.hstack([to_host(result.embedding), members])
            _WITH_MEMBERSHIPS[result] = replace(
                result,
                embedding=Origin.of(result.embedding).restore(columns, NumpyBackend()),
                eigenvalues=np.append(result.eigenvalues, np.zeros(members.shape[1])),
            )
        return _WITH_MEMBERSHIPS[result]

    def _eigenmap(self, X: Any) -> Eigenmap:
        solver = SolverOptions(n_components=max(self.n_clusters - 1, 1), tol=self.tol, max_iter=self.max_iter)
        options = {
            name: value for name, value in self.get_params(deep=False).items() if name not in _OWN_OPTIONS
        }
        graph = neighborhood_graph(X, **options)
        if self.n_clusters > (distinct := graph._built.rows.n_nodes):
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the {distinct:,} distinct rows of X. "
                "Ask for fewer."
            )
        return graph._eigenmap(solver, warns=False)  # components are the clearest clusters there are

    def _clusters_of_components(self, X: Any, components: np.ndarray) -> np.ndarray:
        """The largest are the clusters. The graph says nothing of the others, so each joins the nearest."""
        count, total = int(self.n_clusters), int(components.max()) + 1
        clusters = np.where(np.arange(total) < count, np.arange(total), 0)
        if count in (1, total):
            return clusters
        if self.affinity == "radius":
            clusters[count:] = _nearest_large_components(X, self.metric, components, count)
        warnings.warn(
            f"The graph has {total:,} components, but n_clusters is {count}. The smaller ones joined the "
            f"{'nearest' if self.affinity == 'radius' else 'largest'} cluster. "
            "To keep them apart, raise n_clusters.",
            DisconnectedGraphWarning,
            stacklevel=3,
        )
        return clusters


def _nearest_large_components(X: Any, metric: str, components: np.ndarray, count: int) -> np.ndarray:
    """For each component after the first `count`, the one of those that comes closest to it."""
    points = move(to_numeric(X, home_of(X)), home_of(X), NumpyBackend()).astype(np.float64)
    # scikit-learn subtracts squares, which an offset or an extreme unit would ruin.
    if is_sparse(points):
        points = points.tocsr()
    elif metric == "euclidean":
        points -= np.median(points, axis=0)
    points /= abs(points).max()
    large, small = np.flatnonzero(components < count), np.flatnonzero(components >= count)
    gaps, nearest = (
        NearestNeighbors(n_neighbors=1, metric=metric).fit(points[large]).kneighbors(points[small])
    )
    reached = components[large[nearest[:, 0]]]
    order = np.lexsort((reached, gaps[:, 0], components[small]))
    return reached[order[np.unique(components[small][order], return_index=True)[1]]]


def _directions(embedding: Array) -> np.ndarray:
    """On the host, with the constant eigenvector put back."""
    columns = to_host(embedding)
    rows = np.hstack([np.ones((len(columns), 1)), columns])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _k_means(directions: np.ndarray, count: int, n_init: int, seed: int) -> np.ndarray:
    """The centres, whatever the order of the rows."""
    directions = directions[np.argsort(directions @ np.linspace(1, 2, count))]
    step = -(-len(directions) // _RESTARTED_ROWS)
    # A cluster too small for the sample still has an eigenvector, and so a row that is extreme in it.
    extremes = np.append(directions.argmin(axis=0), directions.argmax(axis=0))
    sample = directions if step == 1 else np.vstack([directions[::step], directions[extremes]])
    centers = KMeans(count, n_init=n_init, random_state=seed).fit(sample).cluster_centers_
    return centers if step == 1 else KMeans(count, init=centers, n_init=1).fit(directions).cluster_centers_
