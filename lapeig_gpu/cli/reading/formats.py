"""Chooses a reader by the file's suffix."""

from collections.abc import Callable
from pathlib import Path

from ..errors import CommandError
from . import binary, meshes
from .delimited import read_delimited
from .model import Array, ReadOptions, Table

Reader = Callable[[Path, ReadOptions], Table | Array]

_READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".xyz"), read_delimited),
    ".parquet": binary.read_parquet,
    **dict.fromkeys((".npy", ".npz"), binary.read_numpy),
    ".ply": meshes.read_ply,
    ".obj": meshes.read_obj,
    ".off": meshes.read_off,
    ".stl": meshes.read_stl,
    **dict.fromkeys((".las", ".laz"), binary.read_las),
    ".h5ad": binary.read_h5ad,
}


def _check_options(suffix: str, options: ReadOptions) -> None:
    text_options = {
        "--separator": options.separator,
        "--decimal": options.decimal,
        "--header": options.header,
    }
    for flag, value in text_options.items():
        if value is not None and _READERS[suffix] is not read_delimited:
            raise CommandError(f"{flag} applies only to CSV, TSV, TXT and XYZ files. Leave it out.")
    if options.key is not None and suffix not in (".npz", ".h5ad"):
        raise CommandError("--key applies only to NPZ and h5ad files. For a table, use --columns.")


def read_file(path: Path, options: ReadOptions) -> Table | Array:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise CommandError(
            f"{path} {'is not a plain file' if path.exists() else 'does not exist'}. Check the path."
        )
    if suffix not in _READERS:
        raise CommandError(f"Cannot tell how to read {path}. Save it as one of {', '.join(_READERS)}.")
    if not path.stat().st_size:
        raise CommandError(f"{path} is empty. Export it again.")
    _check_options(suffix, options)
    try:
        return _READERS[suffix](path, options)
    except (CommandError, MemoryError):
        raise
    except PermissionError:
        raise CommandError(f"You may not read {path}. Check its permissions.") from None
    except Exception as error:  # the libraries raise all kinds for a damaged file
        raise CommandError(
            f"Cannot read {path} as {suffix[1:].upper()} ({str(error).strip() or type(error).__name__}). "
            "It may be damaged, cut short or in another format: export it again."
        ) from None
