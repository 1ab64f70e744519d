"""The eigenmap of a mesh, where finite elements take the graph's place."""

import warnings
from typing import Any

import numpy as np

from ..backends import Backend, NumpyBackend
from ..errors import DisconnectedGraphWarning, Message, Option
from ..graph.definition import MeshDefinition
from ..inputs import Origin, check_shape, move, to_numeric
from ..options import GraphOptions, SolverOptions
from ..progress import Reporter
from ..result import Eigenmap
from .elements import Elements
from .solution import Mesh, describe_pieces, read_mesh, row_shares, solve_mesh


def options_for_points(graph: GraphOptions, solver: SolverOptions) -> list[str]:
    """The names of those that are set, and mean nothing to a mesh."""
    names = [name for name in graph.given() if name != "intrinsic_dim" or graph.intrinsic_dim != 2]
    return names + ["laplacian"] * (not solver.normalized)


def mesh_eigenmap(
    backend: Backend,
    X: Any,
    faces: Any,
    graph: GraphOptions,
    options: SolverOptions,
    seed: int,
    reporter: Reporter,
) -> Eigenmap:
    """Warns on behalf of its caller's caller."""
    if names := options_for_points(graph, options):
        cause = (
            Option(names[0]),
            " applies to the graph of bare points, so it cannot go with ",
            Option("faces"),
        )
        raise ValueError(Message(*cause, ". Leave out one of them."))
    origin, host = Origin.of(X), NumpyBackend()
    data = to_numeric(X, origin.backend)
    check_shape(data.shape, least_rows=3)
    mesh = read_mesh(move(data, origin.backend, host), faces, reporter)
    definition = _definition(mesh)
    found = solve_mesh(backend, mesh, options, seed, reporter)
    if found.n_pieces > 1:
        warnings.warn(describe_pieces(found.n_pieces, options), DisconnectedGraphWarning, stacklevel=3)
    return Eigenmap(
        embedding=origin.restore(found.vectors, host),
        eigenvalues=found.values,
        manifold_eigenvalues=found.values.copy(),
        radius=None,
        intrinsic_dim=2,
        n_edges=definition.n_edges,
        degrees=origin.restore(found.masses, host),
        n_widened=0,
        n_narrowed=0,
        n_connected_components=found.n_pieces,
        component_labels=origin.restore(found.labels, host),
        n_iter=found.iterations,
        residuals=found.residuals,
        search="none",
        device=backend.name,
        seconds=reporter.seconds,
        _normalized=True,
        _definition=definition,
    )


def _definition(mesh: Mesh) -> MeshDefinition:
    """From before any refinement."""
    weights = Elements(mesh.surface.triangulation).cotangent_weights(keeps_negative=True)
    return MeshDefinition(
        points=mesh.points.copy(),
        triangles=mesh.triangles.astype(np.int32),
        length_unit=mesh.surface.unit,
        vertices=mesh.surface.vertices,
        shares=row_shares(mesh.surface),
        indptr=weights.indptr,
        indices=weights.indices,
        data=weights.data,
    )
