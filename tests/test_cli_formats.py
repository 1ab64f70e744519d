"""Binary formats and meshes in, and every format out."""

import csv
import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import trimesh

from lapeig_gpu import laplacian_eigenmaps, pipeline
from lapeig_gpu.cli.files import atomic_output

from .test_cli_commands import in_empty_folder, refusal, run, write_table  # noqa: F401
from .test_cli_tables import POINTS, load

pytestmark = pytest.mark.usefixtures("in_empty_folder")

IDS = [f"{number:04}" for number in range(57)] + ["12345678901234567890123", "1e5", "-7"]
LABELS = ["NA", "", " padded ", 'say "hi", twice', "two\nlines", "Zoë", "-", "+/+", "null", "1.50"] * 6


def read_rows(name, separator=","):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


def write_labelled(labels=LABELS, heading="label"):
    with Path("in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["id", "u", "v", "w", heading], *zip(IDS, *POINTS.T, labels, strict=True)]
        )


@pytest.mark.parametrize("suffix", ["csv", "TSV", "parquet", "npz"])
def test_ids_and_labels_come_out_as_they_went_in(suffix):
    write_labelled()
    run(f"embed in.csv -o out.{suffix}")
    if suffix == "npz":
        embedding, ids, labels = np.load("out.npz").values()
    else:
        if suffix == "parquet":
            columns = pq.read_table("out.parquet").to_pydict()
        else:
            rows = read_rows(f"out.{suffix}", "," if suffix == "csv" else "\t")
            columns = {name: cells for name, *cells in zip(*rows, strict=True)}
        assert list(columns) == ["id", "label", "eigenvector_1", "eigenvector_2"]
        ids, labels, *components = columns.values()
        embedding = np.array(components, float).T
    assert (list(ids), list(labels)) == (IDS, LABELS)
    np.testing.assert_array_equal(embedding, laplacian_eigenmaps(POINTS).embedding)


def test_formulas_stay_text_in_csv_and_exact_in_parquet():
    formulas = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "\t=A1"] * 12
    write_labelled(formulas, heading="=B2")
    assert "60 cell(s)" in run("embed in.csv -o out.csv").stderr
    assert [row[1] for row in read_rows("out.csv")] == [f"'{text}" for text in ["=B2", *formulas]]
    run("embed in.csv -o out.parquet")
    assert pq.read_table("out.parquet")["=B2"].to_pylist() == formulas


def test_skipped_rows_keep_their_place():
    write_table("in.csv", "id,u,v,w", IDS, ["NA", *POINTS[1:, 0]], *POINTS.T[1:])
    assert "left out 1 row" in run("embed in.csv -o out.csv --skip-missing").stderr
    _, skipped, *rows = read_rows("out.csv")
    assert skipped == [IDS[0], "", ""]
    np.testing.assert_array_equal(
        np.array(rows)[:, 1:].astype(float), laplacian_eigenmaps(POINTS[1:]).embedding
    )


def test_parquet_keeps_types_and_reads_vectors():
    kept = {"id": [2**62 + 1, None, *range(58)], "kind": pa.array(LABELS).dictionary_encode()}
    kept["eigenvector_1"] = ["old"] * 60
    pq.write_table(pa.table(kept | {"vector": list(POINTS.astype(np.float32))}), "in.parquet")
    np.testing.assert_array_equal(load("in.parquet").points, POINTS.astype(np.float32), strict=True)
    for suffix in ("parquet", "npz", "csv"):
        run(f"embed in.parquet -k 1 -o out.{suffix}")
    written = pq.read_table("out.parquet")
    assert written.select(range(3)).rename_columns(list(kept)).equals(pa.table(kept))
    assert np.load("out.npz")["id"][0] == read_rows("out.csv")[1][0] == str(2**62 + 1)


def test_numpy_files():
    np.savez("one.npz", points=POINTS, labels=np.array(LABELS))
    np.testing.assert_array_equal(load("one.npz").points, POINTS)
    assert load("one.npz").passed["labels"].to_pylist() == LABELS
    np.savez("two.npz", points=POINTS, normals=-POINTS)
    assert "--key one of: points, normals" in refusal("embed two.npz --json")
    np.testing.assert_array_equal(load("two.npz", key="normals").points, -POINTS)
    np.save("records.npy", np.rec.fromarrays([np.arange(60), *POINTS.T], names="id,x,y,z"))
    np.testing.assert_array_equal(load("records.npy").points, POINTS)
    np.save("coloured.npy", np.hstack([POINTS, np.full((60, 3), 200)]))
    assert "Name the coordinates: --columns 1:3 leaves" in refusal("embed coloured.npy --json")
    np.save("numbered.npy", np.column_stack([np.arange(60), POINTS]))
    assert "--columns 2:4 leaves 1 out" in refusal("embed numbered.npy --json")


@pytest.mark.parametrize(
    "command",
    [
        "embed in.npy",
        "embed in.npy --affinity cosine",
        "embed in.npy --metric cosine",
        "embed in.npy --standardize",
        "embed in.ply",
        "spectrum in.ply",
        "spectrum in.ply --samples 500",
        "spectrum in.npy",
        "spectrum in.npy --method graph",
    ],
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_missing_values_are_named_however_late_they_are_found(command, value):
    sphere = trimesh.creation.icosphere(1)
    points = sphere.vertices + 2
    points[7, 1] = value
    np.save("in.npy", points)
    trimesh.Trimesh(points, sphere.faces, process=False).export("in.ply")
    assert re.search("1 of 42 rows .* (y|column_2); the first is data row 8", refusal(f"{command} --json"))


def test_a_sparse_graph():
    expected = laplacian_eigenmaps(POINTS)
    scipy.sparse.save_npz("graph.npz", expected.affinity_matrix())
    run("embed graph.npz --affinity precomputed -o out.npy")
    found = np.load("out.npy")
    signs = np.sign((found * expected.embedding).sum(axis=0))  # on a ring, the largest entries can tie
    np.testing.assert_allclose(found * signs, expected.embedding, atol=1e-2)


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickle.npy"])
def test_pickles_are_refused(name):
    np.save("objects.npy", POINTS.astype(object))
    np.savez("objects.npz", points=POINTS.astype(object))
    Path("pickle.npy").write_bytes(pickle.dumps(POINTS))
    assert "pickled Python objects" in refusal(f"embed {name} --json")


@pytest.mark.parametrize("suffix", ["ply", "obj", "off", "stl"])
def test_meshes(suffix):
    mesh = trimesh.creation.icosphere(1)
    mesh.export(f"mesh.{suffix}")
    dataset = load(f"mesh.{suffix}")
    assert len(dataset.points) == len(mesh.vertices)
    np.testing.assert_allclose(dataset.points[dataset.faces], mesh.triangles, atol=1e-6)
    whole = Path(f"mesh.{suffix}").read_bytes()
    Path(f"cut.{suffix}").write_bytes(whole[:20] if suffix == "obj" else whole[: -len(whole) // 4])
    assert "Cannot read" in refusal(f"embed cut.{suffix} --json")


def test_obj_keeps_every_vertex_in_order():
    vertices = "v 9 9 9\nv 0 0 0\nv\t2 0 0\nv 2 1 0 # côté\nv 0 1 0\nv 0 0 4\nv 8 8 8\nvt 0 0\nvt 1 1\n"
    faces = "usemtl a\nf 2/1 3/1 4/1 5/1\nusemtl b\nf 2/2 3/2 -2/2\n"
    Path("mesh.obj").write_text(vertices + faces, encoding="cp1252")
    dataset = load("mesh.obj")
    assert dataset.points[:, 0].tolist() == [9, 0, 2, 2, 0, 0, 8]
    assert trimesh.Trimesh(dataset.points, dataset.faces).area == 2 + 4
    Path("parts.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1\n" * 2)
    assert load("parts.obj").faces.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_ply_output_keeps_map_coordinates_colours_and_faces():
    points, reds = POINTS + 5e6, np.arange(60) * 4
    write_table("scan.xyz", "x y z red tag", *points.T, reds, ["a"] * 60, separator=" ")
    assert "no place for tag" in run("embed scan.xyz -o out.ply").stderr
    written = load("out.ply")
    np.testing.assert_array_equal(written.points, points)
    assert written.passed.column_names == ["red", "eigenvector_1", "eigenvector_2"]
    np.testing.assert_array_equal(written.passed["red"], reds.astype(np.uint8), strict=True)
    np.testing.assert_allclose(written.passed[-1], laplacian_eigenmaps(points).embedding[:, 1], atol=1e-6)
    (mesh := trimesh.creation.icosphere(1)).export("mesh.off")
    run("embed mesh.off -o mesh.ply")
    np.testing.assert_array_equal(trimesh.load("mesh.ply", process=False).faces, mesh.faces)


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_lidar(suffix, monkeypatch):
    import laspy

    scan = laspy.create(point_format=3)
    scan.header.scales, scan.header.offsets = np.full(3, 1e-4), np.full(3, 5e6)
    scan.x, scan.y, scan.z = (POINTS + 5e6).T
    scan.classification = np.arange(60) % 5
    scan.write(f"scan.{suffix}")
    dataset = load(f"scan.{suffix}")
    np.testing.assert_allclose(dataset.points - 5e6, POINTS, atol=1e-6)
    np.testing.assert_array_equal(dataset.passed["classification"], np.arange(60) % 5)
    monkeypatch.setitem(sys.modules, "laspy", None)
    assert ".[las]" in refusal(f"embed scan.{suffix} --json")


def test_h5ad():
    import anndata
    import pandas as pd

    labels = pd.Categorical(["B", "T", "NA"] * 20, pd.Index(["B", "T", "NA"], dtype=object))
    cells = pd.DataFrame({"label": labels}, index=pd.Index(IDS, dtype=object))
    counts = scipy.sparse.csr_matrix(2 * POINTS)
    anndata.AnnData(counts, obs=cells, obsm={"X_pca": POINTS}).write_h5ad("cells.h5ad")
    np.testing.assert_array_equal(load("cells.h5ad").points, POINTS)
    assert "array X\n" in run("embed cells.h5ad --key X -o out.csv").stderr
    assert [tuple(row[:2]) for row in read_rows("out.csv")[1:]] == list(zip(IDS, labels, strict=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv -o in.csv", "it is the input file"),
        ("in.csv -o link.csv", "it is the input file"),
        ("in.csv -o nowhere/out.csv", "folder does not exist"),
        ("in.csv -o folder.csv", "not a plain file"),
        ("in.csv -o out.xlsx", "must end in one of"),
        ("in.csv -o out.csv --plot nowhere/plot.png", "folder does not exist"),
        ("in.csv -o out.ply", "2 or 3 coordinates"),
        ("absent.csv -o out.csv", "does not exist"),
        ("book.xlsx -o out.csv", "Save it as one of"),
    ],
)
def test_bad_paths_fail_before_the_computation(arguments, message, monkeypatch):
    write_table("in.csv", "a,b,c,d", *POINTS.T, POINTS[:, 0])
    os.link("in.csv", "link.csv")
    Path("folder.csv").mkdir()
    Path("book.xlsx").write_bytes(b"PK")
    monkeypatch.setattr(pipeline, "laplacian_eigenmaps", lambda *_, **__: pytest.fail("it computed"))
    assert message in refusal(f"embed {arguments}")


def test_an_interrupted_write_leaves_the_old_file():
    path = Path("out.csv")
    path.write_text("old")
    path.chmod(0o640)
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(Path().iterdir())) == ("old", [path])
    with atomic_output(path) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
