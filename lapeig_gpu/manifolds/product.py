"""Products of uniformly sampled shapes: eigenvalues add and eigenfunctions multiply."""

from typing import Any

import numpy as np

from ..backends.records import Array
from .shape import Shape


class Product(Shape):
    """Its points are those of `left` followed by those of `right`."""

    def __init__(self, left: Shape, right: Shape) -> None:
        if not (left.is_uniform and right.is_uniform):
            raise ValueError("Both factors of a Product must have a uniform density.")
        self.left, self.right = left, right
        self.dim, self.ambient_dim = left.dim + right.dim, left.ambient_dim + right.ambient_dim

    @property
    def volume(self) -> float:
        return self.left.volume * self.right.volume

    def draw(self, xp: Any, generator: np.random.Generator, n: int) -> Array:
        return xp.hstack([self.left.draw(xp, generator, n), self.right.draw(xp, generator, n)])

    def plain_levels(self, k: int) -> np.ndarray:
        return np.sort(self._sums(k))[1 : k + 1]

    def modes(self, xp: Any, points: Array, k: int, laplacian: str | None) -> Array:
        lefts, rights = np.divmod(np.argsort(self._sums(k), kind="stable")[1 : k + 1], k + 1)

        def factor(shape: Shape, coordinates: Array, picks: np.ndarray) -> Array:
            modes = shape.modes(xp, coordinates, max(1, int(picks.max())), None)
            return xp.hstack([xp.ones((len(points), 1)), modes])[:, xp.asarray(picks)]

        split = self.left.ambient_dim
        return factor(self.left, points[:, :split], lefts) * factor(self.right, points[:, split:], rights)

    def _sums(self, k: int) -> np.ndarray:
        left, right = (np.append(0, shape.plain_levels(k)) for shape in (self.left, self.right))
        return np.add.outer(left, right).ravel()
