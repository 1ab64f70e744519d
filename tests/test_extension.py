"""New points: `transform` and `interpolate`."""

import numpy as np
import pytest

from lapeig_gpu import laplacian_eigenmaps

from . import clouds, oracle

PSI = {"indicator": lambda t: 1 - t * t, "gaussian": lambda t: np.exp(-t * t) - np.exp(-1)}


def uneven(n, seed):
    return clouds.cube(n, 2, seed, np.float32) ** 2


def drawn_to_fitted(extended, new, squared_radii, points, result):
    """The manual's last step after the Nyström extension."""
    distinct, firsts = np.unique(points, axis=0, return_index=True)
    reaches = squared_radii[:, None].astype(float) / 16 / (result.n_edges / len(points))
    pulls = np.maximum(reaches / oracle.squared_distances(new, distinct) - 1, 0)
    return (extended + pulls @ result.embedding[firsts]) / (1 + pulls.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("search", ["tiles", "brute", "faiss"])
@pytest.mark.parametrize(
    ("kernel", "laplacian", "alpha", "bounds"),
    [
        ("indicator", "normalized", 0, (0, None)),
        ("indicator", "unnormalized", 0, (40, 200)),
        ("gaussian", "normalized", 1, (40, 90)),
    ],
)
def test_against_the_definitions(any_backend, search, kernel, laplacian, alpha, bounds):
    points, new = uneven(500, 0), uneven(70, 1)
    points[:9] = points[9:18] if alpha else points[:9]
    options = {
        "kernel": kernel,
        "laplacian": laplacian,
        "alpha": alpha,
        "search": search,
        "device": any_backend,
    }
    result = laplacian_eigenmaps(
        points, 3, radius=0.3, min_neighbors=bounds[0], max_neighbors=bounds[1], **options
    )

    weights = oracle.affinity(points, 0.3, kernel, *bounds, queries=new)
    weights *= oracle.affinity(points, 0.3, kernel, *bounds).sum(axis=1) ** -alpha
    degrees = weights.sum(axis=1, keepdims=True)
    divisors = degrees - result.eigenvalues * (degrees if laplacian == "normalized" else 1)
    radii = oracle.squared_radii(new, points, 0.3, *bounds)
    expected = drawn_to_fitted(weights @ result.embedding / divisors, new, radii, points, result)
    np.testing.assert_allclose(result.transform(new), expected, atol=1e-5)
    np.testing.assert_array_equal(result.transform(points[20:60]), result.embedding[20:60])

    values, psi = clouds.cube(500, 11), oracle.affinity(points, 0.3, PSI[kernel], *bounds, queries=new)
    expected = psi @ values / psi.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(result.interpolate(values, new), expected, atol=1e-6)
    np.testing.assert_allclose(result.interpolate(values[:, 0], new[:1]), expected[:1, 0], atol=1e-6)


def test_a_vanishing_divisor_gives_the_weighted_mean():
    result = laplacian_eigenmaps(clouds.cube(30, 2), 2, radius=5)
    np.testing.assert_allclose(result.eigenvalues, 1)
    np.testing.assert_allclose(result.transform([[1.5, 0.5]]), 0, atol=1e-12)


def test_a_lone_neighbour_on_the_very_edge_still_interpolates():
    result = laplacian_eigenmaps(clouds.lattice(10), radius=1, min_neighbors=1)
    np.testing.assert_allclose(result.interpolate(np.arange(10.0), [[-7], [30]]), [0, 9])


@pytest.mark.parametrize("search", ["tiles", "brute"])
def test_a_point_with_no_neighbour_is_named(device, search):
    result = laplacian_eigenmaps(clouds.cube(100, 2), radius=0.4, search=search, device=device)
    new = [[0.5, 0.5], [0.2, 0.1], [7, 7]]
    for extend in (result.transform, lambda points: result.interpolate(np.ones(100), points)):
        with pytest.raises(ValueError, match=r"Row 2 of X.*min_neighbors"):
            extend(new)


@pytest.mark.parametrize(
    ("laplacian", "alpha"), [("normalized", 0), ("normalized", 0.5), ("unnormalized", 0)]
)
def test_precomputed_rows_extend_to_their_own_coordinates(device, laplacian, alpha):
    weights = 1e-20 * oracle.affinity(clouds.sphere(150), 0.8, "gaussian")
    result = laplacian_eigenmaps(
        weights, 3, affinity="precomputed", laplacian=laplacian, alpha=alpha, device=device
    )
    oracle.assert_matches(result, oracle.corrected(weights, alpha), laplacian)
    np.testing.assert_allclose(result.transform(weights[:40]), result.embedding[:40], atol=1e-9)
    np.testing.assert_allclose(
        result.affinity_matrix().toarray(), oracle.corrected(weights, alpha), rtol=1e-12
    )
