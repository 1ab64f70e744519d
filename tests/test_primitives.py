"""The steps whose faults a whole fit could absorb in a few more iterations."""

import numpy as np
import pytest
import scipy.sparse

from lapeig_gpu.backends import blocks, csr, select_backend
from lapeig_gpu.graph.weight_function import WeightFunction
from lapeig_gpu.laplacian.operator import CsrLaplacian
from lapeig_gpu.laplacian.tiles import TileLaplacian
from lapeig_gpu.multigrid.hierarchy import Level
from lapeig_gpu.neighbors.choosing import build_index

from . import clouds, oracle

DTYPES = [np.float32, np.float64]


@pytest.fixture
def backend(device):
    return select_backend(device).with_tiles()


def dense(backend, matrix):
    indptr, indices, data = map(backend.to_host, matrix[:3])
    return scipy.sparse.csr_array((data, indices, indptr), shape=matrix[3:]).toarray()


def tile_graph(backend, points, radius, kernel="indicator", alpha=0, mask_bytes=1 << 30):
    search, order = build_index(backend, backend.xp.asarray(points), "tiles")
    radii = backend.xp.full(len(points), radius**2, points.dtype)
    weights = oracle.affinity(points[backend.to_host(order)], radius, kernel)
    return TileLaplacian(search, radii, WeightFunction.of(kernel), alpha, mask_bytes), oracle.corrected(
        weights, alpha
    )


def assert_close(backend, actual, expected, rounding):
    np.testing.assert_allclose(
        backend.to_host(actual), expected, 0, rounding * abs(expected).max(), equal_nan=False
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [8, 32])
@pytest.mark.parametrize(
    ("kernel", "alpha", "mask_bytes"),
    [("indicator", 0, 1 << 30), ("indicator", 1, 0), ("gaussian", 0.5, 0), (lambda t: 1 - t / 2, 0, 0)],
)
def test_the_product_loses_no_digits_on_smooth_vectors(backend, dtype, width, kernel, alpha, mask_bytes):
    graph, weights = tile_graph(
        backend, clouds.cube(613, 1, dtype=np.float32), 0.2, kernel, alpha, mask_bytes
    )
    ramps = np.sin(np.outer(np.arange(613) / 613, np.arange(1, width + 1) / 8))
    x = ((ramps + 3) * np.resize([1, -1e-9, 1e9], width)).astype(dtype)
    expected = oracle.problem(weights)[0] @ (x - x[0].astype(float))
    scale = abs(expected).max(axis=0)
    for careful in (False, True):
        y = graph.apply(backend.xp.asarray(x), backend.empty_block(613, width, dtype), careful)
        rounding = 3e-6 if dtype == np.float32 else 1e-11
        assert_close(backend, y / backend.xp.asarray(scale), expected / scale, rounding)
    assert_close(backend, graph.diagonal, np.diag(oracle.problem(weights)[0]), 1e-12)


@pytest.mark.parametrize(
    ("kernel", "mask_bytes"), [("indicator", 1 << 30), ("indicator", 0), ("gaussian", 0)]
)
@pytest.mark.parametrize(("dim", "radius", "sizes"), [(1, 0.3, (10, 25)), (2, 0.035, (100, 700))])
def test_the_coarse_level_is_the_galerkin_product(backend, kernel, mask_bytes, dim, radius, sizes):
    graph, weights = tile_graph(backend, clouds.cube(1111, dim), radius, kernel, mask_bytes=mask_bytes)
    coarsening = graph.own_coarsening()
    members = dense(backend, coarsening.restriction)
    assert sizes[0] < len(members) < sizes[1] and (members.sum(axis=0) == 1).all()
    expected = members @ weights @ members.T * (1 - np.eye(len(members)))
    np.testing.assert_allclose(dense(backend, coarsening.graph.weights), expected, rtol=1e-12)
    within = scipy.sparse.csgraph.connected_components(weights * (members.T @ members))[0]
    assert within == len(members)


def test_integer_tensor_cores_sum_exactly(cuda):
    """Neither the large constant nor the spike in the last row may cost a bit."""
    backend = select_backend(cuda)
    if backend.capability < 80:
        pytest.skip("this card takes the plain product")
    graph, weights = tile_graph(backend, clouds.cube(613, 1), 0.2)
    x = np.random.default_rng(0).integers(-9, 10, (613, 8)) + np.resize([2**23, 0], 8)
    x[-1, 1::2] = 40_000
    y = graph.apply(backend.xp.asarray(x, np.float32), backend.empty_block(613, 8, np.float32))
    np.testing.assert_array_equal(y.get(), oracle.problem(weights)[0] @ x)


def test_a_stray_edge_does_not_join_two_pieces_of_a_tile(backend):
    points = np.concatenate([np.linspace(-0.5, 0, 15) * 1.5, 1 + np.linspace(0, 0.5, 14)])[::-1, None]
    graph, weights = tile_graph(backend, points.copy(), 1)
    assert weights[:14, 14:].sum() == 1
    np.testing.assert_array_equal(dense(backend, graph.own_coarsening().graph.weights), [[0, 1], [1, 0]])


def test_light_edges_do_not_hold_a_piece_together(backend):
    points = np.repeat([0, 0.9], 10)[:, None]
    graph, _ = tile_graph(backend, points, 1, lambda t: np.exp(-20 * t * t))
    assert graph.own_coarsening().graph.n == 2


@pytest.mark.parametrize("sliced", [False, True])
def test_smoothed_aggregation_is_galerkin_and_follows_heavy_edges(backend, sliced, monkeypatch):
    if sliced:
        monkeypatch.setattr(csr, "_PRODUCT_ROWS", 400)
        monkeypatch.setattr(csr, "_PRODUCT_TERMS", 1000)
    steps = scipy.sparse.diags_array([np.ones(29)] * 2, offsets=[-1, 1])
    weights = scipy.sparse.kronsum(steps / 8, 1e-4 * steps).tocsr()
    matrix = csr.from_library(weights)
    matrix = matrix._make([*map(backend.xp.asarray, matrix[:3]), *matrix[3:]])
    level = Level(CsrLaplacian(backend, matrix), backend.xp.ones(900))
    members, prolongation = (dense(backend, each) for each in level.coarsening[:2])
    assert all(len(set(np.flatnonzero(row) // 30)) == 1 for row in members) and 150 < len(members) < 330
    np.testing.assert_allclose(prolongation.sum(axis=1), 1)
    expected = prolongation.T @ oracle.problem(weights.toarray())[0] @ prolongation
    np.testing.assert_allclose(
        oracle.problem(dense(backend, level.coarser.graph.weights))[0], expected, atol=1e-12
    )
    assert repr(level).startswith(f"Level(900 > {len(members)}")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "width"), [(5003, 8), (301, 16), (77, 48)])
def test_block_operations(backend, dtype, n, width):
    rng, upload, rounding = np.random.default_rng(0), backend.xp.asarray, 30 * np.finfo(dtype).eps
    a, b, c = host = rng.standard_normal((3, n, width)).astype(dtype)
    mass, stiffness, (p, q) = *rng.random((2, n)).astype(dtype), rng.random((2, width, width)).astype(dtype)
    out, basis = backend.empty_block(n, width, dtype), np.hstack(host).astype(float)

    matrices = blocks.gram(
        backend, [*map(upload, host)], [*map(upload, host * stiffness[:, None])], upload(mass)
    )
    for matrix, weights in zip(matrices, (mass, stiffness), strict=True):
        np.testing.assert_allclose(matrix, basis.T @ (weights[:, None] * basis), atol=rounding * n / 10)
    assert_close(backend, blocks.combine(backend, *map(upload, (a, p, b, q)), out), a @ p + b @ q, rounding)
    assert_close(backend, blocks.combine(backend, *map(upload, (a, p, b)), None, out), a @ p + b, rounding)
    scaled = blocks.add_scaled(backend, out, *map(upload, (c, mass, a, b, p[0])))
    assert_close(backend, scaled, c + mass[:, None] * p[0] * (a - b), rounding)
    assert_close(
        backend, blocks.add_scaled(backend, out, None, upload(mass), upload(a)), mass[:, None] * a, rounding
    )


def test_noise_is_uniform_and_follows_its_seed(backend):
    first, second = (
        backend.to_host(blocks.noise(backend, seed, backend.empty_block(3001, 8, np.float32)))
        for seed in (5, 6)
    )
    np.testing.assert_allclose(np.quantile(first, [0, 0.25, 0.5, 0.75, 1]), [-1, -0.5, 0, 0.5, 1], atol=0.02)
    correlations = np.corrcoef(np.hstack([first[1:], first[:-1], second[1:]]).T)
    assert 0.03 < abs(correlations - np.eye(24)).max() < 0.08


def test_device_noise_is_splitmix64(cuda):
    backend = select_backend(cuda)
    values = blocks.noise(backend, 0, backend.empty_block(1, 3, np.float64)).get().ravel()
    published_top_halves = np.uint32([0xE220A839, 0x6E789E6A, 0x06C45D18])
    np.testing.assert_array_equal(values * 2**31, published_top_halves.view(np.int32))


def test_components_of_a_shuffled_forest(backend):
    rng = np.random.default_rng(0)
    edges = scipy.sparse.coo_array((np.ones(1400), rng.integers(0, 2000, (2, 1400))), shape=(2000, 2000))
    matrix = csr.from_library(edges + edges.T)
    roots = backend.component_roots(matrix._make([*map(backend.xp.asarray, matrix[:3]), *matrix[3:]]))
    labels = scipy.sparse.csgraph.connected_components(edges, directed=False)[1]
    np.testing.assert_array_equal(backend.to_host(roots), np.unique(labels, return_index=True)[1][labels])
