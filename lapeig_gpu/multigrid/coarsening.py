"""What joins one level to the next."""

from abc import ABC, abstractmethod

from ..backends.records import Array, Jacobi
from ..laplacian.operator import CsrLaplacian


class Coarsening(ABC):
    """A coarser Laplacian, and the two halves of a cycle around it, each with its share of smoothing."""

    coarse: CsrLaplacian

    @abstractmethod
    def sum_members(self, values: Array) -> Array:
        """Each aggregate's sum of float64 values. Nodes with no edges may belong to none."""

    @abstractmethod
    def restrict(self, jacobi: Jacobi, rhs: Array, scratch: Array, out: Array) -> Array:
        """The coarse right-hand side for the panel `rhs`."""

    @abstractmethod
    def prolong(self, jacobi: Jacobi, correction: Array, rhs: Array, scratch: Array) -> Array:
        """Overwrites `rhs` with the approximate solution that the coarse `correction` leads to."""
