"""Seeded inputs."""

import numpy as np
import scipy.sparse


def cube(n, dim, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).random((n, dim)).astype(dtype)


def sphere(n, seed=0, dtype=np.float64):
    points = np.random.default_rng(seed).standard_normal((n, 3))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(dtype)


def ring(n, dtype=np.float64):
    angles = 2 * np.pi * np.arange(n) / n
    return np.column_stack([np.cos(angles), np.sin(angles)]).astype(dtype)


def ring_radius(n):
    """Joins each point of a ring to its two neighbours."""
    return 1.5 * 2 * np.pi / n


def lattice(*sides):
    return np.indices(sides).reshape(len(sides), -1).T.astype(float)


def blobs(sizes, dim=2, spread=1.0, seed=0):
    """Centred 100 apart along a line, and each point's blob."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    points = spread * np.random.default_rng(seed).standard_normal((len(labels), dim))
    points[:, 0] += 100 * labels
    return points, labels


def radius_for(points, degree):
    """At which the first few points have about `degree` neighbours."""
    distances = np.linalg.norm(points[:50, None].astype(float) - points, axis=2)
    return float(np.median(np.sort(distances, axis=1)[:, degree]))


def wheel(n, hubs=1):
    """The weights of a ring of n nodes, all of which are joined to each of the hubs that follow them."""
    rim = np.arange(n)
    ends = np.tile(rim, 1 + hubs), np.r_[(rim + 1) % n, np.repeat(n + np.arange(hubs), n)]
    weights = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), (n + hubs, n + hubs))
    return (weights + weights.T).tocsr()


def documents(n, words=5000, length=12, seed=0):
    """Word counts by Zipf's law, with one word in every row."""
    drawn = (words ** np.random.default_rng(seed).random((n, length))).astype(int)
    drawn[:, 0] = 0
    places = np.repeat(np.arange(n), length), drawn.ravel()
    return scipy.sparse.csr_array((np.ones(drawn.size, np.float32), places), (n, words))
