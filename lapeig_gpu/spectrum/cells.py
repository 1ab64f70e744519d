"""The spectrum of a curve or a surface from its points' Voronoi cells, at two resolutions."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from ..backends import csr
from ..eigen.embedding import Embedding
from ..errors import INPUT, Message, Option
from ..laplacian.operator import CsrLaplacian
from ..multigrid.hierarchy import Level
from ..options import GraphOptions
from ..progress import Reporter
from . import strays
from .cell_errors import Resolution, cell_errors
from .chains import merge_into_stretches
from .estimate import MOST_STRAYS, TOL, Estimate, in_input_units, solve
from .limb_errors import kept_limb_errors
from .limbs import Limbs, sure_limbs
from .selection import Selection
from .voronoi import NEIGHBOURS, Cells, Tessellation

_COARSE_SHARE, _COARSE_TOL = 0.25, 1e-4
_STRETCHES, _STRETCHES_PER_VALUE = 16_384, 64
_MOSTLY_OPEN = 0.3  # of the cells
_LIGHTEST = 1e-10  # a cell's least share of the volume for each unit of its weights
_STRAY_ROUNDS = 8
_TYPICAL_NORM = 4  # times the mean of L_ii / B_ii
_FEW_VALUES, _LOOSEST_TOL = 30, 5e-4


class NoCellsError(ValueError):
    """The points trace no curve or surface that cells could follow."""


class _Fit(NamedTuple):
    selection: Selection
    found: Embedding
    resolution: Resolution  # in the search's units
    limbs: Limbs | None


def cells_estimate(selection: Selection, dim: int, k: int, seed: int, reporter: Reporter) -> Estimate:
    fine = _fit(selection, dim, k, seed, reporter, is_coarse=False)
    selection, nodes = fine.selection, fine.selection.nodes
    quarter = nodes.subset(selection.draw(seed, stream=0) < _COARSE_SHARE, GraphOptions())
    try:
        coarse = _fit(Selection.of(quarter), dim, k, seed, reporter, is_coarse=True).resolution
    except NoCellsError:
        coarse = None
    (values, cells, _), errors = fine.resolution, cell_errors(fine.resolution, coarse, dim)
    backend = nodes.search.backend
    volume = backend.summarize(cells.masses).total
    if fine.limbs is not None:
        vectors = backend.to_host(fine.found.vectors[selection.row_of_each_node()]).astype(np.float64)
        errors = np.hypot(errors, kept_limb_errors(fine.limbs, values, vectors, volume))
    values, errors = in_input_units(np.array([values, errors]), nodes.unit, -2)
    return Estimate(
        method="cells",
        eigenvalues=values,
        errors=errors,
        eigenvectors=fine.found.vectors,
        masses=selection.row_masses(cells.masses) * nodes.unit**dim,
        intrinsic_dim=dim,
        volume=float(in_input_units(np.array(volume), nodes.unit, dim)),
        outliers=selection.outliers(),
        n_used=nodes.rows.n_nodes,
        n_edges=len(cells.weights.data) + nodes.rows.n_nodes,
        n_connected_components=len(fine.found.components.sizes),
        n_iter=max(1, fine.found.iterations),
        residuals=fine.found.residuals,
        search=nodes.search.name,
    )


def _fit(selection: Selection, dim: int, k: int, seed: int, reporter: Reporter, is_coarse: bool) -> _Fit:
    with reporter.stage("cells"):
        body, cells = _cells_without_strays(selection, dim, k)
        selection, cells, limbs = _with_limbs(selection, body, cells) if dim == 2 else (body, cells, None)
    search, rows, solved = selection.nodes.search, selection.rows(), cells
    backend = search.backend
    volume = backend.summarize(cells.masses).total
    if dim == 1:
        count = max(_STRETCHES, _STRETCHES_PER_VALUE * k) * (_COARSE_SHARE if is_coarse else 1)
        solved, rows = merge_into_stretches(backend, cells, rows, int(count))
    else:
        # A speck of a cell would raise the matrix's norm until the lowest eigenvalues passed for zeros.
        degrees = csr.row_sums(backend, cells.weights.indptr, cells.weights.data)
        solved = cells = cells._replace(masses=backend.xp.maximum(cells.masses, _LIGHTEST * volume * degrees))
    if rows.n_nodes <= k:
        raise _no_cells(dim)

    # In units of a mean cell, since the solver works in float32.
    length = (volume / rows.n_nodes) ** (1 / dim)
    weights = solved.weights._replace(data=solved.weights.data * length ** (2 - dim))
    level = Level(CsrLaplacian(backend, weights), solved.masses / length**dim)
    # A few pairs of very close points set the largest eigenvalue. Products take differences, so those do no
    # harm, and must not send the whole solve to float64.
    level.norm = min(level.norm, _TYPICAL_NORM * level.own_quotients.total / level.n)
    tol = _tolerance(dim, k, level.n, is_coarse)
    found = solve(level, rows, k, search.points.dtype.type, seed, reporter, tol)
    values = found.values / length**2
    # A wave's energy over an edge d goes as 2 - 2 cos(κ d), which falls short of (κ d)² by a known share.
    values *= 1 + values * solved.squared_edge / (4 * (dim + 2))
    return _Fit(selection, found, Resolution(values, cells, tol), limbs)


def _tolerance(dim: int, k: int, n: int, is_coarse: bool) -> float:
    """Many pairs are dear, and the last of them is off by about k / 3n however well it is solved."""
    if dim == 1:
        return TOL
    loose = min(TOL * (k / _FEW_VALUES) ** 2, k / (5 * n), _LOOSEST_TOL)
    return max(loose, _COARSE_TOL if is_coarse else TOL)


def _cells_without_strays(selection: Selection, dim: int, k: int) -> tuple[Selection, Cells]:
    """Strays may support each other, so each round can uncover more."""
    count, rounds = NEIGHBOURS, 0
    while True:
        search, rounds = selection.nodes.search, rounds + 1
        if len(search.points) <= max(k, 2 * dim + 2):
            raise _no_cells(dim)
        backend, tessellation = search.backend, Tessellation(search, dim, count)
        dropped = strays.haze(tessellation) if rounds < _STRAY_ROUNDS else None
        if dropped is None:
            tessellation, cells = _closed_if_possible(tessellation)
            count, labels = tessellation.count, CsrLaplacian(backend, cells.weights).component_labels()
            dropped = strays.specks(backend, cells, labels, min(count, NEIGHBOURS))
            if dropped is None and dim == 2 and rounds < _STRAY_ROUNDS:
                dropped = strays.hovering(backend, cells)
            if dropped is None:
                return selection, cells
        share = backend.summarize(dropped).total / len(dropped)
        if selection.stray_share + share > MOST_STRAYS or rounds > 2 * _STRAY_ROUNDS:
            raise _no_cells(dim)
        selection = selection.without(dropped)


def _with_limbs(whole: Selection, body: Selection, cells: Cells) -> tuple[Selection, Cells, Limbs | None]:
    """Takes back the strays that form limbs, and adds their links to the body's cells."""
    if body.is_stray is None:
        return body, cells, None
    backend, rows = whole.nodes.search.backend, whole.row_of_each_node()
    is_stray, volume = backend.to_host(body.is_stray[rows]), backend.summarize(cells.masses).total
    if (limbs := sure_limbs(whole.nodes.search, is_stray, volume)) is None:
        return body, cells, None
    selection = whole.without(backend.to_device(is_stray & (limbs.masses == 0)))

    # Each selection numbers its nodes in its own way, and only the input's rows are common to all.
    rows = selection.row_of_each_node()
    in_whole, n = backend.to_host(whole.sources[rows]), len(rows)
    limbs = Limbs(limbs.masses[in_whole], limbs.weights[in_whole][:, in_whole])
    from_body = backend.to_host(selection.sources[body.row_of_each_node()])
    starts, columns, weights = map(backend.to_host, cells.weights[:3])
    entries = np.repeat(from_body, np.diff(starts)), from_body[columns]
    joined = coo_array(csr_array((weights, entries), (n, n)) + limbs.weights)
    joined.sum_duplicates()  # sorts the entries
    keys = joined.row.astype(np.int64) << 32 | joined.col
    matrix = csr.from_sorted_keys(backend, backend.to_device(keys), backend.to_device(joined.data), n, n)
    masses = limbs.masses + np.bincount(from_body, backend.to_host(cells.masses), n)
    return selection, cells._replace(weights=matrix, masses=backend.to_device(masses)), limbs


def _closed_if_possible(tessellation: Tessellation) -> tuple[Tessellation, Cells]:
    """Where most cells are open, as between pairs of scan lines, longer lists may close them.

    They do not close those on a true edge, and are then given up.
    """
    cells = tessellation.cells()
    if cells.open_share > _MOSTLY_OPEN and tessellation.dim == 2:
        for factor in (4, 16):
            longer = Tessellation(tessellation.search, 2, factor * NEIGHBOURS)
            if (closed := longer.cells()).open_share < cells.open_share / 3:
                return longer, closed
    return tessellation, cells


def _no_cells(dim: int) -> NoCellsError:
    shape = "curve" if dim == 1 else "surface"
    cause = f"Over {MOST_STRAYS:.0%} of the points of ", INPUT, f" lie on no {shape} that cells can follow. "
    return NoCellsError(
        Message(*cause, "Check ", Option("intrinsic_dim"), ", or use ", Option("method", "graph"), ".")
    )
