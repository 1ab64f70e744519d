"""Solves (L + shift B) u = shift B v, by conjugate gradients with the cycle as preconditioner."""

import numpy as np

from ..backends.panels import add_scaled, column_peaks, sum_columns
from ..backends.records import Array
from .cycle import Cycle
from .hierarchy import Level

SMOOTHING_PANELS = 8  # held at once
_OPTIMISM = 2  # the cycle falls short of the inverse, and the estimate of the error with it
_FLOAT32_ROUNDING = 1e-9  # in a smooth residual, of ‖L‖; the solution has that over the shift
# Of ‖L‖, in the cycle. A smaller one would blow up the rounding of each component's mean.
_LEAST_SHIFT = 1e-12
_FLOAT32_TOL, _FLOAT32_SHIFT = 3e-6, 1e6


def smooth_panel(level: Level, values: Array, shift: float, tol: float, max_iter: int) -> float:
    """Overwrites the float64 panel `values` with u. Returns the largest estimated error of a column, in the
    B norm and relative to how much that column of u varies within components.
    """
    backend, width = level.backend, values.shape[1]
    is_easy = tol >= _FLOAT32_TOL and _FLOAT32_ROUNDING * level.norm / tol <= shift <= _FLOAT32_SHIFT
    dtype = backend.vector_dtype if is_easy and level.suits_float32 else np.float64

    # Each component's mean is kept exactly. The rest is solved for, at a size that suits float32.
    variation = level.null_space.remove(
        add_scaled(backend, backend.empty(values.shape, np.float64), term=values)
    )
    with_rounding = column_peaks(backend, variation)
    peaks = column_peaks(backend, level.null_space.remove(variation))
    add_scaled(backend, values, term=values, minus=variation)
    # Where only the rounding of the means was left, a second removal takes nearly all of it.
    peaks[peaks <= np.maximum(with_rounding / 1000, np.finfo(float).tiny)] = 0
    by_peak = 1 / np.where(peaks > 0, peaks, np.inf)
    add_scaled(backend, variation, by_column=backend.to_device(by_peak), term=variation)
    solution = backend.empty(values.shape, dtype)
    solution[:] = variation
    error = _solve(Cycle(level, width, dtype), solution, shift, tol, max_iter)
    variation[:] = solution
    add_scaled(backend, values, base=values, by_column=backend.to_device(peaks), term=variation)
    return error


def _solve(cycle: Cycle, values: Array, shift: float, tol: float, max_iter: int) -> float:
    """The same for values with no mean, in the cycle's precision."""
    level, backend, dtype = cycle.level, cycle.level.backend, cycle.dtype

    def by_column(factors: np.ndarray) -> Array:
        return backend.to_device(factors.astype(dtype))

    cycle.use_shift(max(shift, _LEAST_SHIFT * level.norm))
    mass, shifts = level.mass_in(dtype), np.full(cycle.width, shift)
    negated_shift = by_column(-shifts)  # with which `sum_columns` takes r for (L + shift B) x
    residual, guess, direction, image, scratch = backend.empty((5, *values.shape), dtype)
    add_scaled(backend, residual, by_row=mass, by_column=by_column(shifts), term=values)
    # The solution starts at zero. So do the direction and its image, and the first step is like any other.
    for panel in (values, direction, image):
        panel.fill(0)
    curvatures = np.ones(cycle.width)

    for iteration in range(max_iter + 1):
        # The preconditioned residual approximates the error itself.
        level.null_space.remove(cycle.solve(add_scaled(backend, guess, term=residual), scratch))
        squares, sizes = (
            sum_columns(backend, each, residual, each, mass, negated_shift).masses for each in (guess, values)
        )
        with np.errstate(divide="ignore", over="ignore"):
            error = _OPTIMISM * float(np.sqrt(np.max(squares / np.where(squares > 0, sizes, 1))))
        if error <= tol or iteration == max_iter:
            break
        # The cycle is not symmetric, so the new direction is made conjugate to the last one explicitly.
        overlaps = sum_columns(backend, direction, image, guess, mass, negated_shift).along_direction
        add_scaled(
            backend, direction, base=guess, by_column=by_column(-overlaps / curvatures), term=direction
        )
        level.laplacian.apply_to_direction(direction, image)
        sums = sum_columns(backend, direction, image, direction, mass, negated_shift)
        curvatures = np.where(sums.along_direction > 0, sums.along_direction, np.inf)
        slopes = sum_columns(backend, direction, residual, direction, mass, negated_shift).energies
        lengths = slopes / curvatures
        add_scaled(backend, values, base=values, by_column=by_column(lengths), term=direction)
        add_scaled(backend, residual, base=residual, by_column=by_column(-lengths), term=image)
        add_scaled(
            backend,
            residual,
            base=residual,
            by_row=mass,
            by_column=by_column(-shift * lengths),
            term=direction,
        )
    return error
