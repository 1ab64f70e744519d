"""Every search gives the oracle's graph, edge for edge."""

import numpy as np
import pytest

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.backends import csr, select_backend
from lapeig_gpu.backends.cuda.backend import CudaBackend
from lapeig_gpu.backends.numpy.backend import NumpyBackend
from lapeig_gpu.graph.weight_function import WeightFunction
from lapeig_gpu.neighbors.choosing import build_index
from lapeig_gpu.neighbors.duplicates import find_locations
from lapeig_gpu.neighbors.tiles import TileSearch, pair_tiles
from lapeig_gpu.radius.local import RadiusRule, local_radii

from . import clouds, oracle

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
SEARCHES = ["tiles", "brute", "faiss"]


@pytest.fixture
def backend(any_backend, request):
    backend = select_backend(any_backend)
    with backend.activate():
        yield backend.with_tiles() if "numba" in request.node.name else backend


def index_of(backend, points, search):
    backend = backend.with_tiles() if search == "tiles" else backend
    search, order = build_index(backend, backend.xp.asarray(np.ascontiguousarray(points)), search)
    return search, points[backend.to_host(order)]


def assert_finds(search, ordered, queries, radii):
    backend = search.backend
    on_device = backend.xp.asarray(queries), backend.xp.asarray(radii)
    indptr, indices, distances = map(backend.to_host, search.within(*on_device)[:3])
    expected = oracle.squared_distances(queries, ordered)
    joined = expected <= radii[:, None]
    np.testing.assert_array_equal(np.diff(indptr), joined.sum(axis=1))
    np.testing.assert_array_equal(indices, joined.nonzero()[1])
    np.testing.assert_array_equal(distances, expected[joined])
    np.testing.assert_array_equal(backend.to_host(search.counts(*on_device)), joined.sum(axis=1))
    return indptr


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dim", [3, 50, 768])
def test_shifted_data_with_ties_and_duplicates(backend, search, dtype, dim):
    points = (np.random.default_rng(dim).standard_normal((210, dim)) + 1000).astype(dtype)
    points[:20] = points[20:40]
    search, ordered = index_of(backend, points, search)
    # Each radius is exactly one of the row's distances, so one ulp of error would lose an edge.
    radii = np.sort(oracle.squared_distances(ordered, ordered), axis=1)[np.arange(210), np.arange(210) % 40]
    assert_finds(search, ordered, ordered, radii)


@pytest.mark.parametrize("search", SEARCHES)
def test_rows_of_more_than_2048_neighbours(backend, search):
    search, ordered = index_of(backend, clouds.lattice(18, 17, 16).astype(np.float32), search)
    queries = ordered[::140]
    lengths = np.diff(
        assert_finds(search, ordered, queries, np.resize(np.float32([200, 4, 25, 0]), len(queries)))
    )
    assert lengths.max() > 3000 and lengths.min() == 1


@pytest.mark.parametrize("search", SEARCHES)
def test_far_clusters_with_tiny_radii(backend, search):
    """The rough distances are useless here, and the exact ones decide."""
    points = clouds.blobs([150] * 3, dim=5, spread=1e-5)[0]
    points[0] = 1e9
    search, ordered = index_of(backend, points, search)
    assert_finds(search, ordered, ordered, np.full(450, 3e-10))


@pytest.mark.parametrize("search", ["brute", "faiss"])
def test_batches_split_when_their_candidates_overflow(backend, search, monkeypatch):
    for kind in (NumpyBackend, CudaBackend):
        monkeypatch.setattr(kind, "batch_entries", 900)
        monkeypatch.setattr(kind, "filter_rows", 64)
    monkeypatch.setattr("lapeig_gpu.neighbors.filtered._COLUMN_ENTRIES", 2048)
    search, ordered = index_of(backend, clouds.cube(3300, 2, dtype=np.float32) * np.float32([8, 1]), search)
    radii = np.full(100, 0.02, np.float32)
    radii[[3, 70]] = 100
    assert_finds(search, ordered, ordered[1000:1100], radii)


@pytest.mark.parametrize("batch_entries", [500, 1 << 20])
def test_filtering_each_pair_once_finds_both_its_edges(backend, monkeypatch, batch_entries):
    for kind in (NumpyBackend, CudaBackend):
        monkeypatch.setattr(kind, "batch_entries", batch_entries)
        monkeypatch.setattr(kind, "filter_rows", 700)
    n = 2300 if batch_entries > 500 else 750
    points = clouds.cube(n, 16, dtype=np.float32) * np.float32([200] + [1] * 15)
    search, ordered = index_of(backend, points, "brute")
    radii = np.sort(oracle.squared_distances(ordered, ordered), axis=1)[np.arange(n), np.arange(n) % 5]
    radii[-1] = np.inf
    edges = search.within(search.points, backend.xp.asarray(radii))
    rows, columns = np.nonzero(oracle.squared_distances(ordered, ordered) <= radii[:, None])
    np.testing.assert_array_equal(backend.to_host(edges.indices), columns)
    np.testing.assert_array_equal(backend.to_host(csr.rows_of(backend, edges)), rows)


@pytest.mark.parametrize("dim", [5, 40, 100])
def test_the_filter_proposes_what_is_within_either_limit(backend, dim):
    """Small integers are exact in half precision, so nothing more may pass either."""
    rng, upload = np.random.default_rng(0), backend.xp.asarray
    queries, points = (rng.integers(-9, 10, (n, dim)).astype(np.float32) for n in (150, 2100))
    distances = oracle.squared_distances(queries, points)
    limits, point_limits = (np.quantile(distances, 0.01, axis, method="lower") + 0.5 for axis in (1, 0))
    for others in (None, point_limits):
        rows, columns = np.nonzero(distances <= np.maximum(limits[:, None], -1 if others is None else others))
        arguments = *map(upload, (queries, points, limits)), None if others is None else upload(others)
        keys = backend.filter_pairs(*arguments, len(rows))
        np.testing.assert_array_equal(np.sort(backend.to_host(keys)), rows << 32 | columns)
        assert backend.filter_pairs(*arguments, len(rows) - 1) is None


def test_boxes_are_tight(backend):
    """Looser ones would only cost time, which no other test would notice."""
    search, ordered = index_of(backend, clouds.cube(2048, 2), "tiles")
    backend, radii = search.backend, np.where(np.arange(2048) < 1024, 0.3, 0.01)
    tiles = search.row_tiles(search.points, backend.xp.asarray(radii))
    pairs, _ = pair_tiles(backend, tiles, tiles, WeightFunction.of("indicator").on(backend), find_full=True)
    lows, highs = ordered.reshape(64, 32, 2).min(axis=1), ordered.reshape(64, 32, 2).max(axis=1)
    reach, spans = np.maximum(radii[::32], radii[::32, None]), highs - lows[:, None]
    spans = np.stack([spans, spans.transpose(1, 0, 2)])
    near = np.sum(np.minimum(spans.min(axis=0), 0) ** 2, axis=2) <= reach
    full = np.sum(spans.max(axis=0) ** 2, axis=2) <= reach
    np.testing.assert_array_equal(backend.to_host(pairs.full), full.nonzero()[1])
    assert full.any() and len(pairs.cut) == np.sum(near & ~full)
    joined = oracle.squared_distances(ordered, ordered) <= np.maximum(radii, radii[:, None])
    kept = joined.reshape(64, 32, 64, 32).any(axis=(1, 3)) & ~full
    np.testing.assert_array_equal(backend.to_host(pairs.cut_stop - pairs.cut_start[:-1]), kept.sum(axis=1))


def test_all_three_levels_of_the_box_tree(device):
    n, backend = 1_100_000, select_backend(device).with_tiles()
    points = np.arange(n, dtype=np.float32)[:, None]
    search = TileSearch(backend, backend.xp.asarray(points))
    assert_finds(search, points, points[[0, 32_767, 1_048_576, n - 1]], np.full(4, 1600, np.float32))


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_order_makes_compact_tiles(backend, dim):
    points = clouds.cube(8300, dim) * np.array([1, 3, 0.5])[:dim] + 1e9
    _, ordered = index_of(backend, points, "tiles")
    np.testing.assert_array_equal(np.unique(ordered, axis=0), np.unique(points, axis=0))
    sides = np.ptp(ordered[:8192].reshape(256, 32, dim), axis=1)
    volume = np.ptp(points, axis=0).prod()
    assert sides.prod(axis=1).sum() < volume and sides.max(axis=1).mean() < 1.5 * (volume / 256) ** (1 / dim)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    "rule", [(0, 1, 0), (0, 7, 0), (0.02, 5, 9), (0.3, 0, 6), (0.05, 90, 0), (0.1, 4, 4)]
)
@pytest.mark.parametrize("cloud", ["uneven", "lattice"])
def test_local_radii(backend, search, rule, cloud):
    points = clouds.cube(1100, 2) ** 3 if cloud == "uneven" else clouds.lattice(33, 32) / 32
    search, ordered = index_of(backend, points.astype(np.float32), search)
    radius, floor, ceiling = rule
    radii, found = local_radii(
        search, search.points, RadiusRule(float(np.float32(radius**2)), floor, ceiling)
    )
    expected = oracle.squared_radii(ordered, ordered, *rule)
    np.testing.assert_array_equal(backend.to_host(radii), expected)
    edges = search.joined(search.points, radii, radii, found)
    rows, columns = np.nonzero(
        oracle.squared_distances(ordered, ordered) <= np.maximum(expected, expected[:, None])
    )
    np.testing.assert_array_equal(backend.to_host(edges.indices), columns)
    np.testing.assert_array_equal(backend.to_host(csr.rows_of(backend, edges)), rows)


@pytest.mark.parametrize("search", ["tiles", "brute"])
def test_a_bound_that_falls_short_is_raised(backend, search, monkeypatch):
    honest = RadiusRule.thinned
    monkeypatch.setattr(RadiusRule, "thinned", lambda rule, margin: honest(rule, margin / 4))
    search, ordered = index_of(backend, clouds.cube(700, 2), search)
    radii, _ = local_radii(search, search.points, RadiusRule(0, 20))
    np.testing.assert_array_equal(backend.to_host(radii), oracle.squared_radii(ordered, ordered, 0, 20))


@pytest.mark.parametrize("dim", [2, 12])
def test_locations_are_told_apart_below_the_rounding_of_their_keys(backend, dim):
    points = np.zeros((60, dim))
    points[:, 0], points[:, 1] = 1e18, np.arange(60) % 7
    points[7, 1] = -0.0
    rows, of_row, _ = map(backend.to_host, find_locations(backend, backend.xp.asarray(points)))
    assert len(rows) == 7
    np.testing.assert_array_equal(points[rows][of_row], points)


@pytest.mark.parametrize("n", [100, 300, 9000])
def test_the_order_sorts_a_line_with_ties(backend, n):
    points = np.random.default_rng(0).integers(-n // 8, n // 8, (n, 1)).astype(np.float32)
    _, ordered = index_of(backend, points, "tiles")
    runs = np.split(ordered[:, 0], range(32, n, 32))
    np.testing.assert_array_equal(np.concatenate([np.sort(run) for run in runs]), np.sort(points[:, 0]))


def test_auto_follows_how_well_boxes_prune():
    rng = np.random.default_rng(0)
    flat = clouds.cube(8000, 2) @ np.linalg.qr(rng.standard_normal((30, 2)))[0].T
    assert laplacian_eigenmaps(flat, device="cpu").search == "tiles"
    assert laplacian_eigenmaps(rng.standard_normal((8000, 30)), device="cpu", tol=1e-2).search == "brute"


def test_cosine_is_euclidean_on_unit_rows(device):
    points = clouds.sphere(300)
    lengths = np.random.default_rng(1).lognormal(0, 30, (300, 1))
    result = laplacian_eigenmaps(points * lengths, 3, radius=0.6, metric="cosine", device=device)
    oracle.assert_matches(result, oracle.affinity(points, 0.6))
