"""What mesh files share, and OBJ and STL. Every vertex keeps its place, whether or not a face uses it."""

import io
import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .dataset import Dataset, from_scan
from .sources import FormatError, ReadOptions, read_bytes, read_without_comments


def from_mesh(vertices: np.ndarray, faces: Any, attributes: dict[str, Any], options: ReadOptions) -> Dataset:
    """`faces` is an array or a list of polygons."""
    from ...mesh.faces import are_tetrahedra, cut_polygons, read_faces

    if not len(vertices):
        raise FormatError("it has no vertices")
    if not (isinstance(faces, np.ndarray) and faces.ndim == 2 and faces.shape[1] > 2):
        faces = [face for face in faces if len(face) > 2]  # not points or lines
        faces = np.array(faces) if len({*map(len, faces)}) == 1 else faces
    if not len(faces):
        return from_scan(vertices, attributes, options)
    corners = faces if isinstance(faces, np.ndarray) else np.fromiter(chain.from_iterable(faces), np.int64)
    if not 0 <= corners.min() <= corners.max() < len(vertices):
        raise FormatError("a face names a vertex that is not there")
    polygons = read_faces(faces, len(vertices))
    if are_tetrahedra(*polygons):
        return from_bare_vertices("tetrahedra", vertices, attributes, options)
    with np.errstate(invalid="ignore"):  # a missing coordinate is reported later
        triangles = cut_polygons(vertices, *polygons)
    return from_scan(vertices, attributes, options, triangles)


def from_bare_vertices(
    cells: str, vertices: np.ndarray, attributes: dict[str, Any], options: ReadOptions
) -> Dataset:
    """For a mesh whose `cells` are not polygons."""
    return replace(from_mesh(vertices, [], attributes, options), unused_cells=cells)


def strip_triangles(strip: list[int]) -> list[list[int]]:
    """All turned the same way, and without those that only join two strips."""
    triangles = ([strip[i + i % 2], strip[i + 1 - i % 2], strip[i + 2]] for i in range(len(strip) - 2))
    return [triangle for triangle in triangles if len(set(triangle)) == 3]


def read_stl(path: Path, options: ReadOptions) -> Dataset:
    """STL repeats a vertex for each of its faces. Each is kept once, where it first appears."""
    from trimesh.exchange.stl import load_stl

    data = read_bytes(path)
    is_binary = len(data) == 84 + 50 * int.from_bytes(data[80:84], "little")
    # trimesh passes over a solid that does not end.
    if not is_binary and not re.search(rb"(?i)endsolid[^\n]*[\s\0\x1a]*\Z", data[-4096:]):
        raise FormatError("it is cut short, since it has neither the stated length nor a last 'endsolid'")
    loaded = load_stl(io.BytesIO(data))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    corners = np.concatenate([solid["vertices"][solid["faces"]].reshape(-1, 3) for solid in solids])
    _unique, first, inverse = np.unique(corners, axis=0, return_index=True, return_inverse=True)
    faces = np.argsort(np.argsort(first))[inverse].reshape(-1, 3)
    return from_mesh(corners[np.sort(first)], faces, {}, options)


def read_obj(path: Path, options: ReadOptions) -> Dataset:
    from meshio import obj

    # meshio reads no continued lines, and takes the corners' textures and normals for the vertices'.
    text = re.sub(r"\n[ \t]*v[nt]\b.*", "", "\n" + read_without_comments(path).replace("\\\n", " "))
    try:
        mesh = obj.read(io.StringIO(text))
    except ValueError:  # as when only some vertices have a weight or a colour
        mesh = obj.read(io.StringIO(re.sub(r"(\n[ \t]*v(?:[ \t]+\S+){3}).*", r"\1", text)))
    if len(mesh.points) and mesh.points.shape[1] < 3:
        raise FormatError("its vertices have fewer than three coordinates")
    blocks = [block.data for block in mesh.cells]
    faces = blocks[0] if len(blocks) == 1 else [face for block in blocks for face in block.tolist()]
    if any((block < -1).any() for block in blocks):  # these count back from the last vertex so far
        is_vertex = np.array(re.findall(r"\n[ \t]*([vf])\b", text)) == "v"
        counts = np.cumsum(is_vertex)[~is_vertex].tolist()
        faces = [[c + (n + 1) * (c < -1) for c in face] for face, n in zip(faces, counts, strict=True)]
    attributes = {"colors": mesh.points[:, 3:6]} if mesh.points[:1].size >= 6 else {}
    return from_mesh(np.ascontiguousarray(mesh.points[..., :3]), faces, attributes, options)
