"""SpectralClustering."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import estimator_checks

from lapeig_gpu import DisconnectedGraphWarning, SpectralClustering, clustering, neighborhood_graph

from . import oracle
from .test_cosine_affinity import peaks

pytestmark = pytest.mark.filterwarnings("error::lapeig_gpu.DisconnectedGraphWarning")


@pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
@estimator_checks.parametrize_with_checks([SpectralClustering()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_takes_every_option_of_the_graph():
    own, graph = (inspect.signature(each).parameters for each in (SpectralClustering, neighborhood_graph))
    assert all(own[name].default == graph[name].default for name in set(graph) - {"X", "comm"})


@pytest.mark.parametrize("noise", [0.03, 0.09])
def test_moons_and_their_new_points(device, noise):
    (points, truth), (new, new_truth) = (make_moons(600, noise=noise, random_state=seed) for seed in (0, 1))
    model = SpectralClustering(2, device=device).fit(points)
    assert (model.result_.n_connected_components == 1) == (noise > 0.05)
    found = np.append(model.labels_, pickle.loads(pickle.dumps(model)).predict(new))
    assert adjusted_rand_score(np.append(truth, new_truth), found) > 0.97
    np.testing.assert_array_equal(model.predict(points), model.labels_)


def test_it_is_k_means_on_unit_rows_of_the_exact_eigenvectors():
    images, digits = load_digits(return_X_y=True)
    labels = SpectralClustering(10).fit_predict(images)
    assert adjusted_rand_score(digits, labels) > 0.75
    assert (np.diff(np.bincount(labels)) <= 0).all()
    matrix, mass = oracle.problem(oracle.soft_affinity(images, 6, 0, 10))
    rows = np.linalg.eigh(matrix / np.sqrt(np.outer(mass, mass)))[1][:, :10]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    centers = np.array([rows[labels == each].mean(axis=0) for each in range(10)])
    assert np.mean(((rows[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1) == labels) > 0.998

    order = np.random.default_rng(0).permutation(len(images))
    np.testing.assert_array_equal(SpectralClustering(10).fit_predict(images[order]), labels[order])


def test_a_cluster_that_the_sample_would_miss_is_found(monkeypatch):
    monkeypatch.setattr(clustering, "_RESTARTED_ROWS", 20)
    points, truth = make_moons(2000, noise=0.09, random_state=0)
    speck = np.random.default_rng(0).normal(0, 0.01, (12, 2)) + 5
    labels = SpectralClustering(3).fit_predict(np.vstack([points, speck]))
    assert adjusted_rand_score(np.append(truth, [2] * 12), labels) > 0.97 and (labels[-12:] == 2).all()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_spare_components_join_the_nearest_cluster(form):
    points, inner = make_circles(1000, factor=0.5, noise=0.01, random_state=0)
    specks = np.repeat([[0, 0], [2, 0], [0, 2], [-2, 0]], 15, axis=0)
    points = np.vstack([points, specks + np.random.default_rng(0).normal(0, 0.01, specks.shape)])
    with pytest.warns(DisconnectedGraphWarning, match="6 components"):
        model = SpectralClustering(2).fit(form(points))
    assert adjusted_rand_score(np.r_[inner, [1] * 15, [0] * 45], model.labels_) == 1
    np.testing.assert_array_equal(model.predict(points + 1e-4), model.labels_)


@pytest.mark.parametrize(("step", "unit", "offset"), [(1, 1, 0), (-1, 1, 0), (1, 1e-200, 0), (1, 1, 1e12)])
def test_the_nearest_cluster_is_that_of_the_closest_pair(step, unit, offset):
    runs = np.r_[:200, 800:990, 400:561][::step, None] * np.ones(20)
    with pytest.warns(DisconnectedGraphWarning):
        labels = SpectralClustering(2).fit_predict(runs * unit + offset)
    np.testing.assert_array_equal(labels, runs[:, 0] > 700)


def test_no_rows_are_named():
    with pytest.raises(ValueError, match="must be 2D"):
        SpectralClustering().fit([])


@pytest.mark.parametrize("options", [{"affinity": "cosine"}, {"metric": "cosine"}])
def test_sparse_counts(options):
    model = SpectralClustering(3, **options).fit(peaks(600, length=60))
    found = np.append(model.labels_, model.predict(peaks(90, length=60, seed=1)))
    assert adjusted_rand_score(np.arange(690) % 3, found) > 0.98


def test_a_precomputed_graph():
    weights = np.kron(np.eye(3), np.ones((20, 20))) + 0.01
    model = SpectralClustering(3, affinity="precomputed").fit(weights)
    assert adjusted_rand_score(np.arange(60) // 20, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(weights[::7]), model.labels_[::7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 5}, "the 4 distinct rows"),
        ({"n_clusters": 0}, "n_clusters must"),
        ({"n_init": 1.5}, "n_init must"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SpectralClustering(**options).fit(np.tile(np.eye(4), (5, 1)))
