"""The options of a fit, checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .backends import DEVICE_PATTERN
from .graph.weight_function import KERNEL_NAMES
from .progress import Listener

_SEEDS = 1 << 22
_CHOICES = {
    "laplacian": ("normalized", "unnormalized"),
    "metric": ("euclidean", "cosine"),
    "affinity": ("radius", "precomputed"),
    "search": ("auto", "tiles", "faiss", "brute"),
}


def _is_integer(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_number(value: Any, least: float, most: float = math.inf) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and math.isfinite(value) and least <= float(value) <= most


def _is_among(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def check_device(device: Any) -> None:
    if not (isinstance(device, str) and DEVICE_PATTERN.fullmatch(device)):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")


@dataclass(frozen=True)
class Options:
    """docs/api.md describes each one."""

    n_components: int
    radius: float | str
    min_neighbors: int | str
    max_neighbors: int | str | None
    kernel: str | Callable[[Any], Any]
    laplacian: str
    alpha: float
    intrinsic_dim: int | str
    metric: str
    affinity: str
    drop_null_space: bool
    search: str
    device: str
    tol: float
    max_iter: int
    random_state: Any
    verbose: bool | Listener

    def __post_init__(self) -> None:
        self._check_each()
        check_device(self.device)
        self._check_together()

    def _check_each(self) -> None:
        generators = np.random.RandomState, np.random.Generator, type(None)
        rules: dict[str, tuple[Callable[[Any], bool], str]] = {
            "n_components": (lambda v: _is_integer(v, 1), "a positive integer"),
            "radius": (
                lambda v: _is_among(v, "auto", "paper") or _is_number(v, 0),
                "'auto', 'paper' or a finite number of 0 or more",
            ),
            "min_neighbors": (
                lambda v: _is_among(v, "auto") or _is_integer(v, 0),
                "'auto' or an integer of 0 or more",
            ),
            "max_neighbors": (
                lambda v: v is None or _is_among(v, "auto") or _is_integer(v, 1),
                "'auto', None or a positive integer",
            ),
            "kernel": (
                lambda v: callable(v) or _is_among(v, *KERNEL_NAMES),
                "'indicator', 'gaussian' or a callable",
            ),
            "alpha": (lambda v: _is_number(v, 0, 1), "a number from 0 to 1"),
            "intrinsic_dim": (
                lambda v: _is_among(v, "auto") or _is_integer(v, 1),
                "'auto' or a positive integer",
            ),
            "drop_null_space": (lambda v: isinstance(v, bool | np.bool_), "True or False"),
            "tol": (lambda v: _is_number(v, 0, 1) and 0 < v < 1, "a number between 0 and 1"),
            "max_iter": (lambda v: _is_integer(v, 1), "a positive integer"),
            "random_state": (
                lambda v: isinstance(v, generators) or _is_integer(v, 0),
                "an integer of 0 or more, a NumPy generator or None",
            ),
            "verbose": (
                lambda v: callable(v) or isinstance(v, Integral | np.bool_),
                "True, False or a callable",
            ),
        }
        for name, (accepts, wanted) in rules.items():
            if not accepts(getattr(self, name)):
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
        for name, choices in _CHOICES.items():
            if not _is_among(getattr(self, name), *choices):
                raise ValueError(
                    f"{name} must be one of {', '.join(map(repr, choices))}, not {getattr(self, name)!r}."
                )

    def _check_together(self) -> None:
        if self.alpha and not self.normalized:
            raise ValueError(
                "alpha corrects the normalized problem only. Use laplacian='normalized' or alpha=0."
            )
        if self.affinity == "precomputed":
            unused = {"radius": "auto", "min_neighbors": "auto", "max_neighbors": "auto"}
            for name, default in (unused | {"kernel": "indicator", "metric": "euclidean"}).items():
                if getattr(self, name) != default:
                    raise ValueError(
                        f"affinity='precomputed' uses the matrix as given, so leave {name} at {default!r}."
                    )
        floor, ceiling = self.min_neighbors, self.max_neighbors
        if self.radius == 0 and floor in ("auto", 0):
            raise ValueError("radius=0 joins nothing. Give min_neighbors too, for a nearest-neighbour graph.")
        if isinstance(floor, Integral) and isinstance(ceiling, Integral) and int(floor) > int(ceiling):
            raise ValueError(f"min_neighbors ({floor}) must not exceed max_neighbors ({ceiling}).")

    @property
    def normalized(self) -> bool:
        return self.laplacian == "normalized"

    def draw_seed(self) -> int:
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            return int(state.randint(_SEEDS))
        return int(np.random.default_rng(state).integers(_SEEDS))
