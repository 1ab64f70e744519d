"""The lowest eigenpairs outside the null space: densely if the graph is small, and else by LOBPCG."""

import math
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.panels import panel_width
from ..backends.records import Array, blocks_of
from ..multigrid.cycle import Cycle
from ..multigrid.hierarchy import Level
from ..progress import Reporter
from .dense import as_block, dense_pairs, is_small_for
from .lobpcg import MOST_ACTIVE, ZERO, Outcome, lobpcg, measure, solver_panels, starting_dtype
from .start import starting_block

_GUARDS = 3  # further vectors at the least, which speed up the last wanted ones
_DIRECT_NODES = 200
_NODE_BYTES = 64  # arrays of one value a node


class Eigenpairs(NamedTuple):
    """Vector j is `factors[j]` times column `columns[j]` of the block, with mean square 1 under the mass."""

    values: np.ndarray  # ascending
    residuals: np.ndarray
    columns: np.ndarray
    factors: np.ndarray
    block: Array
    iterations: int
    error: float  # estimated and relative; 0 from the dense solver

    def part(self, kept: slice) -> "Eigenpairs":
        values, residuals, columns, factors = (each[kept] for each in self[:4])
        return self._replace(values=values, residuals=residuals, columns=columns, factors=factors)


def block_shape(backend: Backend, count: int) -> tuple[int, int]:
    """The panels, and their width, for `count` wanted vectors and their guards."""
    columns = count + max(_GUARDS, count // 10)
    width = panel_width(backend, columns)
    return blocks_of(columns, width), width


def solver_bytes(backend: Backend, n: int, count: int, itemsize: int) -> int:
    """The panels, the arrays of one value a node, and the dense problems."""
    panels, width = block_shape(backend, count)
    basis = min(n, width * (panels + 2 * min(panels, MOST_ACTIVE)))
    held = solver_panels(panels) + (not backend.group.is_alone)  # one more takes the ghosts
    return n * (held * width * itemsize + _NODE_BYTES) + 96 * basis**2


def lowest_eigenpairs(
    level: Level, count: int, tol: float, max_iter: int, seed: int, reporter: Reporter, tie: float = 0
) -> Eigenpairs:
    """Returns its best even where `error` exceeds `tol`. Guards within a relative `tie` of the last value
    come too, although `error` does not cover them.
    """
    panels, width = block_shape(level.backend, count)
    if level.size - level.null_space.count <= _DIRECT_NODES or is_small_for(level, panels * width):
        vectors = dense_pairs(level, count)[1]
        return _wanted(
            level, measure(level, as_block(level, vectors, blocks_of(count, width), width, float)), count
        )

    def report(iteration: int, error: float) -> None:
        done = abs(math.log(min(max(error, tol), 1)) / math.log(tol))
        reporter.update(done, f"iteration {iteration}, error {error:.1e}")

    cycle = Cycle(level, width, starting_dtype(level, tol))
    size = solver_bytes(level.backend, level.n, count, cycle.dtype.itemsize)
    level.make_room(size, f"{count} vectors and their solver")
    outcome = lobpcg(cycle, starting_block(cycle, panels, count, seed)[0], count, tol, max_iter, report)
    if tie:
        limit = (1 + tie) * outcome.values[:count].max()
        if (outcome.values[count : blocks_of(count, width) * width] < limit).all():
            # A panel of guards alone has not been measured since it last moved.
            outcome = measure(level, outcome.vectors)._replace(
                iterations=outcome.iterations, error=outcome.error
            )
        count += int(np.append(outcome.values[count:] < limit, False).argmin())
    return _wanted(level, outcome, count)


def _wanted(level: Level, outcome: Outcome, count: int) -> Eigenpairs:
    # Measured again, two nearly equal values may have changed places.
    columns = np.argsort(outcome.values[:count], kind="stable")
    values = np.where(outcome.values < ZERO * level.norm, 0, outcome.values)[columns]
    factors = np.sqrt(level.masses.total / outcome.masses[columns])
    return Eigenpairs(
        values,
        outcome.residuals[columns],
        columns,
        factors,
        outcome.vectors,
        outcome.iterations,
        outcome.error,
    )
