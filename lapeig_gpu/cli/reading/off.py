"""OFF meshes, through NumPy. meshio reads only triangles, and trimesh cuts every polygon into a fan."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .dataset import Dataset
from .meshes import from_mesh
from .sources import FormatError, ReadOptions, check_count, read_bytes, read_without_comments

# ModelNet's counts follow the keyword without a space.
_TEXT_HEADER = re.compile(r"\s*(?:([A-Z]*)(?:3|n(?=OFF\s+3\s))?(?:(?<=n)OFF\s+3|OFF|off))\s*(\d+)\s+(\d+).*")
_BINARY_HEADER = re.compile(rb"(?m)^([A-Z]*)OFF[ \t]+BINARY.*\n")


def read_off(path: Path, options: ReadOptions) -> Dataset:
    if header := _BINARY_HEADER.search(data := read_bytes(path), 0, 4096):
        prefix = header[1].decode()
        rows, faces = _binary_records(prefix, np.frombuffer(data, ">i4", -1, header.end()))
    else:
        prefix, rows, faces = _text_records(read_without_comments(path))
    colours_start, colours_end = 3 + 3 * ("N" in prefix), rows.shape[1] - 2 * ("ST" in prefix)
    parts = {"N": ("normals", 3, 6), "C": ("colors", colours_start, colours_end)}
    parts["ST"] = ("texcoords", colours_end, rows.shape[1])
    attributes = {name: rows[:, start:end] for key, (name, start, end) in parts.items() if key in prefix}
    return from_mesh(np.ascontiguousarray(rows[:, :3]), faces, attributes, options)


def _text_records(text: str) -> tuple[str, np.ndarray, Any]:
    if not (header := _TEXT_HEADER.match(text)):
        raise FormatError("it does not start with OFF and the numbers of vertices and faces in 3-D")
    lines = filter(str.strip, text[header.end() :].split("\n"))
    rows = np.loadtxt(islice(lines, int(header[2])), ndmin=2)
    check_count(len(rows), int(header[2]), "vertices")
    if len(rows) and rows.shape[1] < 3:
        raise FormatError("its vertices have fewer than three coordinates")
    faces = list(islice(_text_faces(lines), int(header[3])))
    check_count(len(faces), int(header[3]), "faces")
    return header[1], rows, faces


def _text_faces(lines: Iterator[str]) -> Iterator[list[int]]:
    """A face may run over several lines. What follows its corners on the last is a colour."""
    for line in lines:
        size = int((words := line.split())[0])
        while len(words) <= size:
            if not (more := next(lines, "").split()):
                return
            if len(words := words + more) > size + 1:
                raise FormatError(f"the face {line.strip()[:60]!r} has too few corners")
        yield [*map(int, words[1 : size + 1])]


def _binary_records(prefix: str, words: np.ndarray) -> tuple[np.ndarray, Any]:
    n_vertices, n_faces, _n_edges = words[:3].tolist()
    width = 3 + 3 * ("N" in prefix) + 4 * ("C" in prefix) + 2 * ("ST" in prefix)
    rows = words[3 : (end := 3 + n_vertices * width)].view(">f4").reshape(n_vertices, width)
    rest, faces = iter(words[end:].tolist()), []
    for _ in range(n_faces):
        faces.append([*islice(rest, next(rest))])
        _colour = [*islice(rest, next(rest))]
    return rows.astype(np.float64), faces
