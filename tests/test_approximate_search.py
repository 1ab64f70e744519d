"""The parts of the approximate search, against dense distances."""

import numpy as np
import pytest

from lapeig_gpu.approximate import kmeans
from lapeig_gpu.approximate.probing import Prober, list_length
from lapeig_gpu.backends import select_backend
from lapeig_gpu.neighbors.rule import RadiusRule

from . import clouds, oracle


@pytest.fixture
def backend(device, monkeypatch):
    monkeypatch.setattr(kmeans, "_CLUSTER_POINTS", 40)
    monkeypatch.setattr(kmeans, "_MOST_CHILDREN", 4)
    backend = select_backend(device).with_tiles()
    with backend.activate():
        yield backend


def prober_of(backend, points, rule, usual_count=0):
    means, length = (
        kmeans.KMeans(backend, backend.to_device(points), seed=0),
        list_length(rule, [usual_count]),
    )
    return Prober(backend, means.clusters, means.nearby(64), len(points), rule, length)


def joined_by(backend, found, n):
    keys, joined = np.concatenate([backend.to_host(part) for part in found.keys]), np.zeros((n, n), bool)
    joined[keys >> 32, keys & 0xFFFFFFFF] = True
    return joined


def test_clusters_hold_each_point_once_and_round_their_means(backend):
    points = np.random.default_rng(0).permutation(clouds.blobs([70, 130, 200], dim=35)[0]).astype(np.float32)
    clusters = kmeans.KMeans(backend, backend.to_device(points), seed=0).clusters
    coordinates, members, homes, _, centers = map(backend.to_host, clusters[:5])
    is_point = members >= 0
    np.testing.assert_array_equal(np.sort(members[is_point]), np.arange(len(points)))
    np.testing.assert_array_equal(coordinates.transpose(0, 2, 1)[is_point], points[members[is_point]])
    assert 6 <= len(centers) <= 14
    for cluster, center in enumerate(centers):
        own = points[members[is_point & (homes == cluster)[:, None]]]
        np.testing.assert_allclose(center, own.mean(axis=0), rtol=1e-5, atol=1e-5)
        assert np.ptp(own[:, 0]) < 50  # within one blob


@pytest.mark.parametrize(
    ("points", "radius", "floor", "ceiling"),
    [
        (clouds.cube(230, 7), 0, 10, 0),
        (clouds.cube(230, 7, dtype=np.float32), 0.6, 0, 0),
        (clouds.cube(230, 7, dtype=np.float32), 0.6, 5, 0),
        (clouds.cube(230, 7, dtype=np.float32), 0.8, 0, 35),
        (clouds.lattice(3, 3, 3, 3, 3).astype(np.float32), 0, 6, 0),
    ],
    ids=["nearest", "radius", "floor", "ceiling", "ties"],
)
@pytest.mark.parametrize("usual_count", [0, 14])
def test_probing_every_cluster_is_the_exact_search(backend, points, radius, floor, ceiling, usual_count):
    n, rule = len(points), RadiusRule(float(points.dtype.type(radius**2)), floor, ceiling)
    prober = prober_of(backend, points, rule, usual_count)
    prober.depth = 100.0
    found = prober.neighbors(backend.xp.arange(n, dtype=np.int32))
    radii = oracle.squared_radii(points, points, radius, floor, ceiling)
    np.testing.assert_array_equal(backend.to_host(found.squared_radii), radii)
    expected = oracle.squared_distances(points, points) <= radii[:, None]
    np.testing.assert_array_equal(joined_by(backend, found, n), expected)


def test_a_sample_finds_what_it_would_among_all(backend):
    points, rule, some = clouds.cube(400, 12, dtype=np.float32), RadiusRule(0, 10), np.arange(3, 400, 17)
    prober = prober_of(backend, points, rule)
    among_all, alone = (
        joined_by(backend, prober.neighbors(backend.to_device(rows.astype(np.int32))), 400)
        for rows in (np.arange(400), some)
    )
    np.testing.assert_array_equal(alone[some], among_all[some])
    assert (
        among_all
        != (oracle.squared_distances(points, points) <= oracle.squared_radii(points, points, 0, 10)[:, None])
    ).any()
