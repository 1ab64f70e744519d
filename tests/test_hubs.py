"""Graphs with hubs converge, even where those crowd the eigenvalues together."""

import numpy as np
import pytest
import scipy.sparse

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.eigen import lobpcg

from . import clouds, oracle


def with_hubs(seed):
    """A ring or a strip, under hubs that reach all, some or every other of its nodes, and a few leaves."""
    random = np.random.default_rng(seed)
    n, width = 600, random.choice([1, 1, 2, 4])
    along, across = (scipy.sparse.eye_array(size, k=1) for size in (n // width, width))
    base = clouds.wheel(n, hubs=0) / 2 if random.random() < 0.3 else scipy.sparse.kronsum(along, across)
    reached = [np.ones(n), np.ones(n), np.arange(n) % 2, random.random(n) < 0.9][random.integers(4)]
    spokes = np.outer(reached, 10 ** random.uniform(-2, 2, random.integers(1, 4)))
    leaves = np.arange(n)[:, None] == random.integers(n, size=random.choice([0, 0, 3]))
    weights = np.hstack([base.toarray(), spokes, leaves])
    weights = np.pad(weights, ((0, weights.shape[1] - n), (0, 0)))
    return weights + weights.T


@pytest.mark.parametrize("laplacian", ["normalized", "unnormalized"])
@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_with_hubs(seed, laplacian):
    weights = with_hubs(seed)
    result = laplacian_eigenmaps(weights, 4, affinity="precomputed", laplacian=laplacian, max_iter=100)
    stiffness, mass = oracle.problem(weights, laplacian)
    expected = np.linalg.eigvalsh(stiffness / np.sqrt(np.outer(mass, mass)))[1:5]
    np.testing.assert_allclose(result.eigenvalues, expected, rtol=2e-6)


@pytest.mark.parametrize("hubs", [1, 3])
def test_a_wheel_gives_the_waves_of_its_rim(any_backend, hubs):
    n = 1000
    result = laplacian_eigenmaps(clouds.wheel(n, hubs), 2, affinity="precomputed", device=any_backend)
    np.testing.assert_allclose(result.eigenvalues, 1 - 2 * np.cos(2 * np.pi / n) / (2 + hubs), rtol=1e-7)
    np.testing.assert_allclose(
        np.linalg.norm(result.embedding[:n], axis=1), np.sqrt(2 + 2 * hubs / (2 + hubs)), rtol=0.02
    )
    assert result.n_iter <= 25


def test_ritz_values_that_break_down_are_not_taken_for_zeros(monkeypatch):
    solve, calls = lobpcg.rayleigh_ritz, []

    def broken_once(*arguments):
        calls.append(pairs := solve(*arguments))
        return pairs._replace(values=pairs.values - 5) if len(calls) == 1 else pairs

    monkeypatch.setattr(lobpcg, "rayleigh_ritz", broken_once)
    points = clouds.cube(700, 2)
    oracle.assert_matches(laplacian_eigenmaps(points, 3, radius=0.1), oracle.affinity(points, 0.1))
