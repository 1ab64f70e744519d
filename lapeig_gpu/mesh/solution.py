"""From a mesh as the caller has it to eigenpairs at its vertices, in its units."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ..backends import Backend, NumpyBackend
from ..eigen.embedding import Embedding
from ..errors import IfOffered, Message, Option
from ..inputs import precision_of, read_points
from ..options import SolverOptions
from ..progress import Reporter
from .delaunay import flip_to_delaunay
from .eigenpairs import mesh_eigenpairs
from .faces import cut_polygons, read_faces, refuse_tetrahedra
from .surface import Surface, build_surface

_BATCH = 4096  # rows
_UNRESOLVED = 0.25  # a root-mean-square change of an eigenvector, that orthogonality is not worth


class Mesh(NamedTuple):
    """On the host."""

    points: np.ndarray
    triangles: np.ndarray
    surface: Surface  # with a Delaunay triangulation of the input's vertices


class MeshSolution(NamedTuple):
    """On the host, with a row for each of the input's vertices."""

    values: np.ndarray
    errors: np.ndarray
    residuals: np.ndarray
    vectors: np.ndarray
    masses: np.ndarray
    labels: np.ndarray  # of the pieces, from the one of largest area
    n_pieces: int
    n_vertices: int  # of the refined mesh
    n_edges: int
    iterations: int


def read_mesh(vertices: Any, faces: Any, reporter: Reporter) -> Mesh:
    """`vertices` is a numeric matrix on the host."""
    with reporter.stage("mesh"):
        points = read_points(NumpyBackend(), vertices, "euclidean", drops_strays=True)[0]
        corners, sizes = read_faces(faces, len(points))
        refuse_tetrahedra(corners, sizes)
        triangles = cut_polygons(points, corners, sizes)
        surface = build_surface(points, triangles)
        flip_to_delaunay(surface.triangulation)
    return Mesh(points, triangles, surface)


def solve_mesh(
    backend: Backend, mesh: Mesh, options: SolverOptions, seed: int, reporter: Reporter
) -> MeshSolution:
    """Refines the mesh's triangulation."""
    surface, triangulation, dtype = mesh.surface, mesh.surface.triangulation, precision_of(mesh.points)
    areas = triangulation.vertex_areas()
    pairs = mesh_eigenpairs(backend, triangulation, options, dtype, seed, reporter)
    found, squared_unit = pairs.found, surface.unit**2
    labels = _pieces_by_area(found, len(areas))
    masses = _row_masses(surface, areas, labels)
    vectors = backend.to_host(found.vectors)[surface.vertices]
    if not np.array_equal(pairs.columns, np.arange(len(found.values))):
        vectors = vectors.take(pairs.columns, axis=1)
    solution = MeshSolution(
        values=pairs.values / squared_unit,
        errors=pairs.errors / squared_unit,
        residuals=found.residuals[pairs.columns] / squared_unit,
        vectors=_orthonormalized(vectors, masses / masses.sum()),
        masses=masses * squared_unit,
        labels=labels[surface.vertices],
        n_pieces=len(found.components.sizes),
        n_vertices=pairs.n_vertices,
        n_edges=pairs.n_edges,
        iterations=max(1, found.iterations),
    )
    if not found.error <= options.tol:
        raise found.shortfall(options.tol, solution.values, solution.vectors)
    return solution


def describe_pieces(count: int, options: SolverOptions | None = None) -> str:
    """`options` are those that the caller could set."""
    skip = IfOffered("; ", Option("drop_null_space", True), " skips those") if options else ""
    zeros = Message(f" and starts with {count - 1:,} zero(s)", skip)
    return Message(
        f"The mesh has {count:,} pieces that share no edge, so its spectrum is the union of theirs",
        "" if options and options.drop_null_space else zeros,
        ". If they are one shape, join them, or sample it as bare points.",
    )


def _pieces_by_area(found: Embedding, n: int) -> np.ndarray:
    """The labels of the first n vertices."""
    labels, _, masses = found.components
    if labels is None:
        return np.zeros(n, np.int32)
    return np.argsort(np.argsort(-masses, kind="stable")).astype(np.int32)[labels[:n]]


def row_shares(surface: Surface) -> np.ndarray:
    """The rows at one vertex have equal shares of it, and a row that no face uses has none."""
    return surface.is_used / np.bincount(surface.vertices, surface.is_used)[surface.vertices]


def _row_masses(surface: Surface, areas: np.ndarray, labels: np.ndarray) -> np.ndarray:
    masses, row_labels = areas[surface.vertices] * row_shares(surface), labels[surface.vertices]
    # Where sheets touch, only one has the row. The others' area there goes to the rest of their pieces.
    masses *= np.bincount(labels, areas)[row_labels] / np.bincount(row_labels, masses)[row_labels]
    return masses * (areas.sum() / masses.sum())


def _orthonormalized(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gram-Schmidt in place, after the constant, which takes out the error of summing over the vertices.

    It stops at the first vector that they are too few to resolve. The rest keep their true values.
    """
    batches = [slice(first, first + _BATCH) for first in range(0, len(vectors), _BATCH)]
    means: Any = sum(weights[rows] @ vectors[rows] for rows in batches)
    gram = -np.outer(means, means)
    for rows in batches:
        weighted = vectors[rows] * np.sqrt(weights[rows, None])
        gram += weighted.T @ weighted
    factor, failed = scipy.linalg.lapack.dpotrf(gram)
    # Column j of the factor is vector j in terms of the new vectors.
    changes = np.hypot(np.linalg.norm(factor - np.eye(len(gram)), axis=0), means)
    count = int(np.argmax(np.append(changes[: failed - 1 if failed else None], np.inf) > _UNRESOLVED))
    if count:
        inverse = scipy.linalg.solve_triangular(factor[:count, :count], np.eye(count))
        for rows in batches:
            vectors[rows, :count] = (vectors[rows, :count] - means[:count]) @ inverse
    return vectors
