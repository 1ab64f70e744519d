"""Numba twins of `kernels/cells.cu`, which explains each step."""

import math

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
from .compiler import inline, kernel

_FIRST, _SECOND, _NEXT_FIRST, _NEXT_SECOND, _MEAN = range(5)  # the vectors of a frame


@inline
def _clear(frame: ndarray, first: int) -> None:
    for slot in range(first, 5):
        for axis in range(frame.shape[1]):
            frame[slot, axis] = 0


@inline
def _use_axes(frame: ndarray) -> None:
    for side in range(2):
        whole = along = 0.0
        for axis in range(frame.shape[1]):
            whole += frame[_NEXT_FIRST + side, axis] ** 2
            along += side * frame[_NEXT_SECOND, axis] * frame[_FIRST, axis]
        rest = whole - along * along
        scale = 1 / math.sqrt(rest) if rest > 1e-12 * whole else 0.0
        for axis in range(frame.shape[1]):
            frame[side, axis] = scale * (frame[_NEXT_FIRST + side, axis] - along * frame[_FIRST, axis])


@inline
def _project(points: ndarray, own: int, other: int, frame: ndarray) -> tuple[float, float]:
    x = y = 0.0
    for axis in range(frame.shape[1]):
        offset = points[other, axis] - points[own, axis]
        x, y = x + offset * frame[_FIRST, axis], y + offset * frame[_SECOND, axis]
    return x, y


@inline
def _start_plane(
    points: ndarray, rank: int, own: int, lists: Csr, row: int, reach: float, frame: ndarray
) -> None:
    _clear(frame, _FIRST)
    for side in range(rank):
        best, chosen = -1.0, own
        for at in range(lists.indptr[row], lists.indptr[row + 1]):
            square = lists.data[at]
            if 0 < square <= reach:
                x = _project(points, own, lists.indices[at], frame)[0] if side else 0.0
                score = (square - x * x) / (square + LOW * reach) ** 2
                if score > best:
                    best, chosen = score, lists.indices[at]
        for axis in range(frame.shape[1]):
            frame[_NEXT_FIRST + side, axis] = points[chosen, axis] - points[own, axis]
        _use_axes(frame)


@inline
def _improve_plane(
    points: ndarray, own: int, lists: Csr, row: int, reach: float, frame: ndarray
) -> tuple[float, float]:
    """Returns the breadth and tilt from before the step."""
    total = sum_x = sum_y = xx = xy = yy = 0.0
    _clear(frame, _NEXT_FIRST)
    for at in range(lists.indptr[row], lists.indptr[row + 1]):
        square = 1.0 * lists.data[at]
        if 0 < square <= reach:
            other, inverse, taper = lists.indices[at], 1 / math.sqrt(square), 1 - square / reach
            x, y = _project(points, own, other, frame)
            x, y = x * inverse, y * inverse
            weight = (taper * taper + 1e-3) * square
            weight /= (square + LOW * reach) * (1 + ROBUSTNESS * (1 - x * x - y * y))
            total, sum_x, sum_y = total + weight, sum_x + weight * x, sum_y + weight * y
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            for axis in range(frame.shape[1]):
                term = weight * inverse * (points[other, axis] - points[own, axis])
                frame[_NEXT_FIRST, axis] += x * term
                frame[_NEXT_SECOND, axis] += y * term
                frame[_MEAN, axis] += term
    if total == 0:
        return 0.0, 0.0
    for axis in range(frame.shape[1]):
        frame[_NEXT_FIRST, axis] -= CENTRING * sum_x / total * frame[_MEAN, axis]
        frame[_NEXT_SECOND, axis] -= CENTRING * sum_y / total * frame[_MEAN, axis]
    _use_axes(frame)
    return 4 * (xx * yy - xy * xy) / (xx + yy) ** 2, 1 - (xx + yy) / total


@kernel(grain=256)
def chart_neighbors(
    start: int,
    stop: int,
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
    frame = frames[start]
    for row in range(start * span, min(stop * span, lists.n_rows)):
        own, reach = rows[row], 1.0 * reaches[rows[row]]
        _start_plane(points, rank, own, lists, row, reach, frame)
        for _ in range(PLANE_STEPS):
            breadths[row], tilts[row] = _improve_plane(points, own, lists, row, reach, frame)
        steep = min(STEEP_MOST, STEEP_LEAST + STEEP_SLOPE * tilts[row])
        for at in range(lists.indptr[row], lists.indptr[row + 1]):
            x, y = _project(points, own, lists.indices[at], frame)
            square, flat = lists.data[at], x * x + y * y
            height = square - flat
            is_off = flat <= 0 or square <= 0 or (height > steep * square and height > LOW * reach)
            scale = 0.0 if is_off else math.sqrt((square + BENDING * height) / flat)
            chart[at, 0], chart[at, 1] = scale * x, scale * y


@inline
def _clip_bisector(chart: ndarray, at: int, begin: int, end: int) -> tuple[float, float, int, int]:
    """The ends of the side, and the entries that set them."""
    x, y, low, high, low_entry, high_entry = chart[at, 0], chart[at, 1], -FAR, FAR, at, at
    for other in range(begin, end):
        u, v = chart[other, 0], chart[other, 1]
        cross, room = x * v - y * u, (u * (u - x) + v * (v - y)) / 2
        if cross == 0 and room < 0:
            return 0.0, 0.0, at, at
        # Without branches, which would be mispredicted half of the time.
        bound = room / cross
        is_high, is_low = (cross > 0) & (bound < high), (cross < 0) & (bound > low)
        high, high_entry = bound if is_high else high, other if is_high else high_entry
        low, low_entry = bound if is_low else low, other if is_low else low_entry
        if high <= low:
            break
    return low, high, low_entry, high_entry


@kernel(grain=256)
def clip_cells(
    start: int,
    stop: int,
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
    for row in range(start, stop):
        begin, end, own_reach = lists.indptr[row], lists.indptr[row + 1], reaches[rows[row]]
        state, sides = CLOSED, 0
        for at in range(begin, end):
            weights[at] = moments[at] = 0
            square = chart[at, 0] ** 2 + chart[at, 1] ** 2
            if square == 0:
                continue
            low, high, low_entry, high_entry = _clip_bisector(chart, at, begin, end)
            if high <= low:
                continue
            sides += 1
            if rank == 1:
                weight = 1 / math.sqrt(square)
            else:
                weight, reach = 0.0, max(own_reach, reaches[lists.indices[at]])
                for length, entry in ((high, high_entry), (-low, low_entry)):
                    distance = square * (0.25 + length * length)
                    if distance > CORNER_LIMIT * max(reach, reaches[lists.indices[entry]]):
                        state = OPEN
                    else:
                        weight, state = (
                            weight + length,
                            max(state, UNSURE if 4 * distance > own_reach else CLOSED),
                        )
                weight = min(max(weight, 0.0), MOST_WEIGHT)
            weights[at], moments[at] = weight, weight * square
        states[row] = state if sides > rank else OPEN
        if states[row] != CLOSED and not keeps_all:
            for at in range(begin, end):
                weights[at] = 0
