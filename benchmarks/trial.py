"""What a contestant is given, and how it reports."""

import math
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lapeig_gpu import Eigenmap, laplacian_eigenmaps
from lapeig_gpu.backends import Backend, select_backend
from lapeig_gpu.inputs import to_host

from .cases import Case
from .data import sample

ACCURACY = 1e-4
SMOOTHING_TIME = 100
Result = TypeVar("Result")


def _tell_nobody(_: float | None) -> None:
    """Outside the runner, no step is stopped."""


@dataclass
class Trial:
    case: Case
    device: str
    reference: dict[str, Any]  # from a fit at a far tighter tolerance
    # Gets the seconds already used as a timed step starts, and None as it ends.
    notify: Callable[[float | None], None] = _tell_nobody
    cap: float = math.inf  # the seconds at which a timed step is stopped
    folder: Path | None = None  # for what the contestants of a run share

    @cached_property
    def backend(self) -> Backend:
        return select_backend(self.device)

    @cached_property
    def host_points(self) -> np.ndarray:
        return sample(self.case.cloud, self.case.n, self.case.dtype)

    @cached_property
    def points(self) -> Any:
        return self.host_points if self.case.from_host else self.backend.xp.asarray(self.host_points)

    @cached_property
    def new_points(self) -> Any:
        """Beside the fitted ones."""
        return self.points[::-1][: self.case.new_points] * self.points.dtype.type(1.0001)

    @cached_property
    def values(self) -> Any:
        """Noisy waves to smooth, in `k` columns."""
        rng, (n, dim) = np.random.default_rng(1), self.host_points.shape
        waves = np.sin(self.host_points @ rng.standard_normal((dim, self.case.k)))
        values = (waves + 0.3 * rng.standard_normal((n, self.case.k))).astype(self.case.dtype)
        return self.backend.xp.asarray(values)

    @property
    def normalized(self) -> bool:
        return self.case.options.get("laplacian") != "unnormalized"

    def fit(self, **options: Any) -> Eigenmap:
        return laplacian_eigenmaps(
            self.points, self.case.k, device=self.device, **self.case.options, **options
        )

    def measure(self, step: Callable[[], Result]) -> tuple[Result, float]:
        """The step's result and its seconds. No cap applies."""
        self.backend.synchronize()
        start = time.perf_counter()
        result = step()
        self.backend.synchronize()
        return result, time.perf_counter() - start

    def time(self, step: Callable[[], Result], used: float = 0) -> tuple[Result, float]:
        """The step's result, and its seconds plus `used`."""
        self.backend.synchronize()
        self.notify(used)
        result, seconds = self.measure(step)
        self.notify(None)
        return result, used + seconds

    def best_of_three(self, step: Callable[[], Any], first: float, used: float = 0) -> float:
        """Given the first time. A step of more than a few seconds is not repeated."""
        return min([first, *(used + self.measure(step)[1] for _ in range(2 if first - used < 2 else 0))])

    def time_repeatedly(self, step: Callable[[], Result]) -> tuple[Result, float]:
        """The last result and the best time. No result is held during the next step."""
        result, seconds = self.time(step)
        for _ in range(max(2, min(30, int(1 / seconds))) if seconds < 4 else 0):
            del result
            result, again = self.measure(step)
            seconds = min(seconds, again)
        return result, seconds

    def smoothing_error(self, smoothed: Any, laplacian_of_smoothed: Any, degrees: Any) -> float:
        """The residual of (D + t L) u = D values, which bounds u's relative error in the norm of D."""
        u, product, values = (
            to_host(each).astype(np.float64) for each in (smoothed, laplacian_of_smoothed, self.values)
        )
        weights = to_host(degrees)[:, None]
        residual = u + SMOOTHING_TIME * product / weights - values
        return float(np.sqrt((weights * residual**2).sum() / (weights * u**2).sum()))

    def error(self, values: Any, reference: Any = None) -> float:
        """The largest relative error. Zeros are judged against the largest eigenvalue."""
        reference = np.asarray(self.reference["eigenvalues"] if reference is None else reference)
        scale = np.where(reference > 0, reference, max(reference.max(), 1e-9))
        return float(np.max(abs(np.sort(to_host(values)) - reference) / scale))


def peak_host_bytes(who: int = resource.RUSAGE_SELF) -> int:
    return 1024 * resource.getrusage(who).ru_maxrss
