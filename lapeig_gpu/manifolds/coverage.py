"""How well the errors that `laplace_beltrami` reports match its true errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.records import Array
from ..errors import Message, Option
from ..inputs import home_of
from ..progress import Listener
from ..spectrum import laplace_beltrami
from .catalogue import find_shape
from .shape import Shape
from .trials import run_trials


@dataclass(frozen=True, eq=False)
class Coverage:
    """True and estimated errors as [size][seed][eigenvalue], both relative to the exact eigenvalue."""

    errors: np.ndarray
    estimates: np.ndarray

    @property
    def covered(self) -> float:
        """The share of the errors that are within their estimates."""
        return float(np.mean(self.errors <= self.estimates))

    @property
    def overstatement(self) -> float:
        """The median estimate over the median error."""
        return float(np.median(self.estimates) / np.median(self.errors))

    @property
    def worst(self) -> float:
        """The greatest ratio of an error to its estimate."""
        return float(np.max(self.errors / self.estimates))

    @classmethod
    def pooled(cls, parts: Sequence["Coverage"]) -> "Coverage":
        """Several studies of equal sizes and k, as if they were more seeds of one."""
        return cls(np.hstack([each.errors for each in parts]), np.hstack([each.estimates for each in parts]))


def study_coverage(
    shape: str | Shape,
    sizes: Sequence[int] = (1000, 8000, 32000),
    *,
    seeds: int = 5,
    k: int = 10,
    noise: float = 0.0,
    method: str = "auto",
    kernel: str | Callable[[Any], Any] = "indicator",
    device: str = "auto",
    verbose: bool | Listener = False,
) -> Coverage:
    """Runs `laplace_beltrami` on samples of the shape, leaving it to find the dimension.

    Parameters
    ----------
    shape : str or Shape
    sizes : sequence of int
    seeds : int
        Samples of each size.
    noise : float
        The standard deviation of Gaussian noise on each coordinate, in spacings (volume / n) ** (1 / dim).
    k, method, kernel, device, verbose
        As in `laplace_beltrami`.

    Returns
    -------
    Coverage

    Examples
    --------
    >>> study_coverage("circle", [500], seeds=1, k=2, device="cpu").covered
    1.0
    """
    if not 0 <= noise < np.inf:
        raise ValueError(
            Message(Option("noise"), f" must be a number of spacings, 0 or more, not {noise!r}.")
        )
    manifold = find_shape(shape)
    exact, generator = manifold.eigenvalues(k), np.random.default_rng([0, 1])

    def measure(points: Array) -> np.ndarray:
        if noise:
            home, spacing = home_of(points), (manifold.volume / len(points)) ** (1 / manifold.dim)
            with home.current():
                points = points + home.to_device(generator.normal(0, noise * spacing, points.shape))
        spectrum = laplace_beltrami(points, k, method=method, kernel=kernel, device=device)
        return np.array([abs(spectrum.eigenvalues - exact), spectrum.errors]) / exact

    results = run_trials(manifold, sizes, seeds, device, verbose, measure)
    return Coverage(results[:, :, 0], results[:, :, 1])
