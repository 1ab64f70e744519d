"""From candidate pairs to edges, by their exact distances. Distances and radii are squared."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from .rule import RadiusRule, least_squared_radius


class Candidates(NamedTuple):
    """Pairs with their exact distances. One is an edge within its row's radius, or its column's if given."""

    pairs: Csr
    counts: Array  # each row's edges
    squared_radii: Array
    column_squared_radii: Array | None = None

    def fill(self, backend: Backend, starts: Array, edges: Csr) -> None:
        """Copies each row's edges to `edges`, from its entry of `starts` on."""
        pairs = self.pairs
        backend.launch(
            "fill_edges", pairs.n_rows, pairs, self.squared_radii, self.column_squared_radii, starts, edges
        )

    def edges(self, backend: Backend) -> Csr:
        offsets = csr.offsets_of(backend, self.counts)
        edges = csr.allocate(backend, offsets, self.pairs.n_columns, self.pairs.data.dtype)
        self.fill(backend, offsets, edges)
        return edges


def recheck(
    backend: Backend,
    queries: Array,
    points: Array,
    pairs: Csr,
    squared_radii: Array,
    column_squared_radii: Array | None,
) -> Candidates:
    """Measures the pairs, into their `data`."""
    count, dim = queries.shape
    counts = backend.xp.empty(count, np.int32)
    backend.launch(
        "count_edges", count, queries, points, dim, squared_radii, column_squared_radii, pairs, counts
    )
    return Candidates(pairs, counts, squared_radii, column_squared_radii)


def apply_rule(backend: Backend, pairs: Csr, rule: RadiusRule) -> Candidates:
    """Right for each row whose list reaches as far as the radius returned."""
    dtype = pairs.data.dtype
    squared_radii, counts = backend.xp.empty(pairs.n_rows, dtype), backend.xp.empty(pairs.n_rows, np.int32)
    backend.launch(
        "apply_rule", pairs.n_rows, pairs, *rule, least_squared_radius(dtype), squared_radii, counts
    )
    return Candidates(pairs, counts, squared_radii)
