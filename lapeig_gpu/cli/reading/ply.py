"""PLY meshes and scans, through plyfile."""

import codecs
import re
import shutil
import tempfile
from contextlib import suppress
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from .dataset import Dataset
from .meshes import from_bare_vertices, from_mesh, strip_triangles
from .numbers import is_whole
from .sources import FormatError, ReadOptions, is_gzipped, open_bytes

_CORNERS = ("vertex_indices", "vertex_index")
_NOT_SOLID = ("face", "tristrips", "edge", "range_grid")


def read_ply(path: Path, options: ReadOptions) -> Dataset:
    with open_bytes(path) as file, tempfile.TemporaryFile() as copy:
        stored = b"".join(takewhile(lambda line: line.strip() != b"end_header", file))
        if (header := _readable(stored)) == stored and not is_gzipped(path):
            elements = _parse(file)
        else:  # plyfile is fast only on a file that it can map
            copy.write(header + b"end_header" + (b"\r\n" if header.endswith(b"\r\n") else b"\n"))
            if b"format ascii" in header:
                copy.writelines(filter(bytes.strip, file))
            shutil.copyfileobj(file, copy)
            elements = _parse(copy)
        return _from_elements(elements, stored, options)


def _readable(header: bytes) -> bytes:
    """In ASCII, and without empty elements, which cannot be mapped."""
    header = re.sub(rb"[\x80-\xff]+", b"_", header.removeprefix(codecs.BOM_UTF8))
    header = re.sub(rb"(?m)^element\s+\S+\s+0\s+(property.*\n)*", b"", header)
    # Text can have more digits than its declared type, which would round map coordinates.
    return (
        re.sub(rb"property\s+(?!list)\w+", b"property double", header)
        if b"format ascii" in header
        else header
    )


def _parse(file: Any) -> dict[str, np.ndarray]:
    from plyfile import PlyData, PlyElementParseError, PlyParseError

    def read(lengths: dict[str, int]) -> dict[str, np.ndarray]:
        file.seek(0)
        with open(file.fileno(), "rb", closefd=False) as view:  # plyfile closes what it reads as text
            view.seek(0)
            return {each.name: each.data for each in PlyData.read(view, known_list_len={"face": lengths})}

    try:
        for size in (3, 4):  # faces of one size are read at once
            with suppress(PlyElementParseError):
                return read(dict.fromkeys(_CORNERS, size) | {"texcoord": 2 * size})
        return read({})
    except PlyParseError as error:
        raise FormatError(f"it is cut short or damaged ({error})") from None


def _corner_lists(records: np.ndarray) -> Any:
    return next((records[name] for name in _CORNERS if name in (records.dtype.names or ())), None)


def _from_elements(elements: dict[str, np.ndarray], header: bytes, options: ReadOptions) -> Dataset:
    records = np.asarray(elements.get("vertex", ()))
    attributes = {name: records[name] for name in records.dtype.names or () if records[name].dtype != object}
    if not {"x", "y"} <= attributes.keys():
        raise FormatError("it has no vertices with x and y")
    axes = [attributes.pop(axis) if axis in attributes else np.zeros(len(records), "f4") for axis in "xyz"]
    vertices = np.stack(axes, axis=1, dtype="f4" if all(a.dtype.str[1:] == "f4" for a in axes) else "f8")
    integers = re.findall(r"property\s+u?(?:char|short|int)\d*\s+(\S+)", header.decode(errors="replace"))
    for name in attributes.keys() & integers:
        if (values := attributes[name]).dtype.kind == "f" and np.isfinite(values).all() and is_whole(values):
            attributes[name] = values.astype(np.int64)

    cells = {name: lists for name, each in elements.items() if (lists := _corner_lists(each)) is not None}
    if others := [name for name in cells if name not in _NOT_SOLID and not name.endswith("face")]:
        return from_bare_vertices(f"cells named {others[0]!r}", vertices, attributes, options)
    if "face" in elements and "face" not in cells:
        raise FormatError("its faces have no list named vertex_indices")
    faces = cells.get("face", [])
    for strips in cells.get("tristrips", []):
        runs = (run for is_gap, run in groupby(strips.tolist(), lambda corner: corner == -1) if not is_gap)
        faces = [*faces, *(triangle for run in runs for triangle in strip_triangles([*run]))]
    return from_mesh(vertices, faces, attributes, options)
