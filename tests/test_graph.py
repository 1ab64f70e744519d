"""`neighborhood_graph` against the dense oracle, and what identical rows and their order must not change."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse.linalg
from sklearn.datasets import make_swiss_roll

from lapeig_gpu import ConvergenceError, laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.backends import select_backend
from lapeig_gpu.laplacian.tiles import TileLaplacian

from . import clouds, oracle
from .test_oracle import KERNELS

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
FORMS = ["tiles", "tiles without masks", "csr", "precomputed"]


def graph_in(form, device, points, kernel="indicator", alpha=0):
    """The graph, and the oracle's weights."""
    weights = oracle.affinity(points, 0.25, kernel)
    if form == "precomputed":
        graph = neighborhood_graph(weights, affinity="precomputed", alpha=alpha, device=device)
    else:
        search = "brute" if form == "csr" else "tiles"
        graph = neighborhood_graph(points, 0.25, kernel=kernel, alpha=alpha, search=search, device=device)
    laplacian = graph._built.affinity.laplacian
    assert isinstance(laplacian, TileLaplacian) == form.startswith("tiles")
    if form == "tiles without masks":
        laplacian.shrink()
    return graph, oracle.corrected(weights, alpha)


def smoothed(weights, values, t):
    laplacian, degrees = oracle.problem(weights)
    return np.linalg.solve(np.diag(degrees) + t * laplacian, degrees[:, None] * values)


def with_repeats(points, most):
    counts = np.ones(len(points), int)
    counts[:40], counts[0] = 1 + np.arange(40) % 4, most
    return np.random.default_rng(0).permutation(np.repeat(points, counts, axis=0))


@pytest.mark.parametrize(("alpha", "most_copies"), [(0, 0), (0.5, 0), (0, 3), (1, 150)])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_use_of_every_form(device, form, kernel, alpha, most_copies):
    points = clouds.cube(330, 2, dtype=np.float32)
    points = with_repeats(points, most_copies) if most_copies else points
    graph, weights = graph_in(form, device, points, kernel, alpha)
    values, (laplacian, degrees) = clouds.cube(len(points), 3, seed=1), oracle.problem(weights)
    assert (graph.n_samples, graph.n_edges) == (len(points), np.count_nonzero(weights))
    np.testing.assert_allclose(graph.degrees, degrees, rtol=1e-7)
    np.testing.assert_allclose(
        graph.affinity_matrix().toarray(), weights, rtol=1e-5, atol=1e-6 * weights.max()
    )
    np.testing.assert_allclose(graph.laplacian @ values, laplacian @ values, atol=1e-7 * degrees.max())
    np.testing.assert_allclose(graph.smooth(values, 7), smoothed(weights, values, 7), atol=2e-4)
    oracle.assert_matches(graph.eigenmap(3), weights)
    if not alpha:
        oracle.assert_matches(graph.eigenmap(2, laplacian="unnormalized"), weights, "unnormalized")


@pytest.mark.parametrize("shape", [(), (1,), (9,), (35,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_values_of_any_width_and_type(any_backend, shape, dtype):
    graph, weights = graph_in("tiles" if dtype == np.float32 else "csr", any_backend, clouds.cube(300, 2))
    values = (100 * np.random.default_rng(0).standard_normal((300, *shape))).astype(dtype)
    given, image, smooth = values.copy(), graph.laplacian @ values, graph.smooth(values, 3)
    for result in (image, smooth):
        assert result.shape == values.shape and result.dtype == (dtype if dtype == np.float32 else np.float64)
    np.testing.assert_allclose(image, oracle.problem(weights)[0] @ values, atol=0.02)
    np.testing.assert_allclose(
        smooth.reshape(300, -1), smoothed(weights, values.reshape(300, -1), 3), atol=0.05
    )
    np.testing.assert_array_equal(values, given)


@pytest.mark.parametrize("t", [0, 1e-9, 0.01, 1e4, 1e9])
@pytest.mark.parametrize("form", ["tiles", "csr"])
def test_smoothing_for_any_time_units_and_components(any_backend, form, t):
    points = np.vstack([clouds.cube(400, 2), clouds.cube(100, 2) / 2 + 3, [[9, 9]]])
    graph, weights = graph_in(form, any_backend, points)
    plain = clouds.cube(len(points), 4, seed=1) + points[:, :1]
    units, offsets = np.array([1, 1e-150, 1e100, 0]), np.array([1e6, 0, 0, 5])
    expected = smoothed(weights, plain, t)
    for tol in (1e-4, 1e-6):
        found = graph.smooth(plain * units + offsets, t, tol=tol)
        np.testing.assert_allclose((found - offsets)[:, :3] / units[:3], expected[:, :3], atol=3 * tol)
        np.testing.assert_allclose(found[:, 3], 5, rtol=1e-12)


def test_smoothing_scales_an_eigenvector_and_takes_few_iterations():
    graph = neighborhood_graph(clouds.sphere(20_000), "paper", device="cpu")
    result = graph.eigenmap(3, tol=1e-10)
    found = graph.smooth(result.embedding, 200, max_iter=10)
    np.testing.assert_allclose(found, result.embedding / (1 + 200 * result.eigenvalues), atol=1e-3)
    with pytest.raises(ConvergenceError, match=r"after 1 iterations\. Raise max_iter"):
        graph.smooth(result.embedding, 200, max_iter=1)


def test_the_laplacian_serves_scipy():
    graph, weights = graph_in("csr", "cpu", clouds.cube(200, 2))
    laplacian, row = oracle.problem(weights)[0], np.arange(200.0)
    found = scipy.sparse.linalg.eigsh(graph.laplacian, 2, v0=row)[0]
    np.testing.assert_allclose(found, np.linalg.eigvalsh(laplacian)[-2:])
    np.testing.assert_allclose(row @ graph.laplacian, row @ laplacian, atol=1e-9)
    np.testing.assert_allclose(
        (2 * graph.laplacian @ graph.laplacian.T) @ row, 2 * laplacian @ laplacian @ row
    )


def test_results_follow_the_values_to_their_device(cuda):
    graph, weights = graph_in("tiles", cuda, clouds.cube(300, 2))
    values = select_backend(cuda).xp.arange(300.0)
    np.testing.assert_allclose(
        (graph.laplacian @ values).get(), oracle.problem(weights)[0] @ values.get(), atol=1e-8
    )
    np.testing.assert_array_equal(graph.smooth(values, 2).get(), graph.smooth(values.get(), 2))


def test_the_function_is_the_graph_and_its_eigenmap_and_threads_may_share_that():
    points = clouds.sphere(8000)
    graph = neighborhood_graph(points, random_state=np.random.default_rng(3), device="cpu")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(graph.eigenmap, [2, 9, 2]))
    for result in results:
        whole = laplacian_eigenmaps(
            points, len(result.eigenvalues), random_state=np.random.default_rng(3), device="cpu"
        )
        np.testing.assert_array_equal(result.embedding, whole.embedding)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda graph: graph.laplacian @ np.ones(39), "each of the 40 points"),
        (lambda graph: graph.laplacian @ np.full(40, 1j), "Complex"),
        (lambda graph: graph.smooth(np.full(40, np.nan), 1), "NaN"),
        (lambda graph: graph.smooth(np.ones(40), -1), "t must be"),
        (lambda graph: graph.smooth(np.ones(40), 1, tol=0), "tol"),
        (lambda graph: graph.eigenmap(40), "only 39"),
        (lambda graph: graph.eigenmap(laplacian="unnormalized"), "normalized problem only"),
    ],
)
def test_bad_use(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(neighborhood_graph(clouds.cube(40, 2), alpha=1))


@pytest.mark.parametrize("points", [np.eye(30)[np.arange(900) % 30], np.arange(600)[:, None] % 5])
def test_identical_rows_get_identical_coordinates(device, points):
    distinct = len(np.unique(points, axis=0))
    result = laplacian_eigenmaps(points, distinct - 1, device=device)
    np.testing.assert_array_equal(
        result.embedding, np.resize(result.embedding[:distinct], result.embedding.shape)
    )
    np.testing.assert_array_equal(result.transform(points[:distinct]), result.embedding[:distinct])
    with pytest.raises(ValueError, match=f"only {distinct} distinct rows, so only {distinct - 1} column"):
        laplacian_eigenmaps(points, distinct, device=device)


def test_a_crowd_of_copies_takes_no_memory_for_its_edges():
    """Four levels with 250,000 rows each are a weighted path, whose 2.5e11 edges are counted all the same."""
    result = laplacian_eigenmaps(
        np.arange(1e6)[:, None] % 4, 3, radius=1, laplacian="unnormalized", device="cpu"
    )
    assert result.n_edges == 10 * 250_000**2
    np.testing.assert_allclose(result.eigenvalues, 250_000 * (2 - 2 * np.cos(np.pi * np.arange(1, 4) / 4)))


def test_the_order_of_the_rows_changes_no_bit(any_backend):
    points = make_swiss_roll(700, random_state=0)[0]
    order = np.random.default_rng(0).permutation(len(points))
    plain, shuffled = (laplacian_eigenmaps(each, 3, device=any_backend) for each in (points, points[order]))
    np.testing.assert_array_equal(shuffled.embedding, plain.embedding[order])


def test_the_first_large_entry_along_a_line_is_positive(any_backend):
    points = clouds.cube(500, 1)
    columns = laplacian_eigenmaps(points, 20, device=any_backend).embedding[np.argsort(points[:, 0])]
    is_large = abs(columns) >= abs(columns).max(axis=0) / 2
    assert (columns[is_large.argmax(axis=0), np.arange(20)] > 0).all()


def test_the_largest_entry_of_a_precomputed_graph_is_positive(any_backend):
    weights = oracle.affinity(clouds.cube(300, 2), 0.2, "gaussian")
    columns = laplacian_eigenmaps(weights, 9, affinity="precomputed", device=any_backend).embedding
    assert (columns.max(axis=0) > -columns.min(axis=0)).all()
