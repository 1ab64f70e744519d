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
        self.masses = np.array([total_mass]) if labels is None else np.bincount(labels, backend.to_host(mass))
        self.count = len(self.masses)

    @cached_property
    def _negated_means(self) -> list[csr.Product]:
        """Matrices that, one after another, give minus the weighted mean of each component."""
        backend, n = self._backend, len(self._mass)
        if self.labels is None:
            sizes, members, weights = np.array([n]), backend.xp.arange(n, dtype=np.int32), self._mass
            weights = weights * (-1 / self.masses[0])
        else:
            order = np.argsort(self.labels, kind="stable")
            sizes, members = np.bincount(self.labels), backend.to_device(order.astype(np.int32))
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
        backend = self._backend
        assert self.labels is not None
        return csr.Product(backend, csr.indicator(backend, backend.to_device(self.labels), self.count))

    def remove(self, panel: Array) -> Array:
        """Subtracts each component's weighted mean, in place."""
        backend, means = self._backend, panel
        for stage in self._negated_means:
            means = stage(means, backend.empty((stage.n_rows, panel.shape[1]), panel.dtype))
        if self.labels is None:
            return add_scaled(backend, panel, base=panel, by_column=means[0])
        return self._spread(means, panel, base=panel)


def component_waves(masses: np.ndarray, count: int) -> np.ndarray:
    """`count` null vectors after the constant, a row for each component, with weighted mean square 1."""
    positions = (np.arange(len(masses)) + 0.5) / len(masses)
    roots = np.sqrt(masses / masses.sum())[:, None]
    basis, triangle = np.linalg.qr(roots * np.cos(np.pi * positions[:, None] * np.arange(count + 1)))
    return (basis * np.sign(np.diag(triangle)) / roots)[:, 1:]
