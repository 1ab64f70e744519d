"""Flips edges until no cotangent weight is negative. That changes the triangles, and not the surface.

See Bobenko and Springborn, "A discrete Laplace-Beltrami operator for simplicial surfaces".
"""

import numpy as np

from .triangulation import Triangulation, following, lay_out

TIE = 1e-6  # a weight above minus this is left alone, or rounding could flip a square's diagonal for ever
_MOST_ROUNDS = 20_000  # only flat faces that contradict each other by rounding could need more
_LEAST_SHARE = 1e-14  # of the area of two faces, that rounding must leave to each


def flip_to_delaunay(mesh: Triangulation) -> None:
    """In place, in rounds of flips that share no face. Only an edge with two faces can flip."""
    edges, random = mesh.edges.ravel(), np.random.default_rng(0)
    # Each edge's two sides, and for each side which of the two it is.
    numbers, sides = np.arange(len(edges)), np.empty((2, len(mesh.lengths)), np.intp)
    sides[0, edges] = numbers
    slots = (sides[0, edges] != numbers).astype(np.intp)
    sides[slots, edges] = numbers
    is_inner, cotangents = mesh.face_counts() == 2, mesh.cotangents()
    pending, claims = np.flatnonzero(is_inner), np.empty(len(mesh.edges), np.intp)

    for _ in range(_MOST_ROUNDS):
        pairs = sides[:, pending]
        is_bad = (cotangents.ravel()[pairs].sum(axis=0) < -TIE) & (pairs[0] // 3 != pairs[1] // 3)
        if not is_bad.any():
            return
        pending, pairs = pending[is_bad], pairs[:, is_bad]
        # Each face goes to the bad edge that drew the highest lot, and an edge with both its faces flips.
        lots, faces = random.permutation(len(pending)), pairs // 3
        claims[faces] = -1
        np.maximum.at(claims, faces.ravel(), np.tile(lots, 2))
        has_won = (claims[faces] == lots).all(axis=0)
        changed = _flip(mesh, pairs[:, has_won], slots)
        sides[slots[changed], edges[changed]] = changed
        faces = faces[:, has_won].ravel()
        cotangents[faces] = mesh.cotangents(faces)
        pending = np.union1d(pending[~has_won], edges[changed])
        pending = pending[is_inner[pending]]


def _flip(mesh: Triangulation, pairs: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Faces (p, u, v) and (q, v, u) become (u, q, p) and (v, p, q). Returns the numbers of their sides."""
    corners, edges, forward = mesh.corners.ravel(), mesh.edges.ravel(), mesh.forward.ravel()
    uv, vu = pairs
    is_mirrored = forward[uv] == forward[vu]  # the second face runs the other way round, as (q, u, v)
    vp, pu = following(uv, 1), following(uv, 2)
    uq, qv = following(vu, 1 + is_mirrored), following(vu, 2 - is_mirrored)

    # Lay both faces out on either side of uv, once from u and once from v. Each view gives one new face.
    base, areas = mesh.lengths[edges[uv]], mesh.areas[pairs // 3]
    to_p, to_q = mesh.lengths[edges[[pu, vp]]], mesh.lengths[edges[[uq, qv]]]
    above, below = lay_out(base, to_p, to_p[::-1], areas[0]), lay_out(base, to_q, to_q[::-1], areas[1])
    mesh.lengths[edges[uv]] = abs(above[0] - below[0].conj())
    mesh.areas[pairs // 3] = np.maximum((above * below).imag / 2, _LEAST_SHARE * areas.sum(axis=0))

    targets = (pairs - pairs % 3)[:, None] + np.arange(3)[:, None]
    sources = np.array([[uv, pu, uq], [vu, qv, vp]])
    directions = forward[sources]
    directions[0, 0], directions[1, 0] = True, False
    directions[0, 2] ^= is_mirrored
    directions[1, 1] ^= is_mirrored
    p, q, u, v = corners[[uv, vu, vp, pu]]  # a corner has the number of the side opposite
    corners[targets], forward[targets] = [[u, q, p], [v, p, q]], directions
    edges[targets], slots[targets] = edges[sources], slots[sources]
    return targets.ravel()
