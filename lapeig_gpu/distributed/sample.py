"""The sample of nodes that chooses the radius, where the nodes are spread over ranks."""

import numpy as np

from ..backends import Backend
from ..backends.records import Array
from ..neighbors.search import Search
from ..radius.local import nearest_to


def own_picks(backend: Backend, places: Array, picks: np.ndarray) -> tuple[np.ndarray, Array]:
    """Which of the picks are among a rank's ascending `places`, and where."""
    xp, wanted = backend.xp, backend.to_device(picks.astype(np.int32))
    first = xp.searchsorted(places, wanted)
    is_own = xp.searchsorted(places, wanted, side="right") > first
    own = xp.flatnonzero(is_own)
    return backend.to_host(own), first[own]


class SpreadSample:
    def __init__(self, search: Search, canonical: Array, places: Array, picks: np.ndarray) -> None:
        """`canonical` lists the own nodes in the canonical order, and `places` has their places in it."""
        backend, self._search = search.backend, search
        self._own, where = own_picks(backend, places[canonical], picks)
        self._points = np.empty((len(picks), search.points.shape[1]), search.points.dtype)
        own_points = backend.to_host(search.points[canonical[where]])
        for samples, points in backend.group.share((self._own, own_points)):
            self._points[samples] = points

    def nearest_squared_distances(self, rank: int) -> Array:
        """[sample][rank], ascending and the same on all ranks.

        A sample's owner searches first. The others search only if they have a point within what it found.
        """
        backend, group = self._search.backend, self._search.backend.group
        nearest = np.empty((len(self._points), rank), self._points.dtype)
        for samples, found in group.share((self._own, self._among_own(self._own, rank))):
            nearest[samples] = found
        foreign = np.setdiff1d(np.arange(len(nearest)), self._own)
        if len(foreign):
            queries, bounds = (
                backend.to_device(self._points[foreign]),
                backend.to_device(nearest[foreign, -1]),
            )
            foreign = foreign[backend.to_host(self._search.counts(queries, bounds)) > 0]
        for samples, found in group.share((foreign, self._among_own(foreign, rank))):
            nearest[samples] = np.sort(np.hstack([nearest[samples], found]), axis=1)[:, :rank]
        return backend.to_device(nearest)

    def _among_own(self, samples: np.ndarray, rank: int) -> np.ndarray:
        """With infinity where the own nodes run out."""
        search, backend = self._search, self._search.backend
        nearest, most = (
            np.full((len(samples), rank), np.inf, self._points.dtype),
            min(rank, len(search.points)),
        )
        if len(samples):
            nearest[:, :most] = backend.to_host(
                nearest_to(search, backend.to_device(self._points[samples]), most)
            )
        return nearest
