"""Builds the graph in the form that suits its degree, or refuses one that cannot fit."""

import math
from typing import NoReturn

from ..backends import csr
from ..backends.base import describe_bytes
from ..backends.records import TABLE, Array, Csr
from ..errors import GraphTooLargeError, Message, Option, PythonOnly
from ..laplacian.operator import Affinity, csr_affinity
from ..laplacian.tiles import TileLaplacian
from ..neighbors.kd_order import spaced_rows
from ..neighbors.search import Search, weigh
from ..neighbors.tiles import TileSearch
from ..radius.local import PROBES
from .weight_function import WeightFunction

_TILE_DEGREE = 32  # below it, tiles fall apart into pieces and CSR is faster
_CSR_BYTES = 40  # an edge, at the peak of assembly and coarsening
_TILE_POINT_BYTES = 20
_TILE_BYTES = 6.5 / 1024  # an edge: four bytes for each pair of tiles, and some pairs are nearly empty


def weighted_edges(
    search: Search, radii: Array, weight_function: WeightFunction, found: Csr | None = None
) -> Csr:
    """K / η(0) in the search's order."""
    backend = search.backend
    weights = weigh(
        backend, search.joined(search.points, radii, radii, found), radii, radii, weight_function.on(backend)
    )
    return csr.select(backend, weights, weights.data > 0) if weight_function.kind == TABLE else weights


def build_affinity(
    search: Search,
    radii: Array,
    found: Csr | None,
    weight_function: WeightFunction,
    alpha: float,
    reserved: int,
    unit: float,
) -> Affinity:
    """`reserved` bytes stay free for the solver. `unit` is the input's length of 1 in the search's points."""
    if found is None:
        spare = search.backend.free_bytes() - reserved
        degree = _mean_degree(search, radii)
        if (size := _graph_bytes(search, degree)) > spare:
            _refuse(search, radii, degree, spare, unit)
        if isinstance(search, TileSearch) and degree >= _TILE_DEGREE:
            return TileLaplacian(
                search, radii, weight_function, alpha, mask_bytes=int(spare - size) // 2
            ).affinity
    return csr_affinity(search.backend, weighted_edges(search, radii, weight_function, found), alpha)


def _mean_degree(search: Search, radii: Array) -> float:
    probes = spaced_rows(search.backend, len(radii), PROBES)
    return float(search.counts(search.points[probes], radii[probes]).mean())


def _graph_bytes(search: Search, degree: float) -> float:
    if isinstance(search, TileSearch) and degree >= _TILE_DEGREE:
        return len(search.points) * (_TILE_POINT_BYTES + degree * _TILE_BYTES)
    return len(search.points) * degree * _CSR_BYTES


def _refuse(search: Search, radii: Array, degree: float, spare: int, unit: float) -> NoReturn:
    backend, n = search.backend, len(radii)
    needed, free = describe_bytes(_graph_bytes(search, degree)), describe_bytes(max(spare, 0))
    problem = (
        f"The graph would have about {degree * n:.2g} edges and take {needed}, "
        f"but {backend.name} has {free} free beside the vectors."
    )
    copies = _mean_degree(search, backend.xp.zeros_like(radii))
    if _graph_bytes(search, copies) > spare / 2:
        if copies < 2:
            raise GraphTooLargeError(f"{problem} Use fewer points or components.")
        raise GraphTooLargeError(
            Message(
                f"{problem} Duplicates are the cause: a point has about {copies:,.0f} copies, all joined. "
                "Embed the distinct rows",
                PythonOnly(", np.unique(X, axis=0), and place the rest with transform"),
                ".",
            )
        )
    radius = math.sqrt(float(radii.max())) * unit
    while _graph_bytes(search, degree) > spare / 2:
        radius = float(f"{0.7 * radius:.2g}")
        degree = _mean_degree(search, backend.xp.full_like(radii, (radius / unit) ** 2))
    raise GraphTooLargeError(
        Message(
            f"{problem} ",
            Option("radius", radius, "g"),
            f" would fit, with about {degree:,.0f} neighbours a point.",
        )
    )
