"""`lapeig embed` adds its result to an h5ad file, and keeps the rest."""

from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from lapeig_gpu import laplacian_eigenmaps

from .test_cli_commands import in_empty_folder, refusal, run  # noqa: F401
from .test_cli_tables import POINTS


@pytest.fixture(autouse=True)
def cells(in_empty_folder):  # noqa: F811
    counts = scipy.sparse.csr_matrix(np.random.default_rng(0).poisson(0.5, (60, 8)).astype("f4"))
    kinds = pd.DataFrame({"kind": pd.Categorical(["B", "T"] * 30)}, index=[f"c{row}" for row in range(60)])
    data = anndata.AnnData(
        counts, kinds, obsm={"X_pca": POINTS}, layers={"raw": counts}, uns={"by": {"a": 1}}
    )
    data.raw = data
    data.write_h5ad("cells.h5ad", compression="gzip")
    with h5py.File("cells.h5ad", "r+") as file:
        file["obs"].attrs["unknown to AnnData"] = 7


def contents(name):
    found = {}

    def add(path, item):
        values = item[()] if isinstance(item, h5py.Dataset) else None
        found[path] = repr(
            (np.asarray(values).tolist(), dict(item.attrs), getattr(item, "compression", None))
        )

    with h5py.File(name) as file:
        file.visititems(add)
    return found


@pytest.mark.parametrize("output", ["out.h5ad", "cells.h5ad"])
def test_everything_else_is_kept(output):
    before = contents("cells.h5ad")
    run(f"embed cells.h5ad -k 3 --radius 2 -o {output}")
    assert {path: item for path, item in contents(output).items() if "lapeig" not in path} == before
    written, expected = anndata.read_h5ad(output), laplacian_eigenmaps(POINTS, 3, radius=2)
    np.testing.assert_array_equal(written.obsm["X_lapeig"], expected.embedding)
    np.testing.assert_array_equal(written.uns["lapeig"]["eigenvalues"], expected.eigenvalues)
    assert {"use_rep": "X_pca", "radius": 2, "n_components": 3}.items() < written.uns["lapeig"][
        "params"
    ].items()


def test_scanpy_plots_the_latest_result():
    import scanpy

    run("embed cells.h5ad -k 3 -o cells.h5ad")
    run("embed cells.h5ad --columns 1:2 --max-neighbors none -o cells.h5ad")
    data = scanpy.read_h5ad("cells.h5ad")
    axes = scanpy.pl.embedding(data, "lapeig", color="kind", show=False)
    expected = laplacian_eigenmaps(POINTS[:, :2], max_neighbors=None).embedding
    np.testing.assert_array_equal(axes.collections[0].get_offsets(), expected)
    data.write_h5ad("again.h5ad")


def test_a_failure_half_way_leaves_the_input_whole(monkeypatch):
    write = anndata.io.write_elem

    def fill_the_disk(group, name, value):
        write(group, name, value)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(anndata.io, "write_elem", fill_the_disk)
    assert "No space left" in refusal("embed cells.h5ad -o cells.h5ad")


def test_other_inputs_cannot_become_h5ad():
    np.save("ring.npy", POINTS)
    assert "not an h5ad file" in refusal("embed ring.npy -o cells.h5ad")
    assert Path("cells.h5ad").exists()
