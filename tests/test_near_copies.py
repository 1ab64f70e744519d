"""Jitter far below the spacing changes no result by more than about as much, and clusters stay clusters."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial import KDTree

from lapeig_gpu import laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.neighbors import near_copies

from . import clouds, oracle

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")


def repeated(rng, n, dim, copies, share):
    """Rows of which a share have copies, and the same with jitter of a millionth of their spacing."""
    points = rng.random((n, dim)) * np.linspace(3, 1, dim) * 10 ** rng.uniform(-3, 3)
    spacing = np.median(KDTree(points).query(points, 2)[0][:, 1])
    exact = rng.permutation(np.repeat(points, np.where(np.arange(n) < share * n, copies, 1), axis=0))
    return exact, exact + 1e-6 * spacing * rng.normal(size=exact.shape)


def assert_alike(found, expected):
    for name in ("intrinsic_dim", "kernel", "n_edges", "n_connected_components"):
        assert getattr(found, name) == getattr(expected, name), name
    np.testing.assert_allclose(found.radius, expected.radius, rtol=1e-4)
    np.testing.assert_allclose(found.eigenvalues, expected.eigenvalues, rtol=1e-4)
    np.testing.assert_allclose(found.embedding, expected.embedding, atol=1e-3)


@pytest.mark.parametrize("dim", [1, 2, 3, 20])
@pytest.mark.parametrize(("copies", "share"), [(2, 1), (12, 1), (5, 0.3), (60, 0.1), (25, 0.001)])
def test_near_copies_embed_like_exact_copies(dim, copies, share):
    rng = np.random.default_rng([dim, copies])
    exact, jittered = repeated(rng, 250, dim, copies, share)
    found, expected = (laplacian_eigenmaps(each, 1, tol=1e-9) for each in (jittered, exact))
    assert_alike(found, expected)
    np.testing.assert_allclose(found.transform(jittered), found.embedding, atol=1e-3)
    new = (exact[:50] + 2 * exact[50:100]) / 3 + 0.01 * exact.std()
    np.testing.assert_allclose(found.transform(new), expected.transform(new), atol=1e-3)


@pytest.mark.parametrize("search", ["tiles", "brute"])
def test_on_every_backend_and_in_any_order(any_backend, search):
    exact, jittered = repeated(np.random.default_rng(0), 150, 4, 4, 0.5)
    options = {"n_components": 1, "tol": 1e-9, "search": search}
    found = laplacian_eigenmaps(jittered, device=any_backend, **options)
    assert_alike(found, laplacian_eigenmaps(exact, device="cpu", **options))
    backwards = neighborhood_graph(jittered[::-1], search=search, device=any_backend)
    np.testing.assert_array_equal(backwards.degrees[::-1], found.degrees)


def test_sparse_rows(device):
    rng = np.random.default_rng(0)
    exact = scipy.sparse.random_array((150, 300), density=0.1, rng=rng).tocsr()[np.arange(600) % 150]
    jittered = exact.copy()
    jittered.data += 1e-7 * rng.normal(size=exact.nnz)
    found, expected = (neighborhood_graph(each, device=device) for each in (jittered, exact))
    assert found.search == "sparse"
    np.testing.assert_allclose(found.degrees, expected.degrees, rtol=1e-4)


def test_a_crowd_of_near_copies_is_never_listed_pair_by_pair(monkeypatch):
    listed, take = [], near_copies._take_least_offers
    monkeypatch.setattr(
        near_copies, "_take_least_offers", lambda *given: listed.append(len(given[1].data)) or take(*given)
    )
    exact, jittered = repeated(np.random.default_rng(0), 60, 2, 1000, 1)
    assert_alike(*(laplacian_eigenmaps(each, 1, tol=1e-9) for each in (jittered, exact)))
    assert sum(listed) < 30 * len(exact)


@pytest.mark.parametrize(("dim", "step"), [(2, 1), (2, 0.25), (3, 0.5), (5, 1), (8, 1)])
def test_jitter_does_not_break_the_ties_of_rounded_data(dim, step):
    rng = np.random.default_rng(dim)
    exact = np.round(rng.normal(size=(1500, dim)) * np.linspace(2, 1, dim) / step) * step
    found, expected = (neighborhood_graph(exact + size * rng.normal(size=exact.shape)) for size in (1e-7, 0))
    assert (found.n_edges, found.intrinsic_dim) == (expected.n_edges, expected.intrinsic_dim)
    np.testing.assert_allclose(found.eigenmap(3).eigenvalues, expected.eigenmap(3).eigenvalues, rtol=0.02)


def test_jitter_of_two_sizes():
    rng = np.random.default_rng(0)
    exact, jittered = repeated(rng, 200, 2, 12, 1)
    moves = jittered - exact
    jittered = exact + moves * np.where(np.arange(len(exact)) % 2, 1, 1e-5)[:, None]
    assert_alike(*(laplacian_eigenmaps(each, 1, tol=1e-9) for each in (jittered, exact)))


@pytest.mark.parametrize("dim", [2, 20])
@pytest.mark.parametrize("beside", ["nothing", "a far cloud", "a haze"])
def test_tight_clusters_keep_their_own_structure(dim, beside):
    rng = np.random.default_rng(dim)
    centres = 40 * np.eye(dim)[:2] if beside != "a haze" else np.zeros((1, dim))
    clusters = np.repeat(centres, 200, axis=0) + 1e-6 * rng.normal(size=(200 * len(centres), dim))
    others = rng.normal(size=({"nothing": 0, "a far cloud": 600, "a haze": 60}[beside], dim))
    weights = neighborhood_graph(np.vstack([clusters, others])).affinity_matrix()[: len(clusters)]
    # Merged rows would have no edges to each other.
    assert (weights[:, : len(clusters)].getnnz(axis=1) >= 7).all()


@pytest.mark.parametrize("dim", [1, 3, 20])
def test_a_lone_outlier_with_many_near_copies(dim):
    rng = np.random.default_rng(dim)
    exact = np.vstack([rng.random((400, dim)) * np.linspace(3, 1, dim), np.full((60, dim), 9)])
    jittered = exact + 1e-9 * rng.normal(size=exact.shape)
    assert_alike(*(laplacian_eigenmaps(each, 1, tol=1e-9) for each in (jittered, exact)))


def test_one_location_less_changes_the_radius_little():
    # The count of neighbours doubles from 10 to 20 on the way to 300 points, one at a time.
    points = np.random.default_rng(0).random((305, 1))
    radii = [neighborhood_graph(points[:n]).radius for n in range(270, 305)]
    assert radii[-1] > 1.7 * radii[0] and abs(np.diff(np.log(radii))).max() < 0.15


def test_the_small_half_of_a_table_in_two_units_keeps_its_rows():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.lognormal(size=(90, 4)), 1e7 * rng.lognormal(size=(95, 4))])
    assert len(np.unique(neighborhood_graph(points).degrees)) == len(points)


def test_a_few_locations_that_differ_by_rounding():
    rng = np.random.default_rng(0)
    exact = rng.integers(2, size=(1000, 5)) * [1, 1.1, 1.3, 1.7, 1.9]
    assert_alike(*(laplacian_eigenmaps(exact + size * rng.normal(size=exact.shape)) for size in (1e-13, 0)))


@pytest.mark.parametrize("n_far", [1, 3, 12, 70])
def test_very_far_rows_make_no_copies_of_the_others(n_far):
    rng = np.random.default_rng(n_far)
    points = np.vstack([rng.random((400, 3)), 1e11 * rng.normal(size=(n_far, 3))])
    assert len(np.unique(neighborhood_graph(points).degrees[:400])) > 390


def test_the_commonest_answer_has_no_structure_of_jitter():
    rng = np.random.default_rng(0)
    exact = 1.0 * (rng.random((3000, 11)) < 0.1)
    found, expected = (neighborhood_graph(exact + size * rng.normal(size=exact.shape)) for size in (1e-7, 0))
    assert (found.n_edges, found.intrinsic_dim) == (expected.n_edges, expected.intrinsic_dim)


def test_the_width_of_far_clusters_merges_no_points_of_a_cloud():
    rng = np.random.default_rng(0)
    clusters = np.repeat(50 * np.eye(3), 100, axis=0) + 0.01 * rng.normal(size=(300, 3))
    degrees = neighborhood_graph(np.vstack([clusters, rng.normal(size=(800, 3))])).degrees
    assert len(np.unique(degrees)) == 1100


def test_many_ordinary_clusters_stay_clusters():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.uniform(-10, 10, (60, 10)), 50, axis=0) + 0.1 * rng.normal(size=(3000, 10))
    assert neighborhood_graph(points).eigenmap(1).n_connected_components == 60


def test_a_given_radius_keeps_the_points_as_given():
    points = np.repeat(clouds.cube(100, 2), 3, axis=0) + 1e-6 * np.random.default_rng(0).normal(size=(300, 2))
    found = neighborhood_graph(points, radius=0, min_neighbors=4).affinity_matrix().toarray()
    np.testing.assert_array_equal(found, oracle.affinity(points, 0, floor=4))


def test_points_without_near_copies_are_not_searched_for_them(monkeypatch):
    monkeypatch.setattr(near_copies, "count_within", None)
    rng = np.random.default_rng(0)
    for dim in (1, 2, 3, 10, 50):
        neighborhood_graph(rng.standard_t(3, (500, dim)))
        neighborhood_graph(rng.random((500, dim)))
