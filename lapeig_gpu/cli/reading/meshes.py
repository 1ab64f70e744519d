"""PLY, OBJ, OFF and STL files. Vertices keep the file's order, which trimesh.load would not promise."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import CommandError
from .model import ReadOptions, Table, to_arrow


def _mesh_table(vertices: Any, faces: Any, attributes: dict[str, np.ndarray] | None = None) -> Table:
    """`faces` is an array or a list of polygons."""
    from ...mesh.faces import triangulate

    if vertices is None or not len(vertices):
        raise ValueError("it has no vertices")
    if faces is not None and getattr(faces, "ndim", 1) == 1:
        faces = [face for face in faces if len(face) > 2]  # the others are points and lines
    try:
        with np.errstate(invalid="ignore"):  # a missing coordinate is reported later
            triangles = triangulate(np.asarray(vertices), faces) if faces is not None and len(faces) else None
    except ValueError:
        raise ValueError("a face names a vertex that is not there") from None
    fields = dict(zip("xyz", np.asarray(vertices).T, strict=False)) | (attributes or {})
    columns = pa.table({name: to_arrow(values) for name, values in fields.items()})
    return Table(columns, is_cloud=True, faces=triangles)


def _text_of(path: Path) -> str:
    # Only names and comments can be outside ASCII, and neither is used.
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_ply(path: Path, _: ReadOptions) -> Table:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        try:
            mesh = load_ply(file, fix_texture=False, skip_materials=True)
        except ValueError as error:
            if "unexpected length" not in str(error):
                raise
            raise CommandError(
                f"Cannot read {path}: it is cut short, or its faces differ in their number of corners. "
                "Export it again with triangles only, or as ASCII."
            ) from None
    elements = mesh["metadata"]["_ply_raw"]
    for name, stored in (("vertex", mesh.get("vertices")), ("face", mesh.get("faces"))):
        promised = elements.get(name, {}).get("length", 0)
        if promised and (stored is None or len(stored) < promised):
            raise ValueError(f"it has fewer than the {promised:,} {name} records that its header states")
    vertex = elements.get("vertex", {})
    scalars = [name for name, kind in vertex.get("properties", {}).items() if "," not in kind]
    attributes = {name: np.ravel(vertex["data"][name]) for name in scalars if vertex["length"]}
    faces = mesh.get("faces")
    # trimesh cuts a text file's polygons into fans, which leave those that are not convex.
    if isinstance(lists := elements.get("face", {}).get("data"), dict):
        faces = lists.get("vertex_indices", lists.get("vertex_index", faces))
    return _mesh_table(mesh.get("vertices"), faces, attributes)


def read_obj(path: Path, _: ReadOptions) -> Table:
    from trimesh.exchange.obj import load_obj

    # Given textures and materials, trimesh splits vertices at seams and drops unused ones.
    records = re.findall(r"(?m)^[ \t]*([vf][ \t][^#\n]*)", _text_of(path).replace("\\\n", " "))
    text = re.sub(r"/\S*", "", "\n".join(records)).replace("\t", " ")
    faces_start = text.find("\nf ")
    if 0 <= faces_start < text.rfind("\nv ") and re.search(r"\nf [^\n]*-", text[: text.rfind("\nv ")]):
        raise CommandError(
            f"{path} has several objects whose faces count their vertices backwards, which the OBJ reader "
            "would misplace. Export it with absolute indices, or as PLY."
        )
    lines = text.split("\n")
    vertices = [line for line in lines if line.startswith("v")]
    mesh = load_obj(io.StringIO("\n".join(vertices)), skip_materials=True)
    # Corners count from 1, or backwards from the last vertex.
    polygons = (map(int, line.split()[1:]) for line in lines if line.startswith("f"))
    faces = [[corner - 1 if corner >= 0 else corner + len(vertices) for corner in face] for face in polygons]
    colours = dict(zip(("red", "green", "blue"), np.transpose(mesh.get("vertex_colors", [])), strict=False))
    return _mesh_table(mesh.get("vertices"), faces, colours)


def read_off(path: Path, _: ReadOptions) -> Table:
    counts, *records = filter(str.strip, re.sub("#.*", "", _text_of(path)).partition("OFF")[2].splitlines())
    n_vertices, n_faces = map(int, counts.split()[:2])
    if len(records) < n_vertices + n_faces:
        raise ValueError("it has fewer faces than its header states")
    vertices = np.array([record.split()[:3] for record in records[:n_vertices]], np.float64)
    # A face is its number of corners, the corners, and perhaps a colour.
    faces = (record.split() for record in records[n_vertices : n_vertices + n_faces])
    return _mesh_table(vertices, [[int(corner) for corner in rest[: int(size)]] for size, *rest in faces])


def read_stl(path: Path, _: ReadOptions) -> Table:
    """STL repeats a vertex for each of its faces. Each is kept once, where it first appears."""
    from trimesh.exchange.stl import load_stl

    with path.open("rb") as file:
        loaded = load_stl(file)
    solids = list(loaded["geometry"].values()) if "geometry" in loaded else [loaded]
    if not solids:
        raise ValueError("it has no triangles")
    corners = np.concatenate([solid["vertices"][solid["faces"]].reshape(-1, 3) for solid in solids])
    _unique, first, inverse = np.unique(corners, axis=0, return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(first))
    return _mesh_table(corners[np.sort(first)], ranks[inverse].reshape(-1, 3))
