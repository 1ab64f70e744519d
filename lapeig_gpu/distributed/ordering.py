"""Shows a rank the points of others: those next in the canonical order, a few of all, or all in turn."""

from collections.abc import Iterator

import numpy as np

from ..backends import Backend
from ..backends.records import Array
from ..backends.sparse_rows import SparseRows
from ..neighbors.search import Search
from .route import Route, gather_rows


def in_canonical_order(search: Search, canonical: Array, places: Array, overlap: int) -> tuple[Array, int]:
    """This rank's stretch of all the points with up to `overlap` that follow it, and the stretch's length."""
    backend, group, points = search.backend, search.backend.group, search.points
    points = points[canonical] if isinstance(points, SparseRows) else points.take(canonical, axis=0)
    if group.is_alone:
        return points, len(points)
    places = places[canonical]
    route = Route.by_key(backend, places, group.starts(len(points))[1:-1])
    points = route.send(points)[backend.xp.argsort(route.send(places))]
    heads = group.share(backend.to_host(points[:overlap]))
    following = np.concatenate([heads[0][:0], *heads[group.rank + 1 :]])[:overlap]
    return backend.xp.concatenate([points, backend.to_device(following)]), len(points)


def shared_rows(backend: Backend, rows: Array) -> Array:
    """Those of all the ranks. A rank that is alone may have sparse ones."""
    return rows if backend.group.is_alone else gather_rows(backend, rows)


def in_turn(backend: Backend, points: Array, values: Array) -> Iterator[tuple[Array, Array]]:
    """Each rank's points with a value for each, this rank's first."""
    group = backend.group
    yield points, values
    for step in range(1, group.size):
        route = Route(backend, len(points) * (np.arange(group.size) == (group.rank + step) % group.size))
        yield route.send(points), route.send(values)
