"""What defines a graph: all that a result keeps of it, to rebuild K or to join new points to it.

The fields are stored with a result, so changing one needs a migration in `storage.py`.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from ..approximate.search import measured_edges
from ..backends import Backend, NumpyBackend, csr
from ..backends.records import Array, Csr
from ..backends.sparse_rows import SparseRows
from ..inputs import move
from ..laplacian.cosine import CosineLaplacian
from ..laplacian.operator import rescale
from ..neighbors.choosing import SEARCHES, is_small
from ..neighbors.search import Search
from ..neighbors.sparse import SparseSearch
from .building import weighted_edges
from .soft import Scales, SoftWeights
from .weight_function import WeightFunction


@dataclass(frozen=True, kw_only=True)
class _Definition:
    density_scale: Array | None  # each node's degree ** -alpha
    weight_unit: float  # that the weights here are multiples of

    def moved(self, source: Backend, target: Backend) -> Self:
        arrays = {name: value for name, value in vars(self).items() if getattr(value, "ndim", 0)}
        arrays.pop("kernel_table", None)  # always on the host
        return replace(self, **{name: move(array, source, target) for name, array in arrays.items()})

    def _as_matrix(self, backend: Backend, weights: Csr) -> Any:
        weights = rescale(backend, weights, self.density_scale)
        weights.data[:] *= self.weight_unit
        return csr.to_library(backend, weights)


@dataclass(frozen=True, kw_only=True)
class MatrixDefinition(_Definition):
    """A precomputed graph, as CSR."""

    search: ClassVar = "precomputed"
    indptr: Array
    indices: Array
    data: Array

    @property
    def n_features(self) -> int:
        return len(self.indptr) - 1

    def affinity_matrix(self, backend: Backend, n_edges: int) -> Any:
        n = self.n_features
        return self._as_matrix(backend, Csr(self.indptr.copy(), self.indices.copy(), self.data.copy(), n, n))


@dataclass(frozen=True, kw_only=True)
class CosineDefinition(_Definition):
    """The cosines between all pairs of rows."""

    search: ClassVar = "cosine"
    directions: SparseRows  # the input's rows at length 1

    @property
    def n_features(self) -> int:
        return self.directions.shape[1]

    @property
    def features(self) -> Csr:
        """The A for which K is A A' off its diagonal."""
        return self.directions.scaled(self.density_scale)

    def affinity_matrix(self, backend: Backend, n_edges: int) -> Any:
        return csr.to_library(backend, CosineLaplacian(backend, self.features).weights())


@dataclass(frozen=True, kw_only=True)
class PointsDefinition(_Definition):
    """Lengths are in `length_unit`."""

    points: Array | SparseRows  # one for each node
    nodes: Array  # of each input row
    squared_radii: Array
    squared_nearest: Array | None = None  # to each node's nearest neighbour, where the weights are soft
    least_weights: Array | None = None  # of each node's soft edges. Format 2 has none
    soft_dim: int = 0  # the dimension that those were shaped for
    squared_radius: float
    floor: int
    ceiling: int  # 0 for none
    length_unit: float
    metric: str
    search: str
    kernel_kind: int
    kernel_table: np.ndarray | None
    kernel_support: float
    # No search would find an approximate graph's edges again, so they are kept, as CSR without weights.
    edge_indptr: Array | None = None
    edge_indices: Array | None = None
    recall: float = 1.0

    @property
    def n_features(self) -> int:
        return self.points.shape[1]

    @property
    def weight_function(self) -> WeightFunction:
        return WeightFunction(self.kernel_kind, self.kernel_table, self.kernel_support)

    @property
    def kernel(self) -> str:
        return "soft" if self.soft_scales else self.weight_function.name

    @property
    def soft_scales(self) -> Scales | None:
        if self.squared_nearest is None:
            return None
        return Scales(self.squared_nearest, self.squared_radii, self.least_weights)

    @property
    def soft_weights(self) -> SoftWeights:
        """Format 2 passed over the neighbours within half the radius, in over three dimensions."""
        return SoftWeights(self.soft_dim, 0.5 if self.least_weights is None and self.soft_dim > 3 else 0)

    def open_search(self, backend: Backend, n_edges: float) -> Search:
        """For a job that finds about `n_edges`."""
        n, dim = self.points.shape
        if isinstance(self.points, SparseRows):
            is_plain = is_small(n, 0, dim)
            return SparseSearch(backend if is_plain else backend.with_tiles(), self.points)
        is_plain = self.search != "tiles" and is_small(n, n_edges, dim)
        return SEARCHES[self.search](
            backend if is_plain else backend.with_tiles(), self.points, self.squared_radii
        )

    def affinity_matrix(self, backend: Backend, n_edges: int) -> Any:
        """K in input order, as the device's own sparse matrix."""
        backend.require(36 * n_edges, f"The affinity matrix, with its {n_edges:,} entries,")
        by_row = self._as_matrix(backend, self._weights(self.open_search(backend, n_edges)))[self.nodes]
        # K is symmetric, so taking the same rows of the transpose takes those columns.
        by_row = by_row.T.tocsr()
        matrix = by_row[self.nodes]
        matrix.sort_indices()
        return matrix

    def _weights(self, search: Search) -> Csr:
        backend, radii = search.backend, self.squared_radii
        if self.edge_indices is None:
            edges = search.joined(self.points, radii, radii)
        else:
            edges = measured_edges(backend, self.points, self.edge_indptr, self.edge_indices)
        if scales := self.soft_scales:
            return self.soft_weights.weigh(backend, edges, scales, scales)
        return weighted_edges(backend, edges, radii, self.weight_function)


@dataclass(frozen=True, kw_only=True)
class MeshDefinition:
    """A mesh, and the cotangent weights between its vertices as CSR. It stays on the host."""

    points: np.ndarray  # the input
    triangles: np.ndarray  # rows of it
    length_unit: float  # the mesh's extent
    vertices: np.ndarray  # of each input row
    shares: np.ndarray  # of its vertex, that a row stands for
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @property
    def n_features(self) -> int:
        return self.points.shape[1]

    @property
    def n_edges(self) -> int:
        """Between rows."""
        counts = np.bincount(self.vertices[self.shares > 0], minlength=len(self.indptr) - 1)
        return int(np.repeat(counts, np.diff(self.indptr)) @ counts[self.indices])

    def moved(self, source: Backend, target: Backend) -> Self:
        return self

    def affinity_matrix(self, backend: Backend, n_edges: int) -> Any:
        n, rows = len(self.indptr) - 1, np.flatnonzero(self.shares)
        weights = scipy.sparse.csr_matrix((self.data, self.indices, self.indptr), shape=(n, n))
        spread = scipy.sparse.csr_matrix(
            (self.shares[rows], (rows, self.vertices[rows])), (len(self.points), n)
        )
        return move((spread @ weights @ spread.T).sorted_indices(), NumpyBackend(), backend)


GraphDefinition = MatrixDefinition | PointsDefinition
Definition = GraphDefinition | CosineDefinition | MeshDefinition
