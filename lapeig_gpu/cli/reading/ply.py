"""PLY meshes and scans, through plyfile."""

import codecs
import re
import tempfile
import warnings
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
    """plyfile is fast only on a binary file that it can map, so any other is first copied into one."""
    with open_bytes(path) as file, tempfile.TemporaryFile() as copy:
        stored = b"".join(takewhile(lambda line: bytes(line).strip() != b"end_header", file))
        if b"\rend_header" in stored:
            raise FormatError("its lines end in a carriage return alone")
        header, is_text = _plain(stored), bool(re.search(rb"format\s+ascii", stored))
        if header == stored and not (is_text or is_gzipped(path)):
            return _from_elements(_parse(file), stored, options)
        copy.write((_of_doubles(header) if is_text else header) + b"end_header\n")
        copy.write(_text_as_doubles(file.read()) if is_text else file.read())
        elements = _parse(copy)
        if is_text and copy.read(1):
            raise FormatError("it has more numbers than its header states")
        return _from_elements(elements, stored, options)


def _plain(header: bytes) -> bytes:
    """In ASCII, with bare line ends, and without stray remarks or empty elements, which cannot be mapped."""
    header = re.sub(rb"[\x80-\xff]+", b"_", header.removeprefix(codecs.BOM_UTF8))
    # Early versions of Blender left out the word "comment".
    header = re.sub(
        rb"(format .*\n)(?:(?!\s*(?:element|property|comment|obj_info)).*\n)+", rb"\1", header, count=1
    )
    return re.sub(rb"(?m)^element\s+\S+\s+0\n(property.*\n)*", b"", re.sub(rb"\s*\n", b"\n", header))


def _of_doubles(header: bytes) -> bytes:
    """Text can have more digits than its declared type, which would round map coordinates."""
    header = re.sub(rb"property\s+(?!list)\w+", b"property double", header)
    header = re.sub(rb"property\s+list\s+\w+\s+\w+", b"property list double double", header)
    return re.sub(rb"format\s+ascii", b"format binary_little_endian", header)


def _text_as_doubles(text: bytes) -> memoryview:
    try:
        with warnings.catch_warnings(action="error"):  # before version 2.3, NumPy only warns
            return np.fromstring(text.strip(), "<f8", sep=" ").data
    except (ValueError, DeprecationWarning):
        raise FormatError("it has text among its numbers") from None


def _parse(file: Any) -> dict[str, np.ndarray]:
    from plyfile import PlyData, PlyElementParseError, PlyParseError

    def read(lengths: dict[str, int]) -> dict[str, np.ndarray]:
        file.seek(0)
        return {each.name: each.data for each in PlyData.read(file, known_list_len={"face": lengths})}

    try:
        for size in (3, 4):  # faces of one size are read at once
            with suppress(PlyElementParseError):
                return read(dict.fromkeys(_CORNERS, size) | {"texcoord": 2 * size})
        return read({})
    except PlyParseError as error:
        raise FormatError(f"it is cut short or damaged ({error})") from None


def _corner_lists(records: np.ndarray) -> Any:
    """An array or a list of them, or None if the element has none."""
    for lists in (records[name] for name in _CORNERS if name in (records.dtype.names or ())):
        if not is_whole(np.concatenate(lists) if lists.dtype == object else lists):
            raise FormatError("a face names a vertex by a fraction")
        return (
            [each.astype(np.intp).tolist() for each in lists]
            if lists.dtype == object
            else np.array(lists, np.intp)
        )
    return None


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
        runs = (run for is_gap, run in groupby(strips, lambda corner: corner == -1) if not is_gap)
        faces = [*faces, *(triangle for run in runs for triangle in strip_triangles([*run]))]
    return from_mesh(vertices, faces, attributes, options)
