"""LOBPCG's two dense steps on whole blocks: fused kernels for one panel, and BLAS for more."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from .base import Backend
from .numpy.backend import NumpyBackend
from .panels import add_up_slabs
from .records import Array, Constant, Subspace, blocks_of

_LONGEST_SLAB = 4096  # rows that are summed in the vectors' own precision
_LEAST_CHUNK = 2048  # rows
# The products of X, W and P that a symmetric matrix needs, in the kernel's order.
_UPPER_PAIRS = ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2))


class Projection(NamedTuple):
    """S'B S and S'L S for S = [X W P], in float64 on the backend that should solve them."""

    backend: Backend
    masses: Array
    stiffness: Array


def project(
    backend: Backend, subspace: Subspace, mass: Array, values: np.ndarray | None = None
) -> Projection:
    """Each member of `subspace` is a block. Where X has one panel, so have the others.

    If X holds Ritz vectors, their `values` spare a wide block the products of X with itself.
    """
    panels, n, width = subspace.x.shape
    if panels > 1:
        return _project_with_blas(backend, subspace, mass, values)
    slab = min(_LONGEST_SLAB, 8 * max(8, blocks_of(n, 8 * backend.projection_slabs)))
    partial = backend.xp.empty((blocks_of(n, slab), 12, width, width), mass.dtype)
    backend.launch("project_subspace", len(partial), subspace, mass, n, slab, Constant(width), partial)
    masses, stiffness = add_up_slabs(backend, partial).reshape(2, -1)[:, _symmetric_places(width)]
    return Projection(NumpyBackend(), masses, stiffness)


@cache
def _symmetric_places(width: int) -> np.ndarray:
    """Where each entry of a symmetric matrix stands among its upper panels."""
    places = np.zeros((3, width, 3, width), int)
    for panel, (left, right) in zip(
        np.arange(6 * width**2).reshape(6, width, width), _UPPER_PAIRS, strict=True
    ):
        places[left, :, right] = panel
    upper = np.triu(places.reshape(3 * width, 3 * width))
    return np.maximum(upper, upper.T)


def advance(
    backend: Backend, subspace: Subspace, coefficients: Array, step: Subspace, moved: list[int]
) -> None:
    """X = [X W P] @ coefficients in place, and likewise L X. The coefficients are where the projection was.

    The part of that which comes from W and P is the new P. Its panels `moved` go to `step.p`, and their
    images to `step.lp`, which may share memory with the old ones.
    """
    (panels, _, width), dtype, xp = subspace.x.shape, subspace.x.dtype, backend.xp
    if panels == 1:
        return backend.advance_panel(subspace, np.ascontiguousarray(coefficients, dtype))
    own, of_all = panels * width, xp.ascontiguousarray(coefficients, dtype)
    moved_columns = backend.to_device((width * np.array(moved)[:, None] + np.arange(width)).ravel())
    of_steps = xp.take(of_all[own:], moved_columns, axis=1)
    for rows, (basis, new_x, new_p) in _row_chunks(backend, subspace.x, len(of_all), own, len(moved_columns)):
        for blocks, steps in ((subspace[:3], step.p), (subspace[3:], step.lp)):
            _stack(backend, [(block, None) for block in blocks], rows, basis)
            backend.multiply_dense([(basis, of_all, new_x), (basis[:, own:], of_steps, new_p)])
            _unstack(backend, new_x, rows, blocks[0])
            _unstack(backend, new_p, rows, steps)


def _project_with_blas(
    backend: Backend, subspace: Subspace, mass: Array, values: np.ndarray | None
) -> Projection:
    """One product, S' [B U, L U], where U is the part of S whose columns of the two matrices are unknown."""
    xp, width, first = backend.xp, subspace.x.shape[2], 0 if values is None else 1
    size, unknown = (width * sum(map(len, blocks)) for blocks in (subspace[:3], subspace[first:3]))
    sources = [(block, mass) for block in subspace[first:3]] + [
        (block, None) for block in subspace[3 + first :]
    ]
    # A chunk is summed in the vectors' precision, and the chunks in float64.
    chunk_sums, totals = xp.empty((size, 2 * unknown), mass.dtype), xp.zeros((size, 2 * unknown))
    for rows, (basis, images) in _row_chunks(backend, subspace.x, size, 2 * unknown):
        _stack(backend, [(block, None) for block in subspace[:3]], rows, basis)
        _stack(backend, sources, rows, images)
        backend.multiply_dense([(basis.T, images, chunk_sums)])
        totals += chunk_sums
    totals = backend.group.on_device(backend, backend.group.sum, totals)

    known, matrices = size - unknown, xp.empty((2, size, size))
    for index in range(2):
        matrix, columns = matrices[index], totals[:, index * unknown : (index + 1) * unknown]
        matrix[:known, known:], matrix[known:, :known] = columns[:known], columns[:known].T
        matrix[known:, known:] = (columns[known:] + columns[known:].T) / 2
        if values is not None:
            matrix[:known, :known] = xp.diag(backend.to_device(values if index else np.ones(known)))
    return Projection(backend, matrices[0], matrices[1])


def _row_chunks(backend: Backend, block: Array, *widths: int) -> Iterator[tuple[range, list[Array]]]:
    """Runs of a block's rows, each with scratch matrices of these widths."""
    n = block.shape[1]
    step = min(n, max(_LEAST_CHUNK, backend.blas_entries // sum(widths)))
    scratch = [backend.empty((step, width), block.dtype) for width in widths]
    for first in range(0, n, step):
        yield range(first, min(first + step, n)), [matrix[: n - first] for matrix in scratch]


def _stack(backend: Backend, sources: list[tuple[Array, Array | None]], rows: range, matrix: Array) -> None:
    """Some rows of all the blocks' panels side by side, each block times its mass, if it has one."""
    first_column = 0
    for block, mass in sources:
        panels, n, width = block.shape
        place = first_column, matrix.shape[1]
        backend.launch(
            "restack", len(rows), block, panels, n, rows.start, mass, 1, *place, Constant(width), matrix
        )
        first_column += panels * width


def _unstack(backend: Backend, matrix: Array, rows: range, block: Array) -> None:
    panels, n, width = block.shape
    place = 0, matrix.shape[1]
    backend.launch(
        "restack", len(rows), block, panels, n, rows.start, None, 0, *place, Constant(width), matrix
    )
