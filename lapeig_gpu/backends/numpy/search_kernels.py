"""NumPy twins of the searches' kernels. Each does all its work items at once."""

import numpy as np
from numpy import ndarray

from ..records import GAUSSIAN, INDICATOR, TILE, Csr, Weighting

_CHUNK = 1 << 18  # entries of a temporary array
_NARROW = 8  # columns, up to which NumPy is faster column by column
_BLOCK = TILE * TILE


def _per_entry(indptr: ndarray, values: ndarray) -> ndarray:
    return np.repeat(values, np.diff(indptr), axis=0)


def _count_rows(indptr: ndarray, flags: ndarray) -> ndarray:
    counts, filled = np.zeros(len(indptr) - 1, np.int32), indptr[1:] > indptr[:-1]
    counts[filled] = np.add.reduceat(flags, indptr[:-1][filled], dtype=np.int32)
    return counts


def row_dots(points: ndarray, others: ndarray, stride: int, dim: int, dots: ndarray) -> None:
    step = max(1, _CHUNK // 4 // dim)
    for first in range(0, len(points), step):
        rows = slice(first, first + step)
        left, right = points[rows], others[rows] if stride else others[None]
        if dim > _NARROW:
            np.multiply(left, right, dtype=np.float64).sum(axis=1, out=dots[rows])
        else:
            dots[rows] = sum(
                np.multiply(left[:, axis], right[:, axis], dtype=np.float64) for axis in range(dim)
            )


def mark_locations(
    points: ndarray, dim: int, keys: ndarray, order: ndarray, rows: ndarray, marks: ndarray
) -> None:
    sorted_keys = keys.take(order)
    rows[:], marks[:] = order, 1
    tied = np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1]) + 1
    step = max(1, _CHUNK // dim)
    for first in range(0, len(tied), step):
        places = tied[first : first + step]
        differs = points.take(order[places], axis=0) != points.take(order[places - 1], axis=0)
        marks[places] = 2 * differs.any(axis=1) if differs.any() else 0


def merge_boxes(
    lows: ndarray, highs: ndarray, children: int, dim: int, merged_lows: ndarray, merged_highs: ndarray
) -> None:
    whole = children // TILE
    for operation, bounds, merged in ((np.minimum, lows, merged_lows), (np.maximum, highs, merged_highs)):
        operation.reduce(bounds[: whole * TILE].reshape(whole, TILE, dim), axis=1, out=merged[:whole])
        if children % TILE:
            merged[whole] = operation.reduce(bounds[whole * TILE :])


def _points_at(blocks: ndarray, skipped: int, places: ndarray) -> ndarray:
    block, offset = np.divmod(places + skipped, _BLOCK)
    return blocks[block] * _BLOCK + offset


def center_rows(
    points: ndarray,
    radii: ndarray | None,
    blocks: ndarray | None,
    skipped: int,
    dim: int,
    center: ndarray,
    scale: float,
    largest_radius: float,
    relative: float,
    underflow: float,
    rows: ndarray,
    limits: ndarray,
) -> None:
    taken = np.arange(len(rows)) if blocks is None else _points_at(blocks, skipped, np.arange(len(rows)))
    offsets = points.take(taken, axis=0)
    offsets -= center
    np.multiply(offsets, scale, out=rows)
    if radii is not None:
        with np.errstate(over="ignore"):
            scaled = np.minimum(radii[taken].astype(np.float64) * scale * scale, largest_radius)
        span = 2 * np.sqrt(np.einsum("ij,ij->i", rows, rows)) + np.sqrt(scaled)
        limits[:] = scaled + relative * span * span + 2 * underflow * (span + underflow)


def renumber_keys(blocks: ndarray, skipped: int, keys: ndarray) -> None:
    places = keys & 0xFFFFFFFF
    keys += _points_at(blocks, skipped, places) - places


def _is_edge(candidates: Csr, radii: ndarray, column_radii: ndarray | None) -> ndarray:
    is_edge = candidates.data <= _per_entry(candidates.indptr, radii)
    if column_radii is not None:
        is_edge |= candidates.data <= column_radii.take(candidates.indices)
    return is_edge


def count_edges(
    queries: ndarray,
    points: ndarray,
    dim: int,
    radii: ndarray,
    column_radii: ndarray | None,
    candidates: Csr,
    counts: ndarray,
) -> None:
    # Terms are added axis by axis, since ndarray.sum adds in pairs, which rounds otherwise.
    distances = candidates.data
    distances[:] = 0
    if dim <= _NARROW and len(points) <= len(distances):
        columns = candidates.indices.astype(np.intp)
        for own, others in zip(queries.T, np.ascontiguousarray(points.T), strict=True):
            gaps = _per_entry(candidates.indptr, own) - others.take(columns)
            distances += gaps * gaps
    else:
        rows, step = _per_entry(candidates.indptr, np.arange(len(queries))), max(512, _CHUNK // 4 // dim)
        for chunk in (slice(first, first + step) for first in range(0, len(rows), step)):
            gaps = queries.take(rows[chunk], axis=0) - points.take(candidates.indices[chunk], axis=0)
            sums = distances[chunk]
            for squares in np.square(gaps, out=gaps).T:
                sums += squares
    counts[:] = _count_rows(candidates.indptr, _is_edge(candidates, radii, column_radii))


def fill_edges(
    candidates: Csr, radii: ndarray, column_radii: ndarray | None, starts: ndarray, edges: Csr
) -> None:
    is_edge = _is_edge(candidates, radii, column_radii)
    kept = np.flatnonzero(is_edge)
    places: ndarray | slice = slice(None)
    if len(kept) < len(edges.data):
        offsets = np.concatenate([[0], np.cumsum(_count_rows(candidates.indptr, is_edge))])
        places = np.arange(len(kept)) + _per_entry(offsets, starts[: len(radii)] - offsets[:-1])
    edges.indices[places], edges.data[places] = candidates.indices.take(kept), candidates.data.take(kept)


def weigh_edges(
    edges: Csr, row_radii: ndarray, column_radii: ndarray, weighting: Weighting, weights: ndarray
) -> None:
    if weighting.kind == INDICATOR:
        weights[:] = 1
        return
    radii = np.maximum(_per_entry(edges.indptr, row_radii), column_radii[edges.indices])
    np.divide(edges.data, radii, out=weights, dtype=np.float64)
    if weighting.kind == GAUSSIAN:
        np.exp(-weights, out=weights)
        return
    t, support = np.sqrt(weights), weighting.table[-1]
    position = np.minimum(t / support, 1) * weighting.steps
    step = position.astype(np.int32)
    weights[:] = (weighting.table[step] + (position - step) * np.diff(weighting.table)[step]) * (t <= support)


def soften_edges(
    edges: Csr,
    row_nearest: ndarray,
    row_radii: ndarray,
    column_nearest: ndarray,
    column_radii: ndarray,
    sharpness: float,
    greater_share: float,
    least_width: float,
    weights: ndarray,
) -> None:
    lengths = np.sqrt(edges.data, dtype=np.float64)

    def one_way(nearest: ndarray, radii: ndarray, ends: ndarray) -> ndarray:
        starts, stops = np.sqrt(nearest, dtype=np.float64), np.sqrt(radii, dtype=np.float64)
        widths = np.maximum(stops - starts, least_width * stops)
        t = np.clip((lengths - starts[ends]) / widths[ends], 0, 1)
        return np.exp(-sharpness * t * t) * ((lengths > 0) & (edges.data <= radii[ends]))

    own = one_way(row_nearest, row_radii, _per_entry(edges.indptr, np.arange(edges.n_rows)))
    other = one_way(column_nearest, column_radii, edges.indices)
    weights[:] = (1 - greater_share) * np.minimum(own, other) + greater_share * np.maximum(own, other)


def _least_distances(edges: Csr, rank: int) -> ndarray:
    """Each row's `rank` least positive distances in order, and infinity where it has fewer."""
    lengths, least = np.diff(edges.indptr), np.empty((edges.n_rows, rank), edges.data.dtype)
    positive = np.where(edges.data > 0, edges.data, np.inf)
    step = max(1, _CHUNK // max(rank, lengths.max()))
    for first in range(0, edges.n_rows, step):
        last = min(first + step, edges.n_rows)
        padded = np.full((last - first, max(rank, lengths[first:last].max())), np.inf, least.dtype)
        filled = np.arange(padded.shape[1]) < lengths[first:last, None]
        padded[filled] = positive[edges.indptr[first] : edges.indptr[last]]
        padded.sort(axis=1)
        least[first:last] = padded[:, :rank]
    return least


def apply_rule(
    edges: Csr, radius: float, floor: int, ceiling: int, least_radius: float, radii: ndarray, counts: ndarray
) -> None:
    least = _least_distances(edges, max(floor, ceiling, 1))
    radii[:] = radius
    if ceiling:
        np.minimum(radii, least[:, ceiling - 1], out=radii)
    np.maximum(radii, least_radius, out=radii)
    if floor:
        np.maximum(radii, least[:, floor - 1], out=radii)
    counts[:] = _count_rows(edges.indptr, _is_edge(edges, radii, None))


def nearest_distances(edges: Csr, radii: ndarray, rank: int, nearest: ndarray) -> None:
    nearest[:] = _least_distances(edges, rank)


def mean_log_distances(
    nearest: ndarray, samples: int, largest: float, by_rank: ndarray, means: ndarray
) -> None:
    by_rank[:] = nearest.T
    np.log(np.minimum(np.sqrt(by_rank, dtype=np.float64), largest)).mean(axis=1, out=means)
