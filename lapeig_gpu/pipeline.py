"""Points or affinities in, an Eigenmap out."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .backends import Backend, cuda_index_of, select_backend
from .backends.records import Array
from .eigen.eigenpairs import vector_bytes
from .eigen.embedding import Solution, solve, with_signs
from .errors import ConvergenceError, DisconnectedGraphWarning, IfOffered, Message, Option, PythonOnly
from .fitted import FittedMatrix, FittedPoints
from .graph.from_points import build_geometry, inverse_of
from .graph.precomputed import symmetric_affinities
from .graph.weight_function import WeightFunction
from .inputs import check_shape, home_of, move, precision_of, read_points, to_numeric
from .laplacian.operator import Affinity, csr_affinity
from .neighbors.choosing import is_small
from .neighbors.duplicates import projection
from .options import Options
from .progress import Listener, Reporter
from .result import Eigenmap


def laplacian_eigenmaps(
    X: Any,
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
) -> Eigenmap:
    """Embed the rows of X with the lowest eigenvectors of their neighbourhood graph's Laplacian.

    The options are those of `LaplacianEigenmaps`. Returns a frozen `Eigenmap`.
    """
    options = Options(**{name: value for name, value in locals().items() if name != "X"})
    home = home_of(X)
    data = to_numeric(X, home)
    check_shape(data.shape, least_rows=2)
    if n_components >= data.shape[0]:
        raise ValueError(
            Message(
                Option("n_components", n_components),
                f" is too many: {data.shape[0]} points have only "
                f"{data.shape[0] - 1} eigenvectors besides the constant. Ask for fewer.",
            )
        )
    backend = select_backend(device, cuda_index_of(X))
    with backend.activate():
        backend.require(
            vector_bytes(data.shape[0], n_components, 4), f"{n_components} vectors and their solver"
        )
        job = _Job(backend, home, options)
        result = job.fit_matrix(data) if affinity == "precomputed" else job.fit_points(data)
    if result.n_connected_components > 1:
        warnings.warn(_describe_components(job.sizes, options), DisconnectedGraphWarning, stacklevel=2)
    return result


class _Job:
    sizes: np.ndarray

    def __init__(self, backend: Backend, home: Backend, options: Options) -> None:
        self._backend, self._home, self._options = backend, home, options
        self._seed, self._reporter = options.draw_seed(), Reporter(options.verbose)

    def _bring_home(self, array: Array) -> Array:
        return None if array is None else move(array, self._backend, self._home)

    def fit_points(self, data: Any) -> Eigenmap:
        options, weight_function = self._options, WeightFunction.of(self._options.kernel)
        points, magnitude = read_points(self._backend, move(data, self._home, self._backend), options.metric)
        geometry = build_geometry(
            self._backend, points, magnitude, options, weight_function, self._seed, self._reporter
        )
        del points
        (search, order), affinity = geometry.indexed, geometry.affinity
        positions = inverse_of(search.backend, order)
        shared = self._solve(
            affinity,
            weight_function.peak,
            positions,
            lambda: projection(search.backend, search.points),
            search.points.dtype,
        )
        widened, narrowed, has_one_radius = geometry.count_moved_radii()
        manifold_eigenvalues = None
        if has_one_radius:
            factor = weight_function.manifold_factor(
                options.normalized, len(order), geometry.dim, geometry.radius
            )
            manifold_eigenvalues = shared["eigenvalues"] * factor if 0 < factor < math.inf else None
        fitted = FittedPoints(
            normalized=options.normalized,
            scale=self._bring_home(affinity.scale) if options.alpha else None,
            weight_unit=weight_function.peak ** (1 - 2 * options.alpha),
            points=self._bring_home(search.points),
            order=self._bring_home(order),
            radii=self._bring_home(geometry.radii),
            distinct=self._bring_home(geometry.distinct),
            **geometry.rule._asdict(),
            length_unit=geometry.unit,
            metric=options.metric,
            search=search.name,
            kernel_kind=weight_function.kind,
            kernel_table=weight_function.table,
            kernel_support=weight_function.support,
        )
        return Eigenmap(
            **shared,
            manifold_eigenvalues=manifold_eigenvalues,
            radius=geometry.radius,
            intrinsic_dim=geometry.dim,
            n_widened=widened,
            n_narrowed=narrowed,
            search=search.name,
            _fitted=fitted,
        )

    def fit_matrix(self, data: Any) -> Eigenmap:
        backend, options, n = self._backend, self._options, data.shape[0]
        with self._reporter.stage("graph"):
            weights = symmetric_affinities(backend, move(data, self._home, backend))
            if not is_small(n, len(weights.data)):
                backend = backend.with_tiles()
            # Dividing by a power of two is exact, and keeps any units within float32.
            peak = 2.0 ** (math.frexp(float(weights.data.max()))[1] - 1) if len(weights.data) else 1.0
            affinity = csr_affinity(backend, weights._replace(data=weights.data / peak), options.alpha)
            if not affinity.graph.diagonal.any():
                raise ValueError("The affinity matrix joins no two points: all is zero off its diagonal.")
        shared = self._solve(affinity, peak, slice(None), lambda: backend.xp.arange(n), precision_of(data))
        scale = self._bring_home(affinity.scale * peak**-options.alpha) if options.alpha else None
        return Eigenmap(
            **shared,
            manifold_eigenvalues=None,
            radius=None,
            intrinsic_dim=None,
            n_widened=0,
            n_narrowed=0,
            search="precomputed",
            _fitted=FittedMatrix(options.normalized, scale, 1.0, *map(self._bring_home, weights[:3])),
        )

    def _solve(
        self, affinity: Affinity, peak: float, positions: Any, tiebreak: Callable[[], Array], dtype: Any
    ) -> dict[str, Any]:
        """The fields that every result has. `positions` finds the input's rows in the graph."""
        backend, options = self._backend, self._options
        with self._reporter.stage("solve"):
            solution: Solution = solve(affinity, options, self._seed, tiebreak, self._reporter)
            pairs, self.sizes = solution.pairs, solution.sizes
            embedding = with_signs(backend, pairs.vectors[positions], dtype)
        value_unit = 1.0 if options.normalized else peak
        if not pairs.error <= options.tol:
            raise ConvergenceError(
                Message(
                    f"The eigenvalues are good to about {pairs.error:.1e} "
                    f"after {pairs.iterations} iterations",
                    IfOffered(", short of ", Option("tol", options.tol, "g")),
                    ".",
                    IfOffered(" Raise ", Option("max_iter"), " or ", Option("tol"), "."),
                    PythonOnly(
                        " The best pairs so far are on this exception, as `eigenvalues` and `embedding`."
                    ),
                ),
                pairs.values * value_unit,
                backend.to_host(embedding),
            )
        return {
            "embedding": self._bring_home(embedding),
            "eigenvalues": pairs.values * value_unit,
            "n_edges": affinity.n_edges,
            "degrees": self._bring_home(affinity.degrees[positions] * peak ** (1 - 2 * options.alpha)),
            "n_connected_components": len(self.sizes),
            "component_labels": self._bring_home(solution.labels[positions]),
            "n_iter": max(1, pairs.iterations),  # a direct solve counts as one
            "residuals": pairs.residuals * value_unit,
            "device": backend.name,
            "seconds": self._reporter.seconds,
        }


def _describe_components(sizes: np.ndarray, options: Options) -> str:
    listed = ", ".join(f"{size}" for size in sizes[:10]) + (", ..." if len(sizes) > 10 else "")
    zeros = min(options.n_components, len(sizes) - 1)
    skip = IfOffered("; ", Option("drop_null_space", True), " skips those")
    effect: str = Message(f"The first {zeros} column(s) only tell them apart", skip, ".")
    if options.drop_null_space:
        effect = "Each column may describe only one of them."
    widen = IfOffered(" To join them, raise ", Option("radius"), " or ", Option("min_neighbors"), ".")
    join = " To join them, add edges between them." if options.affinity == "precomputed" else widen
    return Message(f"The graph has {len(sizes):,} components, of sizes {listed}. ", effect, join)
