"""The spectrum of a mesh, by finite elements on its own faces."""

from typing import Any

from ..backends import Backend, NumpyBackend
from ..errors import DisconnectedGraphWarning
from ..inputs import move
from ..mesh.solution import describe_pieces, read_mesh, solve_mesh
from ..options import SolverOptions
from ..progress import Reporter
from .estimate import TOL, Estimate


def mesh_estimate(
    backend: Backend, vertices: Any, faces: Any, k: int, seed: int, reporter: Reporter
) -> Estimate:
    """`vertices` is on the backend's device."""
    mesh = read_mesh(move(vertices, backend, NumpyBackend()), faces, reporter)
    # A mesh's own error grows with the number of the pair, so a wide block may stop sooner.
    tol = TOL * min(max(k / 20, 1), 10)
    found = solve_mesh(backend, mesh, SolverOptions(n_components=k, tol=tol), seed, reporter)
    return Estimate(
        method="mesh",
        eigenvalues=found.values,
        errors=found.errors,
        eigenvectors=backend.to_device(found.vectors),
        masses=backend.to_device(found.masses),
        intrinsic_dim=2,
        volume=float(found.masses.sum()),
        n_used=found.n_vertices,
        n_edges=found.n_edges,
        n_connected_components=found.n_pieces,
        n_iter=found.iterations,
        residuals=found.residuals,
        outliers=mesh.surface.outliers,
        doubts=(DisconnectedGraphWarning(describe_pieces(found.n_pieces)),) * (found.n_pieces > 1),
    )
