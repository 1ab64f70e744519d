"""The input's rows and a graph's nodes. Nodes are in k-d order, and identical rows share one."""

from functools import cached_property
from typing import Any

import numpy as np

from ..backends import Backend, csr
from ..backends.panels import as_panel
from ..backends.records import PANEL_WIDTH, Array, Constant, Csr


def inverse_of(backend: Backend, order: Array) -> Array:
    inverse = backend.xp.empty_like(order)
    inverse[order] = backend.xp.arange(len(order), dtype=order.dtype)
    return inverse


class Rows:
    def __init__(self, backend: Backend, n_nodes: int, nodes: Array = None, ranks: Array = None) -> None:
        """`nodes` has each row's node, and `ranks` each node's place in an order that ignores the order of
        the rows. Both are int32. A precomputed graph has neither, since its rows are its nodes.
        """
        self._backend, self.n_nodes, self.nodes, self.ranks = backend, n_nodes, nodes, ranks
        self.count = n_nodes if nodes is None else len(nodes)
        self.has_repeats = self.count > n_nodes

    def of_nodes(self, values: Array) -> Array:
        """A new array with each node's value at each of its rows."""
        return values.copy() if self.nodes is None else values[self.nodes]

    @cached_property
    def _members(self) -> Csr:
        return csr.transpose(self._backend, csr.indicator(self._backend, self.nodes, self.n_nodes))

    @cached_property
    def multiplicities(self) -> Array:
        """In float64, or None if all are 1."""
        return csr.row_lengths(self._members).astype(np.float64) if self.has_repeats else None

    @cached_property
    def firsts(self) -> Array:
        """The first row of each node."""
        if self.nodes is None:
            return self._backend.xp.arange(self.n_nodes, dtype=np.int32)
        if self.has_repeats:
            return self._members.indices[self._members.indptr[:-1]]
        return inverse_of(self._backend, self.nodes)

    def node_means(self, columns: Array) -> Array:
        """Of values given at the rows."""
        if not self.has_repeats:
            return columns if self.nodes is None else self._backend.xp.take(columns, self.firsts, axis=0)
        backend, width = self._backend, PANEL_WIDTH
        means = backend.xp.empty((self.n_nodes, columns.shape[1]))
        for first in range(0, columns.shape[1], width):
            part = columns[:, first : first + width]
            panel = as_panel(backend, part, width, np.float64)
            sums = csr.Product(backend, self._members)(
                panel, backend.empty((self.n_nodes, width), np.float64)
            )
            means[:, first : first + width] = sums[:, : part.shape[1]]
        return means / self.multiplicities[:, None]

    def write(self, panel: Array, places: np.ndarray, factors: np.ndarray, out: Array) -> None:
        """Column j of a panel of the nodes, times `factors[j]`, goes to column `places[j]` of the rows'
        matrix `out`, unless that is negative.
        """
        to_device, width = self._backend.to_device, Constant(panel.shape[1])
        targets: Any = to_device(places.astype(np.int32)), to_device(factors.astype(np.float64))
        self._backend.launch(
            "write_columns", self.count, panel, self.nodes, *targets, out.shape[1], width, out
        )
