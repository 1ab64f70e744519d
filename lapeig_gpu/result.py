"""The result of a fit, and its extension to new points."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from .backends import Backend, NumpyBackend, cuda_index_of, select_backend
from .backends.records import Array
from .fitted import Averages, FittedGraph, FittedPoints
from .inputs import check_shape, home_of, move, to_numeric
from .options import check_device

STORED_FORMAT = 1
_SMALL_DIVISOR = 0.1  # of the degree; dividing by less would magnify a new point's noise tenfold


def to_host(value: Any) -> Any:
    """Device arrays as NumPy arrays, and anything else as it is."""
    return value if cuda_index_of(value) is None else move(value, home_of(value), NumpyBackend())


@dataclass(frozen=True, eq=False)
class Eigenmap:
    """What `laplacian_eigenmaps` returns. docs/api.md describes each field.

    Arrays with a row for each point are where X was: NumPy for host input, CuPy for device input.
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
    _fitted: FittedGraph = field(repr=False)

    def transform(self, X: Any, device: str | None = None) -> Array:
        """Place new points by the Nyström extension. `device` defaults to the one that fitted."""
        home, backend, data = self._open(X, device)
        with backend.activate():
            embedding = move(self.embedding, home_of(self.embedding), backend)
            averages = self._fitted_on(backend).average(backend, move(data, home, backend), embedding)
            return move(self._extend(backend, averages, embedding), backend, home)

    def _extend(self, backend: Backend, averages: Averages, embedding: Array) -> Array:
        xp = backend.xp
        _check_neighbours(averages)
        values = xp.asarray(self.eigenvalues)
        divisors = 1 - (values if self._fitted.normalized else values / averages.degrees[:, None])
        extended = (averages.means / xp.where(abs(divisors) < _SMALL_DIVISOR, 1, divisors)).astype(
            embedding.dtype
        )
        rows = xp.flatnonzero(averages.coincident >= 0)
        extended[rows] = embedding[averages.coincident[rows]]
        return extended

    def interpolate(self, values: Any, X: Any, device: str | None = None) -> Array:
        """The paper's Λ_ε: smooth means at the rows of X of `values`, given at the fitted points."""
        home, backend, data = self._open(X, device)
        values_home, n = home_of(values), len(self.embedding)
        values = to_numeric(values, values_home, "values")
        if values.ndim not in (1, 2) or values.shape[0] != n:
            raise ValueError(
                f"values must have a row for each of the {n:,} fitted points, not shape {values.shape}."
            )
        with backend.activate():
            fitted, columns = self._fitted_on(backend), move(values, values_home, backend).reshape(n, -1)
            if not isinstance(fitted, FittedPoints):
                raise ValueError(
                    "interpolate needs distances, which affinity='precomputed' lacks. Fit on points."
                )
            if not backend.xp.isfinite(columns).all():
                raise ValueError("values contains NaN or infinity. Impute them, or fit without those points.")
            averages = fitted.average(backend, move(data, home, backend), columns, interpolating=True)
            _check_neighbours(averages)
            return move(averages.means.reshape(-1, *values.shape[1:]), backend, home)

    def affinity_matrix(self, device: str | None = None) -> Any:
        """K in input order, after any `alpha`: a SciPy CSR matrix, or a cupyx one if X was on a GPU."""
        home, backend = home_of(self.embedding), self._backend(device, None)
        with backend.activate():
            return move(self._fitted_on(backend).affinities(backend), backend, home)

    def _backend(self, device: str | None, data_index: int | None) -> Backend:
        device = self.device if device is None else device
        check_device(device)
        return select_backend(device, cuda_index_of(self.embedding) if data_index is None else data_index)

    def _open(self, X: Any, device: str | None) -> tuple[Backend, Backend, Any]:
        home = home_of(X)
        data = to_numeric(X, home)
        check_shape(data.shape, least_rows=1)
        if data.shape[1] != self._fitted.n_features:
            raise ValueError(f"X has {data.shape[1]} features, but the fit had {self._fitted.n_features}.")
        return home, self._backend(device, cuda_index_of(X)), data

    def _fitted_on(self, backend: Backend) -> FittedGraph:
        home = home_of(self.embedding)
        arrays = {name: value for name, value in vars(self._fitted).items() if getattr(value, "ndim", 0)}
        arrays.pop("kernel_table", None)  # always on the host
        return replace(self._fitted, **{name: move(array, home, backend) for name, array in arrays.items()})

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: to_host(getattr(self, each.name)) for each in fields(self)}
        return state | {"_fitted": self._fitted_on(NumpyBackend()), "format": STORED_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("format") > STORED_FORMAT:
            raise ValueError("This result was stored by a later version of lapeig_gpu. Upgrade to open it.")
        vars(self).update(state)


def _check_neighbours(averages: Averages) -> None:
    alone = averages.degrees <= 0
    if alone.any():
        raise ValueError(
            f"Row {int(alone.argmax())} of X has no fitted point within the radius ({int(alone.sum()):,} in "
            "all have none). Fit with min_neighbors of 1 or more, which gives every point a neighbour."
        )
