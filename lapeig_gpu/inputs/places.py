"""Finds an entry of the input, for a message that names it."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.records import Array


class Place(NamedTuple):
    rank: int
    row: int  # among that rank's
    column: int
    row_name: str


def place_of(backend: Backend, flags: Array) -> tuple[int, int]:
    """The row and column of the first true entry."""
    return divmod(int(backend.xp.flatnonzero(flags)[0]), flags.shape[1])


def find_first(backend: Backend, flags: Array) -> Place:
    """The same among the flags of all ranks."""
    group, found = backend.group, backend.xp.flatnonzero(flags)
    firsts = group.share(int(found[0]) if len(found) else -1)
    rank = next(rank for rank, first in enumerate(firsts) if first >= 0)
    row, column = divmod(firsts[rank], flags.shape[1])
    if group.is_alone:
        return Place(rank, row, column, str(row))
    return Place(rank, row, column, f"{group.starts(len(flags))[rank] + row} (row {row} of rank {rank})")


def row_at(backend: Backend, points: Array, place: Place) -> np.ndarray:
    """On the host of every rank."""
    own = backend.to_host(points[place.row]) if place.rank == backend.group.rank else np.empty(0)
    return backend.group.share(own)[place.rank]
