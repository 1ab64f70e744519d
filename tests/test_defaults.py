"""With default settings, whatever a user brings gets a good embedding."""

import re
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits, make_circles, make_swiss_roll
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from lapeig_gpu import GraphTooLargeError, laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.backends import NumpyBackend, base
from lapeig_gpu.graph import from_points

from . import clouds, oracle

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")


@pytest.fixture
def fit(real_device):
    return partial(laplacian_eigenmaps, device=real_device)


def accuracy(embedding, labels):
    return cross_val_score(KNeighborsClassifier(10), embedding, labels, cv=5).mean()


def rank_correlation(result, position):
    return abs(spearmanr(result.embedding[:, 0], position).statistic)


def test_digits(fit):
    images, labels = load_digits(return_X_y=True)
    assert accuracy(fit(images, 10).embedding, labels) >= 0.96


@pytest.mark.parametrize(("n", "noise"), [(1500, 0.1), (5000, 0.3), (30_000, 0.5)])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_noisy_swiss_roll_is_unrolled(fit, n, noise, alpha):
    points, position = make_swiss_roll(n, noise=noise, random_state=0)
    assert rank_correlation(fit(points, alpha=alpha), position) >= 0.99


@pytest.mark.parametrize("spacing", ["even", "random"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_five_turn_spiral_is_unrolled(fit, spacing, alpha):
    share = np.linspace(0, 1, 5000) if spacing == "even" else clouds.cube(5000, 1)[:, 0]
    angle = 2 * np.pi * (0.25 + 5 * share)
    points = angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    assert rank_correlation(fit(points, alpha=alpha), angle) >= 0.99


@pytest.mark.parametrize(("n", "noise"), [(1000, 0), (2000, 0.005), (10_000, 0.005)])
@pytest.mark.parametrize("alpha", [0, 1])
def test_concentric_circles_are_separated(fit, n, noise, alpha):
    points, inner = make_circles(n, factor=0.9, noise=noise, random_state=0)
    first = fit(points, alpha=alpha).embedding[:, 0]
    assert len(set(zip(inner, first > 0, strict=True))) == 2


@pytest.mark.parametrize(("sides", "dim"), [((400,), 1), ((60, 60), 2), ((15, 15, 15), 3)])
def test_a_lattice_reads_as_its_dimension(fit, sides, dim):
    result = fit(clouds.lattice(*sides))
    assert (result.intrinsic_dim, result.n_connected_components) == (dim, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("factor", [1e-6, 1e6, 2.0**-100, 2.0**100])
def test_units_change_nothing(fit, factor, dtype):
    points = make_swiss_roll(2000, noise=0.1, random_state=1)[0]
    plain, scaled = (fit((points * each).astype(dtype)) for each in (1, factor))
    np.testing.assert_allclose(scaled.embedding, plain.embedding, atol=5e-3)
    np.testing.assert_allclose(scaled.radius, factor * plain.radius, rtol=1e-5)
    np.testing.assert_allclose(
        scaled.transform((points[:5] + 0.01) * factor), plain.transform(points[:5] + 0.01), atol=5e-3
    )


@pytest.mark.parametrize("cloud", ["roll", "equal blobs"])
def test_shuffling_only_shuffles(fit, cloud):
    points = make_swiss_roll(8000, random_state=2)[0] if cloud == "roll" else clouds.blobs([300] * 5)[0]
    order = np.random.default_rng(0).permutation(len(points))
    plain, shuffled = fit(points, 3), fit(points[order], 3)
    assert (shuffled.radius, shuffled.n_edges) == (plain.radius, plain.n_edges)
    np.testing.assert_array_equal(shuffled.component_labels, plain.component_labels[order])
    signs = np.sign(np.sum(shuffled.embedding * plain.embedding[order], axis=0))
    np.testing.assert_allclose(shuffled.embedding * signs, plain.embedding[order], atol=5e-3)


def test_the_same_seed_gives_the_same_bits(any_backend):
    first, second = (laplacian_eigenmaps(clouds.sphere(700), 4, device=any_backend) for _ in range(2))
    np.testing.assert_array_equal(first.embedding, second.embedding)
    np.testing.assert_array_equal(first.eigenvalues, second.eigenvalues)


@pytest.mark.parametrize("search", ["auto", "tiles", "brute", "faiss"])
def test_the_automatic_radius_is_the_documented_one(device, search):
    points = np.random.default_rng(0).standard_t(3, (900, 2))
    result = laplacian_eigenmaps(points, 3, kernel="indicator", search=search, device=device)
    # The limit on the count is 19.56, so the doubling from 10 to 20 counts in part.
    sixteenth = np.sqrt(oracle.squared_radii(points, points, 0, 16))
    assert result.radius == pytest.approx(1.001 * np.median(sixteenth), rel=1e-12)
    assert result.n_widened > 0 and result.manifold_eigenvalues is None
    oracle.assert_matches(result, oracle.affinity(points, result.radius, floor=10, ceiling=64))


def test_eight_far_blobs_stay_distinct(fit):
    points, blob = clouds.blobs([100] * 8, dim=5)
    embedding = fit(points).embedding
    assert pdist(embedding[::100]).min() > 0.3
    np.testing.assert_allclose(embedding, embedding[::100][blob], atol=1e-12)


def test_tight_clusters_beside_a_broad_cloud_stay_distinct(fit):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), [2000, 200, 200, 200])
    centres = np.array([[0, 0], [8, 0], [8.05, 0], [8, 0.05]])
    points = centres[labels] + rng.standard_normal((2600, 2)) * np.where(labels, 0.003, 1)[:, None]
    assert accuracy(fit(points, 3).embedding, labels) > 0.99


def test_copies_of_an_outlier_do_not_take_over_a_column(fit):
    points = np.vstack([clouds.cube(1000, 2) * [2, 1], np.tile([[1, 3]], (11, 1))])
    result = fit(points)
    assert result.n_connected_components == 1
    squares = result.degrees[:, None] * result.embedding**2
    assert (squares[-11:].sum(axis=0) < 0.1 * squares.sum(axis=0)).all()


def test_a_ten_point_arc_keeps_its_order(fit):
    column = fit(clouds.ring(24)[:10], 1).embedding[1:-1, 0]  # each end has the same neighbours as the next
    assert (np.diff(column) * np.sign(column[-1]) > 0.1).all()


@pytest.mark.parametrize("n", range(2, 14))
def test_tiny_inputs(fit, n):
    result = fit(clouds.cube(n, 3, n), 1)
    assert np.isfinite(result.embedding).all() and 1 <= result.intrinsic_dim <= 3


def test_alpha_removes_the_density(fit):
    share = (np.arange(4000) + 0.5) / 4000
    angle = 2 * np.pi * share + 0.5 * np.sin(2 * np.pi * share)
    points = np.column_stack([np.cos(angle), np.sin(angle)])
    corrected, plain = (fit(points, 4, radius=0.1, alpha=alpha) for alpha in (1, 0))
    np.testing.assert_allclose(corrected.manifold_eigenvalues, [1, 1, 4, 4], rtol=0.02)
    assert abs(plain.manifold_eigenvalues[:2] - 1).max() > 0.2


def test_the_papers_radius(fit):
    result = fit(clouds.sphere(3000), radius="paper")
    assert result.radius == pytest.approx((np.log(3000) / 3000) ** 0.25)
    assert result.n_widened == result.n_narrowed == 0


@pytest.mark.parametrize("kernel", ["indicator", "gaussian"])
def test_naming_a_kernel_keeps_the_radius_that_alpha_chose(kernel):
    points = np.random.default_rng(0).normal(size=(1500, 2))
    plain, named = (neighborhood_graph(points, alpha=1, kernel=each) for each in ("auto", kernel))
    assert (named.radius, named.n_edges) == (plain.radius, plain.n_edges)
    assert plain.radius > 1.5 * neighborhood_graph(points).radius


@pytest.mark.parametrize(
    "options",
    [{"search": each} for each in ("tiles", "brute", "faiss")]
    + [{"recall": 0.9}, {"radius": 0, "search": "brute"}, {"sparse": True}],
)
def test_a_floor_that_cannot_fit_is_refused_before_the_search(monkeypatch, options):
    options, points = dict(options), np.random.default_rng(0).normal(size=(1200, 20))
    if options.pop("sparse", False):
        points = scipy.sparse.csr_array(np.pad(points, [(0, 0), (0, 200)]))
    monkeypatch.setattr(base, "_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(NumpyBackend, "free_bytes", lambda backend: 30_000_000)
    with monkeypatch.context() as patch, pytest.raises(GraphTooLargeError) as refusal:
        patch.setattr(from_points, "node_radii", None)
        patch.setattr(from_points, "approximate_graph", None)
        neighborhood_graph(points, min_neighbors=1000, device="cpu", **options)
    advised = int(re.search(r"min_neighbors=(\d+) would fit", str(refusal.value))[1])
    assert (
        neighborhood_graph(points, min_neighbors=advised, device="cpu", **options).n_edges >= 1200 * advised
    )
