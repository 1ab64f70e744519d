"""The matrices of linear finite elements, and of the quadratic bubbles on their edges.

The hat function φ_i is 1 at vertex i. The bubble of the edge from j to k is 4 φ_j φ_k. Hats and bubbles
together span the quadratic elements.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from ..backends.records import Csr
from .triangulation import NEXT, PREVIOUS, Triangulation, angles_of


class Elements:
    """On the host. The mesh must not change while this is in use."""

    def __init__(self, mesh: Triangulation) -> None:
        self.mesh, self.ends, self.areas, self.cotangents = mesh, mesh.ends(), mesh.areas, mesh.cotangents()
        self.masses = mesh.vertex_areas()  # lumped

    def _between_vertices(self, weights: np.ndarray) -> Any:
        """The symmetric matrix of the edges' weights. A loop joins nothing."""
        is_kept, n = (weights != 0) & (self.ends[0] != self.ends[1]), self.mesh.n_vertices
        half = scipy.sparse.csr_matrix((weights[is_kept], tuple(self.ends[:, is_kept])), shape=(n, n))
        return half + half.T

    def cotangent_weights(self, keeps_negative: bool = False) -> Any:
        """Their Laplacian is the stiffness matrix. After `refine`, only rounding makes one negative."""
        weights = self.mesh.sum_at_edges(self.cotangents) / 2
        return self._between_vertices(weights if keeps_negative else np.maximum(weights, 0))

    def overlaps(self) -> Any:
        """∫ φ_i φ_j. The lumped masses less their Laplacian are the consistent mass matrix."""
        return self._between_vertices(self.mesh.sum_at_edges(self.areas[:, None]) / 12)

    @cached_property
    def singularities(self) -> np.ndarray:
        """1 / s - 1 at each vertex near which eigenfunctions go as r ** s with s < 1.

        That is so at a saddle, whose angles exceed 2π, and at a corner of the border that exceeds π.
        """
        angles = angles_of(self.cotangents)
        smooth = np.full(self.mesh.n_vertices, 2 * np.pi)
        smooth[self.ends[:, self.mesh.face_counts() == 1]] = np.pi
        return np.maximum(np.bincount(self.mesh.corners.ravel(), angles.ravel()) / smooth - 1, 0)

    def crowding(self) -> np.ndarray:
        """For each edge, a measure of the singular vertices that lie closer together than it can resolve.

        They act as one stronger singularity, as where a thin leg meets a plate.
        """
        lengths, spacings = self.mesh.lengths, np.full(self.mesh.n_vertices, np.inf)
        for ends in self.ends:
            np.minimum.at(spacings, ends, lengths)
        # Each end stands for as many like it as would fit along the edge, beyond the two that it resolves.
        hidden = self.singularities[self.ends] * (lengths / spacings[self.ends] - 2)
        return np.log1p(np.maximum(np.maximum(*hidden), 0))

    @cached_property
    def _bubble_diagonal(self) -> np.ndarray:
        return self.mesh.sum_at_edges(self._cotangent_sums[:, None]) * (4 / 3)

    @cached_property
    def _cotangent_sums(self) -> np.ndarray:
        return self.cotangents @ np.ones(3)

    @cached_property
    def bubble_scales(self) -> np.ndarray:
        """The factors that give each bubble unit energy. All that follows is of bubbles so scaled."""
        return self._bubble_diagonal**-0.5

    @cached_property
    def bubble_floor(self) -> np.ndarray:
        """A diagonal that is about a lower bound of the bubbles' stiffness. It is small on thin faces."""
        return self.mesh.sum_at_edges(1 / self._cotangent_sums[:, None]) * (4 / 3) / self._bubble_diagonal

    @cached_property
    def _sides_by_edge(self) -> tuple[np.ndarray, np.ndarray]:
        """The sides in the order of their edges, and where each edge's begin."""
        edges = self.mesh.edges.ravel()
        members = scipy.sparse.csr_array((np.ones(len(edges), bool), (edges, np.arange(len(edges)))))
        return members.indices, members.indptr.astype(np.int64)

    def _by_edge(self, parts: list[np.ndarray], dtype: Any) -> np.ndarray:
        """A matrix has a row for each bubble, to which each of its sides adds an entry from each part."""
        by_side = np.empty((*self.mesh.edges.shape, len(parts)), dtype)
        for place, part in enumerate(parts):
            by_side[..., place] = part
        return by_side.reshape(-1, len(parts)).take(self._sides_by_edge[0], axis=0).ravel()

    def bubble_stiffness(self, dtype: Any) -> Csr:
        """∫ ∇b · ∇b', without its diagonal of ones."""
        edges, n = self.mesh.edges, len(self.mesh.lengths)
        scales = self.bubble_scales[edges]
        # Two sides are coupled through the angle between them.
        couplings = self.cotangents * scales[:, NEXT] * scales[:, PREVIOUS] * (-4 / 3)
        indices = self._by_edge([edges[:, NEXT], edges[:, PREVIOUS]], np.int32)
        data = self._by_edge([couplings[:, PREVIOUS], couplings[:, NEXT]], dtype)
        return Csr(2 * self._sides_by_edge[1], indices, data, n, n)

    def bubbles_with_hats(self, dtype: Any) -> tuple[Csr, Csr]:
        """∫ ∇b · ∇φ and ∫ b φ."""
        corners, scales = self.mesh.corners, self.bubble_scales[self.mesh.edges]
        first, second = (self.cotangents[:, side] * scales * (2 / 3) for side in (PREVIOUS, NEXT))
        share = scales * (self.areas[:, None] / 15)
        stiffness = Csr(
            3 * self._sides_by_edge[1],
            self._by_edge([corners, corners[:, NEXT], corners[:, PREVIOUS]], np.int32),
            self._by_edge([-first - second, first, second], dtype),
            len(self.mesh.lengths),
            self.mesh.n_vertices,
        )
        return stiffness, stiffness._replace(data=self._by_edge([share, 2 * share, 2 * share], dtype))
