"""Sparse features give what their dense form gives, in memory that follows the non-zeros."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from lapeig_gpu import GraphTooLargeError, LaplacianEigenmaps, laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.backends import select_backend
from lapeig_gpu.backends.cuda.searching import CudaSearching
from lapeig_gpu.backends.numpy.searching import NumpySearching

from . import oracle

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")


def words(n, columns=600, length=25, seed=0, dtype=np.float64):
    """Counts in which a few columns are common and most are rare."""
    rng = np.random.default_rng(seed)
    chosen = (columns ** rng.random((n, length))).astype(int) - 1
    rows = np.repeat(np.arange(n), length)
    return scipy.sparse.csr_array((np.ones(chosen.size, dtype), (rows, chosen.ravel())), shape=(n, columns))


def reals(n, seed=0, dtype=np.float64):
    matrix = words(n, seed=seed)
    matrix.data *= np.random.default_rng(seed).normal(size=matrix.nnz)
    return matrix.astype(dtype)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for searching in (NumpySearching, CudaSearching):
        monkeypatch.setattr(searching, "sparse_entries", 30_000)
    monkeypatch.setattr(CudaSearching, "sparse_span", 128)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_default_graph_and_new_points(any_backend, dtype):
    matrix = reals(280, dtype=dtype)[np.arange(300) % 280]
    points, queries = matrix.toarray(), reals(30, seed=1, dtype=dtype)
    result = laplacian_eigenmaps(matrix, 3, device=any_backend)
    assert (result.search, result.radius, result.embedding.dtype) == ("sparse", 0, dtype)
    weights = oracle.soft_affinity(points, result.intrinsic_dim, 0, 10)
    oracle.assert_matches(result, weights)

    stored = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(stored.affinity_matrix().toarray(), weights, rtol=1e-12)
    links = oracle.soft_affinity(points, result.intrinsic_dim, 0, 10, queries=queries.toarray())
    expected = links @ result.embedding / links.sum(axis=1, keepdims=True) / (1 - result.eigenvalues)
    for form in (queries, queries.toarray()):
        np.testing.assert_allclose(stored.transform(form), expected, atol=1e-4)
    np.testing.assert_array_equal(stored.transform(matrix[::9]), result.embedding[::9])


@pytest.mark.parametrize(
    ("radius", "floor", "ceiling", "kernel"),
    [
        (6, 0, None, "indicator"),
        (0, 5, None, "gaussian"),
        (6, 3, 20, "indicator"),
        (1e3, 0, None, "gaussian"),
    ],
)
def test_given_rules_keep_their_ties(any_backend, radius, floor, ceiling, kernel):
    counts = words(200).astype(np.uint8)
    options = {"min_neighbors": floor, "max_neighbors": ceiling, "kernel": kernel, "device": any_backend}
    expected = oracle.affinity(counts.toarray().astype(float), radius, kernel, floor, ceiling)
    np.testing.assert_allclose(
        neighborhood_graph(counts, radius, **options).affinity_matrix().toarray(), expected
    )


@pytest.mark.parametrize("seed", range(12))
def test_hard_rows_give_the_dense_graph(seed):
    """A far column, rows of very different sizes, near copies, empty rows, and extreme units."""
    rng, dtype = np.random.default_rng(seed), (np.float32, np.float64)[seed % 2]
    points = reals(150, seed).toarray() * np.exp(rng.normal(size=(150, 1)) * (seed % 3))
    points[:20] = points[20:40] * (1 + 1e-6)
    points[40:43] = 0
    points[:, 0] += 1e4 * (seed % 4 == 1)
    points = (points * 2.0 ** rng.choice([-80, 0, 80])).astype(dtype)
    sparse, dense = (neighborhood_graph(form) for form in (scipy.sparse.csr_array(points), points))
    assert (sparse.search, sparse.radius, sparse.intrinsic_dim) == (
        "sparse",
        dense.radius,
        dense.intrinsic_dim,
    )
    np.testing.assert_array_equal(sparse.affinity_matrix().toarray(), dense.affinity_matrix().toarray())


def test_cosines_are_those_of_the_dense_rows(device):
    matrix = words(200)
    sparse, dense = (
        laplacian_eigenmaps(form, 3, metric="cosine", device=device) for form in (matrix, matrix.toarray())
    )
    np.testing.assert_array_equal(sparse.affinity_matrix().toarray(), dense.affinity_matrix().toarray())
    np.testing.assert_allclose(sparse.embedding, dense.embedding, atol=1e-3)
    for result in (sparse, dense):
        np.testing.assert_array_equal(result.transform(0.3 * matrix[:50]), result.embedding[:50])


def test_every_layout_gives_the_same_bits_and_is_left_alone():
    matrix = words(200)
    expected, coo = laplacian_eigenmaps(matrix).embedding, matrix.tocoo()
    halves = np.tile(coo.data / 2, 2), np.tile(coo.coords, 2)
    with_zeros = scipy.sparse.coo_array(
        (np.append(coo.data, 0), np.c_[coo.coords, [0, 599]]), matrix.shape
    ).tocsr()
    unsorted = scipy.sparse.csr_matrix(matrix[:, ::-1])
    unsorted.indices, unsorted.has_sorted_indices = 599 - unsorted.indices, False
    for form in (
        matrix.tocsc(),
        matrix.tolil(),
        scipy.sparse.coo_matrix(halves, matrix.shape),
        with_zeros,
        unsorted,
    ):
        before = pickle.dumps(form.data)
        np.testing.assert_array_equal(laplacian_eigenmaps(form).embedding, expected)
        assert pickle.dumps(form.data) == before
    order = np.random.default_rng(0).permutation(200)
    np.testing.assert_array_equal(laplacian_eigenmaps(matrix[order]).embedding, expected[order])


def test_a_matrix_on_the_card_stays_there(cuda):
    backend, matrix = select_backend(cuda), reals(150, dtype=np.float32)
    on_card = backend.sparse.csr_matrix(
        tuple(map(backend.xp.asarray, (matrix.data, matrix.indices, matrix.indptr))), shape=matrix.shape
    )
    model = LaplacianEigenmaps().fit(on_card)
    np.testing.assert_allclose(
        model.eigenvalues_, laplacian_eigenmaps(matrix, device="cpu").eigenvalues, rtol=1e-5
    )
    np.testing.assert_array_equal(model.transform(on_card).get(), model.embedding_.get())
    stored = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    np.testing.assert_array_equal(stored.transform(matrix), stored.embedding_)


def test_a_billion_columns_take_no_memory():
    matrix = words(1000)
    wide = scipy.sparse.csr_array((matrix.data, matrix.indices * 3_000_000, matrix.indptr), (1000, 2 * 10**9))
    tracemalloc.start()
    result = laplacian_eigenmaps(wide)
    result.transform(wide[:3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    np.testing.assert_allclose(result.eigenvalues, laplacian_eigenmaps(matrix).eigenvalues, rtol=1e-5)


@pytest.mark.parametrize("columns", [10, 10**5])
def test_all_columns_may_be_common_or_all_rare(any_backend, columns):
    rng = np.random.default_rng(0)
    entries = rng.random(300) + 1, (np.repeat(np.arange(100), 3), rng.integers(columns, size=300))
    matrix = scipy.sparse.csr_array(entries, shape=(100, 10**5))
    expected = oracle.affinity(matrix[:, np.unique(matrix.indices)].toarray(), 0, floor=4)
    graph = neighborhood_graph(matrix, 0, min_neighbors=4, device=any_backend)
    np.testing.assert_array_equal(graph.affinity_matrix().toarray(), expected)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"max_neighbors": 20}])
def test_rows_that_tie_with_all_others_are_refused(options, monkeypatch):
    monkeypatch.setattr("lapeig_gpu.neighbors.sparse._ALLOWED_PAIRS", 10_000)
    places = np.repeat(np.arange(800), 3), np.random.default_rng(0).integers(1600, size=2400)
    tags = scipy.sparse.csr_array((np.ones(2400), places))
    with pytest.raises(GraphTooLargeError, match=r"tie with most.*affinity='cosine'"):
        neighborhood_graph(tags, **options)
    assert laplacian_eigenmaps(tags, affinity="cosine", drop_null_space=True).eigenvalues[0] > 0
    assert neighborhood_graph(tags, radius=9, min_neighbors=1).n_edges == 800**2


def test_nearly_full_matrices_and_named_searches_are_made_dense():
    assert laplacian_eigenmaps(words(100, columns=40)).search == "brute"
    assert laplacian_eigenmaps(words(100), search="brute").search == "brute"


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "NaN, first at row 17, column 400"),
        (-np.inf, {}, "infinity, first at row 17, column 400"),
        (1e36, {}, r"1e\+36 at row 17, column 400"),
        (0, {"metric": "cosine"}, "Row 17 of X is all zeros"),
    ],
)
def test_bad_entries_are_named(device, value, options, message):
    matrix = words(100, dtype=np.float32).tolil()
    matrix[17] = 0
    matrix[17, 400] = value
    with pytest.raises(ValueError, match=message):
        laplacian_eigenmaps(matrix, device=device, **options)
    with pytest.raises(ValueError, match="ow 17"):
        laplacian_eigenmaps(words(100, dtype=np.float32), device=device, **options).transform(matrix)


def test_an_empty_matrix_has_no_shape(device):
    with pytest.raises(ValueError, match="identical"):
        laplacian_eigenmaps(scipy.sparse.csr_array((50, 1000)), device=device)
