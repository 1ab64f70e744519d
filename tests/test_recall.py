"""`recall` below 1 gives a part of the exact graph that is as large as it says."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from benchmarks.data import sample
from lapeig_gpu import LaplacianEigenmaps, laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.approximate import kmeans, probing, recall, search
from lapeig_gpu.errors import Message
from lapeig_gpu.graph import forecast
from lapeig_gpu.neighbors import choosing

from . import clouds, oracle

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
NEAREST = {"radius": 0, "min_neighbors": 10}


@pytest.fixture
def always(monkeypatch):
    """The search is approximate even where the exact one would be faster."""
    monkeypatch.setattr(search, "exact_cost", lambda *_: np.inf)


@pytest.fixture
def miniature(monkeypatch, always):
    """Hundreds of points then behave as many thousands do."""
    monkeypatch.setattr(choosing, "SMALL_POINTS", 0)
    monkeypatch.setattr(kmeans, "_CLUSTER_POINTS", 24)
    monkeypatch.setattr(recall, "_LEAST_SAMPLES", 120)
    monkeypatch.setattr(recall, "_MISSED_POINTS", 10)


def gaussian(n, dim, dtype=np.float32):
    return np.random.default_rng(0).standard_normal((n, dim)).astype(dtype)


def share_found(weights, exact):
    """Of the edges between different points."""
    weights, exact = (each.astype(bool).astype(int) for each in (weights, exact))
    loops = exact.diagonal().sum()
    return (weights.multiply(exact).sum() - loops) / (exact.sum() - loops)


def test_edges_have_their_exact_lengths(device, miniature):
    points = gaussian(520, 10, np.float64)
    points[500:] = points[:20]
    options = {"kernel": "gaussian", "recall": 0.8, "device": device}
    result = laplacian_eigenmaps(points, 3, radius=3.0, **options)
    weights, exact = result.affinity_matrix().toarray(), oracle.affinity(points, 3.0, "gaussian")
    is_found = weights > 0
    np.testing.assert_allclose(weights[is_found], exact[is_found], rtol=1e-12)
    np.testing.assert_array_equal(weights, weights.T)
    assert (result.search, result.manifold_eigenvalues) == ("approximate", None)
    assert 0.8 <= is_found.sum() / np.count_nonzero(exact) < 1
    oracle.assert_matches(result, weights)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_stored_model_keeps_its_graph_and_places_points(device, miniature, metric):
    points = gaussian(500, 10)
    fitted = LaplacianEigenmaps(3, recall=0.8, metric=metric, device=device).fit(points)
    model = pickle.loads(pickle.dumps(fitted)).set_params(device="cpu")
    weights = model.affinity_matrix()
    true_recall = share_found(
        weights, neighborhood_graph(points, metric=metric, device="cpu").affinity_matrix()
    )
    assert 0.8 <= true_recall < 1 and model.recall_ == model.result_.recall == pytest.approx(
        true_recall, abs=0.04
    )
    oracle.assert_matches(model.result_, weights.toarray())
    np.testing.assert_array_equal(model.transform(points[:40]), model.embedding_[:40])
    beside = model.transform(points + np.float32(1e-3))
    assert all(np.corrcoef(pair)[0, 1] > 0.95 for pair in zip(beside.T, model.embedding_.T, strict=True))


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "indicator"}, {"radius": 4.2}], ids=["default", "floor and ceiling", "radius"]
)
def test_the_request_is_met_and_the_report_is_right(real_device, always, options):
    points, options = sample("cells", 9000, "float32"), options | {"device": real_device}
    exact = neighborhood_graph(points, **options)
    assert exact.recall == 1
    exact_weights = exact.affinity_matrix()
    for wanted in (0.93, 0.97):
        graph = neighborhood_graph(points, recall=wanted, **options)
        true_recall = share_found(graph.affinity_matrix(), exact_weights)
        assert graph.search == "approximate" and wanted <= true_recall <= 1
        assert graph.recall == pytest.approx(true_recall, abs=(1 - wanted) / 4)


def test_the_sample_grows_where_few_points_hold_the_edges(always):
    points = gaussian(14_000, 12)
    points[:700] /= 12
    rough, exact = (neighborhood_graph(points, 0.3, recall=wanted, device="cpu") for wanted in (0.8, 1))
    assert (
        rough.search == "approximate" and share_found(rough.affinity_matrix(), exact.affinity_matrix()) >= 0.8
    )


def test_points_without_structure_meet_the_request_for_every_seed(miniature):
    points = gaussian(1500, 50)
    exact = neighborhood_graph(points, device="cpu").affinity_matrix()
    graphs = [neighborhood_graph(points, recall=0.85, random_state=seed, device="cpu") for seed in range(12)]
    assert all(0.85 <= share_found(graph.affinity_matrix(), exact) < 1 for graph in graphs)


def test_results_repeat_for_a_seed_in_any_order_of_the_rows(real_device, miniature):
    points, order = gaussian(1500, 20), np.random.default_rng(1).permutation(1500)
    model = LaplacianEigenmaps(recall=0.8, device=real_device)
    first, shuffled = clone(model).fit(points), clone(model).fit(points[order])
    np.testing.assert_array_equal(shuffled.embedding_, first.embedding_[order])
    assert (model.set_params(random_state=1).fit(points).affinity_matrix() != first.affinity_matrix()).nnz


def test_a_filament_beside_a_cloud_is_not_cut_at_the_borders(real_device, miniature):
    """Its edges across borders are too few to show in the recall."""
    rng = np.random.default_rng(0)
    along = (np.arange(3000) + rng.random(3000)) / 3000
    filament = np.sin(along[:, None] * rng.uniform(5, 30, 20) + rng.uniform(0, 6, 20))
    points = np.vstack([filament, filament[0] + gaussian(3000, 20) / 50])
    rough, exact = (
        neighborhood_graph(points, recall=wanted, device=real_device, **NEAREST).affinity_matrix()
        for wanted in (0.1, 1)
    )
    assert share_found(rough, exact) < 0.9
    assert share_found(rough[100:3000, 100:3000], exact[100:3000, 100:3000]) > 0.999


def test_clumps_that_hang_by_few_edges_stay_attached(real_device, miniature, monkeypatch):
    rng = np.random.default_rng(0)
    points = gaussian(2000, 30)
    points = np.vstack([points, np.repeat(points[:12], 12, axis=0) + rng.normal(0, 1e-2, (144, 30))])[12:]

    def components(**options):
        return laplacian_eigenmaps(points, device=real_device, **NEAREST, **options).n_connected_components

    exact = components()
    assert components(recall=0.1) <= exact
    monkeypatch.setattr(search, "with_islands_searched", lambda search, keys, *_: keys)
    assert components(recall=0.1) > exact


@pytest.mark.parametrize(
    "points",
    [gaussian(5000, 2), clouds.sphere(30_000), gaussian(19_000, 50)],
    ids=["few", "low dimension", "no structure"],
)
def test_the_exact_search_runs_where_it_is_as_fast(points, monkeypatch):
    queried, neighbors = [], probing.Prober.neighbors
    monkeypatch.setattr(
        probing.Prober, "neighbors", lambda self, rows: queried.append(len(rows)) or neighbors(self, rows)
    )
    graph = neighborhood_graph(points, recall=0.95, device="cpu")
    assert graph.recall == 1 and graph.search in ("tiles", "brute")
    assert sum(queried) <= (3000 if len(points) == 19_000 else 0)  # only samples were probed


def test_the_pairs_that_a_point_measures_grow_slowly(always, monkeypatch):
    pairs, neighbors = {}, probing.Prober.neighbors

    def counted(self, rows):
        found = neighbors(self, rows)
        pairs[len(rows)] = found.pairs
        return found

    monkeypatch.setattr(probing.Prober, "neighbors", counted)
    for n in (8000, 64_000):
        neighborhood_graph(np.tanh(gaussian(n, 5) @ gaussian(5, 24) / 3), recall=0.95, device="cpu")
    assert pairs[64_000] < 2 * pairs[8000] < 4000


@pytest.mark.parametrize("value", [0, -0.5, 1.5, 95, float("nan"), "high", None, True])
def test_a_recall_that_is_no_share_is_refused(value):
    with pytest.raises(ValueError, match=r"recall must be a share .* such as 0\.95"):
        laplacian_eigenmaps(gaussian(50, 3), recall=value)


@pytest.mark.parametrize(
    ("seconds", "options", "said"),
    [
        (0.2, {}, None),
        (1, {}, "The exact search will take about 4 min. recall=0.95 is"),
        (100, {"radius": 4.0}, "The exact search will take about 7.1 hours. recall=0.95 is"),
        (1, {"recall": 0.9}, "The exact search will take about 4 min.$"),
    ],
)
def test_a_long_exact_search_is_announced(monkeypatch, seconds, options, said):
    heard, run = [], forecast._seconds
    monkeypatch.setattr(forecast, "_FEW_TERMS", 0)
    monkeypatch.setattr(forecast, "_seconds", lambda *arguments: run(*arguments) and seconds)
    neighborhood_graph(gaussian(1600, 20), verbose=heard.append, device="cpu", **options)
    remarks = [f"{report.detail}$" for report in heard if isinstance(report.detail, Message)]
    assert [remark[: len(said or "")] for remark in remarks] == ([said] if said else [])
