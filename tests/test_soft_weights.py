"""kernel="auto": when it takes soft weights, and what they are."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.manifold import SpectralEmbedding
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from lapeig_gpu import laplacian_eigenmaps, neighborhood_graph

from . import clouds, oracle
from .test_extension import drawn_to_fitted


def heavy_tailed(n, dim, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_t(3, (n, dim)).astype(dtype)


@pytest.mark.parametrize("search", ["tiles", "brute", "faiss"])
@pytest.mark.parametrize(("dim", "dtype"), [(2, np.float32), (40, np.float64)])
def test_the_soft_graph_is_the_documented_one(any_backend, search, dim, dtype):
    points = heavy_tailed(500, dim, dtype)
    points = np.vstack([points, points[:20], points[:3], points[30:40] + 0.3])
    result = laplacian_eigenmaps(points, 3, search=search, device=any_backend)
    assert (result.kernel, result.manifold_eigenvalues, result.radius == 0) == ("soft", None, dim > 3)
    assert (result.intrinsic_dim > 10) == (dim > 3)
    rule = result.intrinsic_dim, result.radius, *([10] if dim > 3 else [7, 40])
    weights = oracle.soft_affinity(points, *rule)
    oracle.assert_matches(result, weights)

    stored = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(stored.affinity_matrix().toarray(), weights, rtol=1e-12)
    queries = heavy_tailed(40, dim, dtype, seed=1)
    links = oracle.soft_affinity(points, *rule, queries=queries)
    expected = links @ result.embedding / links.sum(axis=1, keepdims=True) / (1 - result.eigenvalues)
    expected = drawn_to_fitted(
        expected, queries, oracle.squared_radii(queries, points, *rule[1:]), points, result
    )
    np.testing.assert_allclose(stored.transform(queries), expected, atol=1e-5)
    np.testing.assert_array_equal(stored.transform(points[::7]), result.embedding[::7])
    np.testing.assert_allclose(stored.interpolate(np.ones(len(points)), queries), 1)


def test_its_operator_handles_identical_rows(device):
    points = heavy_tailed(300, 6)[np.arange(400) % 300]
    values = np.random.default_rng(0).normal(size=(400, 2))
    matrix, degrees = oracle.problem(oracle.soft_affinity(points, 5, 0, 10))
    graph = neighborhood_graph(points, intrinsic_dim=5, device=device)
    np.testing.assert_allclose(graph.laplacian @ values, matrix @ values, atol=1e-10)
    expected = np.linalg.solve(np.diag(degrees) + 3 * matrix, degrees[:, None] * values)
    np.testing.assert_allclose(graph.smooth(values, 3, tol=1e-8), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "floor"), [({"min_neighbors": 25}, 25), ({"min_neighbors": 2}, 10), ({"max_neighbors": 6}, 6)]
)
def test_given_bounds_shape_the_soft_graph(options, floor):
    points = heavy_tailed(300, 10)
    oracle.assert_matches(
        laplacian_eigenmaps(points, intrinsic_dim=8, **options), oracle.soft_affinity(points, 8, 0, floor)
    )


@pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
@pytest.mark.parametrize(
    "options", [{"radius": 1.0}, {"radius": 0, "min_neighbors": 8}, {"radius": "paper"}, {"min_neighbors": 0}]
)
def test_a_given_radius_keeps_the_indicator(options):
    points = heavy_tailed(300, 2)
    plain, given = (laplacian_eigenmaps(points, kernel=each, **options) for each in ("auto", "indicator"))
    assert plain.kernel == "indicator"
    np.testing.assert_array_equal(plain.embedding, given.embedding)


@pytest.mark.parametrize("points", [clouds.sphere(5000), clouds.ring(2000), clouds.cube(30_000, 3)])
def test_large_even_manifolds_keep_the_papers_graph(points):
    plain, given = (laplacian_eigenmaps(points, kernel=each) for each in ("auto", "indicator"))
    assert plain.kernel == "indicator" and plain.manifold_eigenvalues is not None
    np.testing.assert_array_equal(plain.embedding, given.embedding)


def test_ties_are_not_weighed_by_their_rounding():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    weights = neighborhood_graph(rotation.astype(np.float32), intrinsic_dim=9).affinity_matrix().data
    assert np.minimum(abs(weights - 1), abs(weights - 0.1)).max() < 1e-4  # chosen by both ends, or by one


def test_outliers_do_not_take_the_columns():
    points = np.random.default_rng(0).normal(size=(1000, 30))
    points[:5] *= 10
    result = laplacian_eigenmaps(np.vstack([points, points[[0] * 3]]), 5)
    shares = result.degrees[:, None] * result.embedding**2 / result.degrees.sum()
    assert (shares[:5].sum(axis=0) + shares[-3:].sum(axis=0)).max() < 0.2


@pytest.mark.parametrize("dim", [10, 14, 50, 100])
@pytest.mark.parametrize("seed", range(3))
def test_neither_close_pairs_nor_near_copies_hide_two_blobs(dim, seed):
    points, side = np.random.default_rng(seed).normal(size=(1000, dim)), np.arange(1000) % 2
    points[:, 0] += 4 * side
    column = laplacian_eigenmaps(np.vstack([points, points[:20] + 0.01, points[:10] - 0.01]), 1).embedding
    assert abs(np.mean((column[:1000, 0] > 0) == side) - 0.5) > 0.43


def test_small_random_arcs_stay_whole():
    angles = np.random.default_rng(0).random((30, 200)) * 3
    counts = [
        neighborhood_graph(np.column_stack([np.cos(t), np.sin(t)])).eigenmap(1).n_connected_components
        for t in angles
    ]
    assert counts.count(1) >= 29


def test_it_separates_digits_better_than_scikit_learns_graph():
    images, labels = load_digits(return_X_y=True)
    theirs = SpectralEmbedding(2, n_neighbors=10, random_state=0).fit_transform(images)
    ours, peer = (
        cross_val_score(KNeighborsClassifier(10), each, labels).mean()
        for each in (laplacian_eigenmaps(images).embedding, theirs)
    )
    assert ours > peer + 0.02


@pytest.mark.parametrize(("concentration", "n"), [(1, 2000), (2, 20_000)])
def test_with_alpha_the_default_approaches_the_circles_spectrum(concentration, n):
    angle = np.random.default_rng(0).vonmises(0, concentration, n)  # densities differ 7 and 55 times
    result = laplacian_eigenmaps(np.column_stack([np.cos(angle), np.sin(angle)]), 4, alpha=1)
    np.testing.assert_allclose(result.manifold_eigenvalues, [1, 1, 4, 4], rtol=0.08)


def most_held_by_ten_rows(result):
    """Of any column's weighted sum of squares."""
    squares = np.sort(result.degrees[:, None] * result.embedding**2, axis=0)
    return (squares[-10:].sum(axis=0) / squares.sum(axis=0)).max()


@pytest.mark.parametrize("step", [0.25, 0.5, 1])
@pytest.mark.parametrize("seed", range(4))
def test_the_tails_of_rounded_data_take_no_column(seed, step):
    points = np.random.default_rng(seed).normal(size=(2000, 2)) * [2, 1]
    result = laplacian_eigenmaps(np.round(points / step) * step, 2)
    assert result.kernel == "soft" and most_held_by_ten_rows(result) < 0.5
    assert abs(np.corrcoef(result.embedding[:, 0], points[:, 0])[0, 1]) > 0.85


@pytest.mark.parametrize("seed", range(6))
def test_a_tight_handful_takes_no_column(seed):
    rng = np.random.default_rng(seed)
    cloud = rng.random((1500, 4)) * [3, 2, 1, 1]
    points = np.vstack([cloud, cloud[0] + 0.03 * rng.normal(size=(9, 4))])
    assert most_held_by_ten_rows(laplacian_eigenmaps(points, 4)) < 0.5


@pytest.mark.parametrize("dim", [4, 5])
def test_tight_groups_and_their_neighbours_seldom_take_a_column(dim):
    taken = 0
    for seed in range(20):
        rng = np.random.default_rng([dim, seed])
        cloud = rng.normal(size=(1000, dim)) * np.linspace(2, 1, dim)
        points = np.vstack([cloud, cloud[0] + 0.02 * dim * rng.normal(size=(11, dim))])
        taken += most_held_by_ten_rows(laplacian_eigenmaps(points, 4, tol=1e-3)) > 0.5
    assert taken <= 2


@pytest.mark.parametrize("size", [8, 9, 10])
def test_a_handful_that_the_indicator_attaches_is_no_component(size):
    rng = np.random.default_rng(size)
    points = np.vstack([rng.random((800, 2)) * [3, 1], [1.5, 1.6] + 0.03 * rng.normal(size=(size, 2))])
    result = laplacian_eigenmaps(points, 1)
    assert (result.kernel, result.n_connected_components) == ("soft", 1)


def test_the_least_weights_are_the_documented_ones(any_backend):
    points = np.round(4 * heavy_tailed(700, 2))
    result = laplacian_eigenmaps(points, 2, device=any_backend)
    oracle.assert_matches(result, oracle.soft_affinity(points, 2, result.radius, 7, 40))
