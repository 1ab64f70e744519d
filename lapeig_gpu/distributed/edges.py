"""A rank's rows of the graph, as lists of edges that may end on other ranks."""

from collections.abc import Iterator

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..neighbors.search import Search
from ..neighbors.tiles import TileSearch
from .borders import with_ghost_tiles
from .halo import NO_HALO, Halo, find_ghosts, with_ghosts


def joined_edges(search: Search, squared_radii: Array, found: Csr | None = None) -> tuple[Csr, Halo]:
    """The pairs within the greater of their two radii, with their squared distances.

    `found` has the numbers of the nodes within each own node's radius, if those are known.
    """
    backend, points = search.backend, search.points
    if backend.group.is_alone:
        return search.joined(points, squared_radii, squared_radii, found), NO_HALO
    if isinstance(search, TileSearch):
        wider, halo = with_ghost_tiles(search, squared_radii)
        edges = halo.numbered(wider.joined(points, squared_radii, halo.extend(squared_radii)))
    else:
        if found is None:
            found = side_by_side(
                backend, [(other.within(points, squared_radii), first) for other, first in ring(search)]
            )
        edges = _with_reverses(backend, found, squared_radii)
    return with_ghosts(backend, edges, len(points))


def ring(search: Search) -> Iterator[tuple[Search, int]]:
    """A search of each rank's points in turn, this rank's first, with the number of its first node.

    It is for points that boxes cannot prune. A rank holds one other rank's points at a time.
    """
    backend, group, points = search.backend, search.backend.group, search.points
    starts = group.starts(len(points))
    yield search, int(starts[group.rank])
    ranks, counts = np.arange(group.size), np.diff(starts)
    for step in range(1, group.size):
        source, target = (group.rank - step) % group.size, (group.rank + step) % group.size
        visitors = backend.xp.empty((int(counts[source]), points.shape[1]), points.dtype)
        group.exchange(backend, points, len(points) * (ranks == target), visitors, counts * (ranks == source))
        yield type(search)(backend, visitors), int(starts[source])
        del visitors


def side_by_side(backend: Backend, parts: list[tuple[Csr, int]]) -> Csr:
    """The entries of matrices with the same rows, each with its columns counted from the number beside it."""
    entries = [(csr.rows_of(backend, part), part.indices + first, part.data) for part, first in parts]
    shape = parts[0][0].n_rows, max(part.n_columns + first for part, first in parts)
    rows, columns, data = (backend.xp.concatenate(each) for each in zip(*entries, strict=True))
    return csr.from_entries(backend, rows, columns, data, shape)


def _with_reverses(backend: Backend, found: Csr, squared_radii: Array) -> Csr:
    """Where only one end's radius reaches, the other end is told of the edge."""
    xp, rows = backend.xp, csr.rows_of(backend, found)
    halo, columns = find_ghosts(backend, found.n_rows, found.indices)
    one_way = xp.flatnonzero(found.data > halo.extend(squared_radii)[columns])
    reverses = halo.fold_entries(columns[one_way], rows[one_way] + halo.first, found.data[one_way])
    rows, numbers, data = map(xp.concatenate, zip((rows, found.indices, found.data), reverses, strict=True))
    return csr.from_entries(backend, rows, numbers, data, (found.n_rows, found.n_columns))
