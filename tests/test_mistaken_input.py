"""Input that is easy to get wrong: distances for weights, and NumPy's small integers."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from lapeig_gpu import SpectralClustering, laplace_beltrami, laplacian_eigenmaps, neighborhood_graph

from . import clouds


def is_taken_for_distances(matrix, device="cpu"):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        neighborhood_graph(matrix, affinity="precomputed", device=device)
    assert all(each.filename == __file__ for each in caught)
    return any("distances" in str(each.message) for each in caught)


def random_distances(seed):
    """All of them, and those of a neighbour graph."""
    random = np.random.default_rng(seed)
    points = random.standard_normal((random.integers(60, 300), random.choice([2, 3, 5])))
    metric = ["euclidean", "sqeuclidean", "cityblock", "cosine"][seed % 4]
    nearest = kneighbors_graph(points, 15, mode="distance")
    return cdist(points, points, metric) * (1 - np.eye(len(points))), nearest.maximum(nearest.T)


@pytest.mark.parametrize("seed", range(8))
def test_distances_get_a_warning(device, seed):
    assert all(is_taken_for_distances(matrix, device) for matrix in random_distances(seed))


@pytest.mark.parametrize("seed", range(8))
def test_weights_get_none(seed):
    dense, sparse = random_distances(seed)
    joined, hollow = 1.0 * (sparse.toarray() > 0), 1 - np.eye(len(dense))
    degrees, noise = joined.sum(axis=1), np.random.default_rng(seed).random(dense.shape)
    words = clouds.documents(2000, words=100, seed=seed).sign().toarray()
    for weights in (
        words.T @ words * (1 - np.eye(100)),
        *(np.exp(-dense / width) * hollow for width in (0.3, 1e3)),
        scipy.sparse.csr_array(joined * np.exp(-sparse.toarray())),
        joined / np.outer(degrees, degrees),
        joined * np.outer(degrees, degrees),
        joined * (noise + noise.T),
        hollow * (noise + noise.T),
    ):
        assert not is_taken_for_distances(weights)


@pytest.mark.parametrize("integer", [np.int8, np.uint8, np.int16, np.uint64])
def test_numpy_integers_work_as_ints(integer):
    points = clouds.sphere(500)

    def results(number):
        options = {"min_neighbors": number(100), "max_neighbors": number(127), "intrinsic_dim": number(2)}
        options |= {"random_state": number(127)}
        graph, clusters = (
            neighborhood_graph(points, number(1), **options),
            SpectralClustering(number(20), n_init=number(2)),
        )
        return (
            laplacian_eigenmaps(points, number(20), max_iter=number(127), **options).embedding,
            graph.eigenmap(number(120)).eigenvalues,
            graph.smooth(points, number(100), max_iter=number(127)),
            clusters.fit_predict(points),
            laplace_beltrami(points, number(20), intrinsic_dim=number(2)).eigenvalues,
        )

    for found, expected in zip(results(integer), results(int), strict=True):
        np.testing.assert_array_equal(found, expected)
