"""How far the eigenvalues would fall on quadratic elements, without solving on them.

An eigenvector u of linear elements leaves a residual r on the edges' bubbles, whose stiffness A is well
conditioned. The best correction among them is e = A⁻¹r, and it lowers the eigenvalue by r'e. This is the
hierarchical error estimate. It doubles the resolution at the cost of a few sparse products.
"""

from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.panels import ColumnSums, add_scaled, as_panel, panel_width, sum_columns
from ..backends.records import Array, Csr
from .elements import Elements

_UNSOLVED = 0.1  # of the drop, that conjugate gradients may leave by their own pessimistic bound
_MOST_STEPS = 200
_FLOAT32_DROP = 1e-6  # the most that rounding may add to a relative drop
_TINY = 1e-100


class Correction(NamedTuple):
    """For each of some eigenvectors."""

    quotients: np.ndarray  # Rayleigh's, with the consistent mass: too high, to first order
    drops: np.ndarray  # from those to the quadratic elements' values
    singular: np.ndarray  # the mean of `Elements.singularities` over where the drop arises
    crowded: np.ndarray  # likewise of `Elements.crowding`
    unsolved: np.ndarray  # how much greater the drops may be
    indicators: np.ndarray  # for each edge, its part in the drops, above all in the greatest relative ones


def correct(
    backend: Backend,
    elements: Elements,
    vectors: Array,
    energies: np.ndarray,
    least_drop: float,
) -> Correction:
    """`energies` are the vectors' u'L u. Only those with a relative drop over `least_drop` are indicated."""
    corrector = _Corrector(backend, elements, energies)
    width, parts, indicators = corrector.width, [], np.zeros(len(elements.mesh.lengths))
    for first in range(0, len(energies), width):
        own = energies[first : first + width]
        panel = as_panel(backend, vectors[:, first : first + width], width, corrector.dtype)
        masses = corrector.consistent_masses(panel)[: len(own)]
        quotients = own / masses
        drops, unsolved, bubbles = corrector.solve(panel, np.pad(quotients, (0, width - len(own))))
        drops, unsolved = (each[: len(own)] * (own > 0) for each in (drops, unsolved))
        singular, crowded = corrector.singular_means(bubbles)[:, : len(own)]
        parts.append((quotients, drops / masses, singular, crowded, unsolved / masses))
        if len(poor := np.flatnonzero(drops * (1 + crowded) + unsolved > least_drop * own)):
            indicators += backend.to_host(bubbles)[:, poor] ** 2 @ (drops[poor] / own[poor] ** 2)
    quotients, drops, singular, crowded, unsolved = np.concatenate(parts, axis=1)
    return Correction(quotients, drops, singular, crowded, unsolved, indicators * elements.bubble_floor)


class _Corrector:
    """Works on one panel of vectors at a time."""

    def __init__(self, backend: Backend, elements: Elements, energies: np.ndarray) -> None:
        def product(matrix: Csr) -> csr.Product:
            return csr.Product(backend, on_device(backend, matrix))

        def weights(values: np.ndarray) -> Array:
            return backend.to_device(values.astype(dtype))

        # A residual is a second difference, so thin faces and long waves both magnify its rounding.
        rounding = np.finfo(np.float32).eps ** 2 * np.sum(elements.bubble_scales**-2 / elements.bubble_floor)
        suits_float32 = rounding < _FLOAT32_DROP * energies[energies > 0].min(initial=np.inf)
        dtype = backend.vector_dtype if suits_float32 else np.float64
        width = panel_width(backend, len(energies))
        self._backend, self.width, self.dtype = backend, width, dtype
        self._overlaps = product(csr.from_library(elements.overlaps()))
        self._stiffness, self._mass = map(product, elements.bubbles_with_hats(dtype))
        self._bubbles = product(elements.bubble_stiffness(dtype))
        self._lumped = weights(elements.masses)
        self._inverse_floor = weights(1 / elements.bubble_floor)
        self._floor = weights(elements.bubble_floor)
        singularities = np.maximum(*elements.singularities[elements.ends])
        self._singular_floors = [
            weights(elements.bubble_floor * each + 1e-20) for each in (singularities, elements.crowding())
        ]
        self._panels = backend.empty((4, len(elements.mesh.lengths), width), dtype)
        self._zeros = backend.xp.zeros(width, dtype)

    def _sums(self, x: Array, y: Array, weights: Array) -> ColumnSums:
        """`energies` is x'y, and `masses` is x' diag(weights) x."""
        return sum_columns(self._backend, x, y, x, weights, self._zeros)

    def _add(self, base: Array, factors: np.ndarray, term: Array, out: Array) -> None:
        by_column = self._backend.to_device(factors.astype(self.dtype))
        add_scaled(self._backend, out, base=base, by_column=by_column, term=term)

    def consistent_masses(self, panel: Array) -> np.ndarray:
        image = self._overlaps.of_differences(panel, self._backend.empty(panel.shape, self.dtype), False)
        sums = self._sums(panel, image, self._lumped)
        return sums.masses - sums.energies

    def singular_means(self, bubbles: Array) -> np.ndarray:
        whole, *parts = (
            self._sums(bubbles, bubbles, by).masses for by in (self._floor, *self._singular_floors)
        )
        return np.array(parts) / (whole + _TINY)

    def solve(self, panel: Array, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, Array]:
        """r'e, a bound of what it still lacks, and e, by conjugate gradients."""
        solution, residual, direction, image = (self._panels[index] for index in range(4))
        self._add(self._stiffness(panel, residual), -values, self._mass(panel, image), residual)
        solution.fill(0)
        direction[:] = residual
        sums, drops = self._sums(residual, residual, self._inverse_floor), np.zeros(self.width)
        for _ in range(_MOST_STEPS):
            self._bubbles(direction, image, base=direction)
            squares = sums.energies
            steps = squares / (self._sums(direction, image, self._inverse_floor).energies + _TINY)
            drops += steps * squares
            self._add(solution, steps, direction, solution)
            self._add(residual, -steps, image, residual)
            sums = self._sums(residual, residual, self._inverse_floor)
            if (sums.masses <= _UNSOLVED * drops)[values > 0].all():
                break
            self._add(residual, sums.energies / (squares + _TINY), direction, direction)
        return drops, sums.masses, solution


def on_device(backend: Backend, matrix: Csr) -> Csr:
    indptr, indices, data = map(backend.to_device, matrix[:3])
    return matrix._replace(indptr=indptr, indices=indices, data=data)
