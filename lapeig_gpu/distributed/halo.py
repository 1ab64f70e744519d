"""Ghosts: copies of the other ranks' nodes that a rank's own rows refer to.

Nodes have a *number* among all, counted rank by rank. A rank's matrices have *columns* instead: first its own
nodes, and then its ghosts.
"""

from functools import cached_property

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from .route import Route


class Halo:
    """This one has no ghosts, as on a rank that is alone. Its columns are numbers."""

    first = 0  # the number of the first own node
    n_ghosts = 0

    def extend(self, values: Array) -> Array:
        """Values of the own nodes, with those of the ghosts after them. None stays None."""
        return values

    def extend_panel(self, panel: Array) -> Array:
        """The same into memory that the next call overwrites. Fresh pages would cost more than the copy."""
        return panel

    def fold(self, values: Array) -> Array:
        """The transpose of `extend`: each own node's value plus those of its copies. For sums or a panel."""
        return values

    def extend_rows(self, matrix: Csr) -> Csr:
        """`extend` for the rows of a matrix whose columns are numbers."""
        return matrix

    def fold_rows(self, matrix: Csr) -> Csr:
        """Likewise `fold`."""
        return matrix

    def numbered(self, matrix: Csr) -> Csr:
        """With numbers in place of its columns."""
        return matrix


NO_HALO = Halo()


class Ghosts(Halo):
    def __init__(
        self, backend: Backend, starts: np.ndarray, numbers: Array, first_ghost: int | None = None
    ) -> None:
        """`starts` is from `Group.starts`, and the ghosts' `numbers` are int32 and ascend.

        Any columns between the own nodes and `first_ghost` repeat the last own node.
        """
        self._backend, self._starts, self._numbers = backend, starts, numbers
        self.first, stop = starts[backend.group.rank : backend.group.rank + 2].tolist()
        self.n = stop - self.first
        self._first_ghost = self.n if first_ghost is None else first_ghost
        self.n_ghosts, self.n_columns = len(numbers), self._first_ghost + len(numbers)
        self._to_owners = Route.by_key(backend, numbers, starts[1:-1])
        self._lent = self._to_owners.send(numbers) - self.first  # own nodes, once for each copy
        self._panel: Array = None

    def extend(self, values: Array) -> Array:
        if values is None:
            return None
        return self._fill(self._backend.empty((self.n_columns, *values.shape[1:]), values.dtype), values)

    def extend_panel(self, panel: Array) -> Array:
        if self._panel is None or (self._panel.shape[1], self._panel.dtype) != (panel.shape[1], panel.dtype):
            self._panel = self._backend.empty((self.n_columns, panel.shape[1]), panel.dtype)
        return self._fill(self._panel, panel)

    def _fill(self, extended: Array, values: Array) -> Array:
        extended[: self.n] = values
        if self._first_ghost > self.n:
            extended[self.n : self._first_ghost] = values[-1:]
        self._to_owners.reply(
            self._backend.xp.take(values, self._lent, axis=0), extended[self._first_ghost :]
        )
        return extended

    @cached_property
    def _copies(self) -> csr.Product:
        """A row for each own node, with a 1 for each of its copies."""
        backend = self._backend
        return csr.Product(backend, csr.transpose(backend, csr.indicator(backend, self._lent, self.n)))

    def fold(self, values: Array) -> Array:
        own, returned = values[: self.n], self._to_owners.send(values[self._first_ghost :])
        if values.ndim == 2:
            return self._copies(returned, own, base=own)
        copies = self._copies.matrix
        return own + csr.row_sums(self._backend, copies.indptr, returned, copies.indices)

    def extend_rows(self, matrix: Csr) -> Csr:
        backend, route = self._backend, self._to_owners
        lent = csr.take_rows(backend, matrix, self._lent)
        row_bounds = backend.to_device(np.append(0, np.cumsum(route.receive_counts)))
        entries = Route(backend, np.diff(backend.to_host(lent.indptr[row_bounds])))
        indptr = csr.offsets_of(backend, route.reply(csr.row_lengths(lent)))
        parts = entries.send(lent.indices), entries.send(lent.data)
        if self._first_ghost > self.n:
            padding = backend.xp.zeros(self._first_ghost - self.n, np.int64)
            indptr = backend.xp.concatenate([padding, indptr])
        return csr.stack(backend, [matrix, Csr(indptr, *parts, len(indptr) - 1, matrix.n_columns)])

    def fold_rows(self, matrix: Csr) -> Csr:
        entries = self.fold_entries(csr.rows_of(self._backend, matrix), matrix.indices, matrix.data)
        return csr.from_entries(self._backend, *entries, (self.n, matrix.n_columns), repeats=True)

    def fold_entries(self, rows: Array, columns: Array, data: Array) -> tuple[Array, Array, Array]:
        """Those in the ghosts' rows go to the owners. Returns the entries of the own rows."""
        backend, xp = self._backend, self._backend.xp
        own, foreign = xp.flatnonzero(rows < self.n), xp.flatnonzero(rows >= self.n)
        foreign = foreign[backend.stable_argsort(rows[foreign])]
        numbers = self._numbers[rows[foreign] - self._first_ghost]
        route = Route.by_key(backend, numbers, self._starts[1:-1])
        return (
            xp.concatenate([rows[own], route.send(numbers) - self.first]),
            xp.concatenate([columns[own], route.send(columns[foreign])]),
            xp.concatenate([data[own], route.send(data[foreign])]),
        )

    def numbered(self, matrix: Csr) -> Csr:
        numbers, foreign = matrix.indices + self.first, self._backend.xp.flatnonzero(matrix.indices >= self.n)
        numbers[foreign] = self._numbers[matrix.indices[foreign] - self._first_ghost]
        return matrix._replace(indices=numbers, n_columns=int(self._starts[-1]))


def find_ghosts(backend: Backend, n: int, numbers: Array) -> tuple[Ghosts, Array]:
    """For a rank that owns n nodes and refers to these int32 numbers: its halo, and their columns."""
    xp, starts = backend.xp, backend.group.starts(n)
    columns = numbers - int(starts[backend.group.rank])
    foreign = xp.flatnonzero((columns < 0) | (columns >= n))
    if not len(foreign):
        return Ghosts(backend, starts, numbers[:0]), columns
    foreign = foreign[xp.argsort(numbers[foreign])]
    wanted, is_new = numbers[foreign], xp.ones(len(foreign), bool)
    is_new[1:] = wanted[1:] != wanted[:-1]
    columns[foreign] = xp.cumsum(is_new, dtype=np.int32) + (n - 1)
    return Ghosts(backend, starts, wanted[xp.flatnonzero(is_new)]), columns


def with_ghosts(backend: Backend, matrix: Csr, n: int) -> tuple[Csr, Halo]:
    """A matrix that refers to nodes by number, with columns instead. The rank owns n of those nodes."""
    if backend.group.is_alone:
        return matrix, NO_HALO
    halo, columns = find_ghosts(backend, n, matrix.indices)
    return matrix._replace(indices=columns, n_columns=halo.n_columns), halo
