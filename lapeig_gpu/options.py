"""The options of a graph and of its solver, checked. docs/api.md describes each one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from .backends import DEVICE_PATTERN
from .errors import Message, Option
from .graph.weight_function import KERNEL_NAMES

RandomState = int | np.random.Generator | np.random.RandomState | None

_SEEDS = 1 << 22
_OF_NEIGHBOURS = ("radius", "min_neighbors", "max_neighbors", "kernel")
# The options that mean nothing to each affinity.
_UNUSED = {"radius": (), "precomputed": (*_OF_NEIGHBOURS, "metric"), "cosine": _OF_NEIGHBOURS}


def _is_integer(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_number(value: Any, least: float, most: float = math.inf) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and math.isfinite(value) and least <= float(value) <= most


def _is_among(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def _check(name: str, value: Any, is_valid: bool, wanted: str) -> None:
    if not is_valid:
        raise ValueError(Message(Option(name), f" must be {wanted}, not {value!r}."))


def _check_choice(name: str, value: Any, *choices: str) -> None:
    _check(name, value, _is_among(value, *choices), f"one of {', '.join(map(repr, choices))}")


def check_count(name: str, value: Any) -> int:
    """As a Python integer, since NumPy's small ones overflow."""
    _check(name, value, _is_integer(value, 1), "a positive integer")
    return int(value)


def _widen_integers(options: Any) -> None:
    for name, value in vars(options).items():
        if isinstance(value, np.integer):
            object.__setattr__(options, name, int(value))


def check_device(device: Any) -> None:
    is_valid = isinstance(device, str) and bool(DEVICE_PATTERN.fullmatch(device))
    _check("device", device, is_valid, "'auto', 'cpu', 'cuda' or 'cuda:N'")


def check_verbose(verbose: Any) -> None:
    is_valid = callable(verbose) or isinstance(verbose, Integral | np.bool_)
    _check("verbose", verbose, is_valid, "True, False or a callable")


def check_random_state(state: Any) -> None:
    is_valid = isinstance(state, np.random.RandomState | np.random.Generator | None) or _is_integer(state, 0)
    _check("random_state", state, is_valid, "an integer of 0 or more, a NumPy generator or None")


def draw_seed(random_state: RandomState) -> int:
    """Checks the option, and takes one job's seed from it. That advances a generator."""
    check_random_state(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    return int(np.random.default_rng(random_state).integers(_SEEDS))


@dataclass(frozen=True, kw_only=True)
class GraphOptions:
    """What shapes the graph."""

    radius: float | str = "auto"
    min_neighbors: int | str = "auto"
    max_neighbors: int | str | None = "auto"
    kernel: str | Callable[[Any], Any] = "auto"
    alpha: float = 0.0
    intrinsic_dim: int | str = "auto"
    metric: str = "euclidean"
    affinity: str = "radius"
    search: str = "auto"
    recall: float = 1.0

    def __post_init__(self) -> None:
        _widen_integers(self)
        self._check_each()
        self._check_together()

    def given(self) -> list[str]:
        """The options that ask for something. The indicator does not: it weighs nothing."""
        names = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return [name for name in names if name != "kernel" or self.kernel != "indicator"]

    def _check_each(self) -> None:
        radius, floor, ceiling, dim = self.radius, self.min_neighbors, self.max_neighbors, self.intrinsic_dim
        is_valid = _is_among(radius, "auto", "paper") or _is_number(radius, 0)
        _check("radius", radius, is_valid, "'auto', 'paper' or a finite number of 0 or more")
        is_valid = _is_among(floor, "auto") or _is_integer(floor, 0)
        _check("min_neighbors", floor, is_valid, "'auto' or an integer of 0 or more")
        is_valid = ceiling is None or _is_among(ceiling, "auto") or _is_integer(ceiling, 1)
        _check("max_neighbors", ceiling, is_valid, "'auto', None or a positive integer")
        is_valid = callable(self.kernel) or _is_among(self.kernel, *KERNEL_NAMES)
        _check("kernel", self.kernel, is_valid, "'auto', 'indicator', 'gaussian' or a callable")
        _check("alpha", self.alpha, _is_number(self.alpha, 0, 1), "a number from 0 to 1")
        is_valid = _is_among(dim, "auto") or _is_integer(dim, 1)
        _check("intrinsic_dim", dim, is_valid, "'auto' or a positive integer")
        _check_choice("metric", self.metric, "euclidean", "cosine")
        _check_choice("affinity", self.affinity, *_UNUSED)
        _check_choice("search", self.search, "auto", "tiles", "faiss", "brute")
        is_valid = _is_number(self.recall, 0, 1) and self.recall > 0
        _check("recall", self.recall, is_valid, "a share above 0 and up to 1, such as 0.95")

    def _check_together(self) -> None:
        unused = [name for name in self.given() if name in _UNUSED[self.affinity]]
        if unused:
            remedy = "so leave ", Option(unused[0]), f" at {getattr(GraphOptions, unused[0])!r}."
            raise ValueError(
                Message(Option("affinity", self.affinity), " searches for no neighbours, ", *remedy)
            )
        floor, ceiling = self.min_neighbors, self.max_neighbors
        if self.radius == 0 and floor in ("auto", 0):
            remedy = "Give ", Option("min_neighbors"), " too, for a nearest-neighbour graph."
            raise ValueError(Message(Option("radius", 0), " joins nothing. ", *remedy))
        if isinstance(floor, Integral) and isinstance(ceiling, Integral) and int(floor) > int(ceiling):
            limit = Option("max_neighbors"), f" ({ceiling})."
            raise ValueError(Message(Option("min_neighbors"), f" ({floor}) must not exceed ", *limit))


@dataclass(frozen=True, kw_only=True)
class SolverOptions:
    """Which eigenpairs of a graph to find, and how well."""

    n_components: int = 2
    laplacian: str = "normalized"
    drop_null_space: bool = False
    tol: float = 1e-6
    max_iter: int = 500

    def __post_init__(self) -> None:
        _widen_integers(self)
        check_count("n_components", self.n_components)
        _check_choice("laplacian", self.laplacian, "normalized", "unnormalized")
        drop = self.drop_null_space
        _check("drop_null_space", drop, isinstance(drop, bool | np.bool_), "True or False")
        _check("tol", self.tol, _is_number(self.tol, 0, 1) and 0 < self.tol < 1, "a number between 0 and 1")
        check_count("max_iter", self.max_iter)

    @property
    def normalized(self) -> bool:
        return self.laplacian == "normalized"


def check_together(graph: GraphOptions, solver: SolverOptions) -> None:
    if graph.alpha and not solver.normalized:
        remedy = "Use ", Option("laplacian", "normalized"), " or ", Option("alpha", 0), "."
        raise ValueError(Message(Option("alpha"), " corrects the normalized problem only. ", *remedy))
