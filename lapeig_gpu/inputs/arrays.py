"""The arrays, tables and tensors of other libraries, as NumPy or CuPy arrays."""

import sys
from typing import Any

import numpy as np
import scipy.sparse

from ..backends import Backend, NumpyBackend, cuda_index_of, select_backend
from ..backends.records import Csr
from ..backends.sparse_rows import SparseRows
from ..errors import INPUT, Message, PythonOnly

MAX_POINTS = 2**31 - 1
_LIBRARIES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "cudf": "cudf", "anndata": "anndata"}


def library_of(data: Any) -> str | None:
    """The library that defines its class or a base class, if it needs special care. Imports nothing."""
    packages = (each.__module__.partition(".")[0] for each in type(data).__mro__)
    return next((_LIBRARIES[package] for package in packages if package in _LIBRARIES), None)


def is_sparse(data: Any) -> bool:
    return scipy.sparse.issparse(data) or type(data).__module__.startswith("cupyx.")


def home_of(data: Any) -> Backend:
    """The backend of the device that holds `data`."""
    if library_of(data) == "jax" and isinstance(data, sys.modules["jax"].core.Tracer):
        raise TypeError(
            "lapeig_gpu needs an array's values, which JAX hides inside jit, grad and vmap. Call it outside "
            "them, or work with jax.experimental.sparse.BCOO.from_scipy_sparse(graph.affinity_matrix())."
        )
    index = cuda_index_of(data)
    return NumpyBackend() if index is None and library_of(data) != "cudf" else select_backend("cuda", index)


def precision_of(data: Any) -> type:
    """Half precision needs no more than float32, and most cards run float64 thirty times slower."""
    return np.float32 if data.dtype.name in ("float32", "float16", "bfloat16") else np.float64


def move(data: Any, source: Backend, target: Backend) -> Any:
    """An array or sparse matrix, on the target's device."""
    if source.name == target.name:
        return data
    if isinstance(data, SparseRows):
        indptr, indices, entries = (move(part, source, target) for part in data.matrix[:3])
        return SparseRows(target, Csr(indptr, indices, entries, *data.shape))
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
        return target.to_device(on_host)


def to_numeric(data: Any, home: Backend, name: str = "X") -> Any:
    """A real array or sparse matrix, where `data` already is. It may share its memory."""
    library = library_of(data)
    # NumPy would take an AnnData object for a sequence, and slice it cell by cell.
    if library == "anndata" and hasattr(data, "obsm"):
        raise ValueError(
            f"{name} is an AnnData object, not an array. Pass the matrix that you mean, "
            'such as adata.obsm["X_pca"] or adata.X.'
        )
    if library == "torch":
        data = data.detach()  # PyTorch exports no tensor that tracks gradients
    if "bfloat16" in str(getattr(data, "dtype", "")):  # which NumPy lacks
        with home.current():
            data = data.float() if library == "torch" else data.astype(np.float32)
    if is_sparse(data):
        array = data
    elif library == "cudf":
        array = _frame_array(data, name)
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


def _frame_array(frame: Any, name: str) -> Any:
    try:
        return frame.to_cupy()
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"{name} holds nulls, text or dates ({error}). Drop, impute or encode them."
        ) from error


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
