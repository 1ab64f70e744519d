"""Checks coordinates, and brings them into the form that the searches take."""

import math
from typing import Any

import numpy as np

from ..backends import Backend
from ..backends.records import Array, Csr, Summary
from ..errors import INPUT, Message, Option
from ..neighbors.rechecking import recheck
from .arrays import is_sparse, precision_of
from .places import find_first, place_of, row_at
from .wild_values import check_wild_values, largest_entry

_SAFE_MAGNITUDES = 2.0**-20, 2.0**40  # whose squared differences stay well within float32
_FARTHEST = 1e17  # in working units; a sum of such squares would overflow float32


def read_points(backend: Backend, data: Any, metric: str, drops_strays: bool = False) -> tuple[Array, float]:
    """Finite, contiguous points from data on the backend's device, and their largest magnitude.

    A caller that `drops_strays` takes no harm from a far row, unless it rounds the others away.
    """
    points, summary = _finite_points(backend, data, precision_of(data))
    if metric == "cosine":
        return _unit_rows(backend, points), 1.0
    magnitude = abs(largest_entry(summary))
    check_wild_values(backend, points, summary, working_unit(magnitude), drops_strays)
    return points, magnitude


def read_new_points(backend: Backend, data: Any, metric: str, dtype: Any, unit: float) -> Array:
    """Points to place among fitted ones, in the fit's precision and working unit."""
    points, summary = _finite_points(backend, data, dtype)
    if metric == "cosine":
        return _unit_rows(backend, points)
    if is_far_beyond(value := largest_entry(summary), unit):
        raise far_beyond(*place_of(backend, points == value), value)
    return points if unit == 1 else points / unit


def is_far_beyond(value: float, unit: float) -> bool:
    return abs(value) > _FARTHEST * unit


def far_beyond(row: int, column: int, value: float) -> ValueError:
    return ValueError(
        f"X has {value:g} at row {row}, column {column}, far beyond the fitted points. "
        "If it marks missing data, drop or impute those rows. Otherwise check the units."
    )


def not_finite(row: int | str, column: int, value: float) -> ValueError:
    fault, place = "NaN" if math.isnan(value) else "infinity", f"first at row {row}, column {column}"
    return ValueError(Message(INPUT, f" contains {fault}, {place}. Drop or impute those rows."))


def zero_row(row: int | str, option: str = "metric") -> ValueError:
    cause = f"Row {row} of ", INPUT, " is all zeros, so it has no direction for ", Option(option, "cosine")
    other = (", or use ", Option("metric", "euclidean")) if option == "metric" else ()
    return ValueError(Message(*cause, ". Drop such rows", *other, "."))


def working_unit(magnitude: float) -> float:
    """A power of two to divide extreme coordinates by. That is exact, so it changes no edge."""
    least, most = _SAFE_MAGNITUDES
    return 1.0 if least <= magnitude <= most or not magnitude else 2.0 ** (math.frexp(magnitude)[1] - 1)


def _finite_points(backend: Backend, data: Any, dtype: Any) -> tuple[Array, Summary]:
    xp = backend.xp
    if is_sparse(data):
        what = "The sparse points as a dense array"
        backend.require(24 * math.prod(data.shape), what)
        data = data.toarray()
    with np.errstate(over="ignore"):
        points = xp.ascontiguousarray(data, dtype)
    summary = backend.summarize_all(points)
    # The total of finite values can overflow too, so it only raises the suspicion.
    if not math.isfinite(summary.total) and backend.summarize_all(broken := ~xp.isfinite(points)).total:
        place = find_first(backend, broken)
        raise not_finite(place.row_name, place.column, float(row_at(backend, points, place)[place.column]))
    return points, summary


def _row_peaks(backend: Backend, points: Array) -> Array:
    """Each row's largest magnitude, by folding the columns in half, which compiles no CuPy reduction."""
    peaks = abs(points)
    while (width := peaks.shape[1]) > 1:
        half = (width + 1) // 2
        peaks = backend.xp.maximum(peaks[:, :half], peaks[:, -half:])
    return peaks


def direction_rounding(dtype: Any) -> float:
    """Scaling to length 1 rounds, so one direction may come out as two points with this squared distance."""
    return (64 * float(np.finfo(dtype).eps)) ** 2


def pairs_with_origin(backend: Backend, points: Any) -> Csr:
    """Measured as an edge is, a row's length has the same bits on every device, whether sparse or dense."""
    xp, n = backend.xp, len(points)
    return Csr(xp.arange(n + 1, dtype=np.int64), xp.zeros(n, np.int32), xp.empty(n, points.dtype), n, 1)


def _unit_rows(backend: Backend, points: Array) -> Array:
    peaks = _row_peaks(backend, points)
    if not backend.summarize_all(peaks).least:
        raise zero_row(find_first(backend, peaks == 0).row_name)
    rows = points / peaks  # so that no square overflows
    origin, radii = backend.xp.zeros_like(rows[:1]), backend.xp.zeros(len(rows), rows.dtype)
    norms = recheck(backend, rows, origin, pairs_with_origin(backend, rows), radii, None).pairs.data
    rows /= backend.xp.sqrt(norms)[:, None]
    return rows
