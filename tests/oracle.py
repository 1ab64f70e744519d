"""The definitions, written densely in float64 with none of the product's code."""

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import connected_components

KERNELS = {"indicator": np.ones_like, "gaussian": lambda t: np.exp(-t * t)}


def squared_distances(a, b):
    """Term by term in the points' own precision, which is how an edge is defined."""
    total = np.zeros((len(a), len(b)), a.dtype)
    for axis in range(a.shape[1]):
        total += (a[:, axis, None] - b[:, axis]) ** 2
    return total


def squared_radii(queries, points, radius, floor=0, ceiling=None):
    distances = squared_distances(queries, np.unique(points, axis=0))
    distances = np.sort(np.where(distances > 0, distances, np.inf), axis=1)
    radii = np.full(len(queries), radius**2, points.dtype)
    if ceiling:
        radii = np.minimum(radii, distances[:, ceiling - 1])
    return np.maximum(radii, distances[:, floor - 1]) if floor else radii


def affinity(points, radius, kernel="indicator", floor=0, ceiling=None, queries=None):
    queries = points if queries is None else queries
    own, others = (squared_radii(each, points, radius, floor, ceiling) for each in (queries, points))
    distances, radii = squared_distances(queries, points), np.maximum(own[:, None], others)
    t = np.sqrt(np.minimum(distances.astype(float) / radii, 1))
    return np.where(distances <= radii, KERNELS.get(kernel, kernel)(t), 0).astype(float)


def soft_affinity(points, dim, radius, floor, ceiling=None, queries=None):
    weights = _unbounded_soft_affinity(points, dim, radius, floor, ceiling, points)
    nearest, radii = (squared_radii(points, points, *rule) for rule in [(0, 1), (radius, floor, ceiling)])
    least = _least_weights(points, weights, np.sqrt(nearest.astype(float) / radii))
    if queries is None:
        least = np.maximum.outer(least, least)
    else:
        weights = _unbounded_soft_affinity(points, dim, radius, floor, ceiling, queries)
    return np.where(weights > 0, np.maximum(weights, least), 0)


def _low_eigenvalue(is_edge, noise):
    degrees = is_edge.sum(axis=1)
    laplacian = np.eye(len(noise)) - is_edge / degrees[:, None]
    for _ in range(15):
        noise = noise - 0.7 * (laplacian @ noise)
    spread = np.average(abs(noise - np.average(noise, weights=degrees)), weights=degrees)
    return np.average(abs(laplacian @ noise), weights=degrees) / max(spread, 1e-6)


def _least_weights(points, weights, noise):
    _, distinct, location = np.unique(points, axis=0, return_index=True, return_inverse=True)
    is_edge, location, least = weights > 0, location.ravel(), np.zeros(len(points))
    share = 0.1 + _low_eigenvalue(is_edge, noise)
    for strong in (0.25, 0.5, 0.75):
        count, labels = connected_components(weights[np.ix_(distinct, distinct)] > strong)
        for label in range(count):
            inside = labels[location] == label
            if np.sum(labels == label) <= 20 and inside.sum() <= 0.02 * len(points):
                exits = weights[inside][:, ~inside]
                shortfall = share * weights[inside][:, inside].sum() - exits.sum()
                least[inside] = np.clip(shortfall / max(1, np.count_nonzero(exits)), least[inside], 1)
    raised = is_edge * np.maximum(weights, np.maximum.outer(least, least))
    least = np.maximum(least, raised @ least / raised.sum(axis=1))
    return np.clip(10 * (is_edge.mean() - is_edge[np.ix_(distinct, distinct)].mean()), least, 1)


def _unbounded_soft_affinity(points, dim, radius, floor, ceiling, queries):
    distances = squared_distances(queries, points)

    def one_way(ends, distances):
        last = squared_radii(ends, points, radius, floor, ceiling)
        to_points = squared_distances(ends, points)
        first = np.where(to_points > 0, to_points, np.inf).min(axis=1)
        is_edge = (distances > 0) & (distances <= last[:, None])
        first, last = (np.sqrt(each.astype(float))[:, None] for each in (first, last))
        t = (np.sqrt(distances.astype(float)) - first) / np.maximum(last - first, 1e-3 * last)
        return np.where(is_edge, np.exp(-4 * np.maximum(t, 0) ** 2), 0)

    own, other = one_way(queries, distances), one_way(points, distances.T).T
    return (0.9 * np.minimum(own, other) + 0.1 * np.maximum(own, other)) ** min(1, (10 / dim) ** 2)


def corrected(weights, alpha):
    scale = weights.sum(axis=1) ** -alpha
    return weights * np.outer(scale, scale)


def problem(weights, laplacian="normalized"):
    """L and the diagonal of the mass."""
    degrees = weights.sum(axis=1)
    return np.diag(degrees) - weights, degrees if laplacian == "normalized" else np.ones_like(degrees)


def eigenvalues(weights, count, laplacian="normalized"):
    """The first `count` after the constant's."""
    matrix, mass = problem(weights, laplacian)
    return scipy.linalg.eigvalsh(matrix / np.sqrt(np.outer(mass, mass)))[1 : count + 1]


def assert_matches(result, weights, laplacian="normalized", skipped=0):
    """The result's graph and every one of its pairs, after `skipped` eigenvalues."""
    matrix, mass = problem(weights, laplacian)
    norm, vectors = np.max(np.diag(matrix) / mass), result.embedding.astype(float)
    assert result.n_edges == np.count_nonzero(weights)
    np.testing.assert_allclose(result.degrees, weights.sum(axis=1), rtol=2e-6, equal_nan=False)
    expected = eigenvalues(weights, skipped + vectors.shape[1], laplacian)[skipped:]
    np.testing.assert_allclose(result.eigenvalues, expected, rtol=1e-5, atol=1e-12 * norm, equal_nan=False)

    with_constant = np.column_stack([np.ones(len(mass)), vectors])
    products = with_constant.T @ (mass[:, None] * with_constant) / mass.sum()
    np.testing.assert_allclose(products, np.eye(len(products)), atol=1e-4, equal_nan=False)
    quotients = np.sum(vectors * (matrix @ vectors), axis=0) / mass.sum()
    np.testing.assert_allclose(quotients, expected, rtol=5e-5, atol=1e-11 * norm, equal_nan=False)
    residuals = matrix @ vectors - mass[:, None] * vectors * result.eigenvalues
    lengths = np.sqrt(np.sum(residuals**2 / mass[:, None], axis=0) / mass.sum())
    np.testing.assert_allclose(result.residuals, lengths, rtol=0.02, atol=1e-6 * norm, equal_nan=False)
    assert (vectors.max(axis=0) >= abs(vectors).max(axis=0) / 2).all()  # as the rule for signs implies
