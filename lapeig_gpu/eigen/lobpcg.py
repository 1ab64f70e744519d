"""Locally optimal block preconditioned conjugate gradients (LOBPCG), outside the null space.

X holds the current vectors, W their preconditioned residuals and P their last step. Each iteration moves
X to the best vectors in the span of all three. A panel of X that has converged is locked: it stays in
that span, but gets no W or P, which is what most of an iteration costs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..backends import subspace
from ..backends.panels import add_scaled, sum_columns
from ..backends.records import Array, Subspace, blocks_of
from ..multigrid.cycle import Cycle
from ..multigrid.hierarchy import Level
from ..multigrid.hubs import HubCycle
from .rayleigh_ritz import rayleigh_ritz

ZERO = 1e-12  # of ‖L‖; a smaller eigenvalue counts as zero
# The preconditioner's shift, as a share of the block's highest value. Without it, a nearly null
# vector would swamp every correction. It hardly changes the inverse on what lies outside the block.
SHIFT = 0.005
MOST_ACTIVE = 24  # panels that are unlocked at once; any above them wait their turn
_ACTIVE_PER_STEP = 3
_FLOAT32_VALUE = 1e-7  # of ‖L‖; a smaller eigenvalue needs float64
_FLOAT32_TOL = 3e-7
_RIDGE = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-11}  # well above a Gram matrix's rounding
_OPTIMISM = 2  # the preconditioner falls short of the inverse, and the estimate of the error with it
_STALL = 12  # iterations in which the error must halve
# Hubs are suspected after so many iterations, if the last wanted value is over this share of the highest.
_SLOW, _CROWDED = 16, 0.95
_RESTART = 40  # iterations after which the recurrences are replaced by products


class Outcome(NamedTuple):
    """Arrays have an entry for each column of the block, and are measured on a fresh product."""

    vectors: Array  # a block
    values: np.ndarray
    masses: np.ndarray  # x'B x
    residuals: np.ndarray  # in the B⁻¹ norm, over the vector's B norm
    iterations: int = 0
    error: float = 0.0  # the largest estimated relative error of a wanted eigenvalue


def _slots(panels: int) -> tuple[int, int]:
    """Panels of W and of P. Only the highest active panels converge slowly enough to repay a P."""
    active = min(panels, MOST_ACTIVE)
    return active, blocks_of(active, _ACTIVE_PER_STEP)


def solver_panels(panels: int) -> int:
    """How many the solver holds for a block of `panels`, with one as a product's scratch."""
    return 2 * (panels + sum(_slots(panels))) + 1


def starting_dtype(level: Level, tol: float) -> Any:
    return level.backend.vector_dtype if tol >= _FLOAT32_TOL and level.suits_float32 else np.float64


def measure(level: Level, vectors: Array) -> Outcome:
    """The Rayleigh quotients and residuals of a block."""
    backend, mass, rows = level.backend, level.mass_in(vectors.dtype), []
    image, zeros = (
        backend.empty(vectors.shape[1:], vectors.dtype),
        backend.xp.zeros(vectors.shape[2], vectors.dtype),
    )
    for panel in vectors:
        sums = sum_columns(backend, panel, level.laplacian.apply(panel, image), panel, mass, zeros)
        masses = np.where(sums.masses > 0, sums.masses, np.inf)  # padding comes out as zeros
        values = sums.energies / masses
        sums = sum_columns(
            backend, panel, image, panel, mass, backend.to_device(values.astype(vectors.dtype))
        )
        rows.append((values, masses, np.sqrt(sums.residual_squares / masses)))
    return Outcome(vectors, *np.concatenate(rows, axis=1))


class _Iteration:
    def __init__(self, cycle: Cycle | HubCycle, start: Array, count: int, tol: float) -> None:
        level, (panels, n, width), dtype = cycle.level, start.shape, start.dtype
        self._cycle, self._level, self._backend, self._tol = cycle, level, level.backend, tol
        self._mass, self.x, self._lx = level.mass_in(dtype), start, level.backend.empty(start.shape, dtype)
        self._w, self._lw, self._p, self._lp = (
            level.backend.empty((slots, n, width), dtype) for slots in _slots(panels) for _ in range(2)
        )
        self._forget_steps()
        self._is_wanted = (np.arange(panels * width) < count).reshape(panels, width)
        self.all_panels, self.is_fresh = list(range(panels)), False
        self._has_ritz_vectors = False  # the start may be accurate, but it is not orthogonal
        self._knows_projection = False  # whether X'B X is I, and X'L X the Ritz values

        # A row for each panel. `values` are Ritz values, and `measured` the quotients that a panel last had.
        self.values, self.measured, self.masses, self.residuals = np.zeros((4, panels, width))
        self.errors = np.full(panels, np.inf)
        zeros = level.backend.xp.zeros(width, dtype)
        for x, lx, values in zip(self.x, self._lx, self.values, strict=True):
            level.laplacian.apply_to_direction(level.null_space.remove(x), lx)
            sums = sum_columns(self._backend, x, lx, x, self._mass, zeros)
            values[:] = sums.energies / sums.masses

    def _forget_steps(self) -> None:
        """A zero panel adds nothing to the span."""
        self._p[0].fill(0)
        self._lp[0].fill(0)
        self._steps = 1

    def refresh(self, restart: bool = False) -> None:
        """Replace L X, which drifts as it is updated, by a product."""
        for x, lx in zip(self.x, self._lx, strict=True):
            self._level.laplacian.apply(self._level.null_space.remove(x), lx)
        self.is_fresh, self._knows_projection = True, False  # so that no rounding builds up
        if restart:
            self._forget_steps()

    def find_directions(self, candidates: list[int]) -> list[int]:
        """Estimates the errors of these panels. Returns those that have not converged, as far as there is
        room for their W.
        """
        backend, level = self._backend, self._level
        active: list[int] = []
        self._cycle.use_shift(SHIFT * max(self.values.max(), ZERO * level.norm))
        values = backend.to_device(np.array([self.values, -self.values], self.x.dtype))
        for panel in candidates:
            is_guard = not self._is_wanted[panel].any()
            if len(active) == len(self._w) or (is_guard and panel - 1 not in active):
                break
            x, lx, w = self.x[panel], self._lx[panel], self._w[len(active)]
            add_scaled(backend, w, base=lx, by_row=self._mass, by_column=values[1, panel], term=x)
            level.null_space.remove(self._cycle.solve(w, scratch=self._lw[len(active)]))
            sums = sum_columns(backend, x, lx, w, self._mass, values[0, panel])
            self.masses[panel], self.measured[panel] = sums.masses, sums.energies / sums.masses
            # The residual is least at the measured quotient, by Pythagoras.
            squares = sums.residual_squares / sums.masses - (self.measured[panel] - self.values[panel]) ** 2
            self.residuals[panel] = np.sqrt(np.maximum(squares, 0))
            self.errors[panel] = self._relative_error(panel, abs(sums.along_direction) / sums.masses)
            if is_guard or self.errors[panel] > self._tol or not self._has_ritz_vectors:
                active.append(panel)
        return active

    def _sizes(self, values: np.ndarray) -> np.ndarray:
        """What the errors are relative to.

        Under a wide kernel all the values lie just under that of a vector on one node, and only their
        distance from that tells their vectors apart.
        """
        lone_node = self._level.own_quotients.total / self._level.size
        return np.clip(10 * (lone_node - values), values / 100, values)

    def _relative_error(self, panel: int, excess: np.ndarray) -> float:
        """`excess` is r'M r for the preconditioner M, which is about how far each value is too high."""
        zero = ZERO * self._level.norm
        values = np.maximum(self.values[panel], zero)
        # Error along a nearby eigenvector hardly shows in the residual, hence the gap to the last guard.
        gaps = np.maximum(1 - values / max(self.values.max(), zero), self._level.laplacian.least_gap)
        errors = _OPTIMISM * excess / (self._sizes(values) * gaps)
        errors[abs(self.measured[panel]) < zero / 100] = 0  # a Rayleigh quotient is an upper bound
        worst = errors[self._is_wanted[panel]].max(initial=0)
        return float(worst) if np.isfinite(worst) else math.inf

    @property
    def error(self) -> float:
        return float(self.errors[self._is_wanted.any(axis=1)].max())

    def advance(self, active: list[int]) -> None:
        """Move to the best vectors in the span of X, W and P."""
        backend, slots = self._backend, len(active)
        for w, lw in zip(self._w[:slots], self._lw[:slots], strict=True):
            self._level.laplacian.apply_to_direction(w, lw)

        def span(steps: int) -> Subspace:
            return Subspace(
                self.x, self._w[:slots], self._p[:steps], self._lx, self._lw[:slots], self._lp[:steps]
            )

        known = self.values.ravel() if self._knows_projection else None
        projection = subspace.project(backend, span(self._steps), self._mass, known)
        values, coefficients, biases = rayleigh_ritz(projection, self.values.size, _RIDGE[self.x.dtype])
        # Ranks with different processors could find vectors of opposite signs.
        values, biases = backend.group.agree((values, biases))
        coefficients = backend.group.on_device(projection.backend, backend.group.agree, coefficients)
        slowest = active[-len(self._p) :]
        subspace.advance(backend, span(self._steps), coefficients, span(len(slowest)), slowest)
        self.values, self._steps, self.is_fresh = values.reshape(self.values.shape), len(slowest), False
        self._has_ritz_vectors = True
        # Where the basis was nearly dependent, the ridge leaves the new vectors askew. Unless X is projected
        # anew, that stays as an error of about the bias's square.
        self._knows_projection = bool((biases <= math.sqrt(self._tol) / 10 * values).all())


def lobpcg(
    cycle: Cycle,
    start: Array,
    count: int,
    tol: float,
    max_iter: int,
    report: Callable[[int, float], None] = lambda iteration, error: None,
) -> Outcome:
    """Iterates on the block `start`, which it takes over, until its lowest `count` are within `tol`."""
    level, state = cycle.level, _Iteration(cycle, start, count, tol)
    del start
    candidates, iteration, last_error, lowest_active = state.all_panels, 0, math.inf, 0
    next_check = _SLOW
    history: list[float] = []  # the errors of the lowest panel that is not locked
    while True:
        needs_float64 = state.values.min() < _FLOAT32_VALUE * level.norm or _has_stalled(history)
        successor: Cycle | HubCycle | None = None
        if iteration == next_check:
            last_wanted, highest = state.values.flat[count - 1], state.values.max()
            if last_wanted > _CROWDED * highest:
                successor = HubCycle.for_crowd(level, cycle.width, highest, tol)
            next_check = -1 if successor else 2 * iteration
        if not successor and needs_float64 and state.x.dtype == np.float32:
            successor = Cycle(level, cycle.width, np.float64)
        if successor:
            vectors = state.x
            del state
            state = _Iteration(successor, _in_float64(level, vectors), count, tol)
            del vectors
            candidates, history = state.all_panels, []

        active = state.find_directions(candidates)
        if not active and not state.is_fresh:  # only a fresh product may confirm convergence
            state.refresh()
            candidates = state.all_panels
            continue
        error = state.error
        report(iteration, error)
        if not active or iteration >= max_iter:
            break

        state.advance(active)
        iteration += 1
        if active[0] != lowest_active:
            lowest_active, history = active[0], []
        history.append(state.errors[lowest_active])
        is_full = len(active) == MOST_ACTIVE
        candidates = active + state.all_panels[active[-1] + 1 :] * is_full
        # Taking the fresh product when the next estimate should pass saves a cycle.
        expected = error * min(1, error / last_error) if 0 < last_error < math.inf else error
        last_error, restart = error, iteration % _RESTART == 0
        if expected <= tol or restart or iteration == max_iter:
            state.refresh(restart)
            candidates = state.all_panels

    vectors, values, masses, residuals = state.x, state.measured, state.masses, state.residuals
    del state
    if active:  # panels may be waiting, unmeasured
        return measure(level, vectors)._replace(iterations=iteration, error=error)
    return Outcome(vectors, values.ravel(), masses.ravel(), residuals.ravel(), iteration, error)


def _has_stalled(errors: list[float]) -> bool:
    return len(errors) > _STALL and min(errors[-_STALL:]) > min(errors[:-_STALL]) / 2


def _in_float64(level: Level, vectors: Array) -> Array:
    level.make_room(solver_panels(len(vectors)) * vectors[0].size * 8, "The vectors in float64")
    converted = level.backend.empty(vectors.shape, np.float64)
    converted[:] = vectors
    return converted
