"""Which strays, and which separate pieces, lie where the shape could go on unseen."""

import numpy as np

from ..graph.nodes import Nodes
from ..mesh.labels import linked_groups
from ..neighbors.kd_order import spaced_rows
from .patches import nearest_patches, patch_batches
from .selection import Selection
from .voronoi import NEIGHBOURS

# Lengths are in radii of a patch of the shape. On a surface, that is nearly three spacings.
_NEAR = 2
_LONGEST_STEP = 4  # from one point to the next
_AMID = 0.45  # from a point to its patch's centre, short of an edge
_FLAT = 0.8  # the share of a patch's spread that lies in its plane
_IN_LINE, _STEEP = 0.4, 0.7  # sines of the angle to that plane
_GAP_SPACINGS, _GAP_NEIGHBOURS, _GAP_PROBES = 8, 512, 512


def adjoining_steps(nodes: Nodes, is_stray: np.ndarray, dim: int) -> np.ndarray:
    """For each stray, the longest link by which it could continue the shape, or 0 if it could not.

    It must be near the shape or in line with it, and not above the midst of a sheet.
    """
    backend = nodes.search.backend
    body = Selection.of(nodes).without(backend.to_device(is_stray))
    search, longest = body.nodes.search, []
    for batch in patch_batches(search, np.flatnonzero(is_stray), NEIGHBOURS):
        rows = backend.to_device(batch)
        feet = body.sources[rows]
        steps = backend.to_host(nodes.search.points[rows] - search.points[feet]).astype(np.float64)
        patches = nearest_patches(search, feet, NEIGHBOURS)[1]
        radii, centres = np.linalg.norm(patches[:, -1], axis=1), patches.mean(axis=1)
        _, spreads, axes = np.linalg.svd(patches - centres[:, None], full_matrices=False)
        along, off_centre = np.linalg.norm(np.einsum("ijk,lik->lij", axes[:, :dim], [steps, centres]), axis=2)
        lengths = np.linalg.norm(steps, axis=1)
        heights = np.sqrt(np.maximum(lengths**2 - along**2, 0))

        is_above = (off_centre < _AMID * radii) & (heights > _STEEP * lengths)
        is_above &= (spreads[:, :dim] ** 2).sum(axis=1) > _FLAT * (spreads**2).sum(axis=1)
        is_in_line = (heights < _IN_LINE * lengths) & (dim < steps.shape[1])  # or else every point would be
        adjoins = ((lengths < _NEAR * radii) | is_in_line) & ~is_above
        longest.append(_LONGEST_STEP * radii * adjoins)
    return np.concatenate(longest)


def count_narrow_gaps(nodes: Nodes, pieces: np.ndarray, spacings: np.ndarray) -> int:
    """How many pieces fewer there are if gaps of a few spacings are closed. Both arrays are by node."""
    search, count, gaps = nodes.search, pieces.max() + 1, []
    probes = search.backend.to_host(nodes.by_rank[spaced_rows(search.backend, len(pieces), _GAP_PROBES)])
    for rows in patch_batches(search, probes, _GAP_NEIGHBOURS):
        others, offsets = nearest_patches(search, search.backend.to_device(rows), _GAP_NEIGHBOURS)
        owners, places = np.nonzero(np.linalg.norm(offsets, axis=2) < _GAP_SPACINGS * spacings[rows, None])
        gaps.append([pieces[rows[owners]], pieces[others[owners, places]]])
    count_when_closed = linked_groups(count, *np.hstack(gaps)).max() + 1
    return int(count - count_when_closed)
