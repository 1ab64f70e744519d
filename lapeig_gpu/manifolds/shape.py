"""What every shape offers: seeded samples, and the spectrum that their graphs should approach."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from ..backends import select_backend
from ..backends.records import Array
from ..inputs import home_of
from ..options import check_device

LAPLACIANS = ("normalized", "unnormalized")
_CHUNK = 1 << 22
_TIE = 1e-9


class Shape(ABC):
    """A closed manifold of dimension `dim` in R^`ambient_dim`, with a density ρ to sample from.

    `laplacian` picks the operator: None for Δ, "normalized" for Δ_ρ^N and "unnormalized" for Δ_ρ.
    The constant function and its zero are never counted.
    """

    dim: int
    ambient_dim: int
    is_uniform = True

    @property
    @abstractmethod
    def volume(self) -> float: ...

    def sample(self, n: int, seed: int = 0, device: str = "cpu", dtype: Any = np.float64) -> Array:
        """n independent points. The random numbers come from the host, so all devices agree."""
        check_device(device)
        backend, generator = select_backend(device), np.random.default_rng(seed)
        with backend.current():
            points = backend.xp.empty((n, self.ambient_dim), dtype)
            for first in range(0, n, _CHUNK):
                points[first : first + _CHUNK] = self.draw(backend.xp, generator, min(_CHUNK, n - first))
        return points

    def eigenvalues(self, k: int, laplacian: str | None = None) -> np.ndarray:
        """λ_1..λ_k, ascending and with multiplicities."""
        _check_request(k, laplacian)
        return self.levels(k, laplacian)

    def eigenfunctions(self, points: Array, k: int, laplacian: str | None = None) -> Array:
        """f_1..f_k at points of the shape, as columns. They are orthonormal under the weight
        1, ρ² or ρ, in the order of the operators above, scaled to a total of 1.
        """
        _check_request(k, laplacian)
        home = home_of(points)
        with home.current():
            return self.modes(home.xp, home.xp.asarray(points, dtype=np.float64), k, laplacian)

    def eigenspaces(self, k: int) -> list[slice]:
        """The runs of equal eigenvalues of Δ that hold the first k. The last may reach past k."""
        count = k
        while True:
            count *= 2
            values = self.eigenvalues(count)
            edges = [0, *(np.flatnonzero(np.diff(values) > _TIE * values[1:]) + 1).tolist()]
            if edges[-1] >= k:
                return [slice(first, stop) for first, stop in pairwise(edges) if first < k]

    def levels(self, k: int, laplacian: str | None) -> np.ndarray:
        """For a uniform density. An uneven shape overrides this."""
        return self.plain_levels(k) / (self.volume if laplacian == "unnormalized" else 1)

    @abstractmethod
    def plain_levels(self, k: int) -> np.ndarray:
        """The eigenvalues of Δ."""

    @abstractmethod
    def modes(self, xp: Any, points: Array, k: int, laplacian: str | None) -> Array:
        """The eigenfunctions, at float64 points in the array module `xp`."""

    @abstractmethod
    def draw(self, xp: Any, generator: np.random.Generator, n: int) -> Array:
        """n float64 points in the array module `xp`."""


def _check_request(k: int, laplacian: str | None) -> None:
    if k < 1:
        raise ValueError(f"k must be a positive integer, not {k!r}.")
    if laplacian not in (None, *LAPLACIANS):
        raise ValueError(f"laplacian must be None, 'normalized' or 'unnormalized', not {laplacian!r}.")
