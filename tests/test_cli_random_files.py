"""Seeded files give the points, values and faces that were written, or a message that names the cause."""

import itertools
import re
import struct
import sys
from pathlib import Path

import anndata
import h5py
import laspy
import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy.spatial import Delaunay
from vtkmodules import vtkCommonDataModel as models
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
from vtkmodules.vtkFiltersCore import vtkAppendFilter, vtkStripper, vtkTriangleFilter
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
from vtkmodules.vtkIOLegacy import vtkDataSetWriter

from lapeig_gpu.cli.errors import CommandError

from .test_cli_commands import in_empty_folder, refusal, run  # noqa: F401
from .test_cli_other_programs import MAPPED, ROWS, pcd_header
from .test_cli_tables import POINTS, load

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def area(dataset):
    return trimesh.Trimesh(dataset.points, dataset.faces, process=False).area


def write_grid(generator):
    """As any kind of VTK data set. Returns the points in VTK's order, in which x runs fastest."""
    shape = generator.permutation([*generator.integers(2, 7, 2), generator.choice([1, 1, 3])])
    kind, steps = generator.integers(6), generator.integers(1, 9, (3, 6)) / 4
    steps = steps if kind else steps[:, :1].repeat(6, axis=1)
    axes = [np.cumsum(each[:count]) for each, count in zip(steps, shape, strict=True)]
    points = np.array([point[::-1] for point in itertools.product(*axes[::-1])])
    if kind == 0:
        grid = models.vtkImageData(dimensions=shape, origin=points[0], spacing=steps[:, 0])
    elif kind == 1:
        grid = models.vtkStructuredGrid(dimensions=shape)
        grid.SetPoints(vtkPoints(data=numpy_to_vtk(points, deep=True)))
    else:
        grid = models.vtkRectilinearGrid(dimensions=shape)
        for name, values in zip("XYZ", axes, strict=True):
            getattr(grid, f"Set{name}Coordinates")(numpy_to_vtk(values, deep=True))
    names = vtkStringArray(name="the name")
    for row in range(len(points)):
        names.InsertNextValue(f"point {row}")
    grid.GetPointData().AddArray(names)
    (places := numpy_to_vtk(points, deep=True)).SetName("place")
    grid.GetPointData().SetVectors(places)
    grid = vtkAppendFilter()(grid) if kind > 2 else grid
    if kind > 3 and 1 in shape:
        grid = vtkGeometryFilter(merging=False)(grid)
        grid = vtkStripper()(vtkTriangleFilter()(grid)) if kind == 5 else grid
    writer = vtkDataSetWriter(file_name="grid.vtk", file_type=generator.choice([1, 2]))
    writer.SetFileVersion(generator.choice([42, 51]))
    writer.SetInputData(grid)
    writer.Write()
    return points


@pytest.mark.filterwarnings("ignore:.*solid cells")
def test_vtk_keeps_values_at_their_points(seeds=range(60)):
    for seed in seeds:
        points, dataset = write_grid(np.random.default_rng(seed)), load("grid.vtk")
        np.testing.assert_array_equal(dataset.points, points, f"seed {seed}")
        np.testing.assert_array_equal(np.transpose([dataset.passed[f"place_{n}"] for n in (1, 2, 3)]), points)
        assert dataset.passed["the name"].to_pylist() == [f"point {row}" for row in range(len(points))]
        thickness, width, length = np.sort(np.ptp(points, axis=0))
        assert dataset.faces is None if thickness else area(dataset) == pytest.approx(width * length), seed


def random_polygons(generator):
    """Regular ones, of mixed sizes or of one, over shuffled vertices of which two are unused."""
    sizes = generator.choice(generator.integers(3, 7, generator.integers(1, 4)), generator.integers(2, 9))
    angles = np.concatenate([np.arange(size) * 2 * np.pi / size for size in sizes])
    corners = np.c_[np.cos(angles), np.sin(angles), np.repeat(range(len(sizes)), sizes)]
    order = generator.permutation(len(corners) + 2)
    points = (np.r_[corners, generator.random((2, 3))] * 64).round()[order] / 64 + generator.choice([0, 5e4])
    return points, [each.tolist() for each in np.split(np.argsort(order)[:-2], np.cumsum(sizes)[:-1])]


def joined(values, separator=" "):
    return separator.join(map(str, values))


def as_ply(points, faces, reds, generator):
    encoding = generator.choice(["ascii", "binary_little_endian", "binary_big_endian"])
    has_texture, corners = generator.integers(2), generator.choice(["vertex_indices", "vertex_index"])

    def record(types, *values):
        order = ">" if "big" in encoding else "<"
        return f"{joined(values)}\n".encode() if encoding == "ascii" else struct.pack(order + types, *values)

    header = ["ply ", f"format {encoding} 1.0", f"element vertex {len(points)}", "property uchar red"]
    header += [*(f"property double {axis}" for axis in "xyz"), f"element face {len(faces)}"]
    header += [f"property list uchar int {corners}", *["property list uchar float texcoord"] * has_texture]
    body = [record("B3d", red, *point) for red, point in zip(reds, points, strict=True)]
    for size, face in zip(map(len, faces), faces, strict=True):
        texture = [2 * size, *[0.5] * 2 * size] * has_texture
        body.append(record(f"B{size}i" + f"B{2 * size}f" * has_texture, size, *face, *texture))
    return joined([*header, "end_header\n"], generator.choice(["\n", "\r\n"])).encode() + b"".join(body)


def as_obj(points, faces, reds, generator):
    """Each face follows the last vertex that it needs."""
    lines, written, texture = [], 0, generator.choice(["", "/1", "//1", "/1/1"])
    for face in [*faces, [len(points) - 1]]:
        for row in range(written, written := max(written, max(face) + 1)):
            lines += [f"v {joined(points[row])} {reds[row]} 0 0", *["vn 0 0 1"] * (row % 2)]
        numbers = [corner + 1 if generator.integers(2) else corner - written for corner in face]
        lines += ["g part"] * generator.integers(2) + [f"f {joined(f'{n}{texture}' for n in numbers)}"]
    return joined(lines[:-1], generator.choice(["\n", "\r\n"])).encode()


def as_off(points, faces, reds, generator):
    rows = np.c_[points, np.ones((len(points), 3)), reds, np.zeros((len(points), 3))]
    if generator.integers(3) == 0:
        words = [len(points), len(faces), 0], *([len(face), *face, 1, 0] for face in faces)
        counts, *records = (np.array(each, ">i4").tobytes() for each in words)
        return b"".join([b"CNOFF BINARY\n", counts, rows.astype(">f4").tobytes(), *records])
    separator, colour = [(" ", []), (" ", [0.5, 0.5, 0.5]), ("\n", [])][generator.integers(3)]
    records = (joined([len(face), *face, *colour], separator) for face in faces)
    return joined(["CNOFF", f"{len(points)} {len(faces)} 0", *map(joined, rows), *records, ""], "\n").encode()


MESH_FORMATS = {"mesh.ply": as_ply, "mesh.obj": as_obj, "mesh.off": as_off}


def write_mesh(name, generator):
    points, faces = random_polygons(generator)
    reds = generator.integers(256, size=len(points))
    Path(name).write_bytes(MESH_FORMATS[name](points, faces, reds, generator))
    return points, faces, reds


@pytest.mark.parametrize("name", MESH_FORMATS)
def test_polygons_are_those_that_were_written(name, seeds=range(60)):
    for seed in seeds:
        (points, faces, reds), dataset = write_mesh(name, np.random.default_rng(seed)), load(name)
        fans = [[face[0], *pair] for face in faces for pair in itertools.pairwise(face[1:])]
        np.testing.assert_array_equal(dataset.points, points, f"seed {seed}")
        assert (dataset.faces.tolist(), dataset.passed["red"].to_pylist()) == (fans, reds.tolist()), seed


def write_solids(generator):
    texts = (trimesh.creation.box(generator.random(3)).export(file_type="stl_ascii") for _ in range(2))
    Path("mesh.stl").write_text("\n".join(texts))


@pytest.mark.parametrize("name", ["mesh.ply", "mesh.off", "mesh.stl"])
def test_a_file_that_is_cut_short_is_refused(name, seeds=range(60)):
    for seed in seeds:
        generator = np.random.default_rng(seed)
        write_solids(generator) if name == "mesh.stl" else write_mesh(name, generator)
        whole = Path(name).read_bytes()
        kept = whole[: generator.integers(1, len(whole) - 20)]
        if not re.search(rb"endsolid\s*$", kept):  # which is a whole file of one solid
            Path(name).write_bytes(kept)
            with pytest.raises(CommandError, match="Cannot read"):
                load(name)


def test_ply_strips_under_a_stray_remark():
    header = ["ply", "format ascii 1.0", "Created by Blender", "element vertex 6"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += ["element tristrips 1", "property list int int vertex_indices", "end_header"]
    corners = [f"{x} {y} 0" for x in range(3) for y in range(2)]
    Path("strips.ply").write_text("\n".join([*header, *corners, "10 0 1 2 3 -1 2 3 4 5 5"]))
    assert load("strips.ply").faces.tolist() == [[0, 1, 2], [2, 1, 3], [2, 3, 4], [4, 3, 5]]


def test_a_solid_mesh_is_never_taken_for_a_surface(seeds=range(20)):
    for seed in seeds:
        generator = np.random.default_rng(seed)
        points = generator.random((generator.integers(6, 60), 3))
        cells, reds = Delaunay(points).simplices.tolist(), [0] * len(points)
        files = {name: write(points, cells, reds, generator) for name, write in MESH_FORMATS.items()}
        files["named.ply"] = files["mesh.ply"].replace(b"element face", b"element tetra")
        for name, data in files.items():
            Path(name).write_bytes(data)
            with pytest.warns(UserWarning, match="tetra.* bare points"):
                assert load(name).faces is None


def test_quads_stay_quads_when_doubled_or_degenerate():
    points = [(x, y, 0) for x in range(5) for y in range(2)]
    quads = [[n, n + 2, n + 3, n + 1] for n in (0, 2)]
    faces = [*quads, *(quad[::-1] for quad in quads), [4, 6, 7, 7], [4, 5, 7, 7]]
    Path("mesh.obj").write_bytes(as_obj(points, faces, [0] * 10, np.random.default_rng(0)))
    assert area(load("mesh.obj")) == pytest.approx(5)


def test_vtk_names_its_solid_cells_and_its_extra(monkeypatch):
    start = "# vtk DataFile Version 3.0\nblock\nASCII\nDATASET STRUCTURED_POINTS\n"
    Path("block.vtk").write_text(f"{start}DIMENSIONS 5 4 3\nORIGIN 0 0 0\nSPACING 1 1 1\n")
    assert run("embed block.vtk --json").stderr.startswith("Warning: block.vtk has solid cells")
    monkeypatch.setitem(sys.modules, "vtkmodules.vtkIOLegacy", None)
    assert 'pip install ".[vtk]"' in refusal("embed block.vtk --json")


@pytest.mark.parametrize(
    "sections",
    [
        "CELLS 2 6\n3 0 1 2\n3 1 2 3\nCELL_TYPES 2\n5 5",
        "CELLS 2 8\n3 0 1 2\n3 1 2 3\nCELL_TYPES 1\n5",
        "CELLS 2 8\n3 0 1 2\n3 1 2 3",
        "POINT_DATA 4\nFIELD values 1\nheat 1 3 float\n1 2 3",
        "POINT_DATA 4\nVECTORS wind float\n1 2 3",
    ],
)
def test_vtk_with_a_wrong_count(sections):
    start = "# vtk DataFile Version 3.0\nsheet\nASCII\nDATASET UNSTRUCTURED_GRID\n"
    Path("sheet.vtk").write_text(f"{start}POINTS 4 float\n0 0 0 1 0 0 0 1 0 1 1 0\n{sections}\n")
    assert "what its heading states" in refusal("embed sheet.vtk --json")


def random_table(generator):
    shape = generator.integers(30, 200), generator.choice([3, 4, 6, 12, 40])
    values = [
        generator.normal(size=shape),
        generator.random(shape),
        generator.lognormal(sigma=0.5, size=shape),
        generator.normal(size=shape).cumsum(axis=0),
    ][generator.integers(4)]
    return (values * 10.0 ** generator.integers(-1, 3) + generator.choice([0, 5e5])).round(6)


def numbers_as_names(generator, values):
    width, low, extent = values.shape[1], values.min(), np.ptp(values)
    return [
        np.arange(4000, 0, -2)[:width],
        low + np.arange(width) * extent / width,
        generator.choice(10**5, width, replace=False) + 10**7,
        (low + extent * (5 + generator.random(width))).round(6),
        generator.choice(10 * width, width, replace=False) / 10 + round(low),
    ][generator.integers(5)]


def test_a_first_row_is_a_point_only_if_it_resembles_the_others(seeds=range(100)):
    for seed in seeds:
        values = random_table(generator := np.random.default_rng(seed))
        table = pd.DataFrame(values, columns=numbers_as_names(generator, values))
        options = {"standardize": False, "columns": [f"01:0{values.shape[1]}"]}
        table.to_csv("bare.csv", index=False, header=False)
        np.testing.assert_array_equal(load("bare.csv", **options).points, values, f"seed {seed}")
        table.to_csv("named.csv", index=False)
        with pytest.raises(CommandError, match="--header or --no-header"):
            load("named.csv", **options)
        np.testing.assert_array_equal(load("named.csv", header=True, **options).points, values)


def test_years_above_rows_that_rise_too():
    values = 1000 + 600 * np.random.default_rng(0).random((60, 12)).cumsum(axis=1)
    pd.DataFrame(values.round(), columns=range(2000, 2012), dtype=int).to_csv("in.csv", index=False)
    assert "--header or --no-header" in refusal("embed in.csv --json")


@pytest.mark.parametrize("name", ["Na", "inf", "null"])
def test_a_name_that_could_be_a_value(name):
    pd.DataFrame(POINTS, columns=["Mg", name, "Al"]).to_csv("in.csv", index=False)
    np.testing.assert_array_equal(load("in.csv").points, POINTS)


def test_a_far_row_under_a_header_needs_a_decision():
    pd.DataFrame(np.r_[[[400.5, 380.5, 520.5]], POINTS], columns=list("abc")).to_csv("in.csv", index=False)
    assert re.search("Line 2 .* far from the rows below it.* --header", refusal("embed in.csv --json"))
    assert len(load("in.csv", header=True).points) == 61


@pytest.mark.parametrize("levels", [1, 2])
def test_an_index_without_a_name_is_no_coordinate(levels):
    index = list(np.random.default_rng(0).random((levels, 60)))
    pd.DataFrame(POINTS, index, list("abc")).to_csv("in.csv")
    np.testing.assert_array_equal(load("in.csv").points, POINTS)


def test_pcd_with_capital_axes():
    header = pcd_header(4, "ascii").replace("x y z intensity", "GpsTime X Y Z")
    Path("scan.pcd").write_text(header + "".join(f"\n0.5 {row}" for row in ROWS.splitlines()))
    np.testing.assert_array_equal(load("scan.pcd").points, MAPPED)


def test_h5ad_from_before_anndata_07():
    with h5py.File("old.h5ad", "w") as file:
        file["X"] = np.ones((60, 2), "f4")
        file["obs"] = np.array([(b"c%d" % n, n % 2) for n in range(60)], [("index", "S4"), ("kind", "i1")])
        file["var"] = np.array([(b"a",), (b"b",)], [("index", "S4")])
        file["obsm"] = np.array([(row,) for row in POINTS], [("X_pca", "f8", (3,))])
        file["uns/kind_categories"] = np.array([b"B", b"T"])
    np.testing.assert_array_equal(load("old.h5ad").points, POINTS)
    assert load("old.h5ad").passed["kind"].to_pylist() == ["B", "T"] * 30
    run("embed old.h5ad -o old.h5ad")
    written = anndata.read_h5ad("old.h5ad")
    assert (sorted(written.obsm), [*written.obs["kind"]]) == (["X_lapeig", "X_pca"], ["B", "T"] * 30)


def test_a_panic_in_rust_is_one_message(capfd):
    """The first version of LAZ has no chunks."""
    scan = laspy.create(point_format=0, file_version="1.2")
    scan.x, scan.y, scan.z = POINTS.T
    scan.write("old.laz")
    data = bytearray(Path("old.laz").read_bytes())
    record, (start,) = data.find(b"laszip encoded") + 52, struct.unpack_from("<I", data, 96)
    struct.pack_into("<H", data, record, 1)
    struct.pack_into("<I", data, record + 12, 0)
    Path("old.laz").write_bytes(data[:start] + data[start + 8 : struct.unpack_from("<q", data, start)[0]])
    assert "Cannot read old.laz" in refusal("embed old.laz --json")
    assert not capfd.readouterr().err
