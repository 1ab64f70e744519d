"""Arrow's tables and NumPy's arrays. Arrow's own conversions import pandas, which outlasts a small job."""

from typing import Any

import numpy as np
import pyarrow as pa


def position_names(count: int, prefix: str = "column") -> list[str]:
    return [f"{prefix}_{number}" for number in range(1, count + 1)]


def display_names(columns: pa.Table) -> list[str]:
    return [name.strip() or f"column_{number}" for number, name in enumerate(columns.column_names, 1)]


def to_arrow(values: np.ndarray) -> pa.Array:
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def table_of(columns: dict[str, Any]) -> pa.Table:
    return pa.table({k: to_arrow(v) if isinstance(v, np.ndarray) else v for k, v in columns.items()})


def to_numpy(column: pa.ChunkedArray, out: np.ndarray | None = None) -> np.ndarray:
    """Numbers or truth values, with NaN for nulls."""
    if not len(column):
        return np.empty(0, bool if pa.types.is_boolean(column.type) else float)
    if column.null_count:
        return np.concatenate([column.to_numpy()], out=out)
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)], out=out)
