"""Graphs whose spectra are known, most of them cases that other libraries get wrong."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll

from lapeig_gpu import ConvergenceError, DisconnectedGraphWarning, laplacian_eigenmaps

from . import clouds, oracle

SEARCHES = ["tiles", "brute"]
NEAR_TOL = 3e-6  # the default tol, 1e-6, is an estimate and not a bound


def cycle_values(n, count):
    return 4 * np.sin(np.pi * (np.arange(count) // 2 + 1) / n) ** 2


def unnormalized(points, count, radius, **options):
    return laplacian_eigenmaps(points, count, radius=radius, laplacian="unnormalized", **options)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("n", [20, 5000])
def test_ring(device, search, n):
    result = unnormalized(clouds.ring(n), 4, clouds.ring_radius(n), search=search, device=device)
    np.testing.assert_allclose(result.eigenvalues, cycle_values(n, 4), rtol=NEAR_TOL)
    assert result.n_edges == 3 * n


def test_long_ring_in_float32(device):
    result = unnormalized(clouds.ring(20_000, np.float32), 2, clouds.ring_radius(20_000), device=device)
    np.testing.assert_allclose(result.eigenvalues, [9.8696e-8] * 2, rtol=1e-5)


def test_three_far_rings(any_backend):
    points = np.vstack([clouds.ring(100) + 10 * shift for shift in range(3)])
    with pytest.warns(DisconnectedGraphWarning, match="3 components, of sizes 100, 100, 100"):
        result = unnormalized(points, 8, clouds.ring_radius(100), device=any_backend)
    np.testing.assert_allclose(result.eigenvalues, [0, 0] + [0.00394654] * 6, rtol=NEAR_TOL)
    waves = np.cos(np.pi * np.outer(result.component_labels + 0.5, [1, 2]) / 3) * np.sqrt(2)
    np.testing.assert_allclose(abs(result.embedding[:, :2]), abs(waves), atol=1e-12)


@pytest.mark.parametrize("laplacian", ["normalized", "unnormalized"])
def test_ring_and_one_far_point(device, laplacian):
    points = np.vstack([clouds.ring(300), [[50, 50]]])
    with pytest.warns(DisconnectedGraphWarning, match="sizes 300, 1.*min_neighbors"):
        result = laplacian_eigenmaps(
            points, 3, radius=clouds.ring_radius(300), laplacian=laplacian, device=device
        )
    oracle.assert_matches(result, oracle.affinity(points, clouds.ring_radius(300)), laplacian)


def test_every_point_twice(device):
    result = unnormalized(np.repeat(clouds.ring(100), 2, axis=0), 2, clouds.ring_radius(100), device=device)
    np.testing.assert_allclose(result.eigenvalues, [0.00789309] * 2, rtol=1e-6)
    assert result.embedding.shape == (200, 2)
    np.testing.assert_allclose(result.embedding[::2], result.embedding[1::2], atol=1e-9)


@pytest.mark.parametrize("search", [*SEARCHES, "faiss"])
def test_timestamps(device, search):
    result = unnormalized(1_500_000_000 + np.arange(10)[:, None], 2, 1.5, search=search, device=device)
    np.testing.assert_allclose(result.eigenvalues, [0.0978870, 0.381966], rtol=1e-6)


def test_five_points_have_four_eigenvalues():
    line = clouds.lattice(5)
    np.testing.assert_allclose(
        unnormalized(line, 4, 1).eigenvalues, 2 - 2 * np.cos(np.pi * np.arange(1, 5) / 5)
    )
    with pytest.raises(ValueError, match="5 points have only 4"):
        unnormalized(line, 5, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("search", [*SEARCHES, "faiss"])
def test_shifted_lattice_keeps_its_ties(any_backend, search, dtype):
    points = (clouds.lattice(20, 17) + 1e6).astype(dtype)
    result = unnormalized(points, 6, 1, search=search, device=any_backend)
    assert result.n_edges == 340 + 2 * (19 * 17 + 20 * 16)
    paths = [2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in (20, 17)]
    np.testing.assert_allclose(result.eigenvalues, np.sort(np.add.outer(*paths), None)[1:7], rtol=1e-5)
    wide = unnormalized(points, 2, 5, search=search, device=any_backend)
    assert wide.n_edges == np.count_nonzero(cdist(points, points, "sqeuclidean") <= 25)


@pytest.mark.parametrize("bridges", ["edge", "scattered"])
def test_two_close_sheets(device, bridges):
    """Most tiles hold both sheets, and the lowest vector has opposite signs on them."""
    radius, points = 0.12, clouds.cube(2600, 3, dtype=np.float32)
    points[:, 2] = 1.2 * radius * (np.arange(2600) % 2)
    if bridges == "edge":
        points[:60, 0], points[:60, 2] = 0, 0.6 * radius
    else:
        points[:80:2, 2] = 0.22 * radius
    result = laplacian_eigenmaps(points, 2, radius=radius, search="tiles", device=device)
    oracle.assert_matches(result, oracle.affinity(points, radius))


@pytest.mark.parametrize("kernel", ["indicator", "gaussian"])
def test_a_bottleneck_inside_a_tile_costs_no_digits(device, kernel):
    """The lowest vector jumps across the one edge between two cliques, which a tile straddles."""
    points = np.concatenate([-clouds.cube(400, 1) / 2 - 0.01, [[0], [1]], clouds.cube(431, 1, 1) / 2 + 1.01])
    result = laplacian_eigenmaps(points, 1, radius=1, kernel=kernel, search="tiles", device=device)
    expected = oracle.eigenvalues(oracle.affinity(points, 1, kernel), 1)
    np.testing.assert_allclose(result.eigenvalues, expected, rtol=NEAR_TOL)


def test_loose_points_carry_eigenvectors_of_their_own():
    """In the unnormalized problem, each has an eigenvalue near its degree, among the smooth ones."""
    points = clouds.cube(3000, 3, dtype=np.float32) * [1, 1, 0]
    points[:4, 2] = 0.1985
    result = unnormalized(points, 8, 0.2, search="tiles")
    oracle.assert_matches(result, oracle.affinity(points, 0.2), "unnormalized")


def test_more_than_two_billion_edges():
    n = 46_342
    result = laplacian_eigenmaps(clouds.cube(n, 2, dtype=np.float32), 3, radius=2, device="cpu")
    assert result.n_edges == n * n > 2**31
    np.testing.assert_allclose(result.eigenvalues, 1, rtol=NEAR_TOL)


def test_shuffled_precomputed_cycle(real_device):
    n = 20_000
    order = np.random.default_rng(0).permutation(n)
    half = scipy.sparse.coo_array((np.ones(n), (order, np.roll(order, 1))))
    result = laplacian_eigenmaps(
        half + half.T, 4, affinity="precomputed", laplacian="unnormalized", device=real_device
    )
    np.testing.assert_allclose(result.eigenvalues, cycle_values(n, 4), rtol=1e-5)


def test_an_anisotropic_grid_loses_no_mode(real_device):
    weights, values = scipy.sparse.csr_array((1, 1)), np.zeros(1)
    for size, length in ((4, 1.3), (4, 1.5), (800, 1)):
        stiffness = (size / length) ** 2
        path = scipy.sparse.diags_array([stiffness] * 2, offsets=[-1, 1], shape=(size, size))
        weights = scipy.sparse.kronsum(weights, path)
        values = np.add.outer(values, stiffness * (2 - 2 * np.cos(np.pi * np.arange(size) / size))).ravel()
    options = {"affinity": "precomputed", "laplacian": "unnormalized", "device": real_device}
    result = laplacian_eigenmaps(weights, 5, **options)
    np.testing.assert_allclose(result.eigenvalues, np.sort(values)[1:6], rtol=1e-5)
    assert result.n_iter < 20


@pytest.mark.parametrize("gap", [5, 7, 9, 14, 24])
@pytest.mark.parametrize("drop", [False, True])
def test_dense_matrix_of_three_far_blobs(any_backend, gap, drop):
    points, blob = clouds.blobs([110, 100, 90], spread=0.4)
    points[:, 0] -= (100 - gap) * blob
    weights = np.exp(-cdist(points, points, "sqeuclidean"))
    result = laplacian_eigenmaps(weights, 4, affinity="precomputed", drop_null_space=drop, device=any_backend)
    zeros = np.sum(oracle.eigenvalues(weights, 2) < 1e-12)
    np.testing.assert_allclose(
        result.eigenvalues, oracle.eigenvalues(weights, 6)[zeros * drop :][:4], 1e-5, 1e-12
    )
    assert result.n_iter < 40 and result.n_connected_components == 1


@pytest.mark.parametrize("weight", [1e-3, 1e-6, 1e-8])
def test_a_light_bridge_keeps_its_tiny_eigenvalue(any_backend, weight):
    clique = np.ones((150, 150))
    weights = scipy.sparse.block_diag([clique, clique]).tolil()
    weights[0, 150] = weights[150, 0] = 150 * weight
    result = laplacian_eigenmaps(
        weights, 2, affinity="precomputed", laplacian="unnormalized", device=any_backend
    )
    trace = 150 + 300 * weight  # the antisymmetric pair solves λ² - trace λ + 300 weight = 0
    lowest = 600 * weight / (trace + np.sqrt(trace**2 - 1200 * weight))
    np.testing.assert_allclose(result.eigenvalues, [lowest, 150], rtol=1e-5)


@pytest.mark.parametrize("n", [300, 1000])
def test_an_extreme_tolerance_converges_or_says_so(any_backend, n):
    try:
        options = {"tol": 1e-15, "max_iter": 80, "device": any_backend}
        values = unnormalized(clouds.ring(n), 2, clouds.ring_radius(n), **options).eigenvalues
    except ConvergenceError as error:
        values = error.eigenvalues
    np.testing.assert_allclose(values, cycle_values(n, 2), rtol=1e-10)


def test_no_convergence_is_an_error_with_the_best_pairs(device):
    points = clouds.sphere(700)
    with pytest.raises(ConvergenceError, match="max_iter") as caught:
        laplacian_eigenmaps(points, 3, radius=0.4, max_iter=2, device=device)
    expected = oracle.eigenvalues(oracle.affinity(points, 0.4), 3)
    assert (expected < caught.value.eigenvalues).all() and (caught.value.eigenvalues < 1.2 * expected).all()
    assert caught.value.embedding.shape == (700, 3)


@pytest.mark.parametrize("n", [10_000, 100_000])
def test_thin_graphs_converge_in_few_iterations(n):
    result = laplacian_eigenmaps(
        make_swiss_roll(n, random_state=0)[0], 10, radius=0, min_neighbors=10, device="cpu"
    )
    assert result.n_iter <= 20 and result.manifold_eigenvalues is None


@pytest.mark.parametrize("kernel", ["indicator", "gaussian", lambda t: 2 - 2 * t])
@pytest.mark.parametrize(("laplacian", "volume"), [("normalized", 1), ("unnormalized", 4 * np.pi)])
def test_manifold_eigenvalues_of_the_sphere(kernel, laplacian, volume):
    result = laplacian_eigenmaps(3 * clouds.sphere(20_000), 3, radius=0.6, kernel=kernel, laplacian=laplacian)
    assert result.intrinsic_dim == 2
    area = 9 * volume if volume > 1 else 1
    np.testing.assert_allclose(result.manifold_eigenvalues.mean(), 2 / 9 / area, rtol=0.05)
