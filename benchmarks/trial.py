"""What a contestant is given, and how it reports."""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from lapeig_gpu import Eigenmap, laplacian_eigenmaps
from lapeig_gpu.backends import Backend, select_backend
from lapeig_gpu.result import to_host

from .cases import Case
from .data import sample

ACCURACY = 1e-4
Result = TypeVar("Result")


@dataclass
class Trial:
    case: Case
    device: str
    reference: dict[str, Any]  # from a fit at a far tighter tolerance
    notify: Callable[[float | None], None]  # the seconds already used as a timed step starts; None as it ends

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
        """As many again, beside the fitted ones."""
        return self.points[::-1] * self.points.dtype.type(1.0001)

    @property
    def normalized(self) -> bool:
        return self.case.options.get("laplacian") != "unnormalized"

    def fit(self, **options: Any) -> Eigenmap:
        return laplacian_eigenmaps(
            self.points, self.case.k, device=self.device, **self.case.options, **options
        )

    def time(self, step: Callable[[], Result], used: float = 0) -> tuple[Result, float]:
        """The step's result, and its seconds plus `used`."""
        self.backend.synchronize()
        self.notify(used)
        start = time.perf_counter()
        result = step()
        self.backend.synchronize()
        seconds = time.perf_counter() - start
        self.notify(None)
        return result, used + seconds

    def time_repeatedly(self, step: Callable[[], Result], used: float = 0) -> tuple[Result, float]:
        """The best of three, where that takes only a few seconds."""
        result, seconds = self.time(step, used)
        for _ in range(2 if seconds - used < 2 else 0):
            del result
            result, again = self.time(step, used)
            seconds = min(seconds, again)
        return result, seconds

    def error(self, values: Any, reference: Any = None) -> float:
        """The largest relative error. Zeros are judged against the largest eigenvalue."""
        reference = np.asarray(self.reference["eigenvalues"] if reference is None else reference)
        scale = np.where(reference > 0, reference, max(reference.max(), 1e-9))
        return float(np.max(abs(np.sort(to_host(values)) - reference) / scale))


def peak_host_bytes(who: int = resource.RUSAGE_SELF) -> int:
    return 1024 * resource.getrusage(who).ru_maxrss
