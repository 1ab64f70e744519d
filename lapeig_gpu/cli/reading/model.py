"""What the readers take and give."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

_COMPONENTS = {
    ("colors", 3): ["red", "green", "blue"],
    ("colors", 4): ["red", "green", "blue", "alpha"],
    ("normals", 3): ["nx", "ny", "nz"],
}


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
    transpose: bool | None = None


@dataclass(frozen=True)
class Table:
    """Columns that may or may not be coordinates. From a text file, the others are text as written."""

    columns: pa.Table
    has_header: bool = True
    is_cloud: bool = False  # the format promises x, y and z
    index_names: Collection[str] = ()  # columns that the format marks as the names of the rows
    positions: np.ndarray | None = None  # x, y and z, where the reader has them as a matrix already
    faces: np.ndarray | None = None
    decimal_mark: str = "."
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Array:
    """A dense or sparse matrix of coordinates, and the ids and labels stored beside it."""

    matrix: Any
    labels: dict[str, Any] = field(default_factory=dict)
    column_prefix: str = "column"
    key: str | None = None  # its name in the file


def position_names(count: int, prefix: str = "column") -> list[str]:
    return [f"{prefix}_{number}" for number in range(1, count + 1)]


def display_names(columns: pa.Table) -> list[str]:
    fallbacks = position_names(columns.num_columns)
    return [name.strip() or fallback for name, fallback in zip(columns.column_names, fallbacks, strict=True)]


def to_arrow(values: np.ndarray) -> pa.Array:
    """Like pa.array, which would spend longer importing pandas than a small job takes."""
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def table_of(columns: dict[str, Any]) -> pa.Table:
    return pa.table({k: to_arrow(v) if isinstance(v, np.ndarray) else v for k, v in columns.items()})


def cloud_of(axes: Any, attributes: dict[str, np.ndarray], faces: np.ndarray | None = None) -> Table:
    """`axes` is x, y and z. An attribute with several values for each point gives a column for each."""
    positions = np.ascontiguousarray(axes)
    fields = dict(zip("xyz", positions, strict=False))
    for name, values in attributes.items():
        parts = values.reshape(len(values), np.prod(values.shape[1:], dtype=int)).T
        names = _COMPONENTS.get((name.lower(), len(parts))) or position_names(len(parts), name)
        fields = fields | dict(zip(names if len(parts) != 1 else [name], parts, strict=True)) | fields
    return Table(table_of(fields), is_cloud=True, positions=positions.T, faces=faces)


def to_numpy(column: pa.ChunkedArray, out: np.ndarray | None = None) -> np.ndarray:
    """Numbers or truth values, with NaN for nulls. It too avoids pandas where it can."""
    if not len(column):
        return np.empty(0, bool if pa.types.is_boolean(column.type) else float)
    if column.null_count:
        return np.concatenate([column.to_numpy()], out=out)
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)], out=out)
