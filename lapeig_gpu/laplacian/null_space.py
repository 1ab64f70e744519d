"""The vectors that are constant on each component, and how to remove them from a panel in O(n)."""

from functools import cached_property

import numpy as np

from ..backends import Backend, csr
from ..backends.panels import add_scaled
from ..backends.records import Array, Csr

_FAN = 1024  # entries a row in each stage of a sum, which keeps it parallel and accurate


class NullSpace:
    def __init__(self, backend: Backend, labels: np.ndarray | None, mass: Array, total_mass: float) -> None:
        """`labels` numbers the components from 0, on the host, or is None for a connected graph."""
        self._backend, self._mass, self.labels = backend, mass, labels
        self.count = 1 if labels is None else backend.group.max(int(labels.max(initial=-1))) + 1
        self.masses = np.array([total_mass])
        if labels is not None:
            self.masses = backend.group.sum(np.bincount(labels, backend.to_host(mass), self.count))

    @cached_property
    def _present(self) -> tuple[np.ndarray, np.ndarray]:
        """The components that have nodes on this rank, and each node's place among those."""
        assert self.labels is not None
        is_present = np.bincount(self.labels, minlength=self.count) > 0
        return np.flatnonzero(is_present), (np.cumsum(is_present, dtype=np.int32) - 1)[self.labels]

    @cached_property
    def _spanning(self) -> tuple[int, np.ndarray, Array]:
        """How many components span ranks, and the places of those here among them and among the present."""
        present = np.zeros(1, int) if self.labels is None else self._present[0]
        spans = self._backend.group.sum(np.bincount(present, minlength=self.count)) > 1
        here = np.flatnonzero(spans[present])
        return int(spans.sum()), (np.cumsum(spans) - 1)[present[here]], self._backend.to_device(here)

    def _add_other_ranks(self, means: Array) -> None:
        backend, (count, places, rows) = self._backend, self._spanning
        shares = np.zeros((count, means.shape[1]))
        shares[places] = backend.to_host(means[rows])
        means[rows] = backend.to_device(backend.group.sum(shares)[places].astype(means.dtype))

    @cached_property
    def _negated_means(self) -> list[csr.Product]:
        """Matrices that, one after another, give minus the weighted mean of each component present."""
        backend, n = self._backend, len(self._mass)
        if self.labels is None:
            sizes, members, weights = np.array([n]), backend.xp.arange(n, dtype=np.int32), self._mass
            weights = weights * (-1 / self.masses[0])
        else:
            order = np.argsort(self.labels, kind="stable")
            sizes, members = np.bincount(self._present[1]), backend.to_device(order.astype(np.int32))
            weights = backend.to_device((backend.to_host(self._mass) / -self.masses[self.labels])[order])
        stages: list[csr.Product] = []
        while True:
            # Each component's entries are cut into rows of at most _FAN, whose sums are the next entries.
            parts = -(-sizes // _FAN)
            within = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
            indptr = np.append(np.repeat(np.cumsum(sizes) - sizes, parts) + _FAN * within, len(members))
            stage = Csr(
                backend.to_device(indptr.astype(np.int64)), members, weights, len(within), len(members)
            )
            stages.append(csr.Product(backend, stage))
            if parts.max() == 1:
                return stages
            sizes, members = parts, backend.to_device(np.arange(len(within), dtype=np.int32))
            weights = backend.to_device(np.ones(len(within)))

    @cached_property
    def _spread(self) -> csr.Product:
        """From components to their nodes."""
        backend, (present, places) = self._backend, self._present
        return csr.Product(backend, csr.indicator(backend, backend.to_device(places), len(present)))

    def remove(self, panel: Array) -> Array:
        """Subtracts each component's weighted mean, in place."""
        backend, means = self._backend, panel
        for stage in self._negated_means:
            means = stage(means, backend.empty((stage.n_rows, panel.shape[1]), panel.dtype))
        if not backend.group.is_alone:
            self._add_other_ranks(means)
        if self.labels is None:
            return add_scaled(backend, panel, base=panel, by_column=means[0])
        return self._spread(means, panel, base=panel)


def component_waves(masses: np.ndarray, count: int) -> np.ndarray:
    """`count` null vectors after the constant, a row for each component, with weighted mean square 1."""
    positions = (np.arange(len(masses)) + 0.5) / len(masses)
    roots = np.sqrt(masses / masses.sum())[:, None]
    basis, triangle = np.linalg.qr(roots * np.cos(np.pi * positions[:, None] * np.arange(count + 1)))
    return (basis * np.sign(np.diag(triangle)) / roots)[:, 1:]
