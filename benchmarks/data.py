"""Seeded point clouds."""

from collections.abc import Callable
from functools import partial
from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _unit_sphere(dim: int) -> Callable[[np.random.Generator, int], np.ndarray]:
    def sample(rng: np.random.Generator, n: int) -> np.ndarray:
        points = rng.standard_normal((n, dim + 1), np.float32)
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    return sample


def _swiss_roll(rng: np.random.Generator, n: int) -> np.ndarray:
    angle, height = 1.5 * np.pi * (1 + 2 * rng.random(n)), 21 * rng.random(n)
    return np.column_stack([angle * np.cos(angle), height, angle * np.sin(angle)])


def _uneven(rng: np.random.Generator, n: int) -> np.ndarray:
    """A sphere whose density varies about 30-fold."""
    points = rng.standard_normal((n, 3)) + np.array([1, 0, 0])
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _clustered(rng: np.random.Generator, n: int) -> np.ndarray:
    """Thirty Gaussians of very different widths, over a thin background that joins them."""
    cluster = rng.integers(30, size=n)
    points = (
        rng.random((30, 3))[cluster]
        + rng.standard_normal((n, 3)) * rng.lognormal(-3.5, 0.7, (30, 1))[cluster]
    )
    points[::10] = rng.random((len(points[::10]), 3))
    return points


def _cells(rng: np.random.Generator, n: int) -> np.ndarray:
    """Like 50 principal components of single cells: overlapping types, and variance that falls off."""
    types = 1.5 * rng.standard_normal((20, 50)) / np.sqrt(np.arange(1, 51))
    return types[rng.integers(20, size=n)] + rng.standard_normal((n, 50)) / np.arange(1, 51) ** 0.25


def _embeddings(dim: int, rng: np.random.Generator, n: int) -> np.ndarray:
    """Like text or image embeddings: a curved 12-dimensional set with noise."""
    mixing = rng.standard_normal((12, dim), np.float32) / 4
    return (
        np.tanh(rng.standard_normal((n, 12), np.float32) @ mixing)
        + rng.standard_normal((n, dim), np.float32) / 20
    )


def _patches(rng: np.random.Generator, n: int) -> np.ndarray:
    """50 principal components of distinct 8 x 8 patches of scikit-learn's two photos, in reading order.

    They have half a million. Further ones come from the photos turned, mirrored and with colours swapped.
    """
    from sklearn.datasets import load_sample_images

    windows = [
        sliding_window_view(photo, (8, 8, 3)).reshape(-1, 192) for photo in load_sample_images().images
    ]
    patches = np.concatenate(windows)
    patches = patches[np.sort(np.unique(patches.view("V192"), return_index=True)[1])]
    axes = np.linalg.eigh(np.cov(patches[::10].T))[1][:, :-51:-1].astype(np.float32).reshape(8, 8, 3, 50)
    # Rearranging the axes is the same as rearranging every patch.
    views = [
        np.rot90(side, turns)[:, :, list(colours)].reshape(192, 50) / 255
        for colours in permutations(range(3))
        for side in (axes, axes[::-1])
        for turns in range(4)
    ]
    if n > len(views) * len(patches):
        raise ValueError(f"The photos give only {len(views) * len(patches):,} patches.")
    points = np.concatenate([patches @ view for view in views[: -(-n // len(patches))]])
    return points[np.sort(rng.choice(len(points), n, replace=False))]


CLOUDS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "circle": _unit_sphere(1),
    "sphere": _unit_sphere(2),
    "3-sphere": _unit_sphere(3),
    "49-sphere": _unit_sphere(49),
    "roll": _swiss_roll,
    "uneven": _uneven,
    "clustered": _clustered,
    "cells": _cells,
    "patches": _patches,
    "embeddings": partial(_embeddings, 768),
    "wide embeddings": partial(_embeddings, 3000),
}


def sample(cloud: str, n: int, dtype: str) -> np.ndarray:
    return CLOUDS[cloud](np.random.default_rng(0), n).astype(dtype, copy=False)
