"""Each point's Voronoi cell on a curve or a surface, from neighbour lists that grow as far as they must.

A point's reach is the squared radius of the neighbours that fix its tangent plane.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..backends.cells import CLOSED, CORNER_LIMIT, OPEN
from ..backends.records import Array, Csr, blocks_of
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from ..radius.local import bounded_neighbours

NEIGHBOURS = 24  # close 19 cells in 20 among random points
_MOST_NEIGHBOURS = 768  # enough for scan lines that are about 100 spacings apart
_LEAST_BREADTH = 0.3
_FRAME_NUMBERS = 1 << 25  # of scratch


class Chart(NamedTuple):
    """See `kernels/cells.cu`."""

    rows: Array
    lists: Csr
    places: Array
    breadths: Array
    tilts: Array


class Cells(NamedTuple):
    """The problem L u = λ B u, in the search's units."""

    weights: Csr  # symmetric
    masses: Array
    shared_sides: Array  # that a cell's neighbours have too
    squared_edge: float  # the mean over the volume
    bent: float  # the share of the volume that unfolding added
    one_sided: float  # the share of the volume at sides that only one of two cells has
    open_share: float  # of the cells


def chart_of(search: Search, dim: int, rows: Array, lists: Csr, reaches: Array) -> Chart:
    backend, xp, ambient = search.backend, search.backend.xp, search.points.shape[1]
    span = blocks_of(5 * ambient * len(rows), _FRAME_NUMBERS)
    frames = xp.empty((blocks_of(len(rows), span), 5, ambient))
    results = xp.empty((len(lists.data), 2)), xp.empty(len(rows)), xp.empty(len(rows))
    inputs = search.points, ambient, dim, rows, lists, reaches
    backend.launch("chart_neighbors", len(frames), span, *inputs, frames, *results)
    return Chart(rows, lists, *results)


def nearest_charts(search: Search, dim: int, rows: Array, count: int, reaches: Array) -> Iterator[Chart]:
    """Of each row's `count` nearest neighbours, a batch at a time. Sets the rows' reaches."""
    for batch in _batches(search.backend, rows, count):
        reaches[batch], lists = bounded_neighbours(search, search.points[batch], RadiusRule(0, count))
        yield chart_of(search, dim, batch, lists, reaches)


def _batches(backend: Backend, rows: Array, count: int) -> Iterator[Array]:
    step = 1 << max(0, (backend.batch_entries // count).bit_length() - 1)  # whole boxes of the k-d order
    return (rows[first : first + step] for first in range(0, len(rows), step))


class Tessellation:
    """Finds every plane, and the cells that are closed by the same neighbours. `cells` does the rest."""

    def __init__(self, search: Search, dim: int, count: int = NEIGHBOURS) -> None:
        xp, n = search.backend.xp, len(search.points)
        self.search, self.backend, self.dim = search, search.backend, dim
        self.count = count = min(count, max(6, n // 4), n - 1)
        self.reaches, self.tilts = xp.zeros(n, search.points.dtype), xp.empty(n)
        self.states = xp.empty(n, np.int32)
        self._sides: list[tuple[Array, ...]] = []

        rows = self._try_nearest(xp.arange(n, dtype=np.int32), count)
        first_reaches = self.reaches.copy()
        # Along a scan line, the nearest neighbours lie on that line alone and leave the plane open.
        while len(rows) and 2 * count <= min(_MOST_NEIGHBOURS, n // 2):
            rows = self._try_nearest(rows, count := 2 * count)
        self.reaches[rows] = first_reaches[rows]  # truly a thread, which must not reach for other parts
        self._longest = count

    def _try_nearest(self, rows: Array, count: int) -> Array:
        """Returns the rows that need more neighbours for a plane."""
        narrow = []
        for chart in nearest_charts(self.search, self.dim, rows, count, self.reaches):
            self.tilts[chart.rows], is_closed = chart.tilts, self._clip(chart, keeps_all=False) == CLOSED
            narrow.append(chart.rows[(chart.breadths < _LEAST_BREADTH) & ~is_closed])
        return self.backend.xp.concatenate(narrow) if self.dim == 2 else rows[:0]

    def _clip(self, chart: Chart, keeps_all: bool) -> Array:
        """Keeps the sides, and returns the cells' states."""
        backend, xp, lists = self.backend, self.backend.xp, chart.lists
        weights, moments = xp.empty((2, len(lists.data)))
        states = xp.empty(lists.n_rows, np.int32)
        inputs = self.dim, chart.rows, lists, self.reaches, chart.places, int(keeps_all)
        backend.launch("clip_cells", lists.n_rows, *inputs, weights, moments, states)
        sides, self.states[chart.rows] = xp.flatnonzero(weights > 0), states
        owners = chart.rows[csr.rows_of(backend, lists)[sides]]
        self._sides.append((owners, lists.indices[sides], weights[sides], moments[sides], lists.data[sides]))
        return states

    def cells(self) -> Cells:
        """Call it once."""
        backend, search = self.backend, self.search
        # These lists hold every point that could cut a corner within the limit. They are symmetric, so a
        # crowded point sees the sparse neighbours that see it.
        radii = self.reaches * (4 * CORNER_LIMIT)
        unsure = backend.xp.flatnonzero(self.states != CLOSED).astype(np.int32)
        for rows in _batches(backend, unsure, 3 * min(self._longest, 4 * self.count)):
            lists = search.joined(search.points[rows], radii[rows], radii)
            self._clip(chart_of(search, self.dim, rows, lists, self.reaches), keeps_all=True)
        return self._assemble()

    def _assemble(self) -> Cells:
        """Two cells each give half of their side's weight. A side's volume is that of the pyramid over it."""
        backend, xp, n = self.backend, self.backend.xp, len(self.reaches)
        owners, others, weights, moments, chords = (
            xp.concatenate(each) for each in zip(*self._sides, strict=True)
        )
        self._sides.clear()
        if not len(weights):
            nothing = csr.from_sorted_keys(backend, xp.empty(0, np.int64), weights, n, n)
            return Cells(nothing, xp.zeros(n), xp.zeros(n), 0, 1, 1, 1)

        # Each side enters at (i, j) and at (j, i). A run of equal keys is one entry of the matrix.
        keys = xp.concatenate([owners, others]).astype(np.int64) << 32 | xp.concatenate([others, owners])
        order = backend.stable_argsort(keys)
        keys, sides, edge = keys[order], (order % len(weights)).astype(np.int32), xp.ones(1, bool)
        runs = xp.flatnonzero(xp.concatenate([edge, keys[1:] != keys[:-1], edge])).astype(
            np.int64, copy=False
        )
        is_one_sided = runs[1:] - runs[:-1] == 1

        bent = 1 - backend.summarize(weights * chords).total / backend.summarize(moments).total

        # A sparse point may not tie itself to a far crowd that does not see it.
        reaches = xp.minimum(self.reaches[owners], self.reaches[others])
        is_far = chords > (4 * CORNER_LIMIT) * reaches
        is_kept = ~(is_one_sided & is_far[sides[runs[:-1]]])
        weights, moments = (csr.row_sums(backend, runs, each / 2, sides) for each in (weights, moments))
        matrix = csr.from_sorted_keys(backend, keys[runs[:-1]], weights, n, n)
        moments *= is_kept
        total, fourth, one_sided, n_open = (
            backend.summarize(each).total
            for each in (moments, moments * moments / weights, moments * is_one_sided, self.states == OPEN)
        )
        masses, total = csr.row_sums(backend, matrix.indptr, moments) / (2 * self.dim), total or 1
        shared = csr.row_sums(backend, matrix.indptr, 1.0 - is_one_sided)
        return Cells(
            csr.select(backend, matrix, is_kept),
            masses,
            shared,
            fourth / total,
            bent,
            one_sided / total,
            n_open / n,
        )
