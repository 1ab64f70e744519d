"""LOBPCG's first block: the lowest vectors of the coarsest level, prolonged and smoothed."""

import math

import numpy as np

from ..backends.panels import add_scaled, fill_with_noise
from ..backends.records import Array
from ..multigrid.cycle import Cycle, dense_matrix
from ..multigrid.hierarchy import Level
from .dense import as_block, dense_pairs, is_small_for
from .lobpcg import SHIFT, ZERO, lobpcg

_NOISE = 0.03  # the start's noise adds about this share to each Rayleigh quotient
_RESOLVING = 4  # nodes for each vector, below which a level's eigenvectors are too rough to prolong twice
_COARSE_TOL, _COARSE_ITERATIONS = 0.03, 8
_EXTRA_COLUMNS, _ROUNDS, _STEPS_A_ROUND = 8, 2, 3  # of the subspace iteration


def starting_block(cycle: Cycle, panels: int, count: int, seed: int) -> tuple[Array, np.ndarray]:
    """A block for `count` wanted vectors, with noise for whatever the coarse levels cannot represent, and
    the coarse eigenvalues that it comes from.
    """
    level, backend, columns = cycle.level, cycle.level.backend, panels * cycle.width
    coarse_block, values = _coarse_pairs(cycle.coarser, panels, count, seed + panels)
    values, coarse_shift = backend.group.agree((values, cycle.coarser.shift))
    highest = max(values.max(), ZERO * level.norm) if len(values) else level.norm
    cycle.use_shift(coarse_shift or SHIFT * highest)

    amplitudes = np.ones(columns, cycle.dtype)  # pure noise in the columns that the coarse level cannot fill
    amplitudes[: len(values)] = np.sqrt(_NOISE * np.maximum(values, ZERO * level.norm) / level.norm)
    by_column = backend.to_device(amplitudes.reshape(panels, -1))
    # The noise enters as a right-hand side, which the sweep divides by this diagonal again.
    by_row = _boosted(level, level.laplacian.jacobi_diagonal, highest).astype(cycle.dtype, copy=False)
    shape = level.n, cycle.width
    block, scratch = backend.empty((panels, *shape), cycle.dtype), backend.empty(shape, cycle.dtype)
    for index, panel in enumerate(block):
        fill_with_noise(backend, seed + index, panel)
        add_scaled(backend, panel, by_row=by_row, by_column=by_column[index], term=panel)
        cycle.prolong(coarse_block[index], panel, scratch)
    return block, values


def _boosted(level: Level, factors: Array, highest: float) -> Array:
    """A node whose own Rayleigh quotient is low may carry an eigenvector almost alone, so it gets more."""
    if level.own_quotients.least >= 2 * highest:
        return factors
    diagonal = level.laplacian.diagonal
    is_loose = (diagonal > 0) & (diagonal < 2 * highest * level.mass)
    return factors * (
        1 + math.sqrt(level.size / max(level.backend.summarize_all(is_loose).total, 1)) * is_loose
    )


def _coarse_pairs(cycle: Cycle, panels: int, count: int, seed: int) -> tuple[Array, np.ndarray]:
    """Rough lowest vectors with mean square 1, and their values. A small level has fewer than it is asked."""
    level, columns = cycle.level, panels * cycle.width
    if is_small_for(level, columns):
        values, vectors = dense_pairs(level, columns)
    elif level.is_dense:
        values, vectors = _subspace_iteration(cycle, columns, seed)
    else:
        start, values = starting_block(cycle, panels, count, seed)
        if level.coarser.size >= _RESOLVING * columns:
            return start, values
        outcome = lobpcg(cycle, start, count, _COARSE_TOL, _COARSE_ITERATIONS)
        return (outcome.vectors * math.sqrt(level.masses.total)).astype(
            cycle.dtype, copy=False
        ), outcome.values
    return as_block(level, vectors, panels, cycle.width, cycle.dtype), values


def _subspace_iteration(cycle: Cycle, columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """With the cycle's own dense inverse, which is far cheaper than a dense eigensolver."""
    level, backend = cycle.level, cycle.level.backend
    # On a surface, eigenvalues grow in proportion to their number.
    cycle.use_shift(
        max(SHIFT * 2 * level.own_quotients.total * columns / level.n**2, SHIFT * ZERO * level.norm)
    )
    roots, labels = np.sqrt(backend.to_host(level.mass))[:, None], level.null_space.labels
    labels = np.zeros(level.n, int) if labels is None else labels
    null_vectors = roots * (labels[:, None] == np.arange(level.null_space.count))
    null_vectors /= np.linalg.norm(null_vectors, axis=0)

    # In terms of y = √B x, in which orthogonality is the plain one.
    device_roots, null = backend.to_device(roots), backend.to_device(null_vectors)
    step = device_roots * cycle.inverse * device_roots.T
    step -= null @ (null.T @ step)
    basis = np.random.default_rng(seed).standard_normal((level.n, columns + _EXTRA_COLUMNS))
    for _ in range(_ROUNDS):
        vectors = backend.to_device(basis)
        for _ in range(_STEPS_A_ROUND):
            vectors = step @ vectors
        basis = np.linalg.qr(np.hstack([null_vectors, backend.to_host(vectors)]))[0][
            :, level.null_space.count :
        ]
    basis = basis / roots
    values, rotation = np.linalg.eigh(
        basis.T @ backend.to_host(dense_matrix(level, 0.0) @ backend.to_device(basis))
    )
    return np.maximum(values[:columns], 0), basis @ rotation[:, :columns]
