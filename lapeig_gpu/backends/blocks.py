"""Dense operations on blocks of vectors. Every sum over rows, but the null space's, is in `gram`."""

from typing import Any

import numpy as np

from . import Backend
from .records import Array, blocks_of, panel_of

_GUARDS = 3
_MOST_SLABS = 1024
_PARTIAL_ENTRIES = 1 << 23


def block_width(count: int) -> int:
    """Columns for `count` wanted vectors and their guards, in whole panels."""
    needed = count + max(_GUARDS, count // 10)
    return 8 if needed <= 8 else 16 * blocks_of(needed, 16)


def padded_block(backend: Backend, values: Array, dtype: Any = np.float64) -> Array:
    """`values` with zero columns up to a whole panel."""
    block = backend.empty_block(len(values), 8 * blocks_of(values.shape[1], 8), dtype)
    block[:, : values.shape[1]], block[:, values.shape[1] :] = values, 0
    return block


def gram(
    backend: Backend, basis: list[Array], images: list[Array], mass: Array
) -> tuple[np.ndarray, np.ndarray]:
    """S' B S and S' L S on the host, for up to three blocks S and their images under L."""
    n, width = basis[0].shape
    size, panel = len(basis) * width, panel_of(width)
    most_slabs = max(1, min(_MOST_SLABS, _PARTIAL_ENTRIES // (size * size)))
    slab = max(backend.gram_slab, blocks_of(n, most_slabs))
    partial = backend.xp.zeros((blocks_of(n, slab), 2, size, size))
    blocks = tuple(group[index % len(group)] for group in (basis, images) for index in range(3))
    jobs = size // panel * (size // panel + 1) // 2
    backend.launch("gram", len(partial) * jobs, blocks, mass, n, width, panel, size, slab, partial)
    upper = np.triu(backend.to_host(partial.sum(axis=0)))
    masses, stiffness = upper + np.triu(upper, 1).transpose(0, 2, 1)
    return masses, stiffness


def combine(
    backend: Backend, a: Array, a_factors: Array, b: Array, b_factors: Array | None, out: Array
) -> Array:
    """out = a @ a_factors + b @ b_factors, or + b where there are none."""
    backend.launch("combine", len(a), a, a_factors, b, b_factors, a.shape[1], panel_of(a.shape[1]), out)
    return out


def add_scaled(
    backend: Backend,
    out: Array,
    base: Array | None,
    row_factors: Array,
    a: Array,
    minus: Array | None = None,
    column_factors: Array | None = None,
) -> Array:
    """out = base + row_factors[:, None] * column_factors * (a - minus)."""
    width = a.shape[1]
    backend.launch(
        "add_scaled", len(a), base, row_factors, column_factors, a, minus, width, panel_of(width), out
    )
    return out


def noise(backend: Backend, seed: int, out: Array) -> Array:
    backend.launch("fill_noise", out.size, seed, out)
    return out


def column_maxima(backend: Backend, values: Array) -> Array:
    """Of a tall array. Folding rows into columns first makes the reduction wide enough to be fast."""
    folded = len(values) // 256 * 256
    if not folded:
        return values.max(axis=0)
    head = values[:folded].reshape(folded // 256, -1).max(axis=0).reshape(256, -1)
    return backend.xp.concatenate([head, values[folded:]]).max(axis=0)
