"""The soft weights that `kernel="auto"` takes where points are scarce or uneven.

Each end of an edge weighs it on a scale of its own: 1 at its nearest neighbour, falling to exp(-4) at its
radius. The lesser of the two weights counts most, so an edge that only one end wants stays weak.
"""

from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..neighbors.rule import least_squared_radius

_SHARPNESS = 4.0
_GREATER_SHARE = 0.1
_LEAST_WIDTH = 1e-3  # of the radius. Where all neighbours tie, rounding must not decide their weights


class Scales(NamedTuple):
    """For each point, the squared distances between which its weights fall."""

    nearest: Array
    radii: Array


def scales_of(backend: Backend, edges: Csr, squared_radii: Array) -> Scales:
    """Each row of `edges` reaches its nearest neighbour."""
    nearest, counts = backend.xp.empty_like(squared_radii), backend.xp.empty(edges.n_rows, np.int32)
    least = least_squared_radius(nearest.dtype)
    backend.launch("apply_rule", edges.n_rows, edges, least, 1, 0, least, nearest, counts)
    return Scales(nearest, squared_radii)


def soft_weights(backend: Backend, edges: Csr, rows: Scales, columns: Scales) -> Csr:
    """Coincident points are not joined. With a self-loop, a loosely tied point would hold the random walk
    long enough to take an eigenvector for itself.
    """
    backend.require(28 * len(edges.data), f"The weights of {len(edges.data):,} edges")
    weights, shape = backend.xp.empty(len(edges.data)), (_SHARPNESS, _GREATER_SHARE, _LEAST_WIDTH)
    backend.launch("soften_edges", edges.n_rows, edges, *rows, *columns, *shape, weights)
    return csr.select(backend, edges._replace(data=weights), weights > 0)
