"""Rows of device arrays on their way between ranks."""

from typing import Self

import numpy as np

from ..backends import Backend
from ..backends.records import Array


class Route:
    """Consecutive runs of an array's rows go to each rank, and answers come back the same way."""

    def __init__(self, backend: Backend, send_counts: np.ndarray) -> None:
        group, self._backend, self.send_counts = backend.group, backend, send_counts
        self.receive_counts = np.array([counts[group.rank] for counts in group.share(send_counts)])

    @classmethod
    def by_key(cls, backend: Backend, keys: Array, splitters: np.ndarray) -> Self:
        """For ascending keys. Each rank but the first takes those from its splitter on."""
        cuts = backend.xp.searchsorted(keys, backend.to_device(splitters.astype(keys.dtype)))
        return cls(backend, np.diff([0, *backend.to_host(cuts), len(keys)]))

    def send(self, values: Array, out: Array | None = None) -> Array:
        """What arrives, rank by rank."""
        return self._exchange(values, self.send_counts, out, self.receive_counts)

    def reply(self, values: Array, out: Array | None = None) -> Array:
        """Takes a row for each that arrived, and returns one for each that was sent."""
        return self._exchange(values, self.receive_counts, out, self.send_counts)

    def _exchange(self, values: Array, sent: np.ndarray, out: Array | None, received: np.ndarray) -> Array:
        backend = self._backend
        out = backend.empty((int(received.sum()), *values.shape[1:]), values.dtype) if out is None else out
        backend.group.exchange(backend, backend.xp.ascontiguousarray(values), sent, out, received)
        return out


class RowGatherer:
    """Gives every rank the rows of all, for arrays of which this rank has n."""

    def __init__(self, backend: Backend, n: int) -> None:
        self._backend, self._route = backend, Route(backend, np.full(backend.group.size, n))

    def __call__(self, values: Array, out: Array | None = None) -> Array:
        return self._route.send(self._backend.xp.concatenate([values] * self._backend.group.size), out)


def gather_rows(backend: Backend, values: Array) -> Array:
    return RowGatherer(backend, len(values))(values)
