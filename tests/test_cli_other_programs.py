"""Files that other libraries write give the same numbers as NPY, in the same order."""

import gzip
import json
import struct
from functools import partial
from pathlib import Path

import anndata
import hdf5storage
import meshio
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import trimesh

from lapeig_gpu import laplacian_eigenmaps, pipeline

from .test_cli_commands import in_empty_folder, refusal, run  # noqa: F401
from .test_cli_tables import POINTS, load

pytestmark = pytest.mark.usefixtures("in_empty_folder")

SPHERE = trimesh.creation.icosphere(1)
MAPPED = (SPHERE.vertices + np.array([500_000, 5_000_000, 30])).round(3)  # float32 would merge these
FRAME = pd.DataFrame(MAPPED, columns=list("xyz"))
ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in MAPPED)
COUNT = len(MAPPED)


def with_meshio(**options):
    return lambda name: meshio.write_points_cells(
        name, MAPPED, [("triangle", SPHERE.faces.astype("i4"))], **options
    )


def with_trimesh(name):
    trimesh.Trimesh(MAPPED, SPHERE.faces, process=False).export(name)


def with_numpy(header, extra=(), **options):
    values = np.c_[MAPPED, np.tile(extra, (COUNT, 1))]
    return lambda name: np.savetxt(name, values, header=header, **{"fmt": "%.3f", "comments": ""} | options)


def pcd_header(size, data):
    return (
        f"# .PCD v0.7\nVERSION 0.7\nFIELDS x y z intensity\nSIZE {size} {size} {size} {size}\nTYPE F F F F\n"
        f"COUNT 1 1 1 1\nWIDTH {COUNT}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {COUNT}\nDATA {data}"
    )


def binary_pcd(name):
    Path(name).write_bytes(f"{pcd_header(8, 'binary')}\n".encode() + np.c_[MAPPED, np.ones(COUNT)].tobytes())


def parquet_folder(name):
    Path(name).mkdir()
    Path(name, "_SUCCESS").touch()
    for number in range(14):
        FRAME[3 * number : 3 * number + 3].to_parquet(f"{name}/part.{number}.parquet")


def parquet_tensors(name):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(MAPPED[:, None]))
    pq.write_table(pa.table({"id": range(COUNT), "image": tensors}), name)


MESH_WRITERS = {
    "meshio.ply": with_meshio(),
    "meshio-ascii.ply": with_meshio(binary=False),
    "meshio.obj": with_meshio(),
    "meshio.off": with_meshio(),
    "meshio.vtk": with_meshio(),
    "meshio-ascii.vtk": with_meshio(binary=False),
    "meshio-old.vtk": with_meshio(file_format="vtk42"),
    "trimesh.obj": with_trimesh,
    "trimesh.off": with_trimesh,
}
WRITERS = MESH_WRITERS | {
    "pandas.csv": FRAME.to_csv,
    "pandas-german.csv": lambda name: FRAME.to_csv(name, sep=";", decimal=","),
    "pandas.tsv": lambda name: FRAME.to_csv(name, sep="\t", index=False),
    "pandas-aligned.txt": lambda name: FRAME.to_string(name, index=False, float_format="%.3f"),
    "pandas-index.parquet": lambda name: (
        FRAME.set_axis(list("abc"), axis=1).set_index(-MAPPED[:, 2]).to_parquet(name)
    ),
    "pandas-lists.parquet": pd.DataFrame({"vector": list(MAPPED)}).to_parquet,
    "tensors.parquet": parquet_tensors,
    "numpy.xyz": with_numpy(""),
    "numpy-names.txt": with_numpy("x y z", comments="# ", fmt="%.18e"),
    "cloudcompare.txt": with_numpy(f"//X Y Z Intensity\n{COUNT}", [0.5]),
    "numpy.pts": with_numpy(f"{COUNT}", [-900, 80, 90, 100]),
    "numpy.pcd": with_numpy(pcd_header(4, "ascii"), [0.5], newline=" \n"),
    "binary.pcd": binary_pcd,
    "numpy.mtx": lambda name: np.savetxt(
        name, MAPPED.T.ravel(), header=f"%%MatrixMarket matrix array real general\n{COUNT} 3", comments=""
    ),
    "scipy.mat": lambda name: scipy.io.savemat(name, {"scan": {"X": MAPPED, "scale": 2.0}, "note": "a"}),
    "hdf5storage.mat": lambda name: hdf5storage.savemat(name, {"X": MAPPED}, store_python_metadata=False),
    "anndata.h5ad": anndata.AnnData(MAPPED).write_h5ad,
    "numpy.npz": lambda name: np.savez_compressed(name, MAPPED),
}


@pytest.mark.parametrize("name", WRITERS)
def test_points_are_those_that_were_written(name):
    WRITERS[name](name)
    Path(f"{name}.GZ").write_bytes(gzip.compress(Path(name).read_bytes()))
    for dataset in map(load, [name] if name.startswith("hdf5") else [name, f"{name}.GZ"]):
        np.testing.assert_array_equal(dataset.points, MAPPED, strict=True)
        np.testing.assert_array_equal(dataset.faces, SPHERE.faces if name in MESH_WRITERS else None)


def test_stl_text_keeps_its_digits():
    with_meshio(binary=False)("mesh.stl")
    dataset = load("mesh.stl")
    np.testing.assert_array_equal(dataset.points[dataset.faces], MAPPED[SPHERE.faces])


def test_a_parquet_folder_keeps_its_order_and_its_keys_are_labels():
    parquet_folder("parts")
    np.testing.assert_array_equal(load("parts").points, MAPPED)
    pd.DataFrame(POINTS, columns=list("abc")).assign(year=np.repeat([9, 10], 30)).to_parquet(
        "years.parquet", partition_cols=["year"]
    )
    dataset = load("years.parquet")
    np.testing.assert_array_equal(dataset.points, POINTS)
    assert dataset.passed["year"].to_pylist() == [9] * 30 + [10] * 30
    Path("empty").mkdir()
    assert "without Parquet files" in refusal("embed empty --json")


def test_parquet_vectors_beside_other_numbers():
    vectors = [None, *POINTS[1:, :2]]
    pq.write_table(pa.table({"v": vectors, "w": POINTS[:, 2], "tags": [[1], [1, 2]] * 30}), "in.parquet")
    dataset = load("in.parquet", skip_missing=True)
    np.testing.assert_array_equal(dataset.points, POINTS[1:])
    assert (dataset.coordinate_names, dataset.passed.column_names) == (["v_1", "v_2", "w"], ["tags"])


def test_uneven_vectors_need_other_columns():
    pq.write_table(pa.table({"v": [[1.5], [1.5, 2.5]] * 30, "w": POINTS[:, 2]}), "in.parquet")
    assert "differ in length" in refusal("embed in.parquet --json")
    assert load("in.parquet", columns=["w"]).passed.column_names == ["v"]


def test_a_pts_file_of_several_scans_is_counted():
    Path("two.pts").write_text(f"{COUNT}\n{ROWS}" * 2)
    np.testing.assert_array_equal(load("two.pts").points, np.r_[MAPPED, MAPPED])
    for name, start in (("cut.pts", "50\n"), ("cut.txt", "//X Y Z\n50\n"), ("cut.pcd", "")):
        Path(name).write_text(start + ROWS if start else f"{pcd_header(4, 'ascii')}\n1 2 3 4\n")
        assert "but says that it has" in refusal(f"embed {name} --json")


# A house: an unused vertex, a square, a roof, and a pentagon below that is not convex.
HOUSE = np.array(
    [[9, 9, 9], [0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0], [1, 3, 0], [0, -2, 0], [1, -1, 0], [2, -2, 0]]
)
HOUSE = HOUSE + np.array([500_000.125, 5_000_000.125, 0])
POLYGONS = [[1, 2, 3, 4], [4, 3, 5], [1, 6, 7, 8, 2]]


def ply(encoding, vertex_list=False, face_list=False, polygons=POLYGONS):
    def record(types, *values):
        if encoding == "ascii":
            return " ".join(map(str, values)).encode() + b"\n"
        return struct.pack(">" * ("big" in encoding) + "<" * ("little" in encoding) + types, *values)

    kind = "float" if encoding == "ascii" else "double"
    header = ["ply", f"format {encoding} 1.0", "comment côté", "element vertex 9"]
    header += [f"property {kind} {axis}" for axis in "xyz"] + ["property list uchar int views"] * vertex_list
    header += [
        "property uchar red",
        f"element face {len(polygons)}",
        "property list uchar uint vertex_indices",
    ]
    header += ["property list uchar float texcoord"] * face_list + ["element edge 0", "end_header\n"]
    body = b""
    for row, vertex in enumerate(HOUSE):
        views = [row % 3, *range(row % 3)] * vertex_list
        body += record(f"3d{f'B{row % 3}i' * vertex_list}B", *vertex, *views, 200 + row)
    for face in polygons:
        texture = [2 * len(face), *[-1.5] * 2 * len(face)] * face_list
        body += record(f"B{len(face)}I" + f"B{2 * len(face)}f" * face_list, len(face), *face, *texture)
    return "\n".join(header).encode() + body


VERTEX_LINES = "".join(f"{x} {y} {z}\n" for x, y, z in HOUSE)
FACE_LINES = "".join(f"{len(face)} {' '.join(map(str, face))}\n" for face in POLYGONS)
TRIANGLES = [[1, 2, 3], [1, 3, 4], [4, 3, 5], [1, 6, 7], [7, 8, 2], [1, 7, 2]]
HOUSES = {
    "ascii.ply": ply("ascii"),
    "windows.ply": ply("ascii").replace(b"\n", b"\r\n"),
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian"),
    "ascii-views.ply": ply("ascii", vertex_list=True),
    "binary-views.ply": ply("binary_little_endian", vertex_list=True),
    "ascii-texture.ply": ply("ascii", face_list=True),
    "binary-texture.ply": ply("binary_little_endian", face_list=True, polygons=TRIANGLES),
    "modelnet.off": f"OFF9 3 0\n{VERTEX_LINES}{FACE_LINES}".encode(),
    "comments.off": f"# côté\nOFF\n\n9 4 0\n{VERTEX_LINES}2 0 1\n{FACE_LINES}".encode("cp1252"),
    "backwards.obj": "".join(
        [f"v {line} 1 0 0\n" for line in VERTEX_LINES.splitlines()[:6]]
        + ["vt 0 0\nf -5/1 -4/1 \\\n -3/1 -2/1\nf -2 -3 -1 # roof\nl 1 2\no below\n"]
        + [f"v\t{line} 1 0 0\n" for line in VERTEX_LINES.splitlines()[6:]]
        + ["f 2//1 -3//1 -2//1 -1//1 3//1\n"]
    ).encode(),
    "strips.vtk": (
        f"# vtk DataFile Version 3.0\nhouse\nASCII\nDATASET POLYDATA\nPOINTS 9 double\n{VERTEX_LINES}"
        "TRIANGLE_STRIPS 2 13\n7 6 1 7 2 8 8 8\n4 1 2 4 3\nPOLYGONS 1 4\n3 4 3 5\n"
    ).encode(),
    "polydata.vtk": (
        f"# vtk DataFile Version 3.0\nhouse\nASCII\nDATASET POLYDATA\nPOINTS 9 float\n{VERTEX_LINES}"
        f"LINES 1 3\n2 0 1\nPOLYGONS 3 15\n{FACE_LINES}"
    ).encode(),
}


@pytest.mark.parametrize("name", HOUSES)
def test_mixed_polygons_and_lists(name):
    Path(name).write_bytes(HOUSES[name])
    dataset = load(name)
    np.testing.assert_array_equal(dataset.points, HOUSE)
    assert trimesh.Trimesh(dataset.points, dataset.faces).area == pytest.approx(4 + 1 + 3)
    if name.endswith(("ply", "obj")):
        assert dataset.passed["red"].to_pylist() == (list(range(200, 209)) if "ply" in name else [1] * 9)


@pytest.mark.filterwarnings("ignore:.*solid cells")
def test_a_mesh_without_polygons_is_its_points():
    Path("bare.ply").write_bytes(ply("binary_little_endian", polygons=[]))
    meshio.write_points_cells("solid.vtk", HOUSE, [("tetra", [[0, 1, 2, 3]])], point_data={"v": HOUSE})
    for dataset in map(load, ("bare.ply", "solid.vtk")):
        assert dataset.faces is None and (dataset.points == HOUSE).all()
    assert dataset.passed.column_names == ["v_1", "v_2", "v_3"]


RING = np.roll(np.eye(12), 1, 0) + np.roll(np.eye(12), -1, 0)
TOWNS = [f"town {number}" for number in range(12)]
WEIGHT_WRITERS = {
    "bare.csv": lambda name: np.savetxt(name, RING, "%g", ","),
    "numbered.csv": pd.DataFrame(RING).to_csv,
    "named.csv": pd.DataFrame(RING, TOWNS, TOWNS).to_csv,
    "named.parquet": pd.DataFrame(RING, TOWNS, TOWNS).to_parquet,
    "symmetric.mtx": lambda name: scipy.io.mmwrite(name, scipy.sparse.coo_array(RING), field="pattern"),
    "sparse.mat": lambda name: scipy.io.savemat(name, {"A": scipy.sparse.csc_array(RING > 0)}),
}


@pytest.mark.parametrize("name", WEIGHT_WRITERS)
def test_weights(name):
    WEIGHT_WRITERS[name](name)
    printed = json.loads(run(f"embed {name} --affinity precomputed --json").stdout)
    np.testing.assert_allclose(printed["eigenvalues"], 1 - np.cos(np.pi / 6), rtol=1e-5)


def test_a_table_of_weights_is_square_and_in_one_order():
    pd.DataFrame(RING, TOWNS, TOWNS[::-1]).to_csv("crossed.csv")
    assert "different orders" in refusal("embed crossed.csv --affinity precomputed --json")
    np.savetxt("edges.csv", np.argwhere(RING), "%d", ",", header="from,to", comments="")
    assert "24 rows and 2 columns" in refusal("embed edges.csv --affinity precomputed --json")


COUNTS = scipy.sparse.csr_matrix(np.random.default_rng(0).poisson(0.5, (60, 40)).astype(float))
SPARSE_WRITERS = {
    "counts.npz": lambda name: scipy.sparse.save_npz(name, COUNTS.tocsc()),
    "counts.mtx": lambda name: scipy.io.mmwrite(name, COUNTS),
    "counts.mat --key X": lambda name: scipy.io.savemat(name, {"X": COUNTS, "Y": np.eye(3)}),
    "columns.mat --transpose": lambda name: scipy.io.savemat(name, {"X": COUNTS.T}),
    "cells.h5ad": anndata.AnnData(COUNTS).write_h5ad,
    "layers.h5ad --key raw": anndata.AnnData(COUNTS.toarray() + 1, layers={"raw": COUNTS}).write_h5ad,
}


@pytest.mark.parametrize("arguments", SPARSE_WRITERS)
def test_sparse_features_reach_the_library_sparse(arguments, monkeypatch):
    def spy(points, **options):
        assert scipy.sparse.issparse(points)
        return laplacian_eigenmaps(points, **options)

    SPARSE_WRITERS[arguments](arguments.split()[0])
    monkeypatch.setattr(pipeline, "laplacian_eigenmaps", spy)
    run(f"embed {arguments} --affinity cosine -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), laplacian_eigenmaps(COUNTS, affinity="cosine").embedding)


def test_a_matrix_beside_barcodes_asks_which_way_it_lies():
    scipy.io.mmwrite("matrix.mtx", COUNTS.T)
    Path("barcodes.tsv.gz").touch()
    assert "--transpose" in refusal("embed matrix.mtx --json")
    assert [load("matrix.mtx", transpose=way).points.shape[0] for way in (True, False)] == [60, 40]


@pytest.mark.parametrize(
    "save", [scipy.io.savemat, partial(hdf5storage.savemat, store_python_metadata=False)]
)
def test_matlab_vectors_and_cell_arrays_are_labels(save):
    names, mixed = np.array([f"p{row}" for row in range(60)], object), np.array([np.ones(2), "a"], object)
    save("in.mat", {"X": POINTS, "Y": np.arange(60)[:, None] % 3, "names": names, "mixed": mixed})
    assert load("in.mat").passed.to_pydict() == {"Y": [0, 1, 2] * 20, "names": list(names)}
