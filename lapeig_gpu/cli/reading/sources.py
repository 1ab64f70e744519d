"""What all readers share: options, gzip, optional libraries and the message for a broken file."""

import gzip
import re
from dataclasses import dataclass
from importlib import import_module
from io import BufferedIOBase, TextIOWrapper
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import CommandError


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
    skip_lines: int | None = None
    are_weights: bool = False


class FormatError(Exception):
    """How a file breaks its format, in words that can follow "Cannot read FILE as FORMAT:"."""


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    return ".parquet" if path.is_dir() else Path(path.stem if is_gzipped(path) else path).suffix.lower()


def open_bytes(path: Path) -> BufferedIOBase:
    return gzip.open(path) if is_gzipped(path) else path.open("rb")


def read_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read()


def read_without_comments(path: Path) -> str:
    """For formats whose data are ASCII, so that the encoding of names and comments does not matter."""
    with TextIOWrapper(open_bytes(path), "utf-8-sig", errors="replace") as file:  # type: ignore[type-var]
        return re.sub(r"#.*", "", file.read())


def arrow_reader(data: Any) -> pa.BufferReader:
    """Over a copy that Arrow owns. Its threads abort the process if they free a Python object at exit."""
    sink = pa.BufferOutputStream()
    sink.write(data)
    return pa.BufferReader(sink.getvalue())


def check_count(found: int, stated: int, what: str = "points") -> None:
    if found != stated:
        raise FormatError(f"it has {found:,} {what}, but says that it has {stated:,}")


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise CommandError(
            f'This format needs the {extra} extra. In the lapeig_gpu folder, run: pip install ".[{extra}]"'
        ) from None
