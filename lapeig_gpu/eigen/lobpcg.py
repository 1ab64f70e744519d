"""Locally optimal block preconditioned conjugate gradients, outside the null space."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..backends.blocks import add_scaled, combine, gram
from ..backends.records import Array
from ..multigrid.hierarchy import Cycle, Level
from .rayleigh_ritz import rayleigh_ritz

BLOCKS = 7  # that an iteration holds
ZERO = 1e-12  # of ‖L‖; a smaller eigenvalue counts as zero
_FLOAT32_VALUE = 1e-7  # of ‖L‖; a smaller eigenvalue needs float64
_FLOAT32_TOL = 3e-7
_DEPENDENCE = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-11}
# The preconditioner's shift, as a share of the block's highest value. Without it, a nearly null
# vector would swamp every correction. It hardly changes the inverse on what lies outside the block.
_SHIFT = 0.005
_OPTIMISM = 2  # the preconditioner falls short of the inverse, and the estimate of the error with it
_LEAST_GAP = 0.01
_STALL = 12  # iterations in which the error must halve
_RESTART = 40  # iterations after which the recurrences are replaced by products


class Outcome(NamedTuple):
    values: np.ndarray
    vectors: Array
    images: Array  # from a fresh product
    iterations: int
    error: float  # the largest estimated relative error of a wanted eigenvalue


class _Iteration:
    """X holds the current vectors, W their preconditioned residuals and P the last step."""

    def __init__(self, level: Level, start: Array, dtype: Any) -> None:
        backend, (n, width) = level.backend, start.shape
        self._level, self._backend, self.width, self.dtype = level, backend, width, np.dtype(dtype)
        self.x = start
        if start.dtype != dtype:
            backend.require(BLOCKS * start.size * self.dtype.itemsize, "The vectors in float64")
            self.x = backend.empty_block(n, width, dtype)
            self.x[:] = start
        self.lx, self._w, self._lw, self._p, self._lp, self._spare = (
            backend.empty_block(n, width, dtype) for _ in range(BLOCKS - 1)
        )
        self._mass, self._precondition = level.mass.astype(dtype, copy=False), Cycle(level, width, dtype)
        self._shift, self._has_step = 0.0, False
        self.is_fresh = False
        level.graph.apply(level.null_space.remove(self.x), self.lx)
        masses, stiffness = gram(backend, [self.x], [self.lx], self._mass)
        self.values = np.diag(stiffness) / np.diag(masses)
        self._negated_values = backend.xp.asarray(-self.values.astype(dtype))

    def refresh(self, keep_step: bool) -> None:
        """Replace L X, which drifts as it is updated, by a product."""
        self._level.graph.apply(self._level.null_space.remove(self.x), self.lx, careful=True)
        self.is_fresh, self._has_step = True, keep_step and self._has_step

    def expand(self) -> np.ndarray:
        """Find W, and return r'M r for each vector, which estimates its eigenvalue's excess."""
        shift = _SHIFT * max(self.values.max(), ZERO * self._level.norm)
        if not shift / 4 < self._shift < 4 * shift:
            self._precondition.set_shift(shift)
            self._shift = shift
        residual = add_scaled(
            self._backend, self._spare, self.lx, self._mass, self.x, column_factors=self._negated_values
        )
        self._level.null_space.remove(self._precondition(residual, self._w, self._lw))
        self._level.graph.apply(self._w, self._lw)
        blocks = 2 + self._has_step
        basis, images = [self.x, self._w, self._p][:blocks], [self.lx, self._lw, self._lp][:blocks]
        masses, stiffness = self._projection = gram(self._backend, basis, images, self._mass)
        own = np.arange(self.width)
        excess = stiffness[own, own + self.width] - self.values * masses[own, own + self.width]
        return abs(excess) / masses[own, own]

    def advance(self) -> None:
        """Move to the best vectors in the span of X, W and P."""
        backend, width = self._backend, self.width
        self.values, coefficients = rayleigh_ritz(*self._projection, width, _DEPENDENCE[self.dtype])
        upload = np.zeros((3 * width + 1, width), self.dtype)
        upload[: len(coefficients)], upload[-1] = coefficients, -self.values
        factors = backend.xp.asarray(upload)
        self._negated_values = factors[-1]

        def move(x: Array, w: Array, p: Array, spare: Array) -> tuple[Array, Array, Array, Array]:
            last = p if self._has_step else w  # an unwritten P could hold NaN
            step = combine(backend, w, factors[width : 2 * width], last, factors[2 * width : -1], spare)
            return combine(backend, x, factors[:width], step, None, w), x, step, p

        self.x, self._w, self._p, self._spare = move(self.x, self._w, self._p, self._spare)
        self.lx, self._lw, self._lp, self._spare = move(self.lx, self._lw, self._lp, self._spare)
        self.is_fresh, self._has_step = False, True


def starting_dtype(level: Level, tol: float) -> Any:
    """float32 unless the tolerance or the spread of the masses is beyond it."""
    if level.backend.block_dtype == np.float64 or tol < _FLOAT32_TOL:
        return np.float64
    return np.float32 if float(level.mass.min() / level.mass.max()) > 1e-8 else np.float64


def lobpcg(
    level: Level, start: Array, count: int, tol: float, max_iter: int, report: Callable[[int, float], None]
) -> Outcome:
    """Iterates on the block `start`, which it takes over, until its lowest `count` are within `tol`."""
    state = _Iteration(level, start, start.dtype)
    del start
    errors: list[float] = []
    for iteration in range(max_iter + 1):
        if state.dtype == np.float32 and (
            state.values.min() < _FLOAT32_VALUE * level.norm or _stalled(errors)
        ):
            vectors = state.x
            del state
            state, errors = _Iteration(level, vectors, np.float64), []
        error = _relative_error(state, state.expand(), count, level.norm)
        report(iteration, error)
        if (error <= tol and state.is_fresh) or iteration == max_iter:
            break
        state.advance()
        # Only a fresh product may confirm convergence, so take one when the next error should pass.
        expected = error * min(1, error / errors[-1]) if errors and errors[-1] else error
        errors.append(error)
        restart = len(errors) % _RESTART == 0
        if expected <= 2 * tol or restart or iteration == max_iter - 1:
            state.refresh(keep_step=not restart)
    return Outcome(state.values, state.x, state.lx, iteration, error)


def _stalled(errors: list[float]) -> bool:
    return len(errors) > _STALL and min(errors[-_STALL:]) > min(errors[:-_STALL]) / 2


def _relative_error(state: _Iteration, excess: np.ndarray, count: int, norm: float) -> float:
    wanted = np.argsort(state.values)[:count]
    values = np.maximum(state.values[wanted], ZERO * norm)
    # Error along a nearby eigenvector hardly shows in the residual, hence the gap to the last guard.
    gaps = np.maximum(1 - values / max(state.values.max(), ZERO * norm), _LEAST_GAP)
    errors = _OPTIMISM * excess[wanted] / (values * gaps)
    errors[state.values[wanted] < ZERO * norm / 100] = 0  # a Ritz value is an upper bound
    return float(errors.max()) if np.isfinite(errors).all() else math.inf
