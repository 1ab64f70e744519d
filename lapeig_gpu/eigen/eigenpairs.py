"""The lowest non-null eigenpairs of a level: densely if it is tiny, else by LOBPCG from a coarse start."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..backends import csr
from ..backends.blocks import add_scaled, block_width, gram, noise, padded_block
from ..backends.records import Array
from ..multigrid.hierarchy import Level
from ..progress import Reporter
from .dense import DENSE_SIZE, dense_pairs
from .lobpcg import BLOCKS, ZERO, lobpcg, starting_dtype

_COARSE_TOL, _COARSE_ITERATIONS = 0.03, 8
_NOISE = 0.03  # the start's noise adds about this share to each Rayleigh quotient


class Eigenpairs(NamedTuple):
    values: np.ndarray  # ascending
    vectors: Array  # with mean square 1 under the mass
    residuals: np.ndarray
    iterations: int
    error: float  # estimated and relative; 0 from the dense solver


def vector_bytes(n: int, count: int, itemsize: int) -> int:
    """The blocks, one more as the product's scratch, arrays of one value a node, and Gram matrices."""
    width = block_width(count)
    return n * ((BLOCKS + 1) * width * itemsize + 128) + 64 * min(3 * width, n) ** 2


def lowest_eigenpairs(
    level: Level, count: int, tol: float, max_iter: int, seed: int, reporter: Reporter
) -> Eigenpairs:
    """Returns its best even where `error` exceeds `tol`."""
    width = block_width(count)
    if _is_tiny(level, width):
        vectors = _dense_block(level, count, np.float64)[0]
        images = level.backend.empty_block(len(vectors), vectors.shape[1], np.float64)
        return _measure(level, vectors, level.graph.apply(vectors, images, careful=True), count, 0, 0.0)

    def report(iteration: int, error: float) -> None:
        done = abs(math.log(min(max(error, tol), 1)) / math.log(tol))
        reporter.update(done, f"iteration {iteration}, error {error:.1e}")

    dtype = starting_dtype(level, tol)
    outcome = lobpcg(level, _start(level, count, width, dtype, seed), count, tol, max_iter, report)
    return _measure(level, outcome.vectors, outcome.images, count, outcome.iterations, outcome.error)


def _is_tiny(level: Level, width: int) -> bool:
    return level.graph.n - level.null_space.count <= max(DENSE_SIZE, 5 * width)


def _dense_block(level: Level, count: int, dtype: Any) -> tuple[Array, np.ndarray]:
    """Up to `count` vectors with mean square 1 and then zero columns, and their eigenvalues."""
    rows, values, vectors = (
        level.all_pairs if level.is_coarsest else dense_pairs(level.graph, level.mass, count)
    )
    block = np.zeros((level.graph.n, count))
    block[rows, : len(values)] = vectors[:, :count] * math.sqrt(float(level.mass.sum()))
    return padded_block(level.backend, level.backend.xp.asarray(block), dtype), values[:count]


def _start(level: Level, count: int, width: int, dtype: Any, seed: int) -> Array:
    """The next level's lowest vectors, with noise for whatever that level cannot represent."""
    backend, xp, coarse = level.backend, level.backend.xp, level.coarser
    if _is_tiny(coarse, width):
        vectors, values = _dense_block(coarse, width, dtype)
    else:
        guess = noise(backend, seed + 1, backend.empty_block(coarse.graph.n, width, dtype))
        outcome = lobpcg(coarse, guess, count, _COARSE_TOL, _COARSE_ITERATIONS, lambda *_: None)
        values = outcome.values
        vectors = (outcome.vectors * math.sqrt(float(coarse.mass.sum()))).astype(dtype, copy=False)

    amplitudes = np.ones(width, dtype)  # pure noise in the columns that the coarse level cannot fill
    amplitudes[: len(values)] = np.sqrt(_NOISE * np.maximum(values, ZERO * level.norm) / level.norm)
    # A node whose own Rayleigh quotient is this low may carry an eigenvector almost alone.
    highest = values.max() if len(values) else level.norm
    is_loose = (level.graph.diagonal > 0) & (level.graph.diagonal < 2 * highest * level.mass)
    boost = xp.sqrt(level.graph.n / xp.maximum(is_loose.sum(), 1))
    block = noise(backend, seed, backend.empty_block(level.graph.n, width, dtype))
    add_scaled(
        backend, block, None, (1 + boost * is_loose).astype(dtype), block, None, xp.asarray(amplitudes)
    )
    return csr.multiply(
        backend, csr.in_precision(level.coarsening.prolongation, dtype), vectors, block, base=block
    )


def _measure(
    level: Level, vectors: Array, images: Array, count: int, iterations: int, error: float
) -> Eigenpairs:
    """Rayleigh quotients and residuals from the vectors and their fresh images, which it overwrites."""
    backend, xp, dtype = level.backend, level.backend.xp, vectors.dtype
    mass = level.mass.astype(dtype, copy=False)
    masses, stiffness = map(np.diag, gram(backend, [vectors], [images], mass))
    values = stiffness / np.where(masses > 0, masses, np.nan)
    shifts = xp.asarray(-np.nan_to_num(values).astype(dtype))
    residuals = add_scaled(backend, images, images, mass, vectors, column_factors=shifts)
    squares = np.diag(gram(backend, [residuals], [residuals], 1 / mass)[0])
    wanted = np.argsort(values, kind="stable")[:count]
    factors = np.sqrt(float(level.mass.sum()) / masses[wanted]).astype(dtype)
    return Eigenpairs(
        np.where(values < ZERO * level.norm, 0, values)[wanted],
        vectors.take(xp.asarray(wanted), axis=1) * xp.asarray(factors),
        np.sqrt(squares[wanted] / masses[wanted]),
        iterations,
        error,
    )
