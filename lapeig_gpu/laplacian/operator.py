"""What the solvers need of a Laplacian, and its CSR form."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..distributed.components import join_components
from ..distributed.halo import NO_HALO, Halo


class Laplacian(ABC):
    """L = D - K on n nodes. Self-loops cancel, so they play no part.

    Among ranks, n counts a rank's own nodes, and panels have a row for each of those.
    """

    backend: Backend
    n: int
    halo: Halo = NO_HALO
    needs_float64 = False
    least_gap = 0.01  # between eigenvalues and relative to them, that the estimate of their error allows for
    diagonal: Array
    jacobi_diagonal: Array  # J, with J⁻¹L safely under 2: about L's own, with one more heavy edge

    @abstractmethod
    def apply(self, x: Array, out: Array) -> Array:
        """out = L x for a panel, with x'L x accurate even where x jumps across a bottleneck."""

    @abstractmethod
    def apply_to_direction(self, w: Array, out: Array) -> Array:
        """out = L w, faster. It may first round w in place, which does a search direction no harm."""

    @abstractmethod
    def as_csr(self) -> "CsrLaplacian": ...

    def component_labels(self) -> np.ndarray | None:
        """On the host, numbered from 0 in the order of their first nodes. None if there is one component."""
        return self.as_csr().component_labels()

    def shrink(self) -> None:  # noqa: B027
        """Give up any memory that only saves time."""


class CsrLaplacian(Laplacian):
    def __init__(self, backend: Backend, weights: Csr, halo: Halo = NO_HALO) -> None:
        """Takes over symmetric float64 weights, and zeroes their diagonal. Coarse ones may be negative."""
        self.backend, self.weights, self.n, self.halo = backend, weights, weights.n_rows, halo
        self.diagonal, self.heaviest, self.jacobi_diagonal = described = backend.xp.empty((3, self.n))
        backend.launch("describe_rows", self.n, weights, *described)
        self.product = csr.Product(backend, weights)

    def apply(self, x: Array, out: Array) -> Array:
        return self.product.of_differences(self.halo.extend_panel(x), out, is_exact=True)

    def apply_to_direction(self, w: Array, out: Array) -> Array:
        return self.product.of_differences(self.halo.extend_panel(w), out, is_exact=False)

    def as_csr(self) -> "CsrLaplacian":
        return self

    def component_labels(self) -> np.ndarray | None:
        backend, weights, n = self.backend, self.weights, self.weights.n_columns
        if n > self.n:  # ghosts get empty rows
            ends = backend.xp.full(n - self.n, len(weights.data), np.int64)
            weights = weights._replace(indptr=backend.xp.concatenate([weights.indptr, ends]), n_rows=n)
        parents, roots = backend.xp.arange(n, dtype=np.int32), backend.xp.empty(n, np.int32)
        backend.launch("link_components", n, weights, parents)
        backend.launch("component_roots", n, parents, roots)
        if not backend.group.is_alone:
            return join_components(backend, self.halo, self.n, backend.to_host(roots))
        if not backend.summarize(roots).greatest:
            return None
        return np.unique(backend.to_host(roots), return_inverse=True)[1].astype(np.int32)


class Affinity(NamedTuple):
    """The weights K after any density correction. Arrays have an entry for each node.

    A node stands for m identical rows of the input. Its `degrees` are those of one such row, while the
    Laplacian joins two nodes by the weight of all the edges between their rows.
    """

    laplacian: Laplacian
    degrees: Array
    plain_degrees: Array  # from before the correction
    density_scale: Array | None  # plain_degrees ** -alpha, unless alpha is 0
    multiplicities: Array | None  # in float64, unless all are 1
    n_edges: int  # between rows


def density_scale(backend: Backend, degrees: Array, alpha: float) -> Array | None:
    return backend.xp.where(degrees > 0, degrees, 1) ** -alpha if alpha else None


def product_of(first: Array | None, second: Array | None) -> Array | None:
    """Of two factors, where None stands for 1."""
    return first if second is None else second if first is None else first * second


def rescale(backend: Backend, weights: Csr, scale: Array | None) -> Csr:
    """diag(scale) weights diag(scale), multiplied in an order that keeps it symmetric and finite.

    The scale has an entry for each column.
    """
    if scale is None:
        return weights
    xp, own, other = backend.xp, scale[csr.rows_of(backend, weights)], scale[weights.indices]
    return weights._replace(data=weights.data * xp.minimum(own, other) * xp.maximum(own, other))


def csr_affinity(
    backend: Backend, weights: Csr, alpha: float, multiplicities: Array | None = None, halo: Halo = NO_HALO
) -> Affinity:
    """From K with positive entries, whose data it takes over."""

    def row_degrees(node_weights: Csr) -> Array:
        totals = csr.row_sums(backend, node_weights.indptr, node_weights.data)
        return totals if multiplicities is None else totals / multiplicities

    n_edges, column_multiplicities = len(weights.data), halo.extend(multiplicities)
    if multiplicities is not None:
        neighbours = csr.row_sums(backend, weights.indptr, column_multiplicities, weights.indices)
        n_edges = round(backend.summarize(neighbours * multiplicities).total)
    weights = rescale(backend, weights, column_multiplicities)
    degrees = plain_degrees = row_degrees(weights)
    if (scale := density_scale(backend, degrees, alpha)) is not None:
        weights = rescale(backend, weights, halo.extend(scale))
        degrees = row_degrees(weights)
    laplacian = CsrLaplacian(backend, weights, halo)
    return Affinity(laplacian, degrees, plain_degrees, scale, multiplicities, backend.group.sum(n_edges))
