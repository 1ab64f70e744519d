"""Every search gives the oracle's graph, edge for edge."""

import threading

import numpy as np
import pytest

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.backends import csr, select_backend
from lapeig_gpu.backends.cuda.backend import CudaBackend
from lapeig_gpu.backends.numpy.backend import NumpyBackend
from lapeig_gpu.graph.weight_function import WeightFunction
from lapeig_gpu.neighbors.choosing import build_index, choose_index
from lapeig_gpu.neighbors.duplicates import find_locations
from lapeig_gpu.neighbors.kd_order import kd_order
from lapeig_gpu.neighbors.rule import RadiusRule
from lapeig_gpu.neighbors.tiles import TileSearch, pair_tiles
from lapeig_gpu.progress import Reporter
from lapeig_gpu.radius.automatic import NeighborDistances
from lapeig_gpu.radius.local import bounded_neighbours, local_radii, nearest_squared_distances

from . import clouds, oracle
from .emulation import traffic
from .emulation.arrays import COMPILED, TRAFFIC

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
SEARCHES = ["tiles", "brute", "faiss"]
every_path = pytest.mark.parametrize(
    ("search", "size_class"),
    [("tiles", "few"), ("tiles", "many"), ("brute", "few"), ("brute", "many"), ("faiss", "many")],
    indirect=["size_class"],
)


@pytest.fixture(params=["few", "many"])
def size_class(request, monkeypatch):
    """Small inputs take the paths for few queries and few points, unless this closes those."""
    if request.param == "many":
        monkeypatch.setattr("lapeig_gpu.neighbors.tiles._SCATTERED", 1 << 40)
        for kind in (NumpyBackend, CudaBackend):
            monkeypatch.setattr(kind, "few_queries", 0)
            monkeypatch.setattr(kind, "unfiltered_terms", 0)
            monkeypatch.setattr(kind, "dense_points", 0)


@pytest.fixture
def backend(any_backend, request):
    backend = select_backend(any_backend)
    with backend.activate():
        yield backend.with_tiles() if "numba" in request.node.name else backend


def index_of(backend, points, search):
    backend = backend.with_tiles() if search == "tiles" else backend
    search, order = build_index(backend, backend.xp.asarray(np.ascontiguousarray(points)), search)
    return search, points[backend.to_host(order)]


def assert_edges(backend, edges, distances, joined):
    np.testing.assert_array_equal(np.diff(backend.to_host(edges.indptr)), joined.sum(axis=1))
    np.testing.assert_array_equal(backend.to_host(edges.indices), joined.nonzero()[1])
    np.testing.assert_array_equal(backend.to_host(edges.data), distances[joined])


def assert_finds(search, ordered, queries, radii):
    backend = search.backend
    on_device = backend.xp.asarray(queries), backend.xp.asarray(radii)
    edges, expected = search.within(*on_device), oracle.squared_distances(queries, ordered)
    joined = expected <= radii[:, None]
    assert_edges(backend, edges, expected, joined)
    np.testing.assert_array_equal(backend.to_host(search.counts(*on_device)), joined.sum(axis=1))
    return backend.to_host(edges.indptr)


@every_path
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dim", [3, 50, 768])
def test_shifted_data_with_ties_and_duplicates(backend, size_class, search, dtype, dim):
    points = (np.random.default_rng(dim).standard_normal((210, dim)) + 1000).astype(dtype)
    points[:20] = points[20:40]
    search, ordered = index_of(backend, points, search)
    # Each radius is exactly one of the row's distances, so one ulp of error would lose an edge.
    radii = np.sort(oracle.squared_distances(ordered, ordered), axis=1)[np.arange(210), np.arange(210) % 40]
    assert_finds(search, ordered, ordered, radii)


@every_path
def test_rows_of_more_than_2048_neighbours(backend, size_class, search):
    search, ordered = index_of(backend, clouds.lattice(18, 17, 16).astype(np.float32), search)
    queries = ordered[::140]
    lengths = np.diff(
        assert_finds(search, ordered, queries, np.resize(np.float32([200, 4, 25, 0]), len(queries)))
    )
    assert lengths.max() > 3000 and lengths.min() == 1


@every_path
def test_far_clusters_with_tiny_radii(backend, size_class, search):
    """The rough distances are useless here, and the exact ones decide."""
    points = clouds.blobs([150] * 3, dim=5, spread=1e-5)[0]
    points[0] = 1e9
    search, ordered = index_of(backend, points, search)
    assert_finds(search, ordered, ordered, np.full(450, 3e-10))


@pytest.mark.parametrize("search", ["brute", "faiss"])
def test_batches_split_when_their_candidates_overflow(backend, size_class, search, monkeypatch):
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
        monkeypatch.setattr(kind, "dense_points", 0)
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


def test_all_three_levels_of_the_box_tree(device, size_class):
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


@every_path
@pytest.mark.parametrize(
    "rule", [(0, 1, 0), (0, 7, 0), (0.02, 5, 9), (0.3, 0, 6), (0.05, 90, 0), (0.1, 4, 4)]
)
@pytest.mark.parametrize("cloud", ["uneven", "lattice"])
def test_local_radii(backend, size_class, search, rule, cloud):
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
@pytest.mark.parametrize("size_class", ["many"], indirect=True)
def test_a_bound_that_falls_short_is_raised(backend, size_class, search, monkeypatch):
    honest = RadiusRule.thinned
    monkeypatch.setattr(RadiusRule, "thinned", lambda rule, margin: honest(rule, margin / 4))
    search, ordered = index_of(backend, clouds.cube(700, 2), search)
    radii, _ = local_radii(search, search.points, RadiusRule(0, 20))
    np.testing.assert_array_equal(backend.to_host(radii), oracle.squared_radii(ordered, ordered, 0, 20))
    distances = oracle.squared_distances(ordered, ordered)
    edges = bounded_neighbours(search, search.points, RadiusRule(0, 20))[1]
    assert_edges(backend, edges, distances, distances <= backend.to_host(radii)[:, None])
    nearest = nearest_squared_distances(search, backend.xp.arange(700), 20)
    np.testing.assert_array_equal(backend.to_host(nearest), np.sort(distances, axis=1)[:, 1:21])


@pytest.mark.parametrize("dim", [2, 12])
def test_locations_are_told_apart_below_the_rounding_of_their_keys(backend, dim):
    points = np.zeros((60, dim))
    points[:, 0], points[:, 1] = 1e18, np.arange(60) % 7
    points[7, 1] = -0.0
    rows, of_row, _ = map(backend.to_host, find_locations(backend, backend.xp.asarray(points)))
    assert len(rows) == 7
    np.testing.assert_array_equal(points[rows][of_row], points)


@pytest.mark.parametrize("n", [100, 300, 4100, 9000])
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


@pytest.mark.parametrize("dim", [1, 3, 37])
@pytest.mark.parametrize("values", [2, 1000])
def test_locations_and_their_multiplicities(backend, dim, values):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((values, dim)).astype(np.float32)[rng.integers(values, size=1501)]
    rows, of_row, multiplicities = map(backend.to_host, find_locations(backend, backend.to_device(points)))
    assert rows.dtype == of_row.dtype == multiplicities.dtype == np.int32
    assert len(rows) == len(np.unique(points, axis=0))
    np.testing.assert_array_equal(points[rows][of_row], points)
    np.testing.assert_array_equal(multiplicities, np.bincount(of_row))
    distinct = find_locations(backend, backend.to_device(points[rows][::-1]))
    assert distinct.of_row is None and distinct.multiplicities is None
    np.testing.assert_array_equal(backend.to_host(distinct.rows), np.arange(len(rows))[::-1])


def test_the_order_splits_the_widest_of_many_axes(backend):
    points = clouds.cube(4200, 70, dtype=np.float32)
    points[:, 45] *= 1e5
    along = index_of(backend, points, "tiles")[1][:4096, 45].reshape(-1, 32)
    assert (along.max(axis=1)[:-1] <= along.min(axis=1)[1:]).all()


def test_the_order_ignores_the_thread_count(monkeypatch):
    backend, points, orders = NumpyBackend().with_tiles(), clouds.lattice(40, 30, 20), []
    for threads in (1, 3):
        monkeypatch.setattr("lapeig_gpu.backends.workers.thread_count", lambda threads=threads: threads)
        with backend.activate():
            orders.append(kd_order(backend, points))
    np.testing.assert_array_equal(*orders)


@pytest.mark.parametrize("search", ["tiles", "brute"])
@pytest.mark.parametrize("shape", [(600, 2), (1300, 9), (300, 90)])
def test_the_statistics_of_neighbour_distances(backend, size_class, search, shape):
    search, ordered = index_of(backend, clouds.cube(*shape, dtype=np.float32), search)
    statistics = NeighborDistances(search, backend.xp.arange(len(ordered), dtype=np.int32), seed=3)
    picks = np.random.default_rng(3).choice(len(ordered), min(len(ordered), 1000), replace=False)
    distances = np.sqrt(np.sort(oracle.squared_distances(ordered[picks], ordered))[:, 1:], dtype=float)
    slope = np.polyfit(np.log(np.arange(5, 41)), np.log(distances[:, 4:40]).mean(axis=0), 1)[0]
    assert statistics.dimension(5, 40) == pytest.approx(1 / slope, rel=1e-9)
    assert statistics.median_distance(17) == np.median(distances[:, 16])


@pytest.mark.parametrize("search", ["tiles", "brute"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_covering_lists_are_short(backend, search, dtype):
    """Longer ones would only cost time. The last query is far from all the points."""
    search, ordered = index_of(backend, clouds.cube(3000, 3, dtype=dtype) ** 2, search)
    queries = backend.to_device(np.vstack([ordered[::60], np.full((1, 3), 9, dtype)]))
    if search.name == "brute" and not backend.dense_points:
        pytest.skip("a card lists every pair of so few points")
    for rule in (RadiusRule(1e-30, 40), RadiusRule(1000.0, 5, 40)):
        lengths = np.diff(backend.to_host(search.cover(queries, rule).indptr))
        assert lengths.min() >= 40 and lengths.max() <= 80


@every_path
def test_new_points_meet_a_prepared_search(backend, size_class, search):
    plain, ordered = index_of(backend, clouds.cube(2500, 3, dtype=np.float32) * np.float32([9, 1, 1]), search)
    point_radii = np.where(np.arange(2500) % 700, 0.01, 30).astype(np.float32)
    on_device = backend.to_device(point_radii)
    search = type(plain)(plain.backend, plain.points, on_device)
    for queries in (ordered[:70] + np.float32(0.01), ordered[-3:] + np.float32(100)):
        radii, distances = np.full(len(queries), 0.04, np.float32), oracle.squared_distances(queries, ordered)
        for given, own in ((on_device, point_radii), (on_device / 4, point_radii / 4)):
            edges = search.joined(backend.to_device(queries), backend.to_device(radii), given)
            assert_edges(backend, edges, distances, distances <= np.maximum(radii[:, None], own))


@pytest.mark.parametrize("search", ["tiles", "brute"])
@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 1e-30), (np.float32, 1e-19), (np.float64, 1e-155)])
def test_radii_never_underflow(backend, size_class, search, dtype, width):
    points = (clouds.cube(500, 2) * np.repeat([1, width], [300, 200])[:, None]).astype(dtype)
    search, _ = index_of(backend, points, search)
    for rule in (RadiusRule(0.09, 3, 20), RadiusRule(0, 5), RadiusRule(1e-320), RadiusRule(1e-320, 2, 9)):
        radii = backend.to_host(local_radii(search, search.points, rule)[0])
        assert radii.min() >= np.finfo(dtype).smallest_normal and radii.max() < 1


@pytest.mark.parametrize("search", ["tiles", "brute"])
@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 1e-21), (np.float64, 1e-30)])
def test_a_tiny_cluster_gets_finite_weights(device, search, dtype, width):
    points = ((2 * clouds.cube(1000, 2) - 1) * np.repeat([1, width], [700, 300])[:, None]).astype(dtype)
    options = {"kernel": "gaussian", "radius": 0.3, "max_neighbors": 60, "search": search, "device": device}
    result = laplacian_eigenmaps(points, **options)
    assert np.isfinite(result.embedding).all() and np.isfinite(result.degrees).all()


def test_a_prefix_of_the_masks_is_stored(backend):
    search, _ = index_of(backend, clouds.cube(1000, 2), "tiles")
    backend, weighting = search.backend, WeightFunction.of("indicator").on(search.backend)
    tiles = search.row_tiles(search.points, backend.xp.full(1000, 0.05))
    whole, counts = pair_tiles(backend, tiles, tiles, weighting, True, mask_bytes=1 << 30)
    part, same_counts = pair_tiles(backend, tiles, tiles, weighting, True, mask_bytes=128 * 100 + 5)
    assert (whole.stored, part.stored, len(part.masks)) == (len(whole.cut), 100, 3200)
    np.testing.assert_array_equal(backend.to_host(counts), backend.to_host(same_counts))
    starts, stops = backend.to_host(part.cut_start), backend.to_host(part.cut_stop)
    used = [pair for start, stop in zip(starts, stops, strict=False) for pair in range(start, min(stop, 100))]
    masks = (backend.to_host(pairs.masks).reshape(-1, 32)[used] for pairs in (whole, part))
    np.testing.assert_array_equal(*masks)


def test_a_shared_search_reports_to_its_own_caller(monkeypatch):
    monkeypatch.setattr(NumpyBackend, "dense_points", 0)
    search, _ = index_of(NumpyBackend(), clouds.cube(3000, 2), "brute")
    radii, heard = np.full(3000, 1e-4), []
    with Reporter(heard.append).stage("graph"):
        other = threading.Thread(target=search.counts, args=(search.points, radii))
        other.start()
        other.join()
        assert len(heard) == 1
        search.counts(search.points, radii)
    assert 0 < heard[1].done < 1


@pytest.mark.parametrize(("dim", "most_calls"), [(2, 85), (50, 200)])
def test_radii_take_few_calls_and_no_reductions(emulation, dim, most_calls):
    backend = select_backend("cuda")
    points = backend.to_device(clouds.cube(2100, dim, dtype=np.float32))
    locations = find_locations(backend, points)
    search, _ = choose_index(backend, points, "auto", 0.0, True)
    radius = NeighborDistances(search, locations.rows, 0).median_distance(10)
    rule = RadiusRule(radius**2, 10, 40)
    radii, _ = local_radii(search, search.points, rule)
    assert traffic.device_operations(TRAFFIC) <= most_calls
    assert not [each for each in COMPILED if each[0] == "reduction"]

    # New points then cost the same few calls each time, and none that packs the points again.
    search, queries = type(search)(backend, search.points, radii), points[:100] + 0.001
    for _ in range(2):
        TRAFFIC.clear()
        search.joined(queries, local_radii(search, queries, rule)[0], radii)
    assert traffic.device_operations(TRAFFIC) <= 40 and not TRAFFIC["pack_tiles"]
