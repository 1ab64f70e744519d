"""The unit circle with an uneven density, on which Δ, Δ_ρ and Δ_ρ^N all differ."""

import math
from typing import Any

import numpy as np
import scipy.linalg

from ..backends.records import Array
from .curves import Circle, wave_numbers, waves

_CONTRAST = 0.5
_SPARE_WAVES = 64  # the coefficients decay geometrically, so these leave only rounding
_QUANTILES = 1 << 16


class UnevenCircle(Circle):
    """ρ(θ) = (1 + cos(θ) / 2) / 2π. The weighted operators are solved in a Fourier basis."""

    is_uniform = False

    def density(self, shares: np.ndarray) -> np.ndarray:
        return (1 + _CONTRAST * np.cos(math.tau * shares)) / math.tau

    def draw(self, xp: Any, generator: np.random.Generator, n: int) -> Array:
        shares = xp.linspace(0, 1, _QUANTILES + 1)
        cumulative = shares + _CONTRAST * xp.sin(math.tau * shares) / math.tau
        return self.place(xp, xp.interp(xp.asarray(generator.random(n)), cumulative, shares))

    def levels(self, k: int, laplacian: str | None) -> np.ndarray:
        return self.plain_levels(k) if laplacian is None else self._solve(k, laplacian)[0]

    def modes(self, xp: Any, points: Array, k: int, laplacian: str | None) -> Array:
        if laplacian is None:
            return super().modes(xp, points, k, None)
        coefficients = xp.asarray(self._solve(k, laplacian)[1])
        return coefficients[0] + waves(xp, self.locate(xp, points), len(coefficients) - 1) @ coefficients[1:]

    def _solve(self, k: int, laplacian: str) -> tuple[np.ndarray, np.ndarray]:
        """Both operators have the energy ∫ f'² ρ². Their masses are ∫ f² ρ² and ∫ f² ρ."""
        count = 2 * (k // 2 + _SPARE_WAVES // 2)
        shares = np.linspace(0, 1, 2 * count, endpoint=False)
        basis, density = waves(np, shares, count), self.density(shares)
        partners = np.arange(count) ^ 1
        slopes = basis[:, partners] * wave_numbers(count) * (-1) ** partners
        basis, slopes = np.insert(basis, 0, 1, axis=1), np.insert(slopes, 0, 0, axis=1)
        mass = density**2 if laplacian == "normalized" else density
        values, vectors = scipy.linalg.eigh(slopes.T * density**2 @ slopes, basis.T * mass @ basis)
        return values[1 : k + 1], vectors[:, 1 : k + 1] * math.sqrt(mass.sum())
