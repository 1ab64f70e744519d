"""affinity="cosine": all pairs of rows, weighed by their cosines and never listed."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from lapeig_gpu import DisconnectedGraphWarning, laplacian_eigenmaps, neighborhood_graph

from . import oracle


def peaks(n, columns=900, kinds=3, length=30, seed=0):
    """Counts in which a third of a row's entries fall among columns of its own kind."""
    rng, kind = np.random.default_rng(seed), np.arange(n) % kinds
    own = rng.integers(50, size=(n, length // 3)) + 50 * kind[:, None]
    chosen = np.hstack([own, rng.integers(columns, size=(n, length - length // 3))])
    entries = np.ones(chosen.size), (np.repeat(np.arange(n), length), chosen.ravel())
    return scipy.sparse.csr_array(entries, shape=(n, columns))


def cosines(queries, points):
    left, right = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (queries, points))
    return left @ right.T


def weights_of(matrix):
    return cosines(matrix.toarray(), matrix.toarray()) * (1 - np.eye(matrix.shape[0]))


def assert_matches(result, weights, laplacian="normalized"):
    counted = type("Counted", (), vars(result) | {"n_edges": np.count_nonzero(weights)})
    oracle.assert_matches(counted, weights, laplacian)


@pytest.mark.parametrize(
    ("n", "laplacian", "alpha"),
    [(60, "normalized", 0), (400, "normalized", 0), (400, "normalized", 1), (400, "unnormalized", 0)],
)
def test_it_matches_the_oracle(any_backend, n, laplacian, alpha):
    matrix = peaks(n)[np.r_[:n, :9, :3]]
    result = laplacian_eigenmaps(
        matrix, 4, affinity="cosine", laplacian=laplacian, alpha=alpha, device=any_backend
    )
    weights = oracle.corrected(weights_of(matrix), alpha)
    assert_matches(result, weights, laplacian)
    assert (result.search, result.radius, result.kernel) == ("cosine", None, None)
    stored = pickle.loads(pickle.dumps(result)).affinity_matrix()
    np.testing.assert_allclose(stored.toarray(), weights, rtol=1e-12)
    assert stored.nnz == np.count_nonzero(weights)


@pytest.mark.parametrize("seed", range(4))
def test_values_in_the_crowd_of_noise_meet_the_tolerance(seed):
    matrix = peaks(1500, 300, length=90, seed=seed)
    result = laplacian_eigenmaps(matrix, 12, affinity="cosine", random_state=seed)
    np.testing.assert_allclose(result.eigenvalues, oracle.eigenvalues(weights_of(matrix), 12), rtol=3e-6)


def test_identical_rows_are_one_node_whatever_their_order():
    points = np.array([[1, 1, 0], [1, 1, 0], [0, 1, 1], [1, 0, 2]])
    embedding = laplacian_eigenmaps(points, 2, affinity="cosine").embedding
    np.testing.assert_array_equal(embedding[0], embedding[1])
    np.testing.assert_array_equal(
        laplacian_eigenmaps(points[::-1], 2, affinity="cosine").embedding, embedding[::-1]
    )
    with pytest.raises(ValueError, match="only 3 distinct rows"):
        laplacian_eigenmaps(points, 3, affinity="cosine")


def test_dense_rows_of_few_columns():
    points = np.random.default_rng(0).random((500, 3)).astype(np.float32)
    result = laplacian_eigenmaps(points, 5, affinity="cosine")
    weights = weights_of(scipy.sparse.csr_array(points.astype(float)))
    assert result.embedding.dtype == np.float32
    np.testing.assert_allclose(result.eigenvalues, oracle.eigenvalues(weights, 5), rtol=1e-5)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_the_graph_applies_and_smooths(device, alpha):
    matrix, values = (
        peaks(280)[np.arange(300) % 280],
        np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32),
    )
    laplacian, degrees = oracle.problem(oracle.corrected(weights_of(matrix), alpha))
    graph = neighborhood_graph(matrix, affinity="cosine", alpha=alpha, device=device)
    np.testing.assert_allclose(graph.laplacian @ values, laplacian @ values, atol=1e-4)
    expected = np.linalg.solve(np.diag(degrees) + 5 * laplacian, degrees[:, None] * values)
    np.testing.assert_allclose(graph.smooth(values, 5), expected, atol=1e-3)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_new_points_get_the_nystrom_extension(device, alpha):
    matrix, queries = peaks(300, length=300), peaks(20, length=300, seed=1)
    result = laplacian_eigenmaps(matrix, 4, affinity="cosine", alpha=alpha, device=device)
    assert result.eigenvalues.max() > 0.9  # where a graph of neighbours would not divide
    links = cosines(queries.toarray(), matrix.toarray()) * weights_of(matrix).sum(axis=1) ** -alpha
    expected = links @ result.embedding / links.sum(axis=1, keepdims=True) / (1 - result.eigenvalues)
    for form in (queries, queries.toarray()):
        np.testing.assert_allclose(result.transform(form), expected, atol=1e-9)
    np.testing.assert_array_equal(result.transform(0.3 * matrix[::11]), result.embedding[::11])
    with pytest.raises(ValueError, match="metric='cosine'"):
        result.interpolate(np.ones(300), queries)


def test_rows_that_share_no_column_are_components(any_backend):
    matrix = scipy.sparse.block_diag([peaks(260), peaks(40), [[0.3, 0.7]]], "csr")
    with pytest.warns(DisconnectedGraphWarning, match="sizes 260, 40, 1"):
        result = laplacian_eigenmaps(matrix, 4, affinity="cosine", device=any_backend)
    np.testing.assert_array_equal(result.component_labels, np.repeat([0, 1, 2], [260, 40, 1]))
    expected = np.append(0, oracle.eigenvalues(weights_of(matrix[:300]), 3))
    np.testing.assert_allclose(result.eigenvalues, expected, rtol=1e-5, atol=1e-12)
    unused = np.setdiff1d(np.arange(matrix.shape[1]), matrix.indices)[0]
    with pytest.raises(ValueError, match="Row 0 of X has no column in common"):
        result.transform(np.eye(1, matrix.shape[1], unused))


def test_the_matrix_is_never_formed():
    matrix = peaks(6000, 10**6, kinds=2)
    tracemalloc.start()
    first = laplacian_eigenmaps(matrix + peaks(6000, 10**6, kinds=1), 1, affinity="cosine").embedding[:, 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 2
    assert abs(np.mean((first > 0) == np.arange(6000) % 2) - 0.5) > 0.49


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[1, 2], [3, -4], [1, 1]], {}, "-4 at row 1, column 1.*metric='cosine'"),
        ([[1, 2], [0, 0], [1, 1]], {}, "Row 1 of X is all zeros.*affinity='cosine'"),
        ([[1, 2], [3, np.nan], [1, 1]], {}, "NaN, first at row 1, column 1"),
        (np.eye(3), {}, "No two different rows of X share a column"),
        (np.ones((3, 2)), {}, "same direction"),
        (np.ones((3, 2)), {"radius": 1}, "leave radius at 'auto'"),
    ],
)
def test_bad_input_is_named(device, points, options, message):
    with pytest.raises(ValueError, match=message):
        laplacian_eigenmaps(points, 1, affinity="cosine", device=device, **options)
