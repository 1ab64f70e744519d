"""Deals the distinct points to the ranks, in compact cells of about equal size.

The outcome does not depend on which rank was given which rows. Points first go to ranks by their projection,
where identical ones meet and each learns its place in the canonical order. A sample at fixed places of that
order then cuts space into a cell for each rank.
"""

from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array
from ..errors import INPUT, Message
from ..neighbors.duplicates import Locations, find_locations, projection
from ..neighbors.kd_order import spaced_numbers
from .halo import Ghosts, find_ghosts
from .route import Route
from .sample import own_picks

_KEY_SAMPLES = 256  # of each rank's projections
_CELL_SAMPLES = 8192  # for each cell, which makes their sizes equal to about 1%
_LEAST_CELL_SAMPLES, _SAMPLED_SHARE, _SAMPLED_ENTRIES = 32, 1 / 16, 1 << 24


class _Sample(NamedTuple):
    points: np.ndarray
    places: np.ndarray  # in the canonical order


class Partition:
    """`points` are this rank's, in the canonical order, and `places` their places in it among all."""

    def __init__(self, backend: Backend, rows: Array) -> None:
        self.backend, xp, group = backend, backend.xp, backend.group

        # A rank sends each of its locations once, so that a crowd of identical rows swamps no one.
        given = _locations(backend, rows)
        distinct = xp.take(rows, given.rows, axis=0)
        keys = projection(backend, distinct)
        self._by_key = Route.by_key(backend, keys, _key_splitters(backend, keys))
        distinct, copies = self._by_key.send(distinct), self._by_key.send(given.multiplicities)

        # Ranks now hold consecutive stretches of the canonical order.
        met = _locations(backend, distinct)
        distinct, starts = xp.take(distinct, met.rows, axis=0), group.starts(len(met.rows))
        self._of_row, self._of_arrival, self.total = given.of_row, met.of_row, int(starts[-1])
        if self.total < group.size:
            cause = f" has only {self.total} distinct row(s) for {group.size} ranks. Use fewer ranks."
            raise ValueError(Message(INPUT, cause))
        places = xp.arange(*starts[group.rank : group.rank + 2].tolist(), dtype=np.int32)

        # The points keep that order on the way to their cells.
        sample = _sample(backend, distinct, places, self.total)
        cells = _split(backend, distinct, places, xp.arange(len(places), dtype=np.int32), sample, group.size)
        self._by_cell = Route(backend, np.array([len(cell) for cell in cells]))
        self._sent = xp.concatenate(cells)
        self.points, self.places = self._to_cells(distinct), self._to_cells(places)
        self.multiplicities: Array | None = None  # in float64, unless all are 1
        if group.sum(len(rows)) > self.total:
            members = csr.transpose(backend, csr.indicator(backend, met.of_row, len(places)))
            totals = csr.row_sums(backend, members.indptr, copies.astype(np.float64), members.indices)
            self.multiplicities = self._to_cells(totals)

    def _to_cells(self, values: Array) -> Array:
        return self._by_cell.send(self.backend.xp.take(values, self._sent, axis=0))

    def nodes_of_rows(self, nodes: Array) -> tuple[Ghosts, Array]:
        """Given the node of each of `points`: a halo with those of this rank's rows, and their columns."""
        backend, group = self.backend, self.backend.group
        numbers = backend.xp.empty_like(self._sent)
        numbers[self._sent] = self._by_cell.reply(nodes + int(group.starts(len(nodes))[group.rank]))
        halo, columns = find_ghosts(backend, len(nodes), self._by_key.reply(numbers[self._of_arrival]))
        return halo, columns[self._of_row]


def _locations(backend: Backend, points: Array) -> Locations:
    """With every field filled in, for any number of points."""
    xp, n = backend.xp, len(points)
    found = find_locations(backend, points) if n else Locations(xp.empty(0, np.int32), None, None)
    if found.of_row is not None:
        return found
    of_row = xp.empty(n, np.int32)
    of_row[found.rows] = xp.arange(n, dtype=np.int32)
    return Locations(found.rows, of_row, xp.ones(n, np.int32))


def _key_splitters(backend: Backend, keys: Array) -> np.ndarray:
    """Keys that cut those of all the ranks into about equal parts. Each rank's ascend."""
    group = backend.group
    own = backend.to_host(keys[:: max(1, len(keys) // _KEY_SAMPLES)])
    shared = group.share((own, np.full(len(own), len(keys) / max(1, len(own)))))
    sample, weights = map(np.concatenate, zip(*shared, strict=True))
    order = np.argsort(sample)
    below = np.cumsum(weights[order])
    return sample[order][np.searchsorted(below, below[-1] * np.arange(1, group.size) / group.size)]


def _sample(backend: Backend, points: Array, places: Array, total: int) -> _Sample:
    size = backend.group.size
    count = min(_CELL_SAMPLES * size, int(_SAMPLED_SHARE * total), _SAMPLED_ENTRIES // points.shape[1])
    picks = spaced_numbers(total, max(count, _LEAST_CELL_SAMPLES * size))
    own = backend.to_host(backend.xp.take(points, own_picks(backend, places, picks)[1], axis=0))
    return _Sample(np.concatenate(backend.group.share(own)), picks)


def _split(
    backend: Backend, points: Array, places: Array, rows: Array, sample: _Sample, n_cells: int
) -> list[Array]:
    """These rows of the points, by cell. A cell keeps its share of the sample, and so is never empty."""
    if n_cells == 1:
        return [rows]
    xp, n_low = backend.xp, n_cells // 2
    deviations = abs(sample.points - np.median(sample.points, axis=0))
    axis = int(np.quantile(deviations, 0.9, axis=0).argmax())  # the widest, but for outliers
    order = np.argsort(sample.points[:, axis], kind="stable")
    low, high = map(np.sort, np.split(order, [len(order) * n_low // n_cells]))
    pivot = order[len(low)]

    # Ties go by the canonical order, so that a lattice is cut evenly too.
    values, limit = points[:, axis][rows], float(sample.points[pivot, axis])
    is_low = (values < limit) | ((values == limit) & (places[rows] < int(sample.places[pivot])))
    cells = []
    for is_kept, kept, count in ((is_low, low, n_low), (~is_low, high, n_cells - n_low)):
        part = _Sample(sample.points[kept], sample.places[kept])
        cells += _split(backend, points, places, rows[xp.flatnonzero(is_kept)], part, count)
    return cells
