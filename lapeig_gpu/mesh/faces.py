"""Checks the faces that the caller supplies, and cuts polygons into triangles."""

from itertools import chain
from typing import Any, NoReturn

import numpy as np

from ..errors import INPUT, Message, Option
from ..inputs import to_host

_FACES = Option("faces")


def cut_polygons(points: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The rows of `points` at the corners of each triangle, from what `read_faces` gives and in its order."""
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    starts, first_triangles = np.cumsum(sizes) - sizes, np.cumsum(sizes - 2) - (sizes - 2)
    triangles = np.empty((np.sum(sizes - 2), 3), np.intp)
    for size in np.unique(sizes):
        chosen = sizes == size
        polygons = corners[starts[chosen, None] + np.arange(size)]
        triangles[first_triangles[chosen, None] + np.arange(size - 2)] = _cut(points, polygons)
    return triangles


def _refuse(*parts: str | Option) -> NoReturn:
    raise ValueError(Message(_FACES, *parts))


def read_faces(faces: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The corners of all faces one after another, and how many each face has."""
    faces = to_host(faces)
    try:
        if isinstance(faces, list | tuple) or (faces := np.asarray(faces)).dtype == object:
            sizes, corners = np.array([len(face) for face in faces]), np.array([*chain.from_iterable(faces)])
        else:
            count, size = faces.shape
            sizes, corners = np.full(count, size), faces.ravel()
    except (TypeError, ValueError):
        _refuse(" must be an (m, 3) array, or a list with a list of corners for each face. Reshape it.")
    if not len(sizes):
        _refuse(" is empty. Leave it out to use the vertices as bare points.")
    if sizes.min() < 3:
        short = int(sizes.argmin())
        _refuse(f" has {sizes[short]} corner(s) in face {short}. Give each face 3 or more, as a row.")
    if corners.dtype.kind not in "iu" or corners.ndim != 1:
        _refuse(" must hold row numbers of ", INPUT, f", not {corners.dtype} values. Convert it to integers.")
    if not 0 <= corners.min() <= corners.max() < n:
        place = int(np.argmax((corners < 0) | (corners >= n)))
        face = np.searchsorted(np.cumsum(sizes), place, side="right")
        remedy = "Give faces of different lengths as a list." if corners[place] < 0 else "Count from 0."
        _refuse(f" names vertex {corners[place]} in face {face}, but ", INPUT, f" has {n:,} rows. {remedy}")
    return corners.astype(np.intp, copy=False), sizes


def refuse_tetrahedra(corners: np.ndarray, sizes: np.ndarray) -> None:
    if are_tetrahedra(corners, sizes):
        _refuse(
            " holds tetrahedra, not quadrilaterals: most share three corners with another. Give the "
            "triangles of the solid's surface, or leave it out to use the vertices as bare points."
        )


def are_tetrahedra(corners: np.ndarray, sizes: np.ndarray) -> bool:
    """The cells of a solid also have four corners, but most share three of them with another.

    Quadrilaterals do that only around a vertex that has no third face.
    """
    is_quad = sizes == 4
    if 2 * np.count_nonzero(is_quad) <= len(sizes):
        return False
    quads = corners[np.repeat(is_quad, sizes)].reshape(-1, 4)
    # A set's key is the sum of its vertices' random keys, so the order of the corners plays no part.
    keys = np.random.default_rng(0).integers(1 << 60, size=corners.max() + 1)[quads]
    triples = np.sort(keys.sum(axis=1, keepdims=True) - keys, axis=None)
    if 4 * np.count_nonzero(triples[1:] == triples[:-1]) <= len(sizes):
        return False
    firsts = np.unique(keys.sum(axis=1), return_index=True)[1]  # a repeated face counts once
    distinct = firsts[np.diff(np.sort(quads[firsts]), axis=1).all(axis=1)]
    quads, keys = quads[distinct], keys[distinct]
    _, triples, counts = np.unique(
        keys.sum(axis=1, keepdims=True) - keys, return_inverse=True, return_counts=True
    )
    # Of the three corners that are left without one, the middle one lies opposite it.
    has_third_face = np.bincount(quads.ravel())[np.roll(quads, 2, axis=1)] > 2
    is_solid = ((counts[triples] > 1) & has_third_face).any(axis=1)
    return bool(2 * np.count_nonzero(is_solid) > len(firsts) + np.count_nonzero(~is_quad))


def _cut(points: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """Polygons of one size, as [polygon][triangle][corner]."""
    size = polygons.shape[1]
    fan = np.c_[np.zeros(size - 2, int), 1 : size - 1, 2:size]
    triangles = polygons[:, fan]
    if size == 3:
        return triangles
    spokes = points[polygons[:, 1:]].astype(np.float64) - points[polygons[:, :1]]
    spokes /= np.maximum(abs(spokes).max(axis=(1, 2), keepdims=True), np.finfo(float).tiny)
    # The polygon's area as a bivector, which is its normal in any dimension. A fan from the first corner
    # stays inside if all of its triangles turn that way.
    planes = spokes[:, :-1].transpose(0, 2, 1) @ spokes[:, 1:]
    planes = planes - planes.transpose(0, 2, 1)
    turns = np.einsum("pij,pij->pi", spokes[:, :-1] @ planes, spokes[:, 1:])
    for index in np.flatnonzero(turns.min(axis=1) < 0):
        across = np.linalg.svd(planes[index])[0][:, 0]
        x, y = spokes[index] @ across, spokes[index] @ (across @ planes[index])
        triangles[index] = polygons[index, _clip_ears(np.append(0, x + 1j * y))]
    return triangles


def _clip_ears(places: np.ndarray) -> np.ndarray:
    """The triangles of an anticlockwise polygon in the complex plane."""
    left, triangles, tip, misses = list(range(len(places))), [], 0, 0
    while len(left) > 2:
        tip %= len(left)
        ear = [left[tip - 1], left[tip], left[(tip + 1) % len(left)]]
        corners, others = places[ear, None], places[left]
        sides = np.roll(corners, -1, axis=0) - corners
        is_convex = (sides[0, 0].conjugate() * sides[1, 0]).imag > 0
        # A corner on the cut blocks it, unless it repeats an end, as at the bridge to a hole.
        is_inside = (sides.conj() * (others - corners)).imag >= -1e-12 * abs(sides) ** 2
        is_blocked = (is_inside & (others != corners)).all(axis=0).any()
        # A polygon that crosses itself or has no area may have no ear, and then any corner must do.
        if (is_convex and not is_blocked) or misses > len(left):
            triangles.append(ear)
            del left[tip]
            misses = 0
        else:
            tip, misses = tip + 1, misses + 1
    return np.array(triangles)
