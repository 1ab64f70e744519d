"""Functions on the points: a value, or a row of values, for each of them."""

import math
from collections.abc import Callable
from typing import Any

from ..backends import Backend
from ..backends.records import Array
from .arrays import is_sparse, move, precision_of, to_numeric
from .origin import Origin


def read_values(backend: Backend, values: Any, n: int) -> tuple[Array, Callable[[Array], Any]]:
    """Finite (n, c) columns on the backend, and the way back to the caller's shape, kind and device."""
    origin = Origin.of(values)
    values = to_numeric(values, origin.backend, "values")
    if values.ndim not in (1, 2) or values.shape[0] != n or not (width := math.prod(values.shape[1:])):
        raise ValueError(f"values must have a row for each of the {n:,} points, not shape {values.shape}.")
    columns = move(values, origin.backend, backend)
    columns = columns.toarray() if is_sparse(columns) else columns
    columns = backend.xp.ascontiguousarray(columns, precision_of(columns)).reshape(n, width)
    if not math.isfinite(backend.summarize_all(columns).total):
        raise ValueError("values contains NaN or infinity. Impute them, or leave those points out.")
    trailing_shape = values.shape[1:]
    return columns, lambda result: origin.restore(result.reshape(len(result), *trailing_shape), backend)
