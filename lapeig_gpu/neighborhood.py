"""A graph that is built once, and then solved, applied or inverted as often as needed."""

import math
import warnings
from functools import cached_property, partial
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from .backends.records import Array
from .distributed.agreement import check_same, refuse
from .eigen.embedding import Components, embed
from .errors import INPUT, DisconnectedGraphWarning, IfOffered, Message, Option
from .graph.built import BuiltGraph
from .graph.definition import Definition
from .graph.functions import apply_laplacian, smooth, smooth_adjoint
from .inputs import Origin
from .inputs.gradients import apply_linear
from .inputs.values import read_values
from .options import GraphOptions, SolverOptions, check_together
from .progress import Listener, Reporter
from .result import Eigenmap


class NeighborhoodGraph:
    """The weights K of some points, with D = diag(K 1) and L = D - K. `neighborhood_graph` makes one.

    It stays on the device that built it, in a form that may take only a bit for each edge. Threads may
    share it. Arrays with a row for each point are in input order.

    If it was built with `comm`, those arrays have this rank's rows, and every rank must call `eigenmap` or
    `smooth` together. `laplacian` and `affinity_matrix` are refused.

    Attributes
    ----------
    n_samples, n_edges : int
        The rows of X on all ranks, and the non-zeros of K with its self-loops.
    radius, intrinsic_dim : float, int or None
        ε and the manifold's dimension, where the graph has them.
    kernel, recall : str or None, float
        As in `Eigenmap`.
    n_widened, n_narrowed : int
        Points whose own radius is above or below ε.
    search, device : str
        What found the neighbours, and where the graph is.
    seconds : dict
        The host's time in each stage of building it.
    """

    def __init__(
        self,
        built: BuiltGraph,
        options: GraphOptions,
        origin: Origin,
        seed: int,
        verbose: bool | Listener,
        seconds: dict[str, float],
    ) -> None:
        self._built, self._options, self._origin = built, options, origin
        self._backend, self._seed, self._verbose = built.backend, seed, verbose
        geometry = built.geometry
        self.n_samples: int = built.rows.total
        self.n_edges: int = built.affinity.n_edges
        self.radius: float | None = geometry.radius if geometry else None
        self.intrinsic_dim: int | None = geometry.dim if geometry else None
        self.kernel: str | None = getattr(built.definition, "kernel", None)
        self.n_widened: int = geometry.n_widened if geometry else 0
        self.n_narrowed: int = geometry.n_narrowed if geometry else 0
        self.search: str = built.search_name
        self.recall: float = getattr(built.definition, "recall", 1.0)
        self.device: str = built.backend.name
        self.seconds = seconds
        # Fetched now, so that one rank can read them without the others.
        self._group = built.backend.group
        self._fetched_degrees = None if self._group.is_alone else built.degrees()

    def __repr__(self) -> str:
        facts = f"n_samples={self.n_samples}, n_edges={self.n_edges}, radius={self.radius}"
        return f"NeighborhoodGraph({facts}, device={self.device!r})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("A NeighborhoodGraph cannot be pickled. Store its eigenmap() or affinity_matrix().")

    @property
    def degrees(self) -> Array:
        """The row sums of K after any `alpha`, in float64, as the kind of array that X was."""
        with self._backend.activate():
            degrees = self._built.degrees() if self._fetched_degrees is None else self._fetched_degrees.copy()
            return self._origin.restore(degrees, self._backend)

    @property
    def laplacian(self) -> LinearOperator:
        """L, which is never formed. `graph.laplacian @ values` takes n or (n, c) values.

        The result is the kind of array that `values` is, on its device, and float32 if that is. PyTorch's
        gradients pass through.
        """
        if not self._group.is_alone:  # SciPy's solvers would take a rank's rows for all
            refuse("The operator `laplacian`")
        return _LaplacianOperator(self._built)

    def affinity_matrix(self) -> Any:
        """K after any `alpha`: a SciPy CSR matrix, or a cupyx one if X was on a GPU."""
        if not self._group.is_alone:
            refuse("affinity_matrix()")
        with self._backend.activate():
            matrix = self._built.definition.affinity_matrix(self._backend, self.n_edges)
            return self._origin.restore(matrix, self._backend)

    def smooth(self, values: ArrayLike, t: float, *, tol: float = 1e-4, max_iter: int = 500) -> Array:
        """Solve (D + t L) u = D values: one implicit step of diffusion on the graph.

        Parameters
        ----------
        values : array of shape (n,) or (n, c)
        t : float
            The time, in steps of the random walk. An eigenvector is scaled by 1 / (1 + t λ).
        tol : float
            The estimated root-mean-square error of a column of u, over that column's own standard
            deviation within the graph's components. Both are weighted by degree.
        max_iter : int
            Iterations before `ConvergenceError`.

        Returns
        -------
        array
            u, with the shape, kind and device of `values`. It is float32 if they are. PyTorch's
            gradients pass through.

        Examples
        --------
        >>> X = np.linspace(0, 1, 500)[:, None]
        >>> noisy = X[:, 0] + np.random.default_rng(0).normal(0, 0.3, 500)
        >>> smoothed = neighborhood_graph(X, radius=0.02).smooth(noisy, t=50)
        >>> bool(np.std(smoothed - X[:, 0]) < 0.05)
        True
        """

        def solve(values: Any, is_adjoint: bool) -> Array:
            with self._group.job(), self._backend.activate():
                if isinstance(t, bool) or not (isinstance(t, Real) and 0 <= t < math.inf):
                    raise ValueError(f"t must be a finite number of 0 or more, not {t!r}.")
                iterations = SolverOptions(tol=tol, max_iter=max_iter).max_iter
                columns, restore = read_values(self._backend, values, self._built.rows.count)
                width = {"The number of columns of values": columns.shape[1]}
                check_same(self._group, {"t": t, "tol": tol, "max_iter": max_iter} | width)
                operation = smooth_adjoint if is_adjoint else smooth
                return restore(operation(self._built, columns, float(t), tol, iterations))

        return apply_linear(partial(solve, is_adjoint=False), partial(solve, is_adjoint=True), values)

    def eigenmap(
        self,
        n_components: int = 2,
        *,
        laplacian: str = "normalized",
        drop_null_space: bool = False,
        tol: float = 1e-6,
        max_iter: int = 500,
    ) -> Eigenmap:
        """The lowest eigenpairs of L after the constant one.

        Parameters
        ----------
        n_components : int
            Eigenvectors to return.
        laplacian : "normalized" or "unnormalized"
            Solves L u = λ D u or L u = λ u.
        drop_null_space : bool
            Skip the zero eigenvalues of a disconnected graph.
        tol : float
            Relative error of the eigenvalues. Vectors are good to about its root.
        max_iter : int
            Iterations before `ConvergenceError`.

        Returns
        -------
        Eigenmap

        Examples
        --------
        >>> graph = neighborhood_graph(np.arange(5.0)[:, None], radius=1)
        >>> graph.eigenmap(2, laplacian="unnormalized").eigenvalues.round(3)
        array([0.382, 1.382])
        """
        with self._group.job():
            options = SolverOptions(
                n_components=n_components,
                laplacian=laplacian,
                drop_null_space=drop_null_space,
                tol=tol,
                max_iter=max_iter,
            )
            return self._eigenmap(options)

    def _eigenmap(self, options: SolverOptions, warns: bool = True) -> Eigenmap:
        """Warns on behalf of its caller's caller."""
        check_same(self._group, vars(options))
        check_together(self._options, options)
        built, backend, reporter = self._built, self._backend, Reporter(self._verbose)
        check_column_count(options.n_components, self.n_samples, built.rows.total_nodes)
        with backend.activate():
            with reporter.stage("solve"):
                level = built.normalized if options.normalized else built.unnormalized
                found = embed(level, built.rows, options, built.dtype, self._seed, reporter)
            unit = 1.0 if options.normalized else built.weight_unit
            if not found.error <= options.tol:
                raise found.shortfall(options.tol, found.values * unit, backend.to_host(found.vectors))
            result = Eigenmap(
                embedding=self._origin.restore(found.vectors, backend),
                eigenvalues=found.values * unit,
                manifold_eigenvalues=built.manifold_eigenvalues(found.values * unit, options.normalized),
                radius=self.radius,
                intrinsic_dim=self.intrinsic_dim,
                n_edges=self.n_edges,
                degrees=self.degrees,
                n_widened=self.n_widened,
                n_narrowed=self.n_narrowed,
                n_connected_components=len(found.components.sizes),
                component_labels=self._labels(found.components),
                n_iter=max(1, found.iterations),  # a direct solve counts as one
                residuals=found.residuals * unit,
                search=self.search,
                device=self.device,
                seconds=self.seconds | reporter.seconds,
                _normalized=options.normalized,
                _definition=self._definition_at_home,
                _is_partial=not self._group.is_alone,
            )
        if warns and result.n_connected_components > 1:
            message = _describe_components(found.components.sizes, options, self.radius is None)
            warnings.warn(message, DisconnectedGraphWarning, stacklevel=3)
        return result

    @cached_property
    def _definition_at_home(self) -> Definition:
        """A result of host input holds nothing on a card."""
        return self._built.definition.moved(self._backend, self._origin.backend)

    def _labels(self, components: Components) -> Array:
        home = self._origin.backend
        if components.labels is None:
            with home.current():
                return self._origin.restore(home.xp.zeros(self._built.rows.count, np.int32))
        labels = self._built.rows.of_nodes(self._backend.to_device(components.labels))
        return self._origin.restore(labels, self._backend)


class _LaplacianOperator(LinearOperator):
    """SciPy's own methods would turn every operand into a NumPy array."""

    def __init__(self, built: BuiltGraph) -> None:
        super().__init__(np.float64, (built.rows.count, built.rows.count))
        self._built = built

    def dot(self, x: Any) -> Any:
        return super().dot(x) if isinstance(x, LinearOperator) or np.isscalar(x) else self._matmat(x)

    def _matmat(self, values: Any) -> Any:
        return apply_linear(self._multiply, self._multiply, values)  # L is symmetric

    def _multiply(self, values: Any) -> Any:
        backend = self._built.backend
        with backend.activate():
            columns, restore = read_values(backend, values, self.shape[0])
            return restore(apply_laplacian(self._built, columns))

    matvec = matmat = rmatvec = rmatmat = _matmat

    def _adjoint(self) -> Self:
        return self

    _transpose = _adjoint


def check_column_count(count: int, n_rows: int, n_distinct: int) -> None:
    if count < n_distinct:
        return
    cause: str = f"{n_rows:,} points have only {n_rows - 1:,} eigenvectors besides the constant"
    if n_distinct < n_rows:
        cause = Message(
            INPUT,
            f" has only {n_distinct:,} distinct rows, so only {n_distinct - 1:,} column(s) carry information",
        )
    raise ValueError(Message(Option("n_components", count), " is too many: ", cause, ". Ask for fewer."))


def _describe_components(sizes: np.ndarray, options: SolverOptions, has_no_radius: bool) -> str:
    listed = ", ".join(f"{size}" for size in sizes[:10]) + (", ..." if len(sizes) > 10 else "")
    zeros = min(options.n_components, len(sizes) - 1)
    skip = IfOffered("; ", Option("drop_null_space", True), " skips those")
    effect: str = Message(f"The first {zeros} column(s) only tell them apart", skip, ".")
    if options.drop_null_space:
        effect = "Each column may describe only one of them."
    widen = IfOffered(" To join them, raise ", Option("radius"), " or ", Option("min_neighbors"), ".")
    join = " To join them, add edges between them." if has_no_radius else widen
    return Message(f"The graph has {len(sizes):,} components, of sizes {listed}. ", effect, join)
