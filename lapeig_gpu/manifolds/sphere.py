"""Unit spheres and their harmonics."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from ..backends.records import Array
from .shape import Shape


class Sphere(Shape):
    """The unit sphere S^dim in R^(dim + 1)."""

    def __init__(self, dim: int = 2) -> None:
        if dim < 1:
            raise ValueError(f"dim must be a positive integer, not {dim!r}.")
        self.dim, self.ambient_dim = dim, dim + 1

    @property
    def volume(self) -> float:
        return 2 * math.pi ** (self.ambient_dim / 2) / math.gamma(self.ambient_dim / 2)

    def draw(self, xp: Any, generator: np.random.Generator, n: int) -> Array:
        points = xp.asarray(generator.standard_normal((n, self.ambient_dim)))
        return points / xp.sqrt((points * points).sum(axis=1, keepdims=True))

    def plain_levels(self, k: int) -> np.ndarray:
        runs = [np.full(size, degree * (degree + self.dim - 1.0)) for degree, size in self._degrees(k)]
        return np.concatenate(runs)[:k]

    def modes(self, xp: Any, points: Array, k: int, laplacian: str | None) -> Array:
        return xp.hstack([self._harmonics(xp, points, *each) for each in self._degrees(k)])[:, :k]

    def _degrees(self, k: int) -> Iterator[tuple[int, int]]:
        """Each degree and its multiplicity, until they hold k harmonics."""
        for degree in count(1):
            size = math.comb(degree + self.dim, self.dim) - math.comb(degree + self.dim - 2, self.dim)
            yield degree, size
            if (k := k - size) <= 0:
                return

    def _harmonics(self, xp: Any, points: Array, degree: int, size: int) -> Array:
        """Zonal harmonics about generic poles span the degree, and their Gram matrix is zonal too."""
        poles = self.draw(np, np.random.default_rng(degree), 2 * size)
        values, vectors = np.linalg.eigh(self._zonal(poles @ poles.T, degree) / size)
        combinations = vectors[:, size:] / np.sqrt(values[size:])
        return self._zonal(points @ xp.asarray(poles.T), degree) @ xp.asarray(combinations)

    def _zonal(self, cosines: Array, degree: int) -> Array:
        """The Gegenbauer polynomial that is 1 at the pole."""
        older, newer = 1, cosines
        for j in range(1, degree):
            older, newer = newer, ((2 * j + self.dim - 1) * cosines * newer - j * older) / (j + self.dim - 1)
        return newer
