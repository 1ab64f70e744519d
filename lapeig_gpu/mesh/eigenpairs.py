"""A surface's lowest eigenpairs: solve, estimate the error, and refine where it arises until it is small."""

import math
from typing import NamedTuple

import numpy as np

from ..backends import Backend, csr
from ..eigen.embedding import Embedding, embed
from ..graph.rows import Rows
from ..laplacian.operator import CsrLaplacian
from ..multigrid.hierarchy import Level
from ..neighbors.choosing import is_small
from ..options import SolverOptions
from ..progress import Reporter
from .correction import correct, on_device
from .elements import Elements
from .extrapolation import extrapolate
from .refinement import refine
from .triangulation import Triangulation

_GOAL = 0.005  # the relative error of linear elements, under which a mesh is fine enough
_AIM = 0.6  # of the goal, so that one refinement usually reaches it
_MOST_PASSES = 8
_MOST_REDUCTION, _STEEPEST = 4, 1 / 256  # of the error and of an edge, in one pass
_VERTICES_A_PAIR = 300  # of an even mesh that about meets the goal, by Weyl's law
_LONGEST = 1.5  # the size that gives edges of length 1 on average
_MOST_VALUES = 100_000_000  # vertices times pairs, past which a mesh is not refined
_SOLVER_MARGIN = 2.5  # times the solver's estimate of its own error, which is no bound
_NORM_IN_MEANS = 10  # the most that the solver's norm may be, in means of L_ii / B_ii
_CLOSER_LOOK, _MOST_CLOSER_LOOKS = 1e-2, 3  # a factor on what the solver takes for zero


class MeshPairs(NamedTuple):
    """In the triangulation's units, and ascending."""

    values: np.ndarray
    errors: np.ndarray
    columns: np.ndarray  # of `found`, for each value
    found: Embedding  # on the finest mesh, whose first vertices are the given ones
    n_vertices: int
    n_edges: int  # non-zero weights


def mesh_eigenpairs(
    backend: Backend, mesh: Triangulation, options: SolverOptions, dtype: type, seed: int, reporter: Reporter
) -> MeshPairs:
    """Refines a Delaunay triangulation in place. Returns its best even if the solver falls short of `tol`."""
    count = options.n_components
    most_vertices = max(_MOST_VALUES // max(count, 50), 20 * count)
    sizes = np.full(
        mesh.n_vertices, _LONGEST * math.sqrt(mesh.areas.sum() / (_VERTICES_A_PAIR * (count + 2)))
    )
    for _ in range(_MOST_PASSES):
        with reporter.stage("refine"):
            refine(mesh, sizes, most_vertices)
            elements = Elements(mesh)
            level, unit = _level(backend, elements)
        with reporter.stage("solve"):
            found = _solve(level, options, dtype, seed, reporter)
        with reporter.stage("errors"):
            # The vectors have mean square 1 under the level's masses.
            energies = found.values * level.masses.total
            correction = correct(level.backend, elements, found.vectors, energies, _AIM * _GOAL / 4)
        values, errors, coarseness = extrapolate(correction, _GOAL)
        columns = np.argsort(values, kind="stable")[:count]
        worst = coarseness[columns].max()
        can_improve = correction.indicators.any() and mesh.n_vertices < most_vertices
        if worst <= _GOAL or not can_improve or not found.error <= options.tol:
            break
        sizes = _sizes_for(elements, correction.indicators, worst / (_AIM * _GOAL))
    errors += _SOLVER_MARGIN * found.error * values
    found = found._replace(residuals=found.residuals / unit)
    n_edges = len(level.laplacian.as_csr().weights.data)
    return MeshPairs(values[columns], errors[columns], columns, found, level.n, n_edges)


def _level(backend: Backend, elements: Elements) -> tuple[Level, float]:
    """The problem with lumped masses, and the area that they are multiples of."""
    weights, unit = elements.cotangent_weights(), float(elements.masses.mean())
    backend = backend if is_small(weights.shape[0], weights.nnz) else backend.with_tiles()
    laplacian = CsrLaplacian(backend, on_device(backend, csr.from_library(weights)))
    level = Level(laplacian, backend.to_device(elements.masses / unit))
    # The solver judges what is zero against this norm. One vertex among tiny faces would set it so high that
    # the lowest values passed for zero, although rounding costs them only in proportion to the mean.
    level.norm = min(level.norm, _NORM_IN_MEANS * weights.sum() / level.n)
    return level, unit


def _solve(level: Level, options: SolverOptions, dtype: type, seed: int, reporter: Reporter) -> Embedding:
    """A mesh's only zeros are those of its pieces. At any other, the solver must look closer."""
    for _ in range(_MOST_CLOSER_LOOKS + 1):
        # The correction may carry a value from just past the last one to before it, so ties come too.
        with np.errstate(invalid="ignore"):  # on a needle, a guard may vanish for one iteration
            found = embed(level, Rows(level.backend, level.n), options, dtype, seed, reporter, tie=_GOAL)
        if np.count_nonzero(found.values == 0) < len(found.components.sizes):
            return found
        level.norm *= _CLOSER_LOOK
    raise ValueError(
        "The mesh is so slender that its lowest eigenvalues are lost in rounding. "
        "Give points along its middle line, without faces."
    )


def _sizes_for(elements: Elements, indicators: np.ndarray, reduction: float) -> np.ndarray:
    """The edge length at each vertex that divides the error by `reduction` with the fewest vertices."""
    # Cutting a patch into m parts divides its error by m, so m should go as the error's root.
    roots, mesh = np.sqrt(indicators), elements.mesh
    parts = roots * (roots.sum() * min(reduction, _MOST_REDUCTION) / indicators.sum())
    # An edge that needs no cut may stay as long as it is.
    sizes = np.zeros(mesh.n_vertices)
    for ends in elements.ends:
        np.maximum.at(sizes, ends, _LONGEST * mesh.lengths)
    is_cut = parts > 1
    for ends in elements.ends[:, is_cut]:
        # At a singular vertex the error falls only as length ** 2s, so the mesh is graded towards it.
        factors = np.maximum(parts[is_cut] ** (-(1 + elements.singularities[ends]) / 2), _STEEPEST)
        np.minimum.at(sizes, ends, mesh.lengths[is_cut] * factors)
    return sizes
