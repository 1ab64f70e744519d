"""An intrinsic triangulation: triangles that are glued along edges of known length, without coordinates.

Side i of a face lies opposite corner i, and runs from corner i + 1 to corner i + 2. Where one number names
a side or a corner, it is 3 * face + i. An edge may be a loop, two edges may join the same vertices, any
number of faces may share an edge, and faces need not agree on an orientation.

Faces carry their areas, which lengths cannot give back: a face that is 1e-8 as high as it is long has the
same three lengths in float64 as a flat one.
"""

from dataclasses import dataclass

import numpy as np

NEXT, PREVIOUS = [1, 2, 0], [2, 0, 1]


@dataclass
class Triangulation:
    n_vertices: int
    corners: np.ndarray  # [face][3]: vertices
    edges: np.ndarray  # [face][3]: the edge of each side
    forward: np.ndarray  # [face][3]: whether the side runs the way that its edge does
    lengths: np.ndarray  # of the edges
    areas: np.ndarray  # of the faces, all positive

    def __post_init__(self) -> None:
        """Flips and splits write through `ravel`, which must be a view."""
        self.corners, self.edges, self.forward = map(
            np.ascontiguousarray, (self.corners, self.edges, self.forward)
        )

    def ends(self) -> np.ndarray:
        """[2][edge]: the vertices that it runs from and to."""
        first, second = self.corners[:, NEXT], self.corners[:, PREVIOUS]
        ends = np.empty((2, len(self.lengths)), np.intp)
        ends[0, self.edges] = np.where(self.forward, first, second)
        ends[1, self.edges] = np.where(self.forward, second, first)
        return ends

    def face_counts(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=len(self.lengths))

    def sum_at_edges(self, values: np.ndarray) -> np.ndarray:
        """Of a value for each side, or one column with a value for each face."""
        values = np.broadcast_to(values, self.edges.shape)
        return np.bincount(self.edges.ravel(), values.ravel(), len(self.lengths))

    def vertex_areas(self) -> np.ndarray:
        """A third of each face's area goes to each of its corners."""
        return np.bincount(self.corners.ravel(), np.repeat(self.areas / 3, 3), self.n_vertices)

    def cotangents(self, faces: np.ndarray | slice = slice(None)) -> np.ndarray:
        return cotangents_of(self.lengths[self.edges[faces]], self.areas[faces])


def following(sides: np.ndarray, steps: int | np.ndarray) -> np.ndarray:
    """The numbers of the sides or corners that come `steps` later in their faces."""
    return sides + (sides + steps) % 3 - sides % 3


def cotangents_of(lengths: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Of the angle opposite each of the [triangle][3] sides."""
    a, b, c = (lengths**2).T
    return np.stack([b - a + c, c - b + a, a - c + b], axis=1) / (4 * areas[:, None])


def angles_of(cotangents: np.ndarray) -> np.ndarray:
    return np.pi / 2 - np.arctan(cotangents)


def lay_out(base: np.ndarray, near: np.ndarray, far: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Each triangle's third corner in the upper complex plane, with the first two at 0 and at `base`."""
    direction = (near - far) * (near + far) + base**2 + 4j * areas
    return direction * (near / abs(direction))
