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
# The products of X, W and P that a symmetric matrix needs, in the kernel's order.
_UPPER_PAIRS = ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2))


class Projection(NamedTuple):
    """S'B S and S'L S for S = [X W P], in float64 on the backend that should solve them."""

    backend: Backend
    masses: Array
    stiffness: Array


def project(backend: Backend, subspace: Subspace, mass: Array) -> Projection:
    """Each member of `subspace` is a block. Where X has one panel, so have the others."""
    panels, n, width = subspace.x.shape
    if panels > 1:
        return _project_with_blas(backend, subspace, mass)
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
    dtype, xp = subspace.x.dtype, backend.xp
    if len(subspace.x) == 1:
        return backend.advance_panel(subspace, np.ascontiguousarray(coefficients, dtype))
    coefficients, places = (
        xp.ascontiguousarray(coefficients, dtype),
        backend.to_device(np.array(moved, np.int32)),
    )
    factors = [coefficients[span] for span in _spans(subspace)]
    for rows in _row_chunks(backend, subspace.x):
        for blocks, new_step in ((subspace[:3], step.p), (subspace[3:], step.lp)):
            stacked = [_stack(backend, block, rows) for block in blocks]
            from_x, from_w, from_p = parts = xp.empty((3, len(rows), coefficients.shape[1]), dtype)
            backend.multiply_dense(list(zip(stacked, factors, parts, strict=True)))
            from_w += from_p
            from_x += from_w
            _unstack(backend, from_w, new_step, rows, places)
            _unstack(backend, from_x, blocks[0], rows)


def _project_with_blas(backend: Backend, subspace: Subspace, mass: Array) -> Projection:
    xp, spans = backend.xp, _spans(subspace)
    sizes = [span.stop - span.start for span in spans]
    shapes = [(sizes[left], sizes[right]) for left, right in _UPPER_PAIRS] * 2
    bounds = np.cumsum([0, *(rows * columns for rows, columns in shapes)]).tolist()

    def split(flat: Array) -> list[Array]:
        return [flat[bounds[at] : bounds[at + 1]].reshape(shape) for at, shape in enumerate(shapes)]

    chunk_sums, totals = xp.empty(bounds[-1], mass.dtype), xp.zeros(bounds[-1])
    for rows in _row_chunks(backend, subspace.x):
        plain = [_stack(backend, block, rows) for block in subspace[:3]]
        weighted = [_stack(backend, block, rows, mass) for block in subspace[:3]]
        images = [_stack(backend, block, rows) for block in subspace[3:]]
        factors = [
            (lefts[left].T, plain[right]) for lefts in (weighted, images) for left, right in _UPPER_PAIRS
        ]
        backend.multiply_dense([(*pair, out) for pair, out in zip(factors, split(chunk_sums), strict=True)])
        totals += chunk_sums

    matrices = xp.empty((2, sum(sizes), sum(sizes)))
    for at, product in enumerate(split(totals)):
        matrix, (left, right) = matrices[at // 6], _UPPER_PAIRS[at % 6]
        if left == right:
            product = (product + product.T) / 2
        matrix[spans[left], spans[right]], matrix[spans[right], spans[left]] = product, product.T
    return Projection(backend, matrices[0], matrices[1])


def _spans(subspace: Subspace) -> list[slice]:
    """The columns of X, W and P in S."""
    x, w, p = (len(block) * block.shape[2] for block in subspace[:3])
    return [slice(0, x), slice(x, x + w), slice(x + w, x + w + p)]


def _row_chunks(backend: Backend, block: Array) -> Iterator[range]:
    panels, n, width = block.shape
    step = max(_LONGEST_SLAB, backend.blas_entries // (panels * width))
    return (range(first, min(first + step, n)) for first in range(0, n, step))


def _stack(backend: Backend, block: Array, rows: range, mass: Array | None = None) -> Array:
    """Some rows of a block's panels side by side, times any mass."""
    panels, n, width = block.shape
    matrix = backend.empty((len(rows), panels * width), block.dtype)
    backend.launch(
        "restack",
        len(rows),
        block,
        panels,
        n,
        rows.start,
        None,
        mass,
        1,
        panels * width,
        Constant(width),
        matrix,
    )
    return matrix


def _unstack(backend: Backend, matrix: Array, block: Array, rows: range, places: Array | None = None) -> None:
    panels, n, width = block.shape
    backend.launch(
        "restack",
        len(rows),
        block,
        panels,
        n,
        rows.start,
        places,
        None,
        0,
        matrix.shape[1],
        Constant(width),
        matrix,
    )
