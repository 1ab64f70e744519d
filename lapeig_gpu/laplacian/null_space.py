"""The vectors that are constant on each component, and how to remove them from a block in O(n)."""

from functools import cached_property
from typing import Any

import numpy as np

from ..backends import csr
from ..backends.records import Array, Csr
from .operator import Laplacian

_FAN = 128  # entries a row in each stage of a sum, which keeps it parallel and accurate


class NullSpace:
    def __init__(self, graph: Laplacian, mass: Array) -> None:
        self._backend, self._mass = graph.backend, mass
        xp, roots = graph.backend.xp, graph.component_roots()
        if graph.n and not (roots != roots[0]).any():
            self.labels, self.sizes = xp.zeros(graph.n, np.int32), np.array([graph.n])
        else:
            _, labels, sizes = xp.unique(roots, return_inverse=True, return_counts=True)
            self.labels, self.sizes = labels.astype(np.int32), graph.backend.to_host(sizes)
        self.count = len(self.sizes)
        self._rounded: dict[Any, list[Csr]] = {}

    @cached_property
    def _sums(self) -> list[Csr]:
        """Their product adds up mass * x over each component."""
        backend, xp, sizes = self._backend, self._backend.xp, self.sizes
        members = backend.stable_argsort(self.labels) if self.count > 1 else xp.arange(len(self.labels))
        stages: list[Csr] = []
        while not stages or sizes.max() > 1:
            parts = -(-sizes // _FAN)
            within = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
            indptr = np.append(np.repeat(np.cumsum(sizes) - sizes, parts) + _FAN * within, len(members))
            data = xp.ones(len(members)) if stages else self._mass[members]
            stages.append(
                Csr(xp.asarray(indptr, np.int64), members.astype(np.int32), data, len(within), len(members))
            )
            members, sizes = xp.arange(len(within)), parts
        return stages

    @cached_property
    def masses(self) -> Array:
        """Of the components."""
        totals = self._sums[0].data
        for stage in self._sums:
            totals = csr.row_sums(self._backend, stage.indptr, totals)
        return totals

    def remove(self, block: Array) -> Array:
        """Subtracts each component's weighted mean, in place."""
        backend = self._backend
        if block.dtype not in self._rounded:
            spread = csr.one_per_row(backend, self.labels, (-1 / self.masses)[self.labels], self.count)
            self._rounded = {
                block.dtype: [csr.in_precision(stage, block.dtype) for stage in (*self._sums, spread)]
            }
        *stages, spread = self._rounded[block.dtype]
        sums = block
        for stage in stages:
            sums = csr.multiply(
                backend, stage, sums, backend.empty_block(stage.n_rows, block.shape[1], block.dtype)
            )
        return csr.multiply(backend, spread, sums, block, base=block)


def component_waves(masses: np.ndarray, count: int) -> np.ndarray:
    """`count` null vectors after the constant, a row for each component, with weighted mean square 1."""
    positions = (np.arange(len(masses)) + 0.5) / len(masses)
    roots = np.sqrt(masses / masses.sum())[:, None]
    basis, triangle = np.linalg.qr(roots * np.cos(np.pi * positions[:, None] * np.arange(count + 1)))
    return (basis * np.sign(np.diag(triangle)) / roots)[:, 1:]
