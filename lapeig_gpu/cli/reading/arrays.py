"""Files of named arrays: NumPy, MATLAB, Matrix Market and h5ad."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import CommandError
from .dataset import Dataset, from_matrix, from_table
from .names import abridged
from .sources import ReadOptions, import_extra, is_gzipped, open_bytes
from .tables import table_of


def _choose_key(wanted: str | None, likely: list[str], keys: list[str]) -> str:
    if not keys:
        raise CommandError("The file holds no array of numbers. Save the points in it as a plain matrix.")
    if wanted is None and len(likely) == 1:
        return likely[0]
    if wanted not in keys:
        problem = f"There is no array {wanted!r}" if wanted else "Which array holds the points is unclear"
        raise CommandError(
            f"{problem}. Give --key one of: {abridged(keys if wanted else likely or keys, 30)}."
        )
    return wanted


def from_array(array: Any, options: ReadOptions, beside: dict[str, Any]) -> Dataset:
    """`array` is dense or sparse. Those `beside` it that have an entry for each of its rows are labels."""
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise CommandError(f"The array has shape {array.shape}. Reshape it to have one row for each point.")
    array = array.T if options.transpose else array
    labels = {name: each for name, each in beside.items() if each.shape == array.shape[:1]}
    if array.dtype.names:
        return from_table(table_of({name: array[name] for name in array.dtype.names} | labels), options)
    if array.dtype.kind not in "biuf":
        raise CommandError(f"The array holds {array.dtype} values. Save the coordinates as real numbers.")
    if not isinstance(array, np.ndarray):
        array = array.tocsr()
        array.check_format()
    return from_matrix(array[:, None] if array.ndim == 1 else array, labels, options)


def _from_named(arrays: dict[str, Any], options: ReadOptions) -> Dataset:
    likely = [name for name, array in arrays.items() if array.ndim == 2 or array.dtype.names]
    key = _choose_key(options.key, likely or list(arrays), list(arrays))
    return replace(from_array(arrays.pop(key), options, arrays), key=key)


def read_numpy(path: Path, options: ReadOptions) -> Dataset:
    with open_bytes(path) as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return from_array(loaded, options, {})
            if not {"format", "shape", "data"} <= loaded.keys():
                return _from_named(dict(loaded), options)
        except ValueError as error:
            if "pickle" not in str(error):  # which is also NumPy's word for what it does not recognise
                raise
            raise CommandError(
                f"{path} is not NumPy's, or holds pickled Python objects, which can run code when loaded. "
                "Save plain arrays instead, such as array.astype(float) or labels.astype(str)."
            ) from None
        from scipy.sparse import load_npz

        file.seek(0)
        return from_array(load_npz(file), options, {})


def read_matrix_market(path: Path, options: ReadOptions) -> Dataset:
    from scipy.io import mmread

    barcodes = path.parent.glob(f"{path.name.partition('matrix.')[0]}barcodes.tsv*")
    if options.transpose is None and any(barcodes):
        raise CommandError(
            f"{path} lies beside a list of barcodes, so its rows seem to be genes and its columns cells. "
            "Give --transpose to embed the columns, or --no-transpose to embed the rows."
        )
    with open_bytes(path) as file:
        return from_array(mmread(file if is_gzipped(path) else path), options, {})


def _matlab_arrays(variables: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Matrices, vectors and lists of text. The fields of a struct are named STRUCT.FIELD."""
    arrays: dict[str, Any] = {}
    for name, value in variables.items():
        if isinstance(value, dict):
            arrays |= _matlab_arrays(value, f"{prefix}{name}.")
        elif name.startswith("__") or (not isinstance(value, list) and not getattr(value, "ndim", 0)):
            continue  # MATLAB's own records, and scalars
        elif (isinstance(value, list) or value.dtype.kind in "UO") and {*map(type, value)} <= {str, np.str_}:
            arrays[prefix + name] = np.array(value, str)
        elif not isinstance(value, list) and value.dtype.kind in "biufc" and 0 not in value.shape:
            arrays[prefix + name] = value
    return arrays


def read_matlab(path: Path, options: ReadOptions) -> Dataset:
    from scipy.io import loadmat, matlab

    with open_bytes(path) as file:
        if matlab.matfile_version(file)[0] < 2:
            return _from_named(_matlab_arrays(loadmat(file, simplify_cells=True)), options)
    # Version 7.3 is HDF5, which SciPy does not read.
    if is_gzipped(path):
        raise CommandError(f"{path} is a MATLAB 7.3 file, which cannot be read while gzipped. Unpack it.")
    return _from_named(_matlab_arrays(import_extra("pymatreader", "mat").read_mat(path)), options)


def predates_anndata_07(file: Any) -> bool:
    """Such an HDF5 file holds its tables as records, which AnnData converts only as it reads the whole."""
    return hasattr(file["obs"], "dtype")


def read_h5ad(path: Path, options: ReadOptions) -> Dataset:
    """Reads only the chosen matrix and the cells' annotations, since the rest can be far larger."""
    anndata = import_extra("anndata", "h5ad")
    with (
        open_bytes(path) as stream,
        import_extra("h5py", "h5ad").File(stream if is_gzipped(path) else path, "r") as file,
    ):
        groups = ("layers", "obsp", "obsm")  # the last wins a name
        parts, read = file, anndata.io.read_elem
        if predates_anndata_07(file):
            whole = anndata.read_h5ad(stream)
            parts, read = {name: getattr(whole, name) for name in (*groups, "X", "obs")}, lambda part: part
        matrices = {name: each for group in groups for name, each in parts.get(group, {}).items()}
        matrices |= {"X": parts["X"]} if parts.get("X") is not None else {}
        key = _choose_key(options.key, [name for name in ("X_pca", "X") if name in matrices][:1], [*matrices])
        matrix, cells = read(matrices[key]), read(parts["obs"])
    labels = {cells.index.name or "obs_names": pa.array(cells.index)}
    labels |= {name: pa.array(cells[name]) for name in cells.columns}
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else np.asarray(matrix)
    return replace(from_matrix(matrix, labels, options), key=key)
