"""NumPy, Parquet, LAS and h5ad files."""

import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CommandError
from .model import Array, ReadOptions, Table, to_arrow
from .names import abridged

_PICKLE_START = b"\x80"


def _import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise CommandError(
            f'This format needs {module}. In the lapeig_gpu folder, run: pip install ".[{extra}]"'
        ) from None


def _choose_key(wanted: str | None, likely: list[str], keys: list[str]) -> str:
    if wanted is None and len(likely) == 1:
        return likely[0]
    if wanted not in keys:
        problem = (
            "Which array holds the points is unclear" if wanted is None else f"There is no array {wanted!r}"
        )
        raise CommandError(f"{problem}. Give --key one of: {abridged(keys, 30)}.")
    return wanted


def _from_numpy(array: np.ndarray, beside: dict[str, np.ndarray], notes: list[str]) -> Table | Array:
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise CommandError(f"The array has shape {array.shape}. Reshape it to have one row for each point.")
    labels = {name: each for name, each in beside.items() if each.shape == (len(array),)}
    if array.dtype.names:
        fields = {name: array[name] for name in array.dtype.names} | labels
        return Table(pa.table({name: to_arrow(each) for name, each in fields.items()}), notes=notes)
    if array.dtype.kind not in "biuf":
        raise CommandError(f"The array holds {array.dtype} values. Save the coordinates as real numbers.")
    return Array(array[:, None] if array.ndim == 1 else array, labels, notes)


def read_numpy(path: Path, options: ReadOptions) -> Table | Array:
    with path.open("rb") as file:
        start = file.read(len(np.lib.format.MAGIC_PREFIX))
        file.seek(0)
        # NumPy takes whatever it does not recognise for a pickle.
        if not start.startswith((np.lib.format.MAGIC_PREFIX, b"PK", _PICKLE_START)):
            raise ValueError("it does not start as NumPy's files do")
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return _from_numpy(loaded, {}, [])
            arrays = dict(loaded)
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise CommandError(
                f"{path} holds pickled Python objects, which can run code when they are loaded. "
                "Save plain arrays instead, such as array.astype(float) or labels.astype(str)."
            ) from None
    if not arrays:
        raise zipfile.BadZipFile("it holds no arrays")
    if {"format", "shape", "data"} <= arrays.keys():
        import scipy.sparse

        matrix = scipy.sparse.load_npz(path).tocsr()
        matrix.check_format()
        return Array(matrix)
    likely = [name for name, array in arrays.items() if array.ndim == 2 or array.dtype.names]
    key = _choose_key(options.key, likely or list(arrays), list(arrays))
    return _from_numpy(arrays.pop(key), arrays, [f"array {key}"])


def _holds_vectors(column: pa.ChunkedArray) -> bool:
    is_list = isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and pa.types.is_floating(column.type.value_type)


def read_parquet(path: Path, _: ReadOptions) -> Table:
    """A column of vectors becomes the columns NAME_1, NAME_2 and so on."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        stored = file.read()
    names, columns = [], []
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        if not _holds_vectors(column):
            names.append(name)
            columns.append(column)
            continue
        lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
        if len(lengths) > 1:
            raise CommandError(
                f"The vectors in column {name!r} differ in length. Pad them, or delete the column."
            )
        for place in range(sum(lengths)):
            names.append(f"{name}_{place + 1}")
            columns.append(pc.list_element(column, place))
    return Table(pa.table(columns, names=names))


def read_las(path: Path, _: ReadOptions) -> Table:
    with _import_extra("laspy", "las").open(path) as file:
        promised, scan = file.header.point_count, file.read()
    if len(scan.points) != promised:
        raise ValueError(f"it has {len(scan.points):,} of its {promised:,} points")
    # X, Y and Z are the stored integers; x, y and z have the scale and offset applied.
    names = [
        "x",
        "y",
        "z",
        *(name for name in scan.point_format.dimension_names if name not in ("X", "Y", "Z")),
    ]
    fields = {name: np.asarray(scan[name]) for name in names}
    return Table(pa.table({k: to_arrow(v) for k, v in fields.items() if v.ndim == 1}), is_cloud=True)


def read_h5ad(path: Path, options: ReadOptions) -> Array:
    """Reads only the chosen matrix and the cells' annotations, since the rest can be far larger."""
    read = _import_extra("anndata.io", "h5ad").read_elem
    with _import_extra("h5py", "h5ad").File(path, "r") as file:
        places = {name: f"{group}/{name}" for group in ("obsm", "obsp") for name in file.get(group, ())}
        places |= {"X": "X"} if "X" in file else {}
        key = _choose_key(options.key, [name for name in ("X_pca", "X") if name in places][:1], list(places))
        matrix, cells = read(file[places[key]]), read(file["obs"])
    labels = {name: pa.array(cells[name]) for name in cells.columns}
    labels = {cells.index.name or "obs_names": pa.array(cells.index)} | labels
    return Array(matrix if hasattr(matrix, "tocsr") else np.asarray(matrix), labels, [f"array {key}"])
