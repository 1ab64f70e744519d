"""Adds vertices on the edges of an intrinsic triangulation. Earlier vertices keep their numbers."""

import numpy as np

from .delaunay import TIE, flip_to_delaunay
from .triangulation import Triangulation, following, lay_out

_MOST_BORDER_ROUNDS = 40


def bisect(mesh: Triangulation, wishes: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
    """Splits each edge whose wish is positive and the greatest in all of its faces, in place.

    `shares` says how far along each edge, by default half way. Returns [2][new vertex]: its edge's ends.
    """
    n_edges = len(wishes)
    ranks = wishes * (1 + 1e-9 * np.random.default_rng(0).random(n_edges))  # lots break the ties
    winners = np.take_along_axis(mesh.edges, ranks[mesh.edges].argmax(axis=1)[:, None], axis=1)
    is_split = wishes > 0
    is_split[mesh.edges[mesh.edges != winners]] = False
    split = np.flatnonzero(is_split)
    shares = np.full(len(split), 0.5) if shares is None else shares[split]
    ends, lengths = mesh.ends()[:, split], mesh.lengths[split]

    # The sides of a split edge are numbered -1, -2, ... until they are cut. Its first part keeps its number.
    numbers = np.arange(n_edges)
    numbers[split] = ~np.arange(len(split))
    mesh.edges = numbers[mesh.edges]
    mesh.lengths = np.append(mesh.lengths, lengths * (1 - shares))
    mesh.lengths[split] *= shares
    parts = np.stack([split, n_edges + np.arange(len(split))])
    # Around a sharp tip, one face has the same edge on two sides, and is cut twice.
    while len(sides := np.flatnonzero(mesh.edges < 0)):
        _cut_faces(mesh, sides[np.diff(sides // 3, prepend=-1) > 0], parts, lengths)
    mesh.n_vertices += len(split)
    return ends


def _cut_faces(mesh: Triangulation, uv: np.ndarray, parts: np.ndarray, whole_lengths: np.ndarray) -> None:
    """Face (p, u, v) gets the vertex m on its side uv. It becomes (p, u, m), and (p, m, v) is new.

    `parts` is [2][split edge]: the edges that it becomes.
    """
    corners, edges, forward = mesh.corners.ravel(), mesh.edges.ravel(), mesh.forward.ravel()
    vp, pu, splits, is_forward = following(uv, 1), following(uv, 2), ~edges[uv], forward[uv]
    um, mv = np.where(is_forward, parts[:, splits], parts[::-1, splits])
    middles, spokes = mesh.n_vertices + splits, len(mesh.lengths) + np.arange(len(uv))  # from m to p
    base, near, far = np.append(mesh.lengths, whole_lengths[::-1])[edges[[uv, pu, vp]]]
    areas = mesh.areas[uv // 3]
    mesh.lengths = np.append(mesh.lengths, abs(lay_out(base, near, far, areas) - mesh.lengths[um]))
    mesh.areas = np.append(mesh.areas, areas * (mesh.lengths[mv] / base))
    mesh.areas[uv // 3] *= mesh.lengths[um] / base

    new_corners, new_edges = np.c_[corners[uv], middles, corners[pu]], np.c_[mv, edges[vp], spokes]
    new_forward = np.c_[is_forward, forward[vp], np.zeros(len(uv), bool)]
    corners[pu], forward[vp] = middles, True
    edges[uv], edges[vp] = um, spokes
    mesh.corners, mesh.edges = np.vstack([mesh.corners, new_corners]), np.vstack([mesh.edges, new_edges])
    mesh.forward = np.vstack([mesh.forward, new_forward])


def split_obtuse_borders(mesh: Triangulation) -> None:
    """An open or non-manifold edge cannot flip. If its weight is negative, a vertex goes to the foot of its
    most obtuse corner.
    """
    for _ in range(_MOST_BORDER_ROUNDS):
        sides = np.flatnonzero((mesh.face_counts() != 2)[mesh.edges])
        edges = mesh.edges.ravel()
        cotangents = np.take_along_axis(mesh.cotangents(sides // 3), (sides[:, None] + np.arange(3)) % 3, 1)
        wishes = -np.bincount(edges[sides], cotangents[:, 0], len(mesh.lengths)) - TIE
        if wishes.max() <= 0:
            return
        # The cotangents at a side's ends are in the ratio of their distances from the foot.
        obtuse = np.argsort(-cotangents[:, 0])[-np.count_nonzero(cotangents[:, 0] < 0) :]
        sides, (_, start, end) = sides[obtuse], cotangents[obtuse].T
        shares = np.full(len(wishes), 0.5)
        shares[edges[sides]] = np.where(mesh.forward.ravel()[sides], start, end) / (start + end)
        bisect(mesh, wishes, shares)
        flip_to_delaunay(mesh)


def refine(mesh: Triangulation, sizes: np.ndarray, most_vertices: int) -> None:
    """In place, until no edge is longer than the `sizes` at its ends ask, or the mesh is large enough."""
    while mesh.n_vertices < most_vertices:
        # Longest edges go first, which keeps the angles wide.
        is_long = mesh.lengths > sizes[mesh.ends()].mean(axis=0)
        if not is_long.any() or not (ends := bisect(mesh, mesh.lengths * is_long)).size:
            break
        sizes = np.append(sizes, sizes[ends].mean(axis=0))
        flip_to_delaunay(mesh)
    split_obtuse_borders(mesh)
