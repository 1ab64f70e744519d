"""Turns what the caller passes into arrays on a device, and never writes to it."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from .backends import Backend, NumpyBackend, cuda_index_of, select_backend
from .backends.records import Array
from .errors import INPUT, Message, Option, PythonOnly
from .neighbors.duplicates import row_dots

MAX_POINTS = 2**31 - 1
_SAFE_MAGNITUDES = 2.0**-20, 2.0**40  # whose squared differences stay well within float32


def is_sparse(data: Any) -> bool:
    return scipy.sparse.issparse(data) or type(data).__module__.startswith("cupyx.")


def home_of(data: Any) -> Backend:
    """The backend of the device that holds `data`."""
    index = cuda_index_of(data)
    return NumpyBackend() if index is None else select_backend("cuda", index)


def precision_of(data: Any) -> type:
    return np.float32 if data.dtype.name == "float32" else np.float64


def move(data: Any, source: Backend, target: Backend) -> Any:
    """An array or sparse matrix, on the target's device."""
    if source.name == target.name:
        return data
    if is_sparse(data):
        with source.current():
            data = data.tocsr()
            parts = data.data.astype(precision_of(data), copy=False), data.indices, data.indptr
        with target.current():
            return target.sparse.csr_matrix(
                tuple(move(part, source, target) for part in parts), shape=data.shape
            )
    on_host = source.to_host(data)
    with target.current():
        return target.xp.asarray(on_host)


def to_numeric(data: Any, home: Backend, name: str = "X") -> Any:
    """A real array or sparse matrix, where `data` already is. It may share its memory."""
    if hasattr(data, "detach"):  # PyTorch exports no tensor that tracks gradients
        data = data.detach()
        data = data.double() if "bfloat16" in str(data.dtype) else data  # which NumPy lacks
    if is_sparse(data):
        array = data
    elif cuda_index_of(data) is not None:
        with home.current():
            array = home.xp.from_dlpack(data)
    else:
        array = _host_array(data, name)
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported. Give the real and imaginary parts of {name} as columns."
        )
    return array


def _host_array(data: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"The rows of {name} differ in length. Give each the same number of values."
        ) from error
    if np.ma.is_masked(data):
        array = np.where(data.mask, np.nan, array)
    if array.dtype.kind in "biufc":
        return array
    if array.dtype.kind != "O":
        raise ValueError(f"{name} holds {array.dtype} values, not numbers. Drop or encode text and dates.")
    faults: tuple[type[Exception], ...] = (ValueError,)  # scikit-learn wants a TypeError for stray objects
    if hasattr(data, "isna"):
        array, faults = np.where(data.isna(), np.nan, array), (ValueError, TypeError)
    try:
        return array.astype(np.float64)
    except faults as error:
        raise ValueError(f"{name} holds text or dates ({error}). Drop or encode those columns.") from error


def check_shape(shape: tuple[int, ...], least_rows: int) -> None:
    if len(shape) != 2:
        raise ValueError(
            Message(
                INPUT,
                f" must be 2D, with a row for each point, but its shape is {shape}.",
                PythonOnly(
                    " Reshape your data with X.reshape(-1, 1) for one feature, "
                    "or X.reshape(1, -1) for one point."
                ),
            )
        )
    for size, least, unit in ((shape[0], least_rows, "sample"), (shape[1], 1, "feature")):
        if size < least:
            raise ValueError(
                Message(
                    INPUT, f" has {size} {unit}(s) (shape={shape}) while a minimum of {least} is required."
                )
            )
    if shape[0] > MAX_POINTS:
        raise ValueError(
            Message(INPUT, f" has {shape[0]:,} rows, and the limit is {MAX_POINTS:,}. Fit a sample of them.")
        )


def read_points(backend: Backend, data: Any, metric: str, dtype: Any = None) -> tuple[Array, float]:
    """Finite, contiguous points from data on the backend's device, and their largest magnitude."""
    xp = backend.xp
    dtype = dtype or precision_of(data)
    if is_sparse(data):
        backend.require(
            24 * math.prod(data.shape),
            "The sparse points as a dense array (reduce them first, as TruncatedSVD does)",
        )
        data = data.toarray()
    with np.errstate(over="ignore"):
        points = xp.ascontiguousarray(data, dtype)
    magnitude = float(xp.maximum(points.max(), -points.min()))
    if not math.isfinite(magnitude):
        row, column = divmod(int(xp.argmin(xp.isfinite(points))), points.shape[1])
        fault = "NaN" if math.isnan(points[row, column]) else "infinity"
        raise ValueError(
            Message(
                INPUT, f" contains {fault}, first at row {row}, column {column}. Drop or impute those rows."
            )
        )
    return (_unit_rows(backend, points), 1.0) if metric == "cosine" else (points, magnitude)


def _unit_rows(backend: Backend, points: Array) -> Array:
    xp = backend.xp
    peaks = abs(points).max(axis=1, keepdims=True)
    if not peaks.all():
        raise ValueError(
            Message(
                f"Row {int(peaks.argmin())} of ",
                INPUT,
                " is all zeros, so it has no direction for ",
                Option("metric", "cosine"),
                ". Drop such rows, or use ",
                Option("metric", "euclidean"),
                ".",
            )
        )
    rows = points / peaks
    rows /= xp.sqrt(row_dots(backend, rows, rows)).astype(points.dtype)[:, None]
    return rows


def working_unit(magnitude: float) -> float:
    """A power of two to divide extreme coordinates by. That is exact, so it changes no edge."""
    least, most = _SAFE_MAGNITUDES
    return 1.0 if least <= magnitude <= most or not magnitude else 2.0 ** (math.frexp(magnitude)[1] - 1)
