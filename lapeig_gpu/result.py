"""What the library returns."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import storage
from .backends import Backend, NumpyBackend, select_backend
from .backends.records import Array
from .cosine_extension import CosineExtension
from .distributed.agreement import refuse
from .extension import Averages, Extension
from .graph.definition import CosineDefinition, Definition, MatrixDefinition, MeshDefinition, PointsDefinition
from .inputs import Origin, check_shape, home_of, move, to_host, to_numeric
from .inputs.values import read_values
from .matrix_extension import MatrixExtension
from .mesh.interpolation import MeshExtension
from .near_rows import COINCIDENT
from .options import check_device

_Extension = Extension | CosineExtension | MatrixExtension | MeshExtension

# Nyström's divisor is left out where it is under the noise of a mean over the neighbours, taken within these.
_LEAST_NOISE, _MOST_NOISE = 1e-6, 0.1
_OVERSHOOT = 2  # times a column's largest entry, past which a small divisor has only magnified noise


@dataclass(frozen=True, eq=False)
class Eigenmap:
    """The lowest eigenpairs of a graph's Laplacian, and what it takes to place new points among them.

    Arrays with a row for each point are in input order, of the kind that X was and on its device.

    After a fit with `comm` they have this rank's rows, and the other fields describe the whole. Such a result
    refuses its methods and pickling.

    For a mesh, the eigenvalues are the surface's own, `degrees` are the vertices' areas and K holds the
    cotangent weights. `transform` and `interpolate` read the values at the mesh's nearest point.

    Attributes
    ----------
    embedding : array of shape (n, k)
        Each column has mean square 1, weighted by degree in the normalized problem.
    eigenvalues : ndarray of shape (k,)
        Ascending, without the constant's zero.
    manifold_eigenvalues : ndarray or None
        The same in the manifold's units, where one radius describes the graph.
    radius, intrinsic_dim : float, int or None
        ε and the manifold's dimension, where the graph has them.
    kernel : str or None
        The weights that were taken: "soft", "indicator", "gaussian" or "callable". None without a radius.
    n_edges : int
        The non-zeros of K, self-loops included. With affinity="cosine", all pairs count.
    degrees : array of shape (n,)
        The row sums of K, after any `alpha`.
    n_widened, n_narrowed : int
        Points whose own radius is above or below ε.
    n_connected_components : int
    component_labels : array of shape (n,)
        Label 0 is the largest component.
    n_iter : int
        The solver's iterations, or 1 for a direct solve.
    residuals : ndarray of shape (k,)
        ‖L u - λ B u‖ in the B⁻¹ norm over ‖u‖ in the B norm, with B = D or I.
    search, device : str
        What ran, and where.
    recall : float
        The share of the exact graph's edges that K has, as measured on a sample. 1 for an exact search.
    seconds : dict
        The host's time in each stage.
    """

    embedding: Array = field(repr=False)
    eigenvalues: np.ndarray
    manifold_eigenvalues: np.ndarray | None
    radius: float | None
    intrinsic_dim: int | None
    n_edges: int
    degrees: Array = field(repr=False)
    n_widened: int
    n_narrowed: int
    n_connected_components: int
    component_labels: Array = field(repr=False)
    n_iter: int
    residuals: np.ndarray
    search: str
    device: str
    seconds: dict[str, float] = field(repr=False)
    _normalized: bool = field(repr=False)
    _definition: Definition = field(repr=False)
    _is_partial: bool = field(default=False, repr=False)  # whether other ranks have the rest of the graph
    # For each device that has placed new points: its search, and the embedding there.
    _prepared: dict[str, tuple[_Extension, Array]] = field(default_factory=dict, init=False, repr=False)

    @property
    def kernel(self) -> str | None:
        return self._definition.kernel if isinstance(self._definition, PointsDefinition) else None

    @property
    def recall(self) -> float:
        return self._definition.recall if isinstance(self._definition, PointsDefinition) else 1.0

    def transform(self, X: Any, device: str | None = None) -> Array:
        """Place new points by the Nyström extension. A fitted point gets its own coordinates,
        and one beside it lands beside them.

        Parameters
        ----------
        X : array of shape (m, d)
            With a precomputed graph, the (m, n) affinities to the fitted points.
        device : str, optional
            By default the one that fitted. The first call prepares the search there, and keeps it.

        Returns
        -------
        array of shape (m, k)
            Of the kind that X is, on its device.
        """
        self._check_whole("transform()")
        origin, backend, data = self._open(X, device)
        with backend.activate():
            extension, embedding = self._prepare(backend)
            averages = extension.average(move(data, origin.backend, backend), embedding)
            return origin.restore(self._extend(backend, averages, embedding), backend)

    def _extend(self, backend: Backend, averages: Averages, embedding: Array) -> Array:
        if isinstance(self._definition, MeshDefinition):
            return averages.means.astype(embedding.dtype, copy=False)
        _check_neighbours(backend, averages, self.search)
        xp, values = backend.xp, backend.to_device(self.eigenvalues)
        divisors = 1 - (values if self._normalized else values / averages.degrees[:, None])
        noise = min(max(averages.noise, _LEAST_NOISE), _MOST_NOISE)
        extended = averages.means / xp.where(abs(divisors) < noise, 1, divisors)
        limits = backend.to_device(self._limits)
        extended = xp.clip(extended, -limits, limits)
        if (near := averages.near_sums) is not None:
            extended = (extended * (near[:, :1] < COINCIDENT) + near[:, 1:]) / (1 + near[:, :1])
        return extended.astype(embedding.dtype, copy=False)

    @cached_property
    def _limits(self) -> np.ndarray:
        return _OVERSHOOT * abs(to_host(self.embedding)).max(axis=0).astype(np.float64)

    def interpolate(self, values: ArrayLike, X: Any, device: str | None = None) -> Array:
        """The paper's Λ_ε: smooth weighted means, at new points, of values given at the fitted ones.

        Parameters
        ----------
        values : array of shape (n,) or (n, c)
        X : array of shape (m, d)
        device : str, optional
            As in `transform`.

        Returns
        -------
        array of shape (m,) or (m, c)
            In float64, of the kind that X is and on its device.
        """
        self._check_whole("interpolate()")
        origin, backend, data = self._open(X, device)
        with backend.activate():
            columns, _ = read_values(backend, values, len(self.embedding))
            averages = self._prepare(backend)[0].interpolate(move(data, origin.backend, backend), columns)
            _check_neighbours(backend, averages, self.search)
            return origin.restore(averages.means.reshape(-1, *np.shape(values)[1:]), backend)

    def affinity_matrix(self, device: str | None = None) -> Any:
        """K in input order, after any `alpha`: a SciPy CSR matrix, or a cupyx one if X was on a GPU."""
        self._check_whole("affinity_matrix()")
        home, backend = home_of(self.embedding), self._backend(device, None)
        with backend.activate():
            matrix = self._definition.moved(home, backend).affinity_matrix(backend, self.n_edges)
            return move(matrix, backend, home)

    def _check_whole(self, what: str, remedy: str = "Fit in one process to use it.") -> None:
        if self._is_partial:
            refuse(what, remedy=remedy)

    def _backend(self, device: str | None, data_index: int | None) -> Backend:
        device = self.device if device is None else device
        check_device(device)
        return select_backend(
            device, Origin.of(self.embedding).cuda_index if data_index is None else data_index
        )

    def _open(self, X: Any, device: str | None) -> tuple[Origin, Backend, Any]:
        origin = Origin.of(X)
        data = to_numeric(X, origin.backend)
        check_shape(data.shape, least_rows=1)
        if data.shape[1] != self._definition.n_features:
            raise ValueError(
                f"X has {data.shape[1]} features, but the fit had {self._definition.n_features}."
            )
        return origin, self._backend(device, origin.cuda_index), data

    def _prepare(self, backend: Backend) -> tuple[_Extension, Array]:
        if backend.name not in self._prepared:
            home = home_of(self.embedding)
            embedding = move(to_numeric(self.embedding, home), home, backend)
            definition = self._definition.moved(home, backend)
            extension: _Extension
            if isinstance(definition, MeshDefinition):
                extension = MeshExtension(backend, definition)
            elif isinstance(definition, CosineDefinition):
                extension = CosineExtension(backend, definition, embedding)
            elif isinstance(definition, MatrixDefinition):
                extension = MatrixExtension(backend, definition)
            else:
                extension = Extension(backend, definition, self.n_edges / len(embedding))
            self._prepared[backend.name] = extension, embedding
        return self._prepared[backend.name]

    def __getstate__(self) -> dict[str, Any]:
        self._check_whole("Pickling a result", "Save its arrays instead, such as `embedding`.")
        definition = self._definition.moved(home_of(self.embedding), NumpyBackend())
        return storage.eigenmap_state(_public_fields(self), self._normalized, definition)

    def __setstate__(self, state: dict[str, Any]) -> None:
        public, normalized, definition = storage.read_eigenmap(state)
        vars(self).update(public, _normalized=normalized, _definition=definition, _prepared={})


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Laplace-Beltrami eigenpairs of the shape that some points lie on, or of a mesh.

    Attributes
    ----------
    method : {"cells", "graph", "mesh"}
        What ran.
    eigenvalues, errors : ndarray of shape (k,)
        λ₁..λ_k and an absolute error for each, in 1 / length².
    eigenvectors : array of shape (n, k)
        In input order, of the kind that X was. A point that is not in the graph copies the nearest that is.
    masses : array of shape (n,)
        The length, area or volume that each row stands for. They sum to `volume`. Weighted by them, the
        eigenvectors are orthogonal and have mean square 1.
    intrinsic_dim, volume : int, float
        The shape's dimension, and its length, area or volume.
    radius : float or None
        The graph's radius. The other methods have none.
    n_used, n_edges : int
        The points of the matrix that was solved, and its non-zeros.
    n_outliers, outliers : int, ndarray
        The rows that were left out as strays.
    n_connected_components, n_iter, residuals, search, device
        As in `Eigenmap`.
    """

    method: str
    eigenvalues: np.ndarray
    errors: np.ndarray
    eigenvectors: Array = field(repr=False)
    masses: Array = field(repr=False)
    intrinsic_dim: int
    volume: float
    radius: float | None
    n_outliers: int
    outliers: np.ndarray = field(repr=False)
    n_used: int
    n_edges: int
    n_connected_components: int
    n_iter: int
    residuals: np.ndarray
    search: str
    device: str

    def __getstate__(self) -> dict[str, Any]:
        return storage.with_format(_public_fields(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(storage.read_spectrum(state))


def _public_fields(result: Eigenmap | Spectrum) -> dict[str, Any]:
    """On the host."""
    names = (each.name for each in fields(result) if not each.name.startswith("_"))
    return {name: to_host(getattr(result, name)) for name in names}


def _check_neighbours(backend: Backend, averages: Averages, search: str) -> None:
    if count := round(backend.summarize(is_alone := averages.degrees <= 0).total):
        row, others = f"Row {backend.to_host(is_alone).argmax()} of X", f"({count:,} in all have none)"
        if search in ("cosine", "precomputed"):
            lack = "column in common with" if search == "cosine" else "positive affinity to"
            raise ValueError(f"{row} has no {lack} a fitted point {others}. Drop such rows.")
        raise ValueError(
            f"{row} has no fitted point within the radius {others}. Fit with min_neighbors of 1 or more, "
            "which gives every point a neighbour."
        )
