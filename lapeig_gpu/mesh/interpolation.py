"""Values at new points, interpolated linearly at the nearest point of the mesh. It runs on the host."""

from itertools import chain
from typing import Any

import numpy as np
import scipy  # loads `spatial` on first use, which spares other fits its import

from ..backends import Backend, NumpyBackend
from ..backends.records import Array
from ..extension import Averages
from ..graph.definition import MeshDefinition
from ..inputs import move, read_new_points

_BATCH = 1024  # new points


class MeshExtension:
    """Like `Extension`, it keeps its search."""

    def __init__(self, backend: Backend, definition: MeshDefinition) -> None:
        self._backend, self._unit, self._triangles = backend, definition.length_unit, definition.triangles
        self._points = definition.points.astype(np.float64) / self._unit
        corners = self._points[self._triangles]
        centres = corners.mean(axis=1)
        radii = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
        # Faces of a like size share a tree, so that a few long ones do not widen every search.
        octaves = np.frexp(np.maximum(radii, np.median(radii)))[1]
        groups = [np.flatnonzero(octaves == octave) for octave in np.unique(octaves)]
        self._groups = [(faces, scipy.spatial.KDTree(centres[faces]), radii[faces].max()) for faces in groups]
        self._vertices = scipy.spatial.KDTree(self._points)

    def interpolate(self, data: Any, columns: Array) -> Averages:
        backend, host = self._backend, NumpyBackend()
        queries = read_new_points(host, move(data, backend, host), "euclidean", np.float64, self._unit)
        batches = [self._locate(queries[first : first + _BATCH]) for first in range(0, len(queries), _BATCH)]
        rows, weights = (backend.to_device(np.concatenate(parts).T) for parts in zip(*batches, strict=True))
        means = sum(columns[rows[corner]] * weights[corner][:, None] for corner in range(3))
        return Averages(means, backend.xp.ones(len(queries)), None)

    average = interpolate

    def _locate(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each, three rows of the input and their weights."""
        # A face's centre is on the mesh, so the nearest one bounds the search.
        bounds = np.min([tree.query(queries)[0] for _, tree, _ in self._groups], axis=0)
        asking, candidates = [], []
        for faces, tree, radius in self._groups:
            found = tree.query_ball_point(queries, (bounds + radius) * (1 + 1e-9))
            asking.append(np.repeat(np.arange(len(queries)), [len(each) for each in found]))
            candidates.append(faces[np.fromiter(chain.from_iterable(found), np.intp)])
        owners, rows = np.concatenate(asking), self._triangles[np.concatenate(candidates)]
        weights, squares = _nearest_to_origin(self._points[rows] - queries[owners, None])
        order = np.lexsort((squares, owners))
        best = order[np.searchsorted(owners[order], np.arange(len(queries)))]
        rows, weights = rows[best], weights[best]
        distances, nearest = self._vertices.query(queries)
        rows[distances == 0], weights[distances == 0] = nearest[distances == 0, None], [1, 0, 0]
        return rows, weights


def _nearest_to_origin(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For [triangle][3][axis] corners: that point's barycentric coordinates, and its squared distance."""

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("...i,...i->...", first, second)

    # The candidates are the nearest point of each side, and that of the plane if it is inside.
    options, sides = np.zeros((len(corners), 4, 3)), np.roll(corners, -1, axis=1) - corners
    along = np.clip(-dot(corners, sides) / np.maximum(dot(sides, sides), np.finfo(float).tiny), 0, 1)
    options[:, [0, 1, 2], [0, 1, 2]], options[:, [0, 1, 2], [1, 2, 0]] = 1 - along, along
    u, v, origin = sides[:, 0], -sides[:, 2], -corners[:, 0]
    uu, uv, vv, on_u, on_v = dot(u, u), dot(u, v), dot(v, v), dot(origin, u), dot(origin, v)
    s, t, determinant = vv * on_u - uv * on_v, uu * on_v - uv * on_u, uu * vv - uv**2
    is_inside = (s > 0) & (t > 0) & (s + t < determinant)
    options[:, 3] = options[:, 0]
    options[is_inside, 3] = np.c_[determinant - s - t, s, t][is_inside] / determinant[is_inside, None]
    places = options @ corners
    squares = dot(places, places)
    return options[np.arange(len(corners)), squares.argmin(axis=1)], squares.min(axis=1)
