"""Where sheets touch: which of them stay apart, and which one a shared row stands for.

A sheet is a set of faces that edges with exactly two faces join.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from ..errors import INPUT, Message, Option
from .labels import any_member, linked_groups
from .triangulation import NEXT, PREVIOUS, Triangulation, angles_of, cotangents_of

_LEAST_BEND = 0.01  # in radians, over all the vertices that a sheet has alone


def part_touching_sheets(
    corners: np.ndarray, edges: np.ndarray, lengths: np.ndarray, areas: np.ndarray
) -> np.ndarray:
    """Numbers the [face][3] edges from 0. An edge where solids touch becomes one for each of them.

    That is so where every sheet on the edge has two faces there, and a corner of its own somewhere.
    """
    edges = edges.ravel()
    counts = np.bincount(edges)
    if len(crowded := np.flatnonzero(counts[edges] > 2)):
        plain = np.flatnonzero(counts[edges] == 2)
        sheets = linked_groups(len(corners), plain // 3, any_member(edges)[plain] // 3)
        angles, is_open = angles_of(cotangents_of(lengths, areas)), (counts[edges] == 1).reshape(-1, 3)
        has_corner = _has_own_corner(sheets, corners, angles, is_open)
        keys = edges[crowded] << 32 | sheets[crowded // 3]
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        is_attached = (sizes[groups] != 2) | ~has_corner[sheets[crowded // 3]]
        is_parted = ~np.isin(edges[crowded], edges[crowded[is_attached]])
        edges = edges.copy()
        edges[crowded[is_parted]] = len(counts) + groups[is_parted]
        counts = np.bincount(edges)
    return (np.cumsum(counts > 0) - 1)[edges].reshape(-1, 3)


def _has_own_corner(
    sheets: np.ndarray, corners: np.ndarray, angles: np.ndarray, is_open: np.ndarray
) -> np.ndarray:
    """For each sheet, whether it bends at a vertex that no other has.

    One that does not, such as a tetrahedron that decimation left between two edges, belongs to the others.
    Flat vertices do not count, since subdividing the faces would give it those.
    """
    vertices, corner_sheets = corners.ravel(), np.repeat(sheets, 3)
    is_shared = np.bincount(vertices, corner_sheets != corner_sheets[any_member(vertices)]) > 0
    # The angles at a flat vertex sum to 2π, or to π between two open edges.
    turns = angles + np.pi / 2 * is_open[:, NEXT] + np.pi / 2 * is_open[:, PREVIOUS]
    bends = abs(np.bincount(vertices, turns.ravel()) - 2 * np.pi) * ~is_shared
    return np.bincount(corner_sheets, bends[vertices] / np.bincount(vertices)[vertices]) > _LEAST_BEND


def vertices_of_rows(mesh: Triangulation, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """The vertex that each row stands for, or -1. `rows` has the row at each of the [face][3] corners.

    A row where pieces touch is a vertex of each. It stands for one of them, so that every piece gets a row.
    """
    vertices = np.full(n_rows, -1)
    vertices[rows] = mesh.corners
    if (vertices[rows] == mesh.corners).all():
        return vertices
    pieces = linked_groups(mesh.n_vertices, mesh.corners[:, :2], mesh.corners[:, 1:])
    if np.bincount(pieces[vertices[rows]].ravel(), minlength=pieces.max() + 1).all():
        return vertices
    corner_pieces = pieces[mesh.corners]
    uses = scipy.sparse.csr_array((np.ones(rows.size, bool), (corner_pieces.ravel(), rows.ravel())))
    matched_rows = maximum_bipartite_matching(uses, perm_type="column")
    if matched_rows.min() < 0:
        cause = "The mesh has more pieces that share no edge than vertices to stand for them. Check that "
        raise ValueError(Message(cause, Option("faces"), " and the rows of ", INPUT, " belong together."))
    is_matched = rows == matched_rows[corner_pieces]
    vertices[rows[is_matched]] = mesh.corners[is_matched]
    return vertices
