"""The points that a method works on, and the way back from them to the input's rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..backends.records import Array
from ..graph.nodes import Nodes
from ..graph.rows import Rows
from ..neighbors.rule import RadiusRule
from ..options import GraphOptions
from ..radius.local import bounded_neighbours


@dataclass(frozen=True)
class Selection:
    """Distinct points, each counted once. A row whose point is left out reads the nearest that remains."""

    nodes: Nodes
    sources: Array  # the node of each input row
    is_stray: Array | None  # for each input row, unless none is
    stray_share: float  # of the distinct points

    @classmethod
    def of(cls, nodes: Nodes) -> Self:
        backend, n = nodes.search.backend, nodes.rows.n_nodes
        once = Rows(backend, n, backend.xp.arange(n, dtype=np.int32), nodes.rows.ranks)
        return cls(nodes._replace(rows=once, multiplicities=None), nodes.rows.nodes, None, 0.0)

    def without(self, dropped: Array, are_strays: bool = True) -> Self:
        """At least two nodes must remain."""
        search, kept = self.nodes.search, ~dropped
        xp = search.backend.xp
        nodes = self.nodes.subset(kept, GraphOptions())
        moved, others = xp.empty(len(kept), np.int32), xp.flatnonzero(dropped)
        moved[xp.flatnonzero(kept)] = nodes.rows.nodes
        if len(others):
            nearest = bounded_neighbours(nodes.search, search.points[others], RadiusRule(0, 1))[1]
            moved[others] = nearest.indices[nearest.indptr[:-1]]
        is_stray, share = self.is_stray, self.stray_share
        if are_strays:
            is_stray = dropped[self.sources] if is_stray is None else is_stray | dropped[self.sources]
            share += (1 - share) * len(others) / len(kept)
        return type(self)(nodes, moved[self.sources], is_stray, share)

    def draw(self, seed: int, stream: int) -> Array:
        """A uniform number for each node, which neither the rows' order nor the device changes."""
        numbers = np.random.default_rng([seed, stream]).random(self.nodes.rows.n_nodes, np.float32)
        return self.nodes.search.backend.to_device(numbers)[self.nodes.rows.ranks]

    def rows(self) -> Rows:
        return Rows(self.nodes.search.backend, self.nodes.rows.n_nodes, self.sources, self.nodes.rows.ranks)

    def row_of_each_node(self) -> Array:
        """A row that reads the node, and is not a stray."""
        xp = self.nodes.search.backend.xp
        readers = xp.arange(len(self.sources)) if self.is_stray is None else xp.flatnonzero(~self.is_stray)
        rows = xp.empty(self.nodes.rows.n_nodes, np.int64)
        rows[self.sources[readers]] = readers
        return rows

    def row_masses(self, masses: Array) -> Array:
        """Shares each node's mass among the rows that read it. Strays get none."""
        sharers = self.sources if self.is_stray is None else self.sources[~self.is_stray]
        counts = Rows(self.nodes.search.backend, len(masses), sharers).multiplicities
        shares = (masses if counts is None else masses / counts)[self.sources]
        return shares if self.is_stray is None else shares * ~self.is_stray

    def outliers(self) -> np.ndarray:
        if self.is_stray is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(self.nodes.search.backend.to_host(self.is_stray))
