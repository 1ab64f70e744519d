"""On any input, `transform` is continuous at fitted points, and `predict` is local."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from lapeig_gpu import SpectralClustering, laplacian_eigenmaps

from . import clouds

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")


def random_fit(seed):
    """Positive points, which may be rounded or repeated, and the options of a narrow or a wide graph."""
    random = np.random.default_rng(seed)
    points = 1 + abs(random.standard_normal((random.integers(30, 400), random.choice([2, 3, 12]))))
    if random.random() < 0.4:
        points = np.round(4 * points) / 4
    radius = float(np.quantile(cdist(points, points), random.choice([0.1, 0.5, 0.95, 1])))
    options = [
        {},
        {"metric": "cosine"},
        {"affinity": "cosine"},
        {"radius": 0, "min_neighbors": 5, "laplacian": "unnormalized"},
        {"radius": radius, "min_neighbors": 2},
        {"radius": radius * random.choice([1, 5]), "min_neighbors": 2, "kernel": "gaussian", "alpha": 1},
        {"radius": radius, "min_neighbors": 4, "kernel": lambda t: 1.01 - t},
    ]
    return points, options[seed % len(options)]


@pytest.mark.parametrize("seed", range(14))
def test_a_point_beside_a_fitted_one_lands_beside_it(real_device, seed):
    points, options = random_fit(seed)
    result = laplacian_eigenmaps(points, 6, device=real_device, **options)
    np.testing.assert_array_equal(result.transform(points), result.embedding)
    for step in (1e-12, 1e-7):
        beside = points + step * np.random.default_rng(seed).standard_normal(points.shape)
        np.testing.assert_allclose(result.transform(beside), result.embedding, atol=1e3 * step)


def test_many_points_beside_fitted_ones(any_backend, monkeypatch):
    """So many that their edges are not listed."""
    monkeypatch.setattr("lapeig_gpu.extension._LISTED_EDGES", 0)
    points = clouds.lattice(20, 15)
    result = laplacian_eigenmaps(points, radius=2, search="tiles", device=any_backend)
    np.testing.assert_allclose(result.transform(points + 1e-6), result.embedding, atol=1e-6)


@pytest.mark.parametrize("diagonal", [0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_fitted_affinities_return_their_coordinates_at_any_width(seed, diagonal):
    points = clouds.cube(300, [2, 5, 10][seed % 3], seed)
    weights = np.exp(-cdist(points, points, "sqeuclidean") / [0.1, 1, 10, 100, 3, 30][seed])
    np.fill_diagonal(weights, diagonal)
    result = laplacian_eigenmaps(weights, 8, affinity="precomputed")
    np.testing.assert_array_equal(result.transform(weights), result.embedding)
    beside = weights * (1 + 1e-9 * clouds.cube(300, 300))
    np.testing.assert_allclose(result.transform(beside), result.embedding, atol=1e-6)


def test_a_missing_diagonal_magnifies_no_column():
    points = clouds.cube(200, 8)
    weights = np.exp(-cdist(points, points, "sqeuclidean")) - np.eye(200)
    result = laplacian_eigenmaps(weights[:120, :120], 30, affinity="precomputed")
    assert result.transform(weights[120:, :120]).std(axis=0).max() < 1.6


def test_a_wide_kernel_is_extended_between_the_points_too():
    points, new = (clouds.cube(400, 2, seed) * [2, 1] for seed in (0, 1))
    result = laplacian_eigenmaps(points, 1, radius=10, kernel="gaussian")
    slope = np.polyfit(points[:, 0], result.embedding[:, 0], 1)
    assert result.eigenvalues[0] > 0.99
    np.testing.assert_allclose(result.transform(new)[:, 0], np.polyval(slope, new[:, 0]), atol=0.1)


def test_eigenvalues_near_one_give_no_wild_coordinates():
    points, new = clouds.cube(60, 2), clouds.cube(200, 2, seed=1)
    fitted, given = (scipy.sparse.csr_array(1.0 * (cdist(each, points) < 0.3)) for each in (points, new))
    result = laplacian_eigenmaps(fitted, 40, affinity="precomputed")
    assert abs(result.eigenvalues - 1).min() < 0.01
    assert (abs(result.transform(given)) <= 2 * abs(result.embedding).max(axis=0)).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_predicted_label_is_a_near_points(seed):
    random = np.random.default_rng(seed)
    points, _ = make_blobs(
        400, centers=random.integers(3, 9), cluster_std=random.uniform(0.2, 1), random_state=seed
    )
    model = SpectralClustering(random.integers(2, 7), random_state=seed).fit(points)
    new = random.uniform(points.min(axis=0), points.max(axis=0), (1000, 2))
    near_labels = model.labels_[cdist(new, points).argsort(axis=1)[:, :50]]
    assert (near_labels == model.predict(new)[:, None]).any(axis=1).all()
    np.testing.assert_array_equal(model.predict(points + 1e-9), model.labels_)
