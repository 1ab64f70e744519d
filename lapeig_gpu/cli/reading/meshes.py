"""PLY, OBJ, OFF, STL and VTK files. Vertices keep the file's order and digits."""

import codecs
import io
import re
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from .dataset import Dataset, from_scan
from .sources import FormatError, ReadOptions, check_count, is_gzipped, open_bytes

# VTK's codes for cells, which polyxios uses for every format.
_POLYGONS, _STRIP = (5, 7, 9), 6
_FLAT_CELLS = (*range(5), _STRIP, *_POLYGONS)  # the first are points and lines
_AXES = {"x", "y", "z"}
_OTHER_LIST = rb"property\s+list\s+\S+\s+\S+\s+(?!vertex_ind)\S"

_Mesh = tuple[np.ndarray, Any, dict[str, np.ndarray]]  # vertices, polygons and values at the vertices


def _bytes_of(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read()


def _parse(source: bytes | Path, suffix: str) -> _Mesh:
    import polyxios

    mesh = polyxios.read(source if isinstance(source, Path) else io.BytesIO(source), fmt=suffix)
    return mesh.vertices, _polygons(mesh), mesh.vertex_attrs


def _polygons(mesh: Any) -> Any:
    """An array or a list of polygons. A mesh with solid or curved cells counts as its points."""
    types, sizes = mesh.element_types, np.diff(mesh.offsets)
    if not len(types) or not np.isin(types, _FLAT_CELLS).all():
        return []
    if np.isin(types, _POLYGONS).all() and sizes.min() == sizes.max():
        return mesh.connectivity.reshape(len(sizes), -1)
    corners, polygons = mesh.connectivity.tolist(), []
    for kind, (start, end) in zip(types.tolist(), pairwise(mesh.offsets.tolist()), strict=True):
        if kind in _POLYGONS:
            polygons.append(corners[start:end])
        elif kind == _STRIP:
            polygons += [corners[first : first + 3] for first in range(start, end - 2)]
    return polygons


def _from_mesh(vertices: np.ndarray, faces: Any, attributes: dict[str, Any], options: ReadOptions) -> Dataset:
    from ...mesh.faces import triangulate

    if not len(vertices):
        raise FormatError("it has no vertices")
    if not (isinstance(faces, np.ndarray) and faces.ndim == 2 and faces.shape[1] > 2):
        faces = [face for face in faces if len(face) > 2]  # not points or lines
    try:
        with np.errstate(invalid="ignore"):  # a missing coordinate is reported later
            triangles = triangulate(vertices, faces) if len(faces) else None
    except ValueError:
        raise FormatError("a face names a vertex that is not there") from None
    return from_scan(vertices, attributes, options, triangles)


def read_vtk(path: Path, options: ReadOptions) -> Dataset:
    return _from_mesh(*_parse(_bytes_of(path), ".vtk"), options)


def read_stl(path: Path, options: ReadOptions) -> Dataset:
    """STL repeats a vertex for each of its faces. Each is kept once, where it first appears."""
    from trimesh.exchange.stl import load_stl  # polyxios rounds STL's text to float32

    loaded = load_stl(io.BytesIO(_bytes_of(path)))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    corners = np.concatenate([solid["vertices"][solid["faces"]].reshape(-1, 3) for solid in solids])
    _unique, first, inverse = np.unique(corners, axis=0, return_index=True, return_inverse=True)
    faces = np.argsort(np.argsort(first))[inverse].reshape(-1, 3)
    return _from_mesh(corners[np.sort(first)], faces, {}, options)


def _without_comments(text: bytes) -> bytes:
    return re.sub(rb"#[^\r\n]*", b"", text.removeprefix(codecs.BOM_UTF8))


def read_off(path: Path, options: ReadOptions) -> Dataset:
    # polyxios refuses faces that are edges, and ModelNet's counts, which follow OFF without a space.
    data = _bytes_of(path)
    if start := re.match(rb"\s*([A-Z]*OFF)\s*(\d+)\s+(\d+)[^\r\n]*", text := _without_comments(data)):
        n_vertices, n_faces = int(start[2]), int(start[3])
        records = list(filter(bytes.strip, text[start.end() :].splitlines()))
        check_count(min(len(records), n_vertices + n_faces), n_vertices + n_faces, "vertices and faces")
        faces = [face for face in records[n_vertices:][:n_faces] if int(face.split(None, 1)[0]) > 2]
        data = b"\n".join([start[1], b"%d %d 0" % (n_vertices, len(faces)), *records[:n_vertices], *faces])
    return _from_mesh(*_parse(data, ".off"), options)


def read_obj(path: Path, options: ReadOptions) -> Dataset:
    # Textures and normals belong to corners, and polyxios reads no continued lines or colours.
    text = re.sub(rb"/\S*", b"", re.sub(rb"\\\r?\n", b" ", _without_comments(_bytes_of(path))))
    vertices, faces, _attributes = _parse(re.sub(rb"\nv[nt]\b.*", b"", text), ".obj")
    coloured = re.compile(rb"\n[ \t]*v(?:[ \t]+\S+){3}[ \t]+(\S+)[ \t]+(\S+)[ \t]+(\S+)")
    colours = coloured.findall(b"\n" + text) if coloured.search(b"\n" + text[:10_000]) else []
    attributes = {"colors": np.array(colours, float)} if len(colours) == len(vertices) else {}
    return _from_mesh(vertices, faces, attributes, options)


def read_ply(path: Path, options: ReadOptions) -> Dataset:
    with open_bytes(path) as file:
        lines = takewhile(lambda line: line.strip() != b"end_header", file)
        stored = b"".join(lines)
    header = re.sub(rb"element\s+\S+\s+0\s+(property.*\n)*", b"", stored)  # both libraries trip over these
    is_ascii = b"format ascii" in header
    vertex_header = header.decode(errors="replace").partition("element vertex")[2].partition("\nelement")[0]
    types = {name: kind for kind, name in re.findall(r"\nproperty\s+(?!list)(\w+)\s+(\S+)", vertex_header)}
    if not {"x", "y"} <= types.keys():
        raise FormatError("it has no vertices with x and y")
    # polyxios takes any list of a face for corners, and in text it misplaces what follows a vertex's list.
    if re.search(_OTHER_LIST, header if is_ascii else header.partition(b"element face")[2]):
        header = re.sub(rb"property\s+float(32)?\s", b"property double ", header) if is_ascii else header
        data = header.replace(b"texcoord", b"unused") + _bytes_of(path)[len(stored) :]
        vertices, faces, attributes = _read_ply_with_lists(data, list(types))
    else:
        is_ready = header == stored and not is_gzipped(path)  # to be mapped, which saves a copy
        source = path if is_ready else header + _bytes_of(path)[len(stored) :]
        vertices, faces, attributes = _parse(source, ".ply")
    if is_ascii:
        is_real = re.compile("float|double").match
        attributes = {k: v if is_real(types[k]) else v.astype(np.int64) for k, v in attributes.items()}
    elif types["x"] in ("float", "float32"):
        vertices = vertices.astype(np.float32)
    return _from_mesh(vertices, faces, attributes, options)


def _read_ply_with_lists(data: bytes, properties: list[str]) -> _Mesh:
    from trimesh.exchange.ply import load_ply

    mesh = load_ply(io.BytesIO(data), fix_texture=False, skip_materials=True)
    vertex, face = (mesh["metadata"]["_ply_raw"].get(name, {}) for name in ("vertex", "face"))
    check_count(len(mesh["vertices"]), vertex["length"], "vertices")
    faces = mesh.get("faces", [])
    # trimesh cuts a text file's polygons into fans, which leave those that are not convex.
    if isinstance(lists := face.get("data"), dict):
        faces = lists.get("vertex_indices", lists.get("vertex_index", faces))
    check_count(min(len(faces), stated := face.get("length", 0)), stated, "faces")
    attributes = {name: np.hstack(vertex["data"][name].T) for name in properties if name not in _AXES}
    return np.asarray(mesh["vertices"]), faces, attributes
