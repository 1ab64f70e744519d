"""How well the errors that `laplace_beltrami` reports match its true errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.records import Array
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
    kernel: str | Callable[[Any], Any] = "indicator",
    device: str = "auto",
    verbose: bool | Listener = False,
) -> Coverage:
    """Runs `laplace_beltrami` on samples of the shape, leaving it to find the radius and dimension."""
    manifold = find_shape(shape)
    exact = manifold.eigenvalues(k)

    def measure(points: Array) -> np.ndarray:
        spectrum = laplace_beltrami(points, k, kernel=kernel, device=device)
        return np.array([abs(spectrum.eigenvalues - exact), spectrum.errors]) / exact

    results = run_trials(manifold, sizes, seeds, device, verbose, measure)
    return Coverage(results[:, :, 0], results[:, :, 1])
