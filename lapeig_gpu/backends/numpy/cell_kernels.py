"""NumPy twins of `kernels/cells.cu`, which explains each step."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ..cells import (
    BENDING,
    CENTRING,
    CLOSED,
    CORNER_LIMIT,
    FAR,
    LOW,
    MOST_WEIGHT,
    OPEN,
    PLANE_STEPS,
    ROBUSTNESS,
    STEEP_LEAST,
    STEEP_MOST,
    STEEP_SLOPE,
    UNSURE,
)
from ..records import Csr

_CHUNK = 1 << 17  # entries of a temporary array


def _padded_rows(lists: Csr, dim: int) -> Iterator[tuple[ndarray, ndarray, ndarray]]:
    """Rows of like length, their entries as [row][place], and which places are filled."""
    lengths = np.diff(lists.indptr)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        places = np.arange(lengths[order[0]])
        part, order = np.split(order, [max(1, _CHUNK // (dim * len(places)))])
        is_filled = places < lengths[part, None]
        yield part, lists.indptr[part, None] + places * is_filled, is_filled


def _orthonormal(axes: ndarray) -> ndarray:
    """Of [row][2][dim]."""
    result = np.zeros_like(axes)
    for side in range(2):
        whole, along = (
            np.einsum("ij,ij->i", axes[:, side], other) for other in (axes[:, side], result[:, 0])
        )
        rest = whole - along**2
        scale = 1 / np.sqrt(np.where(rest > 1e-12 * whole, rest, np.inf))
        result[:, side] = scale[:, None] * (axes[:, side] - along[:, None] * result[:, 0])
    return result


def _fit_planes(directions: ndarray, shares: ndarray, rank: int) -> tuple[ndarray, ndarray, ndarray]:
    """Axes, breadths and tilts. `shares` are squared distances over the reach, or 0."""
    is_near, count = (shares > 0) & (shares <= 1), len(shares)
    axes = picked = np.zeros((count, 2, directions.shape[2]))
    for side in range(rank):
        scores = (1 - np.einsum("ijk,ik->ij", directions, axes[:, 0]) ** 2) * shares / (shares + LOW) ** 2
        picked[:, side] = directions[np.arange(count), np.where(is_near, scores, -1).argmax(axis=1)]
        axes = _orthonormal(picked)
    tapers = ((1 - shares) ** 2 + 1e-3) * shares / (shares + LOW) * is_near
    for _ in range(PLANE_STEPS):
        places = axes @ directions.swapaxes(1, 2)
        weights = tapers / (1 + ROBUSTNESS * (1 - places[:, 0] ** 2 - places[:, 1] ** 2))
        weights = (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))[:, None]
        weighted = weights * places
        axes = _orthonormal(
            (weighted - CENTRING * weighted.sum(axis=2, keepdims=True) * weights) @ directions
        )
    (xx, xy), (_, yy) = (weighted @ places.swapaxes(1, 2)).transpose(1, 2, 0)
    return axes, 4 * (xx * yy - xy * xy) / np.maximum(xx + yy, 1e-100) ** 2, 1 - xx - yy


def chart_neighbors(
    span: int,
    points: ndarray,
    dim: int,
    rank: int,
    rows: ndarray,
    lists: Csr,
    reaches: ndarray,
    frames: ndarray,
    chart: ndarray,
    breadths: ndarray,
    tilts: ndarray,
) -> None:
    for part, entries, is_filled in _padded_rows(lists, dim):
        squares, reach = lists.data[entries].astype(np.float64) * is_filled, reaches[rows[part], None]
        offsets = points[lists.indices[entries]] - points[rows[part], None]
        directions = offsets / np.sqrt(np.where(squares > 0, squares, np.inf))[..., None]
        axes, breadths[part], tilts[part] = _fit_planes(directions, squares / reach, rank)
        places = directions @ axes.swapaxes(1, 2)
        flat = places[..., 0] ** 2 + places[..., 1] ** 2
        steep = np.minimum(STEEP_MOST, STEEP_LEAST + STEEP_SLOPE * tilts[part, None])
        is_off = (flat <= 0) | ((1 - flat > steep) & ((1 - flat) * squares > LOW * reach))
        places *= np.sqrt(squares * (1 + BENDING * (1 - flat)) / np.where(is_off, np.inf, flat))[..., None]
        chart[entries[is_filled]] = places[is_filled]


def _clip_bisectors(lists: Csr, row_of: ndarray, chart: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """The entries that have a side, its ends as [low, high][entry], and the entries that set those."""
    xs, ys = chart.T.copy()
    ends, setters = np.repeat([[-FAR], [FAR]], len(xs), axis=1), np.tile(np.arange(len(xs)), (2, 1))
    # Each round applies every row's next nearest neighbour, so most bisectors drop out in the first few.
    nearest, starts, stops = np.lexsort((lists.data, row_of)), lists.indptr[row_of], lists.indptr[row_of + 1]
    alive, place = np.flatnonzero((xs != 0) | (ys != 0)), 0
    while len(alive):
        other = nearest[starts[alive] + place]
        x, y, u, v = xs[alive], ys[alive], xs[other], ys[other]
        cross, room = x * v - y * u, (u * (u - x) + v * (v - y)) / 2
        bounds, low, high = room / np.where(cross == 0, 1, cross), ends[0][alive], ends[1][alive]
        for end, is_cut in enumerate(((cross < 0) & (bounds > low), (cross > 0) & (bounds < high))):
            cut = np.flatnonzero(is_cut)
            ends[end][alive[cut]], setters[end][alive[cut]] = bounds[cut], other[cut]
        ends[1][alive[(cross == 0) & (room < 0)]] = -FAR
        place += 1
        alive = alive[(ends[0][alive] < ends[1][alive]) & (starts[alive] + place < stops[alive])]
    sides = np.flatnonzero((ends[0] < ends[1]) & ((xs != 0) | (ys != 0)))
    return sides, ends[:, sides], setters[:, sides]


def clip_cells(
    rank: int,
    rows: ndarray,
    lists: Csr,
    reaches: ndarray,
    chart: ndarray,
    keeps_all: int,
    weights: ndarray,
    moments: ndarray,
    states: ndarray,
) -> None:
    row_of = np.repeat(np.arange(lists.n_rows), np.diff(lists.indptr))
    sides, ends, setters = _clip_bisectors(lists, row_of, chart)
    squares, row_of = (chart[sides] ** 2).sum(axis=1), row_of[sides]
    weights[:], moments[:], states[:] = 0, 0, CLOSED
    if rank == 1:
        found = 1 / np.sqrt(squares)
    else:
        own_reach, distances = reaches[rows[row_of]], squares * (0.25 + ends**2)
        reach = np.maximum(
            np.maximum(own_reach, reaches[lists.indices[sides]]), reaches[lists.indices[setters]]
        )
        ends[is_open := distances > CORNER_LIMIT * reach] = 0
        states[row_of[(4 * distances > own_reach).any(axis=0)]] = UNSURE
        states[row_of[is_open.any(axis=0)]] = OPEN
        found = np.clip(ends[1] - ends[0], 0, MOST_WEIGHT)
    states[np.bincount(row_of, minlength=lists.n_rows) <= rank] = OPEN
    weights[sides], moments[sides] = found * (keeps_all | (states[row_of] == CLOSED)), found * squares
