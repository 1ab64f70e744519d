"""What the readers take and give."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class ReadOptions:
    columns: list[str] | None = None
    standardize: bool | None = None
    skip_missing: bool = False
    key: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Table:
    """Columns that may or may not be coordinates. Those of a text file are the text as it was written."""

    columns: pa.Table
    has_header: bool = True
    is_cloud: bool = False  # the format promises x, y and z
    faces: np.ndarray | None = None
    decimal_mark: str = "."
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Array:
    """A dense or sparse matrix of coordinates, and the ids and labels stored beside it."""

    matrix: Any
    labels: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def position_names(count: int) -> list[str]:
    return [f"column_{number}" for number in range(1, count + 1)]


def display_names(columns: pa.Table) -> list[str]:
    fallbacks = position_names(columns.num_columns)
    return [name.strip() or fallback for name, fallback in zip(columns.column_names, fallbacks, strict=True)]


def to_arrow(values: np.ndarray) -> pa.Array:
    """Like pa.array, which would spend longer importing pandas than a small job takes."""
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """Numbers or truth values, with NaN for nulls. It too avoids pandas where it can."""
    if column.null_count or not len(column):
        return column.to_numpy()
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)])
