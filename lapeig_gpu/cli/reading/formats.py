"""Chooses a reader by the file's suffix."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import CommandError
from . import arrays, meshes, scans
from .cleaning import cleaned
from .dataset import Dataset
from .delimited import read_delimited
from .off import read_off
from .parquet import read_parquet
from .ply import read_ply
from .sources import FormatError, ReadOptions, format_suffix
from .vtk import read_vtk

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".xyz", ".pts")
_READERS: dict[str, Callable[[Path, ReadOptions], Dataset]] = {
    **dict.fromkeys(_TEXT_SUFFIXES, read_delimited),
    ".parquet": read_parquet,
    **dict.fromkeys((".npy", ".npz"), arrays.read_numpy),
    ".mat": arrays.read_matlab,
    ".mtx": arrays.read_matrix_market,
    ".h5ad": arrays.read_h5ad,
    ".ply": read_ply,
    ".obj": meshes.read_obj,
    ".off": read_off,
    ".stl": meshes.read_stl,
    ".vtk": read_vtk,
    **dict.fromkeys((".las", ".laz"), scans.read_las),
    ".pcd": scans.read_pcd,
}
_OPTION_SUFFIXES = {
    **dict.fromkeys(("separator", "decimal", "header", "skip_lines"), _TEXT_SUFFIXES),
    "key": (".npz", ".mat", ".h5ad"),
    "transpose": (".npy", ".npz", ".mat", ".mtx"),
}


def load_dataset(path: Path, options: ReadOptions) -> Dataset:
    if options.are_weights and options.columns:
        raise CommandError("--affinity precomputed takes a whole square matrix. Leave out --columns.")
    dataset = read_file(path, options)
    if (rows := dataset.points.shape[0]) < 2:
        raise CommandError(f"{path} holds {rows} point(s), and a graph needs at least 2.")
    if dataset.unused_cells:
        warnings.warn(
            f"{path} has {dataset.unused_cells}, which lapeig does not use. The result is that of its "
            "vertices as bare points. For the result of its surface, export that as triangles.",
            stacklevel=1,
        )
    return cleaned(dataset, options)


@contextmanager
def _libraries_silenced() -> Iterator[None]:
    """They warn of textures and the like, which are not used. VTK and Rust also print their own failures."""
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def read_file(path: Path, options: ReadOptions) -> Dataset:
    suffix = format_suffix(path)
    if not (path.is_file() or path.is_dir()):
        problem = "is not a plain file" if path.exists() else "does not exist"
        raise CommandError(f"{path} {problem}. Check the path.")
    if suffix not in _READERS:
        raise CommandError(f"Cannot tell how to read {path}. Save it as one of {', '.join(_READERS)}.")
    if path.is_file() and not path.stat().st_size:
        raise CommandError(f"{path} is empty. Export it again.")
    for option, suffixes in _OPTION_SUFFIXES.items():
        if getattr(options, option) is not None and suffix not in suffixes:
            formats = ", ".join(each[1:].upper() for each in suffixes)
            raise CommandError(f"--{option.replace('_', '-')} applies only to {formats} files. Leave it out.")
    try:
        with _libraries_silenced():
            return _READERS[suffix](path, options)
    except (CommandError, MemoryError, KeyboardInterrupt):
        raise
    except PermissionError:
        raise CommandError(f"You may not read {path}. Check its permissions.") from None
    except FormatError as error:
        problem = f"{error}. Export it again"
    except BaseException:  # the libraries speak of their own workings, and Rust's panics are no Exception
        problem = (
            "it is cut short, in another format, or a variant that lapeig does not read. "
            "If its own program opens it, export it from there in another format"
        )
    raise CommandError(f"Cannot read {path} as {suffix[1:].upper()}: {problem}.")
