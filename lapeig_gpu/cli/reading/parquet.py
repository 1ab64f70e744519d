"""Parquet files, and folders of them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CommandError
from .columns import unlabelled_numbers
from .dataset import Dataset, from_matrix, from_table
from .numbers import holds_numbers
from .sources import ReadOptions, arrow_reader, is_gzipped, open_bytes
from .tables import position_names, to_arrow, to_numpy

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_parquet(path: Path, options: ReadOptions) -> Dataset:
    from pyarrow.parquet import ParquetFile

    if path.is_dir():
        return from_arrow(open_folder(path).to_table(), options)
    with (
        open_bytes(path) as stream,
        ParquetFile(arrow_reader(stream.read()) if is_gzipped(path) else path) as file,
    ):
        return from_arrow(file.read(), options)


def open_folder(folder: Path) -> Any:
    """As a pyarrow dataset."""
    from pyarrow import dataset

    def in_counting_order(name: str) -> list[str]:
        """part.2 comes before part.10."""
        return [part.zfill(20) for part in re.split(r"(\d+)", name)]

    files = dataset.dataset(str(folder), exclude_invalid_files=False, schema=pa.schema([])).files
    if not (files := [name for name in files if name.lower().endswith((".parquet", ".parq", ".pq"))]):
        raise CommandError(f"{folder} is a folder without Parquet files. Name a file in it.")
    # As categories, the keys in names such as year=2024 are labels.
    keys = dataset.HivePartitioning.discover(infer_dictionary=True)
    files.sort(key=in_counting_order)
    parts = dataset.dataset(files, partitioning=keys, partition_base_dir=str(folder))
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    return parts.replace_schema(pa.unify_schemas(schemas, promote_options="permissive"))


def _as_matrix(name: str, column: pa.ChunkedArray, options: ReadOptions) -> np.ndarray | None:
    """A row for each vector or tensor, with NaN for those that are missing. None for any other column."""
    if isinstance(column.type, pa.FixedShapeTensorType):
        column = column.cast(column.type.storage_type)
    if not isinstance(column.type, _LISTS):
        return None
    entries, is_even = column, True
    while isinstance(entries.type, _LISTS):
        is_even &= len(pc.list_value_length(entries).drop_null().unique()) == 1
        entries = pc.list_flatten(entries)
    if not is_even and pa.types.is_floating(entries.type) and len(entries) and not options.columns:
        raise CommandError(
            f"The vectors in column {name!r} differ in length. Pad them, or name others with --columns."
        )
    if not (is_even and holds_numbers(entries.type) and len(entries)):
        return None
    rows = to_numpy(entries).reshape(len(column) - column.null_count, -1)
    if not column.null_count:
        return rows
    matrix = np.full((len(column), rows.shape[1]), np.nan, np.result_type(rows, np.float32))
    matrix[to_numpy(column.is_valid())] = rows
    return matrix


def from_arrow(stored: pa.Table, options: ReadOptions) -> Dataset:
    """A column of vectors becomes the columns NAME_1, NAME_2 and so on."""
    columns = dict(zip(stored.column_names, stored.columns, strict=True))
    matrices = {n: m for n, column in columns.items() if (m := _as_matrix(n, column, options)) is not None}
    if len(matrices) == 1 and not options.columns and not unlabelled_numbers(stored, options):
        ((name, matrix),) = matrices.items()  # no need to take it apart
        return from_matrix(matrix, {n: columns[n] for n in columns if n != name}, options, prefix=name)
    names: list[str] = []
    parts: list[pa.Array] = []
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        names += position_names(matrices[name].shape[1], name) if name in matrices else [name]
        parts += map(to_arrow, matrices[name].T) if name in matrices else [column]
    return from_table(pa.table(parts, names=names, metadata=stored.schema.metadata), options)
