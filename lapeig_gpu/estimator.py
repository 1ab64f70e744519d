"""The scikit-learn estimator: a thin layer over `laplacian_eigenmaps`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .backends.records import Array
from .distributed.agreement import open_group
from .estimator_base import GraphEstimator
from .inputs import copy_of
from .options import RandomState
from .pipeline import laplacian_eigenmaps
from .progress import Listener


class LaplacianEigenmaps(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):
    """Laplacian eigenmaps on an exact neighbourhood graph, on CUDA or the CPU.

    Parameters
    ----------
    n_components : int
        Eigenvectors to return, not counting the constant one.
    radius : float, "auto" or "paper"
        Points this close are joined. "auto" works in any units; "paper" is
        (log n / n) ** (1 / (m + 2)) on the raw coordinates.
    min_neighbors, max_neighbors : int or "auto"
        Widen or narrow a point's own radius to this many distinct neighbours. "auto" sets them
        with radius="auto" and leaves them out otherwise. max_neighbors may be None.
    kernel : "auto", "indicator", "gaussian" or callable
        An edge's weight as a function of distance / radius on [0, 1]. "auto" is the indicator where
        a radius is given or points are plentiful, and otherwise soft weights on each point's own scale.
    laplacian : "normalized" or "unnormalized"
        Solves L u = λ D u or L u = λ u.
    alpha : float
        From 0 to 1. At 1, the sampling density drops out of the normalized problem.
    intrinsic_dim : int or "auto"
        The manifold's dimension m.
    metric : "euclidean" or "cosine"
        "cosine" is Euclidean distance between rows scaled to unit length.
    affinity : "radius", "precomputed" or "cosine"
        With "precomputed", X is the symmetric weight matrix itself. "cosine" joins all pairs of
        non-negative rows by their cosine, without ever forming that matrix.
    drop_null_space : bool
        Skip the zero eigenvalues of a disconnected graph.
    search : "auto", "tiles", "faiss" or "brute"
        All give the same graph.
    recall : float
        The least share of the exact graph's edges to find. Below 1, many points in high dimension are
        searched in about linear time. The result has the share that was measured.
    device : "auto", "cpu", "cuda" or "cuda:N"
        "cuda" never falls back to the CPU.
    tol : float
        Relative error of the eigenvalues. Vectors are good to about its root.
    max_iter : int
        Iterations before `ConvergenceError`.
    random_state : int, NumPy generator or None
        Seeds the sample that chooses the radius, an approximate search, and the solver's start.
    verbose : bool or callable
        Print progress to stderr, or pass each `Progress` to the callable.
    comm : mpi4py communicator, optional
        Every rank of it fits whichever rows it has, and gets the results of those rows.

    Attributes
    ----------
    result_ : Eigenmap
        Each of its fields is an attribute too, with a trailing underscore.
    embedding_ : array of shape (n, n_components)
    eigenvalues_ : ndarray of shape (n_components,)

    Examples
    --------
    >>> X = np.random.default_rng(0).random((2000, 2)) * [3, 1]
    >>> model = LaplacianEigenmaps(n_components=2).fit(X)
    >>> model.embedding_.shape, model.transform([[1.5, 0.5]]).shape
    ((2000, 2), (1, 2))
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        radius: float | str = "auto",
        min_neighbors: int | str = "auto",
        max_neighbors: int | str | None = "auto",
        kernel: str | Callable[[Any], Any] = "auto",
        laplacian: str = "normalized",
        alpha: float = 0.0,
        intrinsic_dim: int | str = "auto",
        metric: str = "euclidean",
        affinity: str = "radius",
        drop_null_space: bool = False,
        search: str = "auto",
        recall: float = 1.0,
        device: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 500,
        random_state: RandomState = 0,
        verbose: bool | Listener = False,
        comm: Any = None,
    ) -> None:
        self.n_components = n_components
        self.radius = radius
        self.min_neighbors = min_neighbors
        self.max_neighbors = max_neighbors
        self.kernel = kernel
        self.laplacian = laplacian
        self.alpha = alpha
        self.intrinsic_dim = intrinsic_dim
        self.metric = metric
        self.affinity = affinity
        self.drop_null_space = drop_null_space
        self.search = search
        self.recall = recall
        self.device = device
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.comm = comm

    def fit(self, X: Any, y: Any = None, *, faces: Any = None) -> Self:
        """Build the graph of the rows of X and find its lowest eigenpairs. `y` is ignored.

        With `faces`, X holds the vertices of a mesh, as in `laplacian_eigenmaps`.
        """
        with open_group(self.comm).job():
            self._record_features(X)
        result = laplacian_eigenmaps(X, faces=faces, **self.get_params(deep=False))
        self.result_ = result
        self.embedding_: Array = result.embedding
        self.eigenvalues_: np.ndarray = result.eigenvalues
        self.manifold_eigenvalues_: np.ndarray | None = result.manifold_eigenvalues
        self.radius_: float | None = result.radius
        self.kernel_: str | None = result.kernel
        self.intrinsic_dim_: int | None = result.intrinsic_dim
        self.n_edges_: int = result.n_edges
        self.degrees_: Array = result.degrees
        self.n_widened_: int = result.n_widened
        self.n_narrowed_: int = result.n_narrowed
        self.n_connected_components_: int = result.n_connected_components
        self.component_labels_: Array = result.component_labels
        self.n_iter_: int = result.n_iter
        self.residuals_: np.ndarray = result.residuals
        self.search_: str = result.search
        self.recall_: float = result.recall
        self.device_: str = result.device
        self.seconds_: dict[str, float] = result.seconds
        return self

    def fit_transform(self, X: Any, y: Any = None, *, faces: Any = None) -> Array:
        """Fit, and return a copy of `embedding_`."""
        return copy_of(self.fit(X, faces=faces).result_.embedding)

    def transform(self, X: Any) -> Array:
        """Place new points by the Nyström extension. A fitted point gets its own coordinates."""
        return self._fitted_result(X).transform(X, self.device)

    def interpolate(self, values: ArrayLike, X_new: Any) -> Array:
        """The paper's Λ_ε: a smooth weighted mean at new points of `values`, given at the fitted ones."""
        return self._fitted_result(X_new).interpolate(values, X_new, self.device)

    def affinity_matrix(self) -> Any:
        """K in input order, after any `alpha`: a SciPy CSR matrix, or a cupyx one if X was on a GPU."""
        check_is_fitted(self)
        return self.result_.affinity_matrix(self.device)

    @property
    def _n_features_out(self) -> int:
        return len(self.result_.eigenvalues)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """What version 0.1.0 stored lacks the later options and attributes."""
        result = state.get("result_")
        fitted = {} if result is None else {"kernel_": result.kernel, "recall_": result.recall}
        super().__setstate__({"recall": 1.0, "comm": None} | fitted | state)

    def __sklearn_clone__(self) -> Self:
        """A communicator cannot be copied, so the clone shares it."""
        if self.comm is None:
            return super().__sklearn_clone__()
        without_comm = type(self)(**self.get_params(deep=False) | {"comm": None})
        return clone(without_comm).set_params(comm=self.comm)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
