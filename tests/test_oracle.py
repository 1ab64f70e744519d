"""Whole fits against the dense oracle, on every backend."""

import itertools

import numpy as np
import pytest

from lapeig_gpu import laplacian_eigenmaps

from . import clouds, oracle

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")


def parabola(t):
    """Zero before t = 1, and not 1 at t = 0."""
    return 3 * np.maximum(1 - (t / 0.9) ** 2, 0)


KERNELS = ["indicator", "gaussian", parabola]
CASES = list(
    itertools.product(
        KERNELS, ["normalized", "unnormalized"], ["tiles", "brute", "faiss"], [np.float32, np.float64]
    )
)


@pytest.mark.parametrize(("kernel", "laplacian", "search", "dtype"), CASES)
def test_every_kernel_laplacian_search_and_dtype(any_backend, kernel, laplacian, search, dtype):
    case = CASES.index((kernel, laplacian, search, dtype))
    points = clouds.cube(287 + case % 3, 1 + case % 7, case, dtype)
    radius = clouds.radius_for(points, 60)
    options = {"kernel": kernel, "laplacian": laplacian, "search": search, "device": any_backend}
    result = laplacian_eigenmaps(points, 4, radius=radius, **options)
    assert result.search == search and result.embedding.dtype == dtype
    oracle.assert_matches(result, oracle.affinity(points, radius, kernel), laplacian)


@pytest.mark.parametrize("degree", [12, 70])
@pytest.mark.parametrize("dim", range(1, 9))
def test_each_dimension_as_tiles_and_as_csr(device, dim, degree):
    points = clouds.cube(348 + dim, dim, dim, np.float32)
    radius = clouds.radius_for(points, degree)
    result = laplacian_eigenmaps(points, 3, radius=radius, search="tiles", device=device)
    oracle.assert_matches(result, oracle.affinity(points, radius))


@pytest.mark.parametrize("n", [2, 3, 31, 32, 33, 63, 65])
@pytest.mark.parametrize("search", ["tiles", "brute"])
def test_few_points(device, n, search):
    points = clouds.cube(n, 2, n)
    result = laplacian_eigenmaps(points, n - 1, radius=0.9, kernel="gaussian", search=search, device=device)
    oracle.assert_matches(result, oracle.affinity(points, 0.9, "gaussian"))


@pytest.mark.parametrize("count", [1, 6, 14, 40])
@pytest.mark.parametrize("search", ["tiles", "brute"])
def test_any_block_size(any_backend, count, search):
    points = clouds.sphere(400, dtype=np.float32)
    result = laplacian_eigenmaps(points, count, radius=0.7, search=search, device=any_backend)
    oracle.assert_matches(result, oracle.affinity(points, 0.7))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("search", "radius"), [("tiles", 0.35), ("tiles", 0.05), ("brute", 0.2)])
def test_density_correction_floor_and_ceiling(device, kernel, search, radius):
    points = clouds.cube(600, 2, dtype=np.float32) ** 2
    points[:30] = points[30:60]
    options = {"kernel": kernel, "search": search, "device": device, "alpha": 0.75}
    result = laplacian_eigenmaps(points, 5, radius=radius, min_neighbors=12, max_neighbors=250, **options)
    weights = oracle.corrected(oracle.affinity(points, radius, kernel, 12, 250), 0.75)
    oracle.assert_matches(result, weights)
    np.testing.assert_allclose(
        result.affinity_matrix().toarray(), weights, rtol=1e-5, atol=1e-6 * weights.max()
    )
    radii = oracle.squared_radii(points, points, radius, 12, 250)
    assert result.n_widened == np.sum(radii > np.float32(radius**2))
    assert result.n_narrowed == np.sum(radii < np.float32(radius**2))


@pytest.mark.parametrize(("alpha", "tol"), [(0, 1e-6), (1, 1e-6), (1, 1e-9)])
def test_full_tiles_and_aggregates_of_several(device, alpha, tol):
    points = clouds.cube(1500, 1, dtype=np.float32) ** 1.5
    result = laplacian_eigenmaps(points, 3, radius=0.25, alpha=alpha, tol=tol, search="tiles", device=device)
    oracle.assert_matches(result, oracle.corrected(oracle.affinity(points, 0.25), alpha))


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize(("n_blobs", "size"), [(2, 150), (7, 60), (100, 6)])
@pytest.mark.parametrize("search", ["tiles", "brute"])
def test_components(device, n_blobs, size, drop, search):
    sizes = size + np.arange(n_blobs) % 5
    points, blob = clouds.blobs(sizes, spread=0.3)
    options = {"kernel": "gaussian", "search": search, "device": device, "drop_null_space": drop}
    result = laplacian_eigenmaps(points, 9, radius=2.5, **options)
    assert result.n_connected_components == n_blobs
    assert len(set(zip(blob, result.component_labels, strict=True))) == n_blobs
    assert np.bincount(result.component_labels).tolist() == sorted(sizes, reverse=True)
    oracle.assert_matches(result, oracle.affinity(points, 2.5, "gaussian"), skipped=(n_blobs - 1) * drop)


@pytest.mark.parametrize("seed", range(12))
def test_random_settings(any_backend, seed):
    rng = np.random.default_rng(seed)
    n, dim, dtype = rng.integers(210, 420), rng.integers(1, 6), rng.choice([np.float32, np.float64])
    points = (rng.standard_normal((n, dim)) * rng.lognormal(0, 0.7, (n, 1)) + rng.choice([0, 50])).astype(
        dtype
    )
    points[: seed * 2] = points[-1]
    radius, floor = clouds.radius_for(points[::-1], rng.integers(30, 90)), int(rng.choice([0, 3, 15]))
    ceiling, kernel = [None, 20, 100][seed % 3], KERNELS[rng.integers(3)]
    laplacian = str(rng.choice(["normalized", "unnormalized"]))
    options = {"kernel": kernel, "laplacian": laplacian, "search": str(rng.choice(["tiles", "brute"]))}
    options |= {"radius": radius, "min_neighbors": floor, "max_neighbors": ceiling, "device": any_backend}
    result = laplacian_eigenmaps(points, int(rng.integers(1, 12)), **options)
    oracle.assert_matches(result, oracle.affinity(points, radius, kernel, floor, ceiling), laplacian)
