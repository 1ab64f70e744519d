"""The steps whose faults a whole fit could absorb in a few more iterations."""

import numpy as np
import pytest
import scipy.sparse

from lapeig_gpu.backends import csr, panels, select_backend, subspace
from lapeig_gpu.backends.cuda import sparse_product
from lapeig_gpu.backends.records import Jacobi, Subspace
from lapeig_gpu.eigen.rayleigh_ritz import rayleigh_ritz
from lapeig_gpu.graph.weight_function import WeightFunction
from lapeig_gpu.laplacian.operator import CsrLaplacian
from lapeig_gpu.laplacian.tiles import TileLaplacian
from lapeig_gpu.multigrid import tile_aggregation
from lapeig_gpu.multigrid.hierarchy import Level
from lapeig_gpu.multigrid.tile_aggregation import TileAggregation
from lapeig_gpu.neighbors.choosing import build_index

from . import clouds, oracle

DTYPES = [np.float32, np.float64]


@pytest.fixture
def backend(device):
    return select_backend(device).with_tiles()


def dense(backend, matrix):
    indptr, indices, data = map(backend.to_host, matrix[:3])
    return scipy.sparse.csr_array((data, indices, indptr), shape=matrix[3:]).toarray()


def upload_csr(backend, matrix):
    matrix = csr.from_library(matrix)
    return matrix._make([*map(backend.xp.asarray, matrix[:3]), *matrix[3:]])


def tile_graph(backend, points, radius, kernel="indicator", alpha=0, mask_bytes=1 << 30):
    search, order = build_index(backend, backend.xp.asarray(points), "tiles")
    radii = backend.xp.full(len(points), radius**2, points.dtype)
    weights = oracle.affinity(points[backend.to_host(order)], radius, kernel)
    laplacian = TileLaplacian(search, radii, WeightFunction.of(kernel), alpha, mask_bytes)
    return laplacian, oracle.corrected(weights, alpha)


def assert_close(backend, actual, expected, rounding):
    np.testing.assert_allclose(
        backend.to_host(actual), expected, 0, rounding * abs(expected).max(), equal_nan=False
    )


WEIGHTINGS = [
    ("indicator", 0, 1 << 30),
    ("indicator", 1, 2000),
    ("gaussian", 0.5, 0),
    ("gaussian", 0, 1 << 30),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("kernel", "alpha", "mask_bytes"), [*WEIGHTINGS, (lambda t: 1 - t / 2, 0, 0)])
def test_the_products_lose_no_digits_on_smooth_vectors(backend, dtype, kernel, alpha, mask_bytes):
    graph, weights = tile_graph(
        backend, clouds.cube(613, 1, dtype=np.float32), 0.2, kernel, alpha, mask_bytes
    )
    ramps = np.sin(np.outer(np.arange(613) / 613, np.arange(1, 17) / 4))
    given = ((ramps + 3) * np.resize([1, -1e-9, 1e9], 16)).astype(dtype)
    for product in (graph.apply, graph.apply_to_direction):
        x = backend.xp.asarray(given)
        y, x = product(x, backend.empty((613, 16), dtype)), backend.to_host(x)
        np.testing.assert_allclose(x, given, rtol=0 if product == graph.apply else 3e-4)
        expected = oracle.problem(weights)[0] @ (x - x[0].astype(float))
        scale, rounding = abs(expected).max(axis=0), 1e-11 if dtype == np.float64 else 3e-6
        if (x != given).any() and (kernel == "gaussian" or alpha):  # weights are rounded too, or x once more
            rounding = 2e-4
        assert_close(backend, y / backend.xp.asarray(scale), expected / scale, rounding)
    assert_close(backend, graph.diagonal, np.diag(oracle.problem(weights)[0]), 1e-12)


@pytest.mark.parametrize(("kernel", "alpha", "mask_bytes"), WEIGHTINGS)
@pytest.mark.parametrize(("dim", "radius", "sizes"), [(1, 0.3, (10, 25)), (2, 0.035, (100, 700))])
def test_the_coarse_level_is_the_galerkin_product(backend, kernel, alpha, mask_bytes, dim, radius, sizes):
    graph, weights = tile_graph(backend, clouds.cube(1111, dim), radius, kernel, alpha, mask_bytes)
    coarsening = TileAggregation(graph)
    members = 1.0 * (dense(backend, coarsening.members) > 0)
    assert sizes[0] < len(members) < sizes[1] and (members.sum(axis=0) == 1).all()
    expected = members @ weights @ members.T * (1 - np.eye(len(members)))
    rounding = 1e-6 if kernel == "gaussian" and backend.name != "cpu" else 1e-12  # it weighs in float32
    np.testing.assert_allclose(dense(backend, coarsening.coarse.weights), expected, rtol=rounding)
    assert len(coarsening.coarse.weights.data) == np.count_nonzero(expected) + len(members)
    within = scipy.sparse.csgraph.connected_components(weights * (members.T @ members))[0]
    assert within == len(members)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("kernel", "mask_bytes"), [("indicator", 1 << 30), ("indicator", 3000), (lambda t: 1 - t, 0)]
)
@pytest.mark.parametrize(("dim", "radius"), [(1, 0.3), (2, 0.05), (5, 0.6)])
def test_the_sweep_on_tiles_is_a_jacobi_sweep(backend, dtype, kernel, mask_bytes, dim, radius):
    graph, weights = tile_graph(backend, clouds.cube(1111, dim), radius, kernel, mask_bytes=mask_bytes)
    coarsening, upload, degrees = TileAggregation(graph), backend.xp.asarray, weights.sum(axis=1)
    correction, rhs = clouds.cube(coarsening.coarse.n, 16, dtype=dtype), clouds.cube(1111, 16, 1, dtype)
    expected = (rhs + weights @ correction[backend.to_host(coarsening.aggregates)]) / (degrees[:, None] + 2)
    jacobi = Jacobi(upload(degrees, dtype), upload(1 / (degrees + 2), dtype))
    found = coarsening.prolong(jacobi, upload(correction), upload(rhs), backend.empty(rhs.shape, dtype))
    assert_close(backend, found, expected, 1e-5 if dtype == np.float32 else 1e-9)


def test_integer_tensor_cores_sum_exactly(cuda):
    """Neither the large constant nor the spike in the last row may cost a bit."""
    backend = select_backend(cuda)
    if backend.capability < 80:
        pytest.skip("this card takes the plain product")
    graph, weights = tile_graph(backend, clouds.cube(613, 1), 0.2)
    x = np.random.default_rng(0).integers(-9, 10, (613, 16)) + np.resize([2**23, 0], 16)
    x[-1, 1::2] = 40_000
    y = graph.apply(backend.xp.asarray(x, np.float32), backend.empty((613, 16), np.float32))
    np.testing.assert_array_equal(y.get(), oracle.problem(weights)[0] @ x)


def test_a_stray_edge_does_not_join_two_pieces_of_a_tile(backend):
    points = np.concatenate([np.linspace(-0.5, 0, 15) * 1.5, 1 + np.linspace(0, 0.5, 14)])[::-1, None]
    graph, weights = tile_graph(backend, points.copy(), 1)
    assert weights[:14, 14:].sum() == 1
    np.testing.assert_array_equal(dense(backend, TileAggregation(graph).coarse.weights), [[0, 1], [1, 0]])


def test_light_edges_do_not_hold_a_piece_together(backend):
    points = np.repeat([0, 0.9], 10)[:, None]
    graph, _ = tile_graph(backend, points, 1, lambda t: np.exp(-20 * t * t))
    assert TileAggregation(graph).coarse.n == 2


@pytest.mark.parametrize("sorts_some_rows", [False, True])
def test_smoothed_aggregation_is_galerkin_and_follows_heavy_edges(backend, sorts_some_rows, monkeypatch):
    if sorts_some_rows:
        monkeypatch.setattr(sparse_product, "_MOST_TRIPS", 6)
        monkeypatch.setattr(sparse_product, "_SORTED_TERMS", 1000)
    steps = scipy.sparse.diags_array([np.ones(29)] * 2, offsets=[-1, 1])
    weights = scipy.sparse.kronsum(steps / 8, 1e-4 * steps).tocsr()
    level = Level(CsrLaplacian(backend, upload_csr(backend, weights)), backend.xp.ones(900))
    members, prolongation = (
        dense(backend, level.coarsening._members),
        dense(backend, level.coarsening.prolongation.matrix),
    )
    assert all(len(set(np.flatnonzero(row) // 30)) == 1 for row in members) and 150 < len(members) < 330
    np.testing.assert_allclose(prolongation.sum(axis=1), 1)
    assert np.count_nonzero(prolongation) > 1.5 * 900
    expected = prolongation.T @ oracle.problem(weights.toarray())[0] @ prolongation
    np.testing.assert_allclose(
        oracle.problem(dense(backend, level.coarser.laplacian.weights))[0], expected, atol=1e-12
    )
    assert repr(level) == f"Level(900 > {len(members)} nodes)"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("density", [0.02, 0.4])
def test_csr_products_on_short_and_long_rows(backend, dtype, density):
    rng, upload = np.random.default_rng(0), backend.xp.asarray
    matrix = scipy.sparse.random_array((150, 150), density=density, random_state=0)
    product, laplacian = (
        csr.Product(backend, upload_csr(backend, matrix)),
        oracle.problem(matrix.toarray())[0],
    )
    (x, rhs), (diagonal, steps) = (
        rng.random((2, 150, 16)).astype(dtype),
        rng.random((2, 150, 1)).astype(dtype),
    )
    jacobi, out = Jacobi(upload(diagonal.ravel()), upload(steps.ravel())), backend.empty(x.shape, dtype)
    for found, expected in (
        (lambda: product(upload(x), out, upload(rhs), jacobi.steps), steps * rhs + matrix @ x),
        (lambda: product.of_differences(upload(x), out, is_exact=True), laplacian @ x),
        (
            lambda: product.relax(jacobi, upload(rhs), upload(x), out),
            steps * (rhs + diagonal * x - laplacian @ x),
        ),
        (
            lambda: product.relax(jacobi, upload(rhs), None, out),
            diagonal * steps * rhs - laplacian @ (steps * rhs),
        ),
    ):
        assert_close(backend, found(), expected, 30 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n", "counts", "moved"), [(5003, (1, 1, 1), [0]), (77, (1, 1, 1), [0]), (4200, (3, 2, 1), [0, 2])]
)
def test_the_dense_steps_of_lobpcg(backend, monkeypatch, dtype, n, counts, moved):
    monkeypatch.setattr(type(backend), "blas_entries", 1)
    rng, upload, rounding = np.random.default_rng(0), backend.xp.asarray, 30 * np.finfo(dtype).eps
    blocks = [rng.standard_normal((count, n, 16)).astype(dtype) for count in counts]
    mass, stiffness = rng.random((2, n, 1)).astype(dtype)
    given = Subspace(*(upload(block * factor) for factor in (1, stiffness) for block in blocks))
    basis = np.hstack(np.vstack(blocks)).astype(float)
    solver, *matrices = subspace.project(backend, given, upload(mass.ravel()))
    if counts[0] > 1:  # X is taken at its word, and the rest is as before
        values = np.arange(48.0)
        _, *shortened = subspace.project(backend, given, upload(mass.ravel()), values)
        for found, whole, corner in zip(shortened, matrices, (np.ones(48), values), strict=True):
            expected = backend.to_host(whole).copy()
            expected[:48, :48] = np.diag(corner)
            np.testing.assert_allclose(backend.to_host(found), expected, atol=rounding * n / 10)
    for matrix, weights in zip(matrices, (mass, stiffness), strict=True):
        np.testing.assert_allclose(
            solver.to_host(matrix), basis.T @ (weights * basis), atol=rounding * n / 10
        )

    width = 16 * counts[0]
    coefficients = rng.random((basis.shape[1], width))
    step = (
        given if counts[0] == 1 else given._replace(p=upload(blocks[1].copy()), lp=upload(blocks[1].copy()))
    )
    subspace.advance(backend, given, solver.to_device(coefficients), step, moved)
    steps = (basis[:, width:] @ coefficients[width:]).reshape(n, -1, 16)[:, moved].reshape(n, -1)
    for x, p, factor in ((given.x, step.p, 1), (given.lx, step.lp, stiffness)):
        for found, expected in ((x, basis @ coefficients), (p, steps)):
            assert_close(backend, found.transpose(1, 0, 2).reshape(n, -1), factor * expected, rounding)


@pytest.mark.parametrize("dtype", DTYPES)
def test_panel_operations(backend, dtype):
    rng, upload, rounding = np.random.default_rng(0), backend.xp.asarray, 30 * np.finfo(dtype).eps
    (a, b, c), mass, values = (
        rng.random(shape).astype(dtype) + 0.1 for shape in ((3, 1003, 16), (1003, 1), 16)
    )
    factors, out = (
        {"by_row": upload(mass.ravel()), "by_column": upload(values)},
        backend.empty(a.shape, dtype),
    )
    scaled = panels.add_scaled(backend, out, base=upload(c), term=upload(a), minus=upload(b), **factors)
    assert_close(backend, scaled, c + mass * values * (a - b), rounding)
    assert_close(backend, panels.add_scaled(backend, out, **factors), mass * values, rounding)
    sums = panels.sum_columns(backend, *map(upload, (a, b, c)), *factors.values())
    residuals = b - mass * a.astype(float) * values
    terms = np.array([mass * a * a, a * b, residuals * c, residuals**2 / mass])
    np.testing.assert_allclose(sums, terms.sum(axis=1), atol=100 * rounding)


def test_rayleigh_ritz_ignores_zero_and_dependent_directions():
    rng = np.random.default_rng(0)
    values, own = np.arange(1.0, 41), rng.standard_normal((40, 6))
    basis = np.column_stack([own, own[:, 0] - own[:, 4], np.zeros(40), 1e-90 * own[:, 5]])
    projection = subspace.Projection(
        select_backend("cpu"), basis.T @ basis, basis.T @ (values[:, None] * basis)
    )
    orthonormal = np.linalg.qr(own)[0]
    expected = np.linalg.eigvalsh(orthonormal.T @ (values[:, None] * orthonormal))[:3]
    found, coefficients, _ = rayleigh_ritz(projection, 3, ridge=1e-11)
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    np.testing.assert_allclose((basis @ coefficients).T @ basis @ coefficients, np.eye(3), atol=1e-8)


def test_a_matrix_that_is_not_definite_has_no_cholesky_factor(backend):
    matrix = np.array([[4.0, 2], [2, 2]])
    assert_close(
        backend, backend.inverse_cholesky(backend.xp.asarray(matrix)), np.array([[0.5, 0], [-0.5, 1]]), 1e-15
    )
    assert backend.inverse_cholesky(backend.xp.asarray(matrix - 1.5 * np.eye(2))) is None


def test_noise_is_uniform_and_follows_its_seed(backend):
    first, second = (
        backend.to_host(panels.fill_with_noise(backend, seed, backend.empty((3001, 8), np.float32)))
        for seed in (5, 6)
    )
    np.testing.assert_allclose(np.quantile(first, [0, 0.25, 0.5, 0.75, 1]), [-1, -0.5, 0, 0.5, 1], atol=0.02)
    correlations = np.corrcoef(np.hstack([first[1:], first[:-1], second[1:]]).T)
    assert 0.03 < abs(correlations - np.eye(24)).max() < 0.08


def test_device_noise_is_splitmix64(cuda):
    backend = select_backend(cuda)
    values = panels.fill_with_noise(backend, 0, backend.empty((1, 3), np.float64)).get().ravel()
    published_top_halves = np.uint32([0xE220A839, 0x6E789E6A, 0x06C45D18])
    np.testing.assert_array_equal(values * 2**31, published_top_halves.view(np.int32))


def test_components_of_a_shuffled_forest(backend):
    rng = np.random.default_rng(0)
    edges = scipy.sparse.coo_array((np.ones(1400), rng.integers(0, 2000, (2, 1400))), shape=(2000, 2000))
    edges.data[:50] = 0  # stored, but no edges
    both_ways = np.tile(edges.data, 2), np.hstack([edges.coords, edges.coords[::-1]])
    found = CsrLaplacian(
        backend, upload_csr(backend, scipy.sparse.coo_array(both_ways, edges.shape))
    ).component_labels()
    edges.eliminate_zeros()
    np.testing.assert_array_equal(found, scipy.sparse.csgraph.connected_components(edges, directed=False)[1])


def test_a_tile_with_many_full_pairs_takes_its_mean_over_those(backend, monkeypatch):
    monkeypatch.setattr(tile_aggregation, "_ENOUGH_FULL", 1)
    graph, weights = tile_graph(backend, clouds.cube(640, 1), 0.2)
    coarsening, upload = TileAggregation(graph), backend.xp.asarray
    full = np.kron(weights.reshape(20, 32, 20, 32).all(axis=(1, 3)), np.ones((32, 32)))
    correction, ones, zeros = clouds.cube(coarsening.coarse.n, 16), upload(np.ones(640)), np.zeros((640, 16))
    expected = full @ correction[backend.to_host(coarsening.aggregates)] / full.sum(axis=1, keepdims=True)
    found = coarsening.prolong(Jacobi(ones, ones), upload(correction), upload(zeros), upload(zeros))
    assert_close(backend, found, expected, 1e-12)


def test_a_large_sparse_product_on_threads_is_scipys():
    backend, rng = select_backend("cpu").with_tiles(), np.random.default_rng(0)
    left, right = (
        scipy.sparse.random(*shape, "csr", random_state=rng) for shape in ((900, 900, 0.1), (900, 70, 0.01))
    )
    factors, diagonal = rng.random((2, 900))
    with backend.activate():
        shifted = csr.with_diagonal(backend, csr.from_library(left), factors, diagonal)
        product = csr.to_library(backend, backend.multiply_sparse(shifted, csr.from_library(right)))
    expected = (factors[:, None] * left.toarray() + np.diag(diagonal)) @ right
    np.testing.assert_allclose(product.toarray(), expected, rtol=1e-12)
    assert product.nnz == np.count_nonzero(expected)
