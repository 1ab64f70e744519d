"""A weighted graph as the solver sees it, and the CSR form of one."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

from ..backends import Backend, csr
from ..backends.records import DIFFERENCES, EXACT_DIFFERENCES, Array, Csr


class Coarsening(NamedTuple):
    members: Csr  # the nodes of each aggregate; those with no edges may be left out
    prolongation: Csr
    restriction: Csr
    graph: "CsrLaplacian"
    is_smooth: bool = False  # or else the prolongation is constant on each aggregate


class Laplacian(ABC):
    backend: Backend
    n: int
    diagonal: Array  # of L, which leaves out the self-loops

    @abstractmethod
    def apply(self, x: Array, out: Array, careful: bool = False) -> Array:
        """out = L x. If `careful`, x'L x is accurate even where x jumps across a bottleneck."""

    @property
    @abstractmethod
    def jacobi_diagonal(self) -> Array:
        """A diagonal D with D⁻¹L safely under 2: about L's own, with one more heavy edge."""

    @abstractmethod
    def component_roots(self) -> Array:
        """Equal for two nodes exactly when they are connected, and less than n."""

    @abstractmethod
    def as_csr(self) -> "CsrLaplacian": ...

    def own_coarsening(self) -> Coarsening | None:
        """A coarse level that comes cheaply from how the graph is stored."""
        return None


class CsrLaplacian(Laplacian):
    """Weights are float64, with nothing but zeros on the diagonal. Coarse graphs have some negative ones."""

    def __init__(self, backend: Backend, weights: Csr) -> None:
        self.backend, self.weights, self.n = backend, weights, weights.n_rows
        self.diagonal = csr.row_sums(backend, weights.indptr, weights.data)
        self._rounded: dict[Any, Csr] = {}

    def apply(self, x: Array, out: Array, careful: bool = False) -> Array:
        if x.dtype not in self._rounded:
            self._rounded = {x.dtype: csr.in_precision(self.weights, x.dtype)}
        return csr.multiply(
            self.backend,
            self._rounded[x.dtype],
            x,
            out,
            differences=EXACT_DIFFERENCES if careful else DIFFERENCES,
        )

    @cached_property
    def heaviest(self) -> Array:
        """Each row's greatest weight."""
        maxima = self.backend.xp.empty(self.n)
        self.backend.launch("row_maxima", self.n, self.weights.indptr, self.weights.data, maxima)
        return maxima

    @cached_property
    def jacobi_diagonal(self) -> Array:
        magnitudes = csr.row_sums(self.backend, self.weights.indptr, abs(self.weights.data))
        return (magnitudes + self.diagonal) / 2 + self.heaviest

    def component_roots(self) -> Array:
        return self.backend.component_roots(self.weights)

    def as_csr(self) -> "CsrLaplacian":
        return self


class Affinity(NamedTuple):
    """K, after any density correction."""

    graph: Laplacian
    degrees: Array
    scale: Array  # degree ** -alpha, from before the correction
    plain_degrees: Array  # from before the correction
    n_edges: int


def density_scale(backend: Backend, degrees: Array, alpha: float) -> Array:
    return backend.xp.where(degrees > 0, degrees, 1) ** -alpha if alpha else backend.xp.ones(len(degrees))


def rescale(backend: Backend, weights: Csr, scale: Array) -> Csr:
    """diag(scale) weights diag(scale), multiplied in an order that keeps it symmetric and finite."""
    xp, own, other = backend.xp, scale[csr.rows_of(backend, weights)], scale[weights.indices]
    return weights._replace(data=weights.data * xp.minimum(own, other) * xp.maximum(own, other))


def without_loops(backend: Backend, weights: Csr) -> Csr:
    return csr.select(
        backend, weights, (weights.indices != csr.rows_of(backend, weights)) & (weights.data != 0)
    )


def csr_affinity(backend: Backend, weights: Csr, alpha: float) -> Affinity:
    """From K with positive entries, whose data it takes over."""
    degrees = plain_degrees = csr.row_sums(backend, weights.indptr, weights.data)
    scale = density_scale(backend, degrees, alpha)
    if alpha:
        weights = rescale(backend, weights, scale)
        degrees = csr.row_sums(backend, weights.indptr, weights.data)
    backend.xp.multiply(weights.data, weights.indices != csr.rows_of(backend, weights), out=weights.data)
    return Affinity(CsrLaplacian(backend, weights), degrees, scale, plain_degrees, len(weights.data))


def aggregate_transfers(backend: Backend, aggregates: Array, count: int) -> tuple[Csr, Csr]:
    """The prolongation that is constant on each aggregate, and its transpose."""
    prolongation = csr.one_per_row(backend, aggregates, backend.xp.ones(len(aggregates)), count)
    prolongation = csr.select(backend, prolongation, aggregates >= 0)
    return prolongation, csr.transpose(backend, prolongation)
