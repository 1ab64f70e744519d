"""Pairs of points as keys, `point << 32 | other`, which sort into the order of a CSR matrix."""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr


def keys_of(backend: Backend, points: Array, edges: Csr) -> Array:
    """Row i of `edges` belongs to `points[i]`."""
    return (points.astype(np.int64) << 32)[csr.rows_of(backend, edges)] | edges.indices


def are_among(backend: Backend, keys: Array, sorted_keys: Array) -> np.ndarray:
    """On the host."""
    places = backend.xp.minimum(backend.xp.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return backend.to_host(sorted_keys[places] == keys)


def mirrored(keys: Array) -> Array:
    """The same pairs from their other ends."""
    return keys << 32 | keys >> 32


def sorted_once(backend: Backend, parts: list[Array]) -> Array:
    """The distinct keys, in order. It empties `parts`, to free their memory."""
    xp = backend.xp
    keys = xp.concatenate(parts)
    parts.clear()
    keys.sort()
    return keys[xp.concatenate([xp.ones(1, bool), keys[1:] != keys[:-1]])]
