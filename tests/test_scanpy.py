"""lapeig_gpu.scanpy against scanpy itself."""

import doctest

import anndata
import matplotlib
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse
from scipy.stats import spearmanr

import lapeig_gpu
from lapeig_gpu.scanpy import diffmap

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")


def branching_cells(n=900, gap=0):
    """A stem and two branches in 20 noisy genes, with each cell's true time. Cell 0 is the root."""
    rng = np.random.default_rng(0)
    time, side = np.sort(rng.random(n) ** 1.3), np.arange(n) % 2
    path = np.column_stack([time, np.maximum(time - 0.4, 0) * (2 * side - 1), gap * (time > 0.8) * side])
    genes = path @ rng.normal(size=(3, 20)) + rng.normal(0, 0.15, (n, 20))
    return anndata.AnnData(genes.astype(np.float32), obs={"time": time}, uns={"iroot": 0})


@pytest.mark.parametrize(
    ("method", "key", "gap"), [("umap", None, 0), ("gauss", "other", 0), ("umap", None, 5)]
)
def test_pseudotime_is_scanpys(device, method, key, gap):
    theirs = branching_cells(gap=gap)
    sc.pp.neighbors(theirs, method=method, key_added=key)
    ours = diffmap(theirs, neighbors_key=key, device=device, copy=True)
    assert "X_diffmap" not in theirs.obsm
    sc.tl.diffmap(theirs, neighbors_key=key)
    for each in (ours, theirs):
        sc.tl.dpt(each, neighbors_key=key)
    np.testing.assert_allclose(ours.obs["dpt_pseudotime"], theirs.obs["dpt_pseudotime"], atol=1e-4)
    np.testing.assert_allclose(ours.uns["diffmap_evals"], theirs.uns["diffmap_evals"], atol=1e-6)
    assert ours.obsm["X_diffmap"].dtype == theirs.obsm["X_diffmap"].dtype
    assert np.isinf(ours.obs["dpt_pseudotime"]).any() == bool(gap)
    assert ours.uns[key or "neighbors"] == theirs.uns[key or "neighbors"]


@pytest.mark.parametrize("source", ["X_pca", "sparse X", "backed X"])
def test_without_neighbours_it_builds_a_graph_that_scanpy_can_use(source, tmp_path):
    cells = branching_cells()
    points = cells.X.copy()
    if source == "X_pca":
        cells.obsm["X_pca"], cells.X = points, np.zeros_like(points)
    else:
        cells = anndata.AnnData(
            scipy.sparse.csr_matrix(np.pad(points, [(0, 0), (0, 300)])), cells.obs, uns=cells.uns
        )
    if source == "backed X":
        cells.write_h5ad(tmp_path / "in.h5ad")
        cells = anndata.read_h5ad(tmp_path / "in.h5ad", backed="r")
    assert lapeig_gpu.scanpy.diffmap(cells, n_neighbors=16) is None
    sc.tl.dpt(cells)
    assert spearmanr(cells.obs["dpt_pseudotime"], cells.obs["time"]).statistic > 0.95
    edges = cells.obsp["distances"].tocoo()
    np.testing.assert_allclose(
        edges.data, np.linalg.norm(points[edges.row] - points[edges.col], axis=1), 1e-5
    )

    theirs = cells.to_memory(copy=True)
    sc.tl.diffmap(theirs)
    np.testing.assert_allclose(cells.uns["diffmap_evals"], theirs.uns["diffmap_evals"], atol=1e-6)
    theirs.write_h5ad(tmp_path / "out.h5ad")
    matplotlib.use("agg")
    drawn = (
        sc.pl.diffmap(cells, color="dpt_pseudotime", dimensions=(1, 2), show=False)
        .collections[0]
        .get_offsets()
    )
    np.testing.assert_allclose(np.sort(drawn[:, 0]), np.sort(cells.obsm["X_diffmap"][:, 1]))


def test_a_cell_with_no_neighbour_harms_no_other():
    cells = branching_cells(300)
    diffmap(cells)
    kept = scipy.sparse.diags(np.arange(300) != 7, dtype=float)
    cells.obsp["connectivities"] = kept @ cells.obsp["connectivities"] @ kept
    theirs = cells.copy()
    for each, method in ((cells, diffmap), (theirs, sc.tl.diffmap)):
        with np.errstate(divide="ignore"):
            method(each)
        sc.tl.dpt(each)
    np.testing.assert_allclose(cells.uns["diffmap_evals"], theirs.uns["diffmap_evals"], atol=1e-6)
    np.testing.assert_allclose(cells.obs["dpt_pseudotime"], theirs.obs["dpt_pseudotime"], atol=1e-4)


def test_bad_calls_write_nothing():
    cells = branching_cells(100)
    for arguments, message in [
        ({"n_comps": 2}, "at least 3"),
        ({"use_rep": "X_umap"}, "no 'X_umap'"),
        ({"neighbors_key": "harmoni"}, "no graph for neighbors_key='harmoni'"),
        ({"n_neighbors": 1}, "n_neighbors"),
        ({"metric": "manhattan"}, "metric must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            diffmap(cells, **arguments)
        assert (list(cells.uns), list(cells.obsp), list(cells.obsm)) == (["iroot"], [], [])
    with pytest.raises(ValueError, match="takes an AnnData object"):
        diffmap(cells.X)
    diffmap(cells)
    with pytest.raises(ValueError, match="metric shapes a new graph"):
        diffmap(cells, metric="cosine")


def test_the_docstrings_example():
    assert doctest.testmod(lapeig_gpu.scanpy) == (0, 4)
