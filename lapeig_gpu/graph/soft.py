"""The soft weights that `kernel="auto"` takes where points are scarce or uneven.

Each end of an edge weighs it on a scale of its own: 1 at its nearest neighbour, falling to exp(-4) at its
radius. The lesser of the two weights counts most, so an edge that only one end wants stays weak.

A few points that are tied strongly to each other, and weakly to the rest, would take an eigenvector for
themselves. So there are no self-loops, high dimension flattens the weights, and `attachment.py` bounds
them from below.
"""

from typing import NamedTuple

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..neighbors.rechecking import apply_rule
from ..neighbors.rule import RadiusRule, least_squared_radius

_SHARPNESS = 4.0
_GREATER_SHARE = 0.1
_LEAST_WIDTH = 1e-3  # of the radius. Where all neighbours tie, rounding must not decide their weights
_FLATTENING_DIM = 10  # beyond it, which of a point's neighbours is nearer is mostly noise


class Scales(NamedTuple):
    """For each point, the squared distances between which its weights fall, and its least weight."""

    nearest: Array
    radii: Array
    least_weights: Array | None = None


class SoftWeights(NamedTuple):
    dim: int  # of the manifold
    passed_over: float = 0.0  # the share of its radius within which a point has no nearest neighbour

    def scales(self, backend: Backend, edges: Csr, squared_radii: Array) -> Scales:
        """Each row of `edges` reaches its radius."""
        if self.passed_over:
            is_apart = edges.data > (self.passed_over**2 * squared_radii)[csr.rows_of(backend, edges)]
            edges = edges._replace(data=edges.data * is_apart)  # a distance of zero has no rank
        rule = RadiusRule(least_squared_radius(squared_radii.dtype), floor=1)
        nearest = apply_rule(backend, edges, rule).squared_radii
        return Scales(backend.xp.minimum(nearest, squared_radii), squared_radii)

    def weigh(self, backend: Backend, edges: Csr, rows: Scales, columns: Scales) -> Csr:
        """Coincident points are not joined."""
        backend.require(28 * len(edges.data), f"The weights of {len(edges.data):,} edges")
        weights, shape = backend.xp.empty(len(edges.data)), (_SHARPNESS, _GREATER_SHARE, _LEAST_WIDTH)
        ends = rows.nearest, rows.radii, columns.nearest, columns.radii
        backend.launch("soften_edges", edges.n_rows, edges, *ends, *shape, weights)
        if self.dim > _FLATTENING_DIM:
            weights **= (_FLATTENING_DIM / self.dim) ** 2
        joined = csr.select(backend, edges._replace(data=weights), weights > 0)
        return raised(backend, joined, rows.least_weights, columns.least_weights)


def raised(backend: Backend, weights: Csr, of_rows: Array | None, of_columns: Array | None) -> Csr:
    """To the least weight of either end, in place."""
    xp, data = backend.xp, weights.data
    if of_rows is not None:
        xp.maximum(data, of_rows[csr.rows_of(backend, weights)], out=data)
    if of_columns is not None:
        xp.maximum(data, of_columns[weights.indices], out=data)
    return weights
