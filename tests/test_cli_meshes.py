"""Mesh files in `lapeig spectrum` and `lapeig embed`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trimesh

from lapeig_gpu import laplacian_eigenmaps

from .test_cli_commands import in_empty_folder, refusal, run, write_table  # noqa: F401
from .test_meshes import L_VALUES, STRIP_VALUES, strip

pytestmark = pytest.mark.usefixtures("in_empty_folder")

# An L: a triangle, and a pentagon that is not convex.
CORNERS = ["2 1 0", "1 1 0", "1 2 0", "0 2 0", "0 0 0", "2 0 0"]
PLY_HEADER = ["ply", "format ascii 1.0", "element vertex 6", *(f"property float {axis}" for axis in "xyz")]
PLY_HEADER += ["element face 2", "property list uchar int vertex_indices", "end_header"]
POLYGON_FILES = {
    "off": ["OFF", "6 3 0", *CORNERS, "5 0 1 2 4 5 255 0 0", "3 2 3 4", "2 0 3"],
    "obj": [*(f"v {corner}" for corner in CORNERS), "f 1/1 2/1 3/1 5/1 6/1", "f 3 4 -2"],
    "ply": [*PLY_HEADER, *CORNERS, "5 0 1 2 4 5", "3 2 3 4"],
}


def printed(command):
    return json.loads(run(f"{command} --json").stdout)


@pytest.mark.parametrize("suffix", POLYGON_FILES)
def test_polygons(suffix):
    Path(f"l.{suffix}").write_text("\n".join(POLYGON_FILES[suffix]) + "\n")
    found = printed(f"spectrum l.{suffix} -k 2")
    assert (found["method"], found["n_samples"], found["volume"]) == ("mesh", 6, pytest.approx(3))
    np.testing.assert_allclose(found["eigenvalues"], L_VALUES[:2], rtol=5e-4)


def test_embed_uses_the_faces_unless_the_options_ask_for_a_graph():
    vertices, faces = strip()
    trimesh.Trimesh(vertices, faces).export("strip.off")
    np.testing.assert_allclose(printed("embed strip.off")["eigenvalues"], STRIP_VALUES[:2], rtol=5e-4)
    for flags, options in (("--method graph", {}), ("--radius 0.6", {"radius": 0.6})):
        ran = run(f"embed strip.off {flags} --json")
        assert f"bare vertices, as {flags.split()[0]} asks" in ran.stderr
        expected = laplacian_eigenmaps(vertices, **options).eigenvalues
        np.testing.assert_allclose(json.loads(ran.stdout)["eigenvalues"], expected)
    assert "--radius applies to the graph" in refusal("embed strip.off --method mesh --radius 1 --json")


def test_spectrum_writes_eigenfunctions_and_masses():
    trimesh.Trimesh(*strip()).export("strip.stl")
    for suffix in ("csv", "npz", "ply"):
        run(f"spectrum strip.stl -k 2 -o out.{suffix}")
    table, arrays = pd.read_csv("out.csv"), np.load("out.npz")
    assert list(table) == ["x", "y", "z", "eigenvector_1", "eigenvector_2", "mass"]
    np.testing.assert_allclose(
        abs(table.eigenvector_1), 2**0.5 * abs(np.cos(np.pi * table.x / 2.5)), atol=0.03
    )
    assert table.mass.sum() == pytest.approx(2.5)
    np.testing.assert_allclose(arrays["masses"], table.mass)
    np.testing.assert_allclose(arrays["eigenvalues"], STRIP_VALUES[:2], rtol=5e-4)
    assert b"property double mass\nelement face 80" in Path("out.ply").read_bytes()
    assert "input file" in refusal("spectrum out.ply -o out.ply")


def test_spectrum_writes_points_and_keeps_their_columns():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    write_table("ring.csv", "x,y,mass", ["NA", *np.cos(angles[1:])], np.sin(angles), range(300))
    run("spectrum ring.csv -k 1 --columns x,y --skip-missing -o out.csv")
    table = pd.read_csv("out.csv")
    assert list(table) == ["mass_input", "eigenvector_1", "mass"] and np.isnan(table.mass[0])
    assert table.mass.sum() == pytest.approx(2 * np.pi, rel=0.05)
    for command in ("spectrum", "embed"):
        assert "needs faces" in refusal(
            f"{command} ring.csv --columns x,y --skip-missing --method mesh --json"
        )


def test_samples_stand_in_for_the_mesh():
    trimesh.Trimesh(*strip()).export("strip.obj")
    found = printed("spectrum strip.obj -k 1 --samples 2000 --method graph -o out.csv")
    assert (found["method"], pd.read_csv("out.csv").shape) == ("graph", (2000, 5))
    assert "Leave out one" in refusal("spectrum strip.obj --samples 2000 --method mesh")
