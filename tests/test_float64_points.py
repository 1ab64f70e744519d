"""On CUDA, float64 points get the edges of float64 arithmetic from almost none of it."""

import numpy as np
import pytest

from lapeig_gpu import neighborhood_graph
from lapeig_gpu.backends import select_backend
from lapeig_gpu.backends.cuda.device import CupyBackend

from . import clouds, oracle
from .test_primitives import tile_graph


def near_ties(seed):
    """A turned lattice at any scale and offset, and a radius that many pairs miss or meet by a rounding."""
    random = np.random.default_rng(seed)
    sides = [(130,), (15, 14), (6, 6, 6), (3, 3, 3, 3, 3)][seed % 4]
    turn = np.linalg.qr(random.standard_normal((len(sides), len(sides))))[0]
    points = clouds.lattice(*sides) @ turn
    points += 10.0 ** random.uniform(-16, -5) * random.standard_normal(points.shape)
    points += 10.0 ** random.uniform(-1, 12) * random.standard_normal(len(sides))
    unit = 10.0 ** random.choice([-100, -19, -15, -3, 0, 4])
    return unit * points, unit * float(np.sqrt(random.choice([1, 4, 5, 9])))


@pytest.mark.parametrize("kernel", ["indicator", "gaussian"])
@pytest.mark.parametrize("seed", range(12))
def test_edges_and_weights_at_the_radius(cuda, monkeypatch, seed, kernel):
    monkeypatch.setattr(CupyBackend, "few_queries", 0)
    backend, (points, radius) = select_backend(cuda), near_ties(seed)
    graph, weights = tile_graph(backend, points, radius, kernel, mask_bytes=seed % 2 << 30)
    np.testing.assert_array_equal(graph.neighbour_counts.get(), (weights > 0).sum(axis=1))
    np.testing.assert_array_equal(graph.as_csr().weights.indices.get(), np.nonzero(weights)[1])
    for product in (graph.apply, graph.apply_to_direction):
        x = backend.xp.asarray(clouds.cube(len(points), 16, dtype=np.float32))
        image = product(x, backend.empty(x.shape, np.float32)).get()
        np.testing.assert_allclose(image, oracle.problem(weights)[0] @ x.get(), rtol=2e-5, atol=3e-4)


def test_few_pairs_are_measured_in_float64(emulation, race_checker):
    """In map coordinates, whose offset is 1e8 times the radius."""
    points = clouds.sphere(500) / 20 + [4e5, 3e6, 200]
    neighborhood_graph(points, 0.03, kernel="gaussian", device="cuda").eigenmap(2, tol=1e-2)
    for name in ("mask_tiles", "apply_gaussian", "split_tiles"):
        assert race_checker.loads[name, "float64"] < 0.05 * race_checker.loads[name, "float32"]
