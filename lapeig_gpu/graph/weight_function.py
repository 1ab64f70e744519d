"""The kernel η, and the constants that turn a graph's eigenvalues into a manifold's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import Backend
from ..backends.records import GAUSSIAN, INDICATOR, TABLE, Weighting

_STEPS = 1 << 16
_STRONG_WEIGHT = 0.05  # of η(0); a lighter edge does not hold an aggregate together
# Where "auto" takes soft weights instead, its indicator still says which points are neighbours.
_KINDS = {"auto": INDICATOR, "indicator": INDICATOR, "gaussian": GAUSSIAN}
KERNEL_NAMES = tuple(_KINDS)


@dataclass(frozen=True)
class WeightFunction:
    """η on [0, 1]. Graphs are built from η / η(0), and `peak` restores the units."""

    kind: int
    table: np.ndarray | None = None  # at even steps over the support
    support: float = 1.0  # the last t at which η is positive
    peak: float = 1.0

    @classmethod
    def of(cls, kernel: str | Callable[[Any], Any]) -> "WeightFunction":
        if isinstance(kernel, str):
            return cls(_KINDS[kernel])
        table, support = _tabulate(kernel)
        return cls(TABLE, table / table[0], support, float(table[0]))

    @property
    def name(self) -> str:
        return {INDICATOR: "indicator", GAUSSIAN: "gaussian", TABLE: "callable"}[self.kind]

    def on(self, backend: Backend) -> Weighting:
        if self.table is None:
            return Weighting(self.kind, backend.xp.empty(0), 0)
        return Weighting(
            self.kind, backend.xp.asarray(np.append(self.table, [self.table[-1], self.support])), _STEPS
        )

    def strong_share(self) -> float:
        """The share of the squared radius within which every edge is heavy."""
        if self.table is None:
            return 1.0
        return ((np.count_nonzero(self.table >= _STRONG_WEIGHT) - 1) / _STEPS * self.support) ** 2

    def tail(self) -> "WeightFunction":
        """ψ(t), the integral of η(s) s from t to 1, up to a factor."""
        t = np.linspace(0, 1, _STEPS + 1)
        eta = self.table if self.table is not None else np.exp(-t * t * (self.kind == GAUSSIAN))
        strips = (eta * t)[1:] + (eta * t)[:-1]
        table = np.append(np.cumsum(strips[::-1])[::-1], 0)
        return WeightFunction(TABLE, table / table[0], self.support)

    def moment(self, power: int) -> float:
        """The integral of η(t) t**power over [0, 1]."""
        if self.table is not None:
            t = np.linspace(0, self.support, _STEPS + 1)
            return self.peak * float(np.trapezoid(self.table * t**power, t))
        terms = range(20 if self.kind == GAUSSIAN else 1)
        return sum((-1) ** j / (math.factorial(j) * (power + 2 * j + 1)) for j in terms)

    def log_sigma(self, dim: int) -> float:
        return _log_sphere_area(dim) + math.log(self.moment(dim + 1) / dim)

    def log_sigma_tilde(self, dim: int) -> float:
        return _log_sphere_area(dim) + math.log(self.moment(dim - 1))

    def manifold_factor(self, normalized: bool, n: int, dim: int, radius: float) -> float:
        """2σ̃ / (σ ε²) for the normalized problem, and 2 / (σ n ε^(m+2)) for the other."""
        if normalized:
            logarithm = self.log_sigma_tilde(dim) - 2 * math.log(radius)
        else:
            logarithm = -math.log(n) - (dim + 2) * math.log(radius)
        with np.errstate(over="ignore"):
            return float(2 * np.exp(logarithm - self.log_sigma(dim)))


def _log_sphere_area(dim: int) -> float:
    """Of the unit sphere in R^dim."""
    return math.log(2) + dim / 2 * math.log(math.pi) - math.lgamma(dim / 2)


def _tabulate(kernel: Callable[[Any], Any]) -> tuple[np.ndarray, float]:
    """The table and the support. Ending the table there keeps the set of edges exact."""
    t = np.linspace(0, 1, _STEPS + 1)
    table = _evaluate(kernel, t)
    _check(t, table)
    if table[-1] > 0:
        return table, 1.0
    low, high = t[np.flatnonzero(table > 0)[-1] + np.arange(2)]
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _evaluate(kernel, np.array([middle]))[0] > 0 else (low, middle)
    return np.maximum(_evaluate(kernel, t * low), 0), float(low)


def _evaluate(kernel: Callable[[Any], Any], t: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        try:
            return np.array(np.broadcast_to(kernel(t), t.shape), float)
        except (TypeError, ValueError):  # written for one number at a time
            values = [kernel(value) for value in t.tolist()]
    try:
        return np.array(values, float).reshape(t.shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"kernel must return one number for each t, not {values[0]!r}.") from error


def _check(t: np.ndarray, table: np.ndarray) -> None:
    rounding = 1e-12 * abs(table[0])
    for broken, fault in (
        (~np.isfinite(table), "is not finite"),
        (table < -rounding, "is negative"),
        (np.diff(table, prepend=table[0]) > rounding if np.isfinite(table).all() else False, "increases"),
        ((t <= 0.75) & (table <= 0), "is zero"),
    ):
        if np.any(broken):
            raise ValueError(
                f"kernel {fault} at t = {t[np.argmax(broken)]:.4g}. It must be finite, non-negative and "
                "non-increasing on [0, 1], and positive at 3/4."
            )
