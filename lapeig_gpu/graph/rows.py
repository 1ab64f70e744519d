"""The input's rows and a graph's nodes. Nodes are in k-d order, and identical rows share one."""

from functools import cached_property
from typing import Any

import numpy as np

from ..backends import Backend, csr
from ..backends.panels import as_panel
from ..backends.records import PANEL_WIDTH, Array, Constant, Csr
from ..distributed.halo import NO_HALO, Halo


def inverse_of(backend: Backend, order: Array) -> Array:
    inverse = backend.xp.empty_like(order)
    inverse[order] = backend.xp.arange(len(order), dtype=order.dtype)
    return inverse


class Rows:
    def __init__(
        self, backend: Backend, n_nodes: int, nodes: Array = None, ranks: Array = None, halo: Halo = NO_HALO
    ) -> None:
        """`nodes` has each row's node, and `ranks` each node's place in an order that ignores the order of
        the rows. Both are int32. A precomputed graph has neither, since its rows are its nodes.

        In a group, the rows are those that this process was given, and `n_nodes` counts the nodes that it
        owns. The other nodes of its rows are the ghosts of `halo`.
        """
        self._backend, self.n_nodes, self.nodes, self.ranks = backend, n_nodes, nodes, ranks
        self.count, self._halo = n_nodes if nodes is None else len(nodes), halo
        self.total, self.total_nodes = backend.group.sum(self.count), backend.group.sum(n_nodes)
        self.has_repeats = self.total > self.total_nodes

    def of_nodes(self, values: Array) -> Array:
        """A new array with each node's value at each of its rows."""
        return values.copy() if self.nodes is None else self._halo.extend(values)[self.nodes]

    def count_labels(self, labels: np.ndarray, n_labels: int) -> np.ndarray:
        """How many of all the rows have each label, given those of the nodes on the host."""
        backend = self._backend
        if self._halo is not NO_HALO:
            labels = backend.to_host(self._halo.extend(backend.to_device(labels)))
        of_rows = labels if self.nodes is None else labels[backend.to_host(self.nodes)]
        return backend.group.sum(np.bincount(of_rows, minlength=n_labels))

    @cached_property
    def _members(self) -> Csr:
        n_columns = self.n_nodes + self._halo.n_ghosts
        return csr.transpose(self._backend, csr.indicator(self._backend, self.nodes, n_columns))

    @cached_property
    def multiplicities(self) -> Array:
        """In float64, or None if all are 1."""
        return (
            self._halo.fold(csr.row_lengths(self._members).astype(np.float64)) if self.has_repeats else None
        )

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
        if not self.has_repeats and self._halo is NO_HALO:
            return columns if self.nodes is None else self._backend.xp.take(columns, self.firsts, axis=0)
        backend, width = self._backend, PANEL_WIDTH
        means = backend.xp.empty((self.n_nodes, columns.shape[1]))
        for first in range(0, columns.shape[1], width):
            part = columns[:, first : first + width]
            panel = as_panel(backend, part, width, np.float64)
            sums = csr.Product(backend, self._members)(
                panel, backend.empty((self._members.n_rows, width), np.float64)
            )
            means[:, first : first + width] = self._halo.fold(sums)[:, : part.shape[1]]
        return means / self.multiplicities[:, None] if self.has_repeats else means

    def write(self, panel: Array, places: np.ndarray, factors: np.ndarray, out: Array) -> None:
        """Column j of a panel of the nodes, times `factors[j]`, goes to column `places[j]` of the rows'
        matrix `out`, unless that is negative.
        """
        to_device, width = self._backend.to_device, Constant(panel.shape[1])
        targets: Any = to_device(places.astype(np.int32)), to_device(factors.astype(np.float64))
        self._backend.launch(
            "write_columns",
            self.count,
            self._halo.extend(panel),
            self.nodes,
            *targets,
            out.shape[1],
            width,
            out,
        )
