"""Adds vertices on the edges of an intrinsic triangulation. Earlier vertices keep their numbers."""

import numpy as np

from .delaunay import TIE, flip_to_delaunay
from .triangulation import Triangulation, areas_of, cotangents_of, following

_MOST_BORDER_ROUNDS = 40


def bisect(mesh: Triangulation, wishes: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
    """Splits each edge whose wish is positive and the greatest in all of its faces, in place.

    `shares` says how far along each edge, by default half way. Returns [2][new vertex]: its edge's ends.
    """
    # An edge that is two sides of one face wins only one of them, so it waits.
    faces, wished = np.arange(len(mesh.edges)), wishes[mesh.edges]
    lots = np.random.default_rng(0).random(len(wishes))[mesh.edges]
    sides = 3 * faces + (wished * (1 + 1e-9 * lots)).argmax(axis=1)
    old = mesh.edges.ravel()[sides]
    is_split = (wishes > 0) & (np.bincount(old, minlength=len(wishes)) == mesh.face_counts())
    uv, old, split = sides[is_split[old]], old[is_split[old]], np.flatnonzero(is_split)
    shares = np.full(len(wishes), 0.5) if shares is None else shares
    ends = mesh.ends()[:, split]

    # Face (p, u, v) gets the vertex m on uv. It becomes (p, u, m), and (p, m, v) is new.
    corners, edges, forward = mesh.corners.ravel(), mesh.edges.ravel(), mesh.forward.ravel()
    vp, pu, ranks, is_forward = following(uv, 1), following(uv, 2), np.cumsum(is_split)[old] - 1, forward[uv]
    middles, second_halves = mesh.n_vertices + ranks, len(wishes) + ranks
    spokes = len(wishes) + len(split) + np.arange(len(uv))  # from m to p
    lengths = mesh.lengths[edges[[uv, pu, vp]]]
    base, near, far = lengths
    # With u at the origin, p is at `foot` along the edge.
    foot, height = (base**2 + near**2 - far**2) / (2 * base), 2 * areas_of(lengths.T) / base
    spoke_lengths = np.hypot(foot - base * np.where(is_forward, shares[old], 1 - shares[old]), height)

    new_corners = np.c_[corners[uv], middles, corners[pu]]
    new_edges = np.c_[np.where(is_forward, second_halves, old), edges[vp], spokes]
    new_forward = np.c_[is_forward, forward[vp], np.zeros(len(uv), bool)]
    corners[pu], forward[vp] = middles, True
    edges[uv], edges[vp] = np.where(is_forward, old, second_halves), spokes
    mesh.corners, mesh.edges = np.vstack([mesh.corners, new_corners]), np.vstack([mesh.edges, new_edges])
    mesh.forward = np.vstack([mesh.forward, new_forward])
    mesh.lengths = np.concatenate([mesh.lengths, mesh.lengths[split] * (1 - shares[split]), spoke_lengths])
    mesh.lengths[split] *= shares[split]
    mesh.n_vertices += len(split)
    return ends


def split_obtuse_borders(mesh: Triangulation) -> None:
    """An open or non-manifold edge cannot flip. If its weight is negative, a vertex goes to the foot of its
    most obtuse corner.
    """
    for _ in range(_MOST_BORDER_ROUNDS):
        sides = np.flatnonzero((mesh.face_counts() != 2)[mesh.edges])
        edges = mesh.edges.ravel()
        lengths = mesh.lengths[edges[np.c_[sides, following(sides, 1), following(sides, 2)]]]
        cotangents = cotangents_of(lengths, areas_of(lengths))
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
