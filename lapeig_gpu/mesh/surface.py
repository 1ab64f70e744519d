"""From vertices and triangles as a file has them to the surface that they stand for."""

from typing import NamedTuple

import numpy as np
import scipy  # loads `spatial` on first use

from ..errors import INPUT, Message, Option
from .labels import any_member, linked_groups
from .touching import part_touching_sheets, vertices_of_rows
from .triangulation import NEXT, PREVIOUS, Triangulation, following

# Two corners are at one place if they are this close, both beside the mesh and beside its faces' width.
_SAME_IN_EXTENTS, _SAME_IN_WIDTHS = 1e-6, 1e-3
# A face is flat if it is this low, both beside its own length and beside that width.
_FLAT_IN_LENGTHS, _FLAT_IN_WIDTHS = 4e-7, 1e-4
_LEAST_IN_WIDTHS = 1e-6  # of a face's height
_THINNEST = 1e-5  # the least width of a strip of such low faces, beside its length
_TINY = np.finfo(float).tiny


class Surface(NamedTuple):
    triangulation: Triangulation  # its lengths are in `unit`
    unit: float
    vertices: np.ndarray  # of each input row; one that no face uses gets the nearest
    is_used: np.ndarray  # whether a face uses the row
    outliers: np.ndarray  # the unused rows that are not at a vertex either


def build_surface(points: np.ndarray, triangles: np.ndarray) -> Surface:
    places, unit = _normalized(points, triangles)
    lengths, heights = _measure(places, triangles)
    width = _mean_width(lengths.max(axis=1), heights)
    tolerance = min(_SAME_IN_EXTENTS, _SAME_IN_WIDTHS * width)

    # `rows` keeps each corner's row in the input, while `corners` has the row that it is merged into.
    kept, edges = _distinct_faces(triangles)
    corners = rows = triangles[kept]
    lengths, heights = lengths[kept], heights[kept]
    if not (is_new := ~_is_in_copied_piece(places, rows)).all():
        rows, edges, lengths, heights = (each[is_new] for each in (rows, edges, lengths, heights))
        corners = rows
    if (merged := _merge_corners(places, rows, edges, lengths, tolerance)) is not None:
        kept, edges = _distinct_faces(merged[rows])
        corners, rows = merged[rows[kept]], rows[kept]
        lengths, heights = _measure(places, corners)
    longest = lengths.max(axis=1)
    is_flat = heights <= np.minimum(_FLAT_IN_LENGTHS * longest, _FLAT_IN_WIDTHS * width)
    # A flat face that stays gets a sliver of area, so that it joins its neighbours until a flip removes it.
    areas = np.maximum(heights, _LEAST_IN_WIDTHS * width) * longest / 2
    if not (is_solid := _peel_flat_faces(edges, lengths, is_flat)).all():
        corners, rows, edges, lengths, areas = (
            each[is_solid] for each in (corners, rows, edges, lengths, areas)
        )
    if not len(rows):
        raise _no_area()

    triangulation = _glue(corners, part_touching_sheets(corners, edges, lengths, areas), lengths, areas)
    vertices = vertices_of_rows(triangulation, rows, len(points))
    is_used = vertices >= 0
    outliers = unused = np.flatnonzero(~is_used)
    if len(unused):
        distances, nearest = scipy.spatial.KDTree(places[is_used], balanced_tree=False).query(places[unused])
        vertices[unused], outliers = vertices[is_used][nearest], unused[distances > tolerance]
    return Surface(triangulation, unit, vertices, is_used, outliers)


def _mean_width(longest: np.ndarray, heights: np.ndarray) -> float:
    """The mean height of the faces that are not flat, weighted by their lengths."""
    is_counted = heights > _FLAT_IN_LENGTHS * longest
    if not is_counted.any():
        # Many low faces side by side may still make a strip.
        if heights @ longest <= 2 * _THINNEST * longest.max() ** 2:
            raise _no_area()
        is_counted = heights > 0
    return float(np.average(heights[is_counted], weights=longest[is_counted]))


def _no_area() -> ValueError:
    cause = "The mesh has no area: the corners of each face lie on one line. Check that "
    return ValueError(Message(cause, Option("faces"), " and the columns of ", INPUT, " belong together."))


def _normalized(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, float]:
    """Coordinates in which the faces span 1, and the input's length of that."""
    is_named = np.zeros(len(points), bool)
    is_named[triangles] = True
    named = points[is_named].astype(np.float64, copy=False)
    low = named.min(axis=0)
    unit = float((named.max(axis=0) - low).max()) or 1.0
    if not 1e-140 < unit < 1e140:
        cause = f"The mesh is {unit:.3g} across, so its eigenvalues are beyond float64. "
        raise ValueError(Message(cause, "Change the units of ", INPUT, "."))
    return (points - low) / unit, unit


def _measure(places: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The [face][3] lengths of the sides, and each face's height over its longest."""
    axes, (first, second, third) = np.ascontiguousarray(places.T), np.ascontiguousarray(triangles.T)
    squares, along, across = np.zeros((3, len(triangles))), np.zeros(len(triangles)), np.zeros(len(triangles))
    for axis in axes:
        base, side = axis[second] - axis[first], axis[third] - axis[first]
        squares += [(axis[third] - axis[second]) ** 2, side**2, base**2]
        along += base * side
    # Subtracting the projection keeps a thin face's height, which a formula in squares would lose.
    along /= np.maximum(squares[2], _TINY)
    for axis in axes:
        across += (axis[third] - axis[first] - along * (axis[second] - axis[first])) ** 2
    heights = np.sqrt(across * squares[2] / np.maximum(squares.max(axis=0), _TINY))
    return np.sqrt(squares.T, order="C"), heights


def _distinct_faces(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faces with three different corners, each once, and a number for the edge of each of their sides."""
    first, second = triangles[:, NEXT], triangles[:, PREVIOUS]
    keys = np.minimum(first, second) << 32 | np.maximum(first, second)
    edges = np.unique(keys, return_inverse=True)[1].reshape(-1, 3)
    a, b, c = triangles.T
    proper = np.flatnonzero((a != b) & (b != c) & (c != a))
    a, b, c = edges[proper].T  # two edges determine a triangle
    keys = np.minimum(np.minimum(a, b), c) << 32 | np.maximum(np.maximum(a, b), c)
    kept = proper[np.unique(keys, return_index=True)[1]]
    return kept, edges[kept]


def _is_in_copied_piece(places: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The faces of pieces that only repeat other faces on vertices of their own, as a sheet's back may."""
    pieces = linked_groups(len(places), triangles[:, :2], triangles[:, 1:])[triangles[:, 0]]
    if pieces.min() == pieces.max():
        return np.zeros(len(pieces), bool)
    locations = _locations(places)
    # A face counts for the largest piece that has it. Flat ones count for none, and are dealt with later.
    order = np.lexsort((pieces, -np.bincount(pieces)[pieces]))
    originals = order[_distinct_faces(locations[triangles[order]])[0]]
    return ~np.isin(pieces, pieces[originals])


def _locations(places: np.ndarray) -> np.ndarray:
    """A number for each row, which identical rows share."""
    order = np.lexsort(places.T)
    locations = np.zeros(len(places), np.intp)
    locations[order[1:]] = np.cumsum(np.diff(places[order], axis=0).any(axis=1))
    return locations


def _merge_corners(
    places: np.ndarray, triangles: np.ndarray, edges: np.ndarray, lengths: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """The row that each row is merged into, or None if all stay apart.

    Seams close, and edges of no length collapse. Other vertices at one place belong to parts that touch.
    """
    first, second = triangles[:, NEXT], triangles[:, PREVIOUS]
    is_short, is_open = lengths <= tolerance, np.bincount(edges.ravel())[edges] == 1
    pairs = [np.stack([first[is_short], second[is_short]])]
    if len(rim := np.union1d(first[is_open], second[is_open])):
        # Exact repeats go first, since many at one place would make a quadratic number of pairs.
        twins = rim[any_member(_locations(places[rim]))]
        distinct = rim[twins == rim]
        near = scipy.spatial.KDTree(places[distinct], balanced_tree=False).query_pairs(
            tolerance, output_type="ndarray"
        )
        pairs += [np.stack([rim, twins])[:, twins != rim], distinct[near.T]]
    links = np.hstack(pairs)
    return any_member(linked_groups(len(places), *links)) if links.size else None


def _peel_flat_faces(edges: np.ndarray, lengths: np.ndarray, is_flat: np.ndarray) -> np.ndarray:
    """Which faces stay. A flat one does if it joins others across its width, as in a filled T-junction."""
    is_kept, counts = np.ones(len(edges), bool), np.bincount(edges.ravel())
    flat = np.flatnonzero(is_flat)
    by_length = np.take_along_axis(edges[flat], lengths[flat].argsort(axis=1), axis=1)
    while True:
        is_open = counts[by_length] == 1
        is_loose = is_open[:, 2] | (is_open[:, 0] & is_open[:, 1])
        if not is_loose.any():
            return is_kept
        is_kept[flat[is_loose]] = False
        np.subtract.at(counts, by_length[is_loose], 1)
        flat, by_length = flat[~is_loose], by_length[~is_loose]


def _glue(
    corners: np.ndarray, edges: np.ndarray, side_lengths: np.ndarray, areas: np.ndarray
) -> Triangulation:
    """A vertex for each fan of faces around a corner: no heat flows through a single point."""
    forward = corners[:, NEXT] < corners[:, PREVIOUS]
    numbers = np.arange(edges.size).reshape(-1, 3)
    lengths = np.empty(edges.max() + 1)
    lengths[edges] = side_lengths
    # Each side's corners are linked to those at the same ends of another side of its edge.
    others = any_member(edges)
    sides = np.flatnonzero(others != numbers.ravel())
    others, is_forward = others[sides], forward.ravel()
    is_along = is_forward[sides] == is_forward[others]
    own = np.stack([following(sides, 1), following(sides, 2)])
    fans = linked_groups(
        edges.size, own, np.stack([following(others, 2 - is_along), following(others, 1 + is_along)])
    )
    return Triangulation(int(fans.max()) + 1, fans.reshape(-1, 3), edges, forward, lengths, areas)
