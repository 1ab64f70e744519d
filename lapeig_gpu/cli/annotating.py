"""An embedding, added to a copy of the h5ad file that it came from."""

import shutil
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__
from .errors import CommandError
from .files import atomic_output
from .reading.arrays import predates_anndata_07
from .reading.sources import format_suffix, open_bytes

if TYPE_CHECKING:
    from ..result import Eigenmap
    from .reading import Dataset

H5AD = ".h5ad"
_NAME = "lapeig"


def check_source(source: Path) -> None:
    if format_suffix(source) != H5AD:
        raise CommandError(
            f"h5ad output is the input with the embedding added, and {source} is not an h5ad file. "
            "Write CSV, Parquet or NPZ instead."
        )


def write_h5ad(
    path: Path, source: Path, dataset: "Dataset", result: "Eigenmap", parameters: dict[str, Any]
) -> str:
    """Returns the summary's line. The rest is copied as bytes, so even what AnnData does not know is kept."""
    import h5py
    from anndata import read_h5ad
    from anndata.io import write_elem

    record = {
        "eigenvalues": result.eigenvalues,
        "params": {name: value for name, value in parameters.items() if value is not None},
        "version": __version__,
    }
    entries = {"obsm": (f"X_{_NAME}", dataset.on_all_rows(result.embedding)), "uns": (_NAME, record)}
    with atomic_output(path) as copy:
        with open_bytes(source) as original:
            with h5py.File(original) as file:
                is_old = predates_anndata_07(file)
            original.seek(0)
            if is_old:  # its obsm has no room for another matrix
                with warnings.catch_warnings(action="ignore"):
                    read_h5ad(original).write_h5ad(copy.name)
            else:
                shutil.copyfileobj(original, copy)
        with h5py.File(copy, "r+") as file:
            for group, (name, value) in entries.items():
                if group not in file:
                    write_elem(file, group, {})
                write_elem(file[group], name, value)
    return f"{path}; in obsm['X_{_NAME}'] and uns['{_NAME}']" + "; in AnnData's present layout" * is_old
