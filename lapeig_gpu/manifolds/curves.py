"""Closed plane curves. Each is isometric to a circle, whatever its corners, so its modes are waves."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ..backends.records import Array
from .shape import Shape

_ROUGH_LEVELS = 16  # a further level would move the curve by less than float64 resolves


class Curve(Shape):
    """Parametrised by the share of its length, from 0 to 1."""

    dim, ambient_dim = 1, 2

    @abstractmethod
    def place(self, xp: Any, shares: Array) -> Array: ...

    @abstractmethod
    def locate(self, xp: Any, points: Array) -> Array:
        """The inverse of `place`."""

    def draw(self, xp: Any, generator: np.random.Generator, n: int) -> Array:
        return self.place(xp, xp.asarray(generator.random(n)))

    def plain_levels(self, k: int) -> np.ndarray:
        return (math.tau * wave_numbers(k) / self.volume) ** 2

    def modes(self, xp: Any, points: Array, k: int, laplacian: str | None) -> Array:
        return waves(xp, self.locate(xp, points), k)


def wave_numbers(k: int) -> np.ndarray:
    return np.arange(k) // 2 + 1


def waves(xp: Any, shares: Array, k: int) -> Array:
    """√2 times cos θ, sin θ, cos 2θ and so on."""
    lags = xp.asarray(np.arange(k) % 2 / 4)
    return math.sqrt(2) * xp.cos(math.tau * (shares[:, None] * xp.asarray(wave_numbers(k)) - lags))


def _turns(xp: Any, points: Array) -> Array:
    return xp.arctan2(points[:, 1], points[:, 0]) / math.tau


class Circle(Curve):
    """The unit circle."""

    @property
    def volume(self) -> float:
        return math.tau

    def place(self, xp: Any, shares: Array) -> Array:
        return xp.stack([xp.cos(math.tau * shares), xp.sin(math.tau * shares)], axis=1)

    def locate(self, xp: Any, points: Array) -> Array:
        return _turns(xp, points) % 1


class Polygon(Curve):
    """Every ray from `centre` meets it once."""

    centre = (0.0, 0.0)

    @abstractmethod
    def corners(self) -> np.ndarray:
        """Anticlockwise, each once."""

    @cached_property
    def _loop(self) -> np.ndarray:
        corners = self.corners()
        return np.vstack([corners, corners[:1]])

    @cached_property
    def _arcs(self) -> np.ndarray:
        return np.append(0, np.cumsum(np.linalg.norm(np.diff(self._loop, axis=0), axis=1)))

    @property
    def volume(self) -> float:
        return float(self._arcs[-1])

    def place(self, xp: Any, shares: Array) -> Array:
        knots = xp.asarray(self._arcs / self.volume)
        return xp.stack([xp.interp(shares, knots, xp.asarray(axis.copy())) for axis in self._loop.T], axis=1)

    def locate(self, xp: Any, points: Array) -> Array:
        centre, corners = xp.asarray(self.centre), xp.asarray(self._loop[:-1])
        turns = _turns(xp, corners - centre)
        sides = xp.searchsorted((turns - turns[0]) % 1, (_turns(xp, points - centre) - turns[0]) % 1, "right")
        along = xp.sqrt(((points - corners[sides - 1]) ** 2).sum(axis=1))
        return (xp.asarray(self._arcs)[sides - 1] + along) / self.volume


class Square(Polygon):
    """The boundary of [0, 1]², from the paper's Appendix G."""

    centre = (0.5, 0.5)

    def corners(self) -> np.ndarray:
        return np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


class RoughCurve(Polygon):
    """The paper's Appendix H with θ(n) = 2 / n²: radius 1 + f, with a corner at every dyadic angle."""

    def corners(self) -> np.ndarray:
        shares = np.linspace(0, 1, 2**_ROUGH_LEVELS + 1)
        older, newer = np.zeros_like(shares), 1 - abs(2 * shares - 1)
        for level in range(2, _ROUGH_LEVELS + 1):
            knots, theta = slice(None, None, 2 ** (_ROUGH_LEVELS - level)), 2 / level**2
            heights = ((1 - theta) * newer + theta * older)[knots]
            heights[::2] = newer[knots][::2]
            older, newer = newer, np.interp(shares, shares[knots], heights)
        return ((1 + newer)[:, None] * Circle().place(np, shares))[:-1]
