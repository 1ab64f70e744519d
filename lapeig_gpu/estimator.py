"""The scikit-learn estimator: a thin layer over `laplacian_eigenmaps`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .inputs import check_shape, home_of, to_numeric
from .pipeline import laplacian_eigenmaps
from .progress import Listener
from .result import Eigenmap, to_host


class LaplacianEigenmaps(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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
    kernel : "indicator", "gaussian" or callable
        An edge's weight as a function of distance / radius on [0, 1].
    laplacian : "normalized" or "unnormalized"
        Solves L u = λ D u or L u = λ u.
    alpha : float
        From 0 to 1. At 1, the sampling density drops out of the normalized problem.
    intrinsic_dim : int or "auto"
        The manifold's dimension m.
    metric : "euclidean" or "cosine"
        "cosine" is Euclidean distance between rows scaled to unit length.
    affinity : "radius" or "precomputed"
        With "precomputed", X is the symmetric weight matrix itself.
    drop_null_space : bool
        Skip the zero eigenvalues of a disconnected graph.
    search : "auto", "tiles", "faiss" or "brute"
        All give the same graph.
    device : "auto", "cpu", "cuda" or "cuda:N"
        "cuda" never falls back to the CPU.
    tol : float
        Relative error of the eigenvalues. Vectors are good to about its root.
    max_iter : int
        Iterations before `ConvergenceError`.
    random_state : int, NumPy generator or None
        Seeds the sample that chooses the radius, and the solver's start.
    verbose : bool or callable
        Print progress to stderr, or pass each `Progress` to the callable.

    Attributes
    ----------
    result_ : Eigenmap
        Each of its fields is an attribute too, with a trailing underscore: `embedding_`,
        `eigenvalues_`, `manifold_eigenvalues_`, `radius_` and so on.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        radius: float | str = "auto",
        min_neighbors: int | str = "auto",
        max_neighbors: int | str | None = "auto",
        kernel: str | Callable[[Any], Any] = "indicator",
        laplacian: str = "normalized",
        alpha: float = 0.0,
        intrinsic_dim: int | str = "auto",
        metric: str = "euclidean",
        affinity: str = "radius",
        drop_null_space: bool = False,
        search: str = "auto",
        device: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 500,
        random_state: Any = 0,
        verbose: bool | Listener = False,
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
        self.device = device
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the graph of the rows of X and find its lowest eigenpairs. `y` is ignored."""
        validate_data(self, X, skip_check_array=True)
        self.result_: Eigenmap = laplacian_eigenmaps(X, **self.get_params(deep=False))
        for each in fields(self.result_):
            if not each.name.startswith("_"):
                setattr(self, f"{each.name}_", getattr(self.result_, each.name))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return a copy of `embedding_`."""
        embedding = self.fit(X).result_.embedding
        with home_of(embedding).current():
            return embedding.copy()

    def transform(self, X: Any) -> Any:
        """Place new points by the Nyström extension. A fitted point gets its own coordinates."""
        return self._fitted_result(X).transform(X, self.device)

    def interpolate(self, values: Any, X_new: Any) -> Any:
        """The paper's Λ_ε: a smooth weighted mean at new points of `values`, given at the fitted ones."""
        return self._fitted_result(X_new).interpolate(values, X_new, self.device)

    def affinity_matrix(self) -> Any:
        """K in input order, after any `alpha`: a SciPy CSR matrix, or a cupyx one if X was on a GPU."""
        check_is_fitted(self)
        return self.result_.affinity_matrix(self.device)

    def _fitted_result(self, X: Any) -> Eigenmap:
        check_is_fitted(self)
        check_shape(to_numeric(X, home_of(X)).shape, least_rows=1)
        validate_data(self, X, skip_check_array=True, reset=False)
        return self.result_

    @property
    def _n_features_out(self) -> int:
        return len(self.result_.eigenvalues)

    def __getstate__(self) -> dict[str, Any]:
        return {name: to_host(value) for name, value in super().__getstate__().items()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
