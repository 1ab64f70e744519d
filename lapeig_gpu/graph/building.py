"""Builds the graph in the form that suits its degree, or refuses one that cannot fit."""

import math
from typing import NoReturn

from ..backends import Backend, csr
from ..backends.base import describe_bytes
from ..backends.records import TABLE, Array, Csr
from ..distributed.edges import joined_edges
from ..distributed.halo import NO_HALO, Halo
from ..errors import GraphTooLargeError, Message, Option
from ..laplacian.operator import Affinity, csr_affinity
from ..laplacian.tiles import TileLaplacian
from ..neighbors.kd_order import spaced_rows
from ..neighbors.search import Search, weigh
from ..neighbors.tiles import TileSearch
from ..radius.local import PROBES
from .attachment import least_weights
from .nodes import Nodes
from .soft import Scales, SoftWeights, raised
from .weight_function import WeightFunction

_TILE_DEGREE = 32  # below it, tiles fall apart into pieces and CSR is faster
_CSR_BYTES = 40  # an edge, at the peak of assembly and coarsening
_MASK_SHARE = 0.85  # of the memory that is left; the coarse levels need the rest
_LEAST_ADVISED_FLOOR = 10  # the automatic one, which a lower one may not replace
_TILE_POINT_BYTES = 64
_TILE_BYTES = 6.5 / 1024  # an edge: four bytes for each pair of tiles, and some pairs are nearly empty


def weighted_edges(
    backend: Backend, edges: Csr, squared_radii: Array, weight_function: WeightFunction, halo: Halo = NO_HALO
) -> Csr:
    """K / η(0), from the squared lengths of its edges."""
    weights = weigh(backend, edges, squared_radii, halo.extend(squared_radii), weight_function.on(backend))
    return csr.select(backend, weights, weights.data > 0) if weight_function.kind == TABLE else weights


def build_affinity(
    nodes: Nodes,
    squared_radii: Array,
    found: Csr | None,
    weighting: WeightFunction | SoftWeights,
    alpha: float,
    reserved: int,
) -> tuple[Affinity, Scales | None]:
    """Like `affinity_of_edges`, for those of the exact search. `reserved` bytes stay free for the solver."""
    search, multiplicities = nodes.search, nodes.multiplicities
    backend, n = search.backend, len(squared_radii)
    surely_fits = found is not None or (
        backend.group.is_alone and backend.has_room(reserved + n * n * _CSR_BYTES)
    )
    # Soft weights are always stored as CSR.
    if isinstance(search, TileSearch) and isinstance(weighting, WeightFunction):
        degree, left = _check_room(nodes, squared_radii, reserved, may_tile=True)
        if backend.group.sum(degree) >= backend.group.size * _TILE_DEGREE:  # all ranks must choose alike
            mask_bytes = int(_MASK_SHARE * left)
            laplacian = TileLaplacian(search, squared_radii, weighting, alpha, mask_bytes, multiplicities)
            return laplacian.affinity(), None
    elif not surely_fits:
        _check_room(nodes, squared_radii, reserved, may_tile=False)
    edges, halo = joined_edges(search, squared_radii, found)
    return affinity_of_edges(nodes, edges, squared_radii, weighting, alpha, halo)


def affinity_of_edges(
    nodes: Nodes,
    edges: Csr,
    squared_radii: Array,
    weighting: WeightFunction | SoftWeights,
    alpha: float,
    halo: Halo = NO_HALO,
) -> tuple[Affinity, Scales | None]:
    """From all the edges. With soft weights, the nodes' scales come too."""
    backend = nodes.search.backend
    if isinstance(weighting, WeightFunction):
        weights = weighted_edges(backend, edges, squared_radii, weighting, halo)
        return csr_affinity(backend, weights, alpha, nodes.multiplicities, halo), None
    scales = weighting.scales(backend, edges, squared_radii)
    weights = weighting.weigh(backend, edges, scales, Scales(*map(halo.extend, scales)))
    least = least_weights(backend, weights, scales, nodes.multiplicities, halo)
    weights = raised(backend, weights, least, halo.extend(least))
    return csr_affinity(backend, weights, 0, nodes.multiplicities, halo), scales._replace(least_weights=least)


def check_floor(search: Search, floor: int, is_soft: bool, reserved: int) -> None:
    """Refuses a floor whose edges alone cannot fit, before any search has begun to list them."""
    backend, size = search.backend, _graph_bytes(search, floor, may_tile=not is_soft)
    if backend.group.is_alone and backend.has_room(reserved + int(size)):
        return
    if size > (spare := _spare_bytes(backend, reserved)) and floor:
        problem = _describe_shortage(search, floor, size, spare)
        # The edges that only the other end chose about double the degree.
        while floor and _graph_bytes(search, 2 * floor, may_tile=not is_soft) > spare / 2:
            floor //= 2
        if floor < _LEAST_ADVISED_FLOOR:
            raise GraphTooLargeError(f"{problem} Use fewer points or components.")
        raise GraphTooLargeError(Message(f"{problem} ", Option("min_neighbors", floor), " would fit."))


def _check_room(nodes: Nodes, squared_radii: Array, reserved: int, may_tile: bool) -> tuple[float, float]:
    """The mean degree, and the bytes that the graph leaves free."""
    search, backend = nodes.search, nodes.search.backend
    degree, spare = _mean_degree(search, squared_radii), _spare_bytes(backend, reserved)
    if (size := _graph_bytes(search, degree, may_tile)) > spare:
        _refuse(search, squared_radii, degree, size, spare, nodes.unit)
    return degree, spare - size


def _spare_bytes(backend: Backend, reserved: int) -> int:
    sharing = backend.group.count_sharing(backend)
    return backend.free_bytes() // sharing - reserved


def _mean_degree(search: Search, squared_radii: Array) -> float:
    probes = spaced_rows(search.backend, len(squared_radii), PROBES)
    return search.backend.summarize(search.counts(search.points[probes], squared_radii[probes])).total / len(
        probes
    )


def _graph_bytes(search: Search, degree: float, may_tile: bool = True) -> float:
    if may_tile and isinstance(search, TileSearch) and degree >= _TILE_DEGREE:
        return len(search.points) * (_TILE_POINT_BYTES + degree * _TILE_BYTES)
    return len(search.points) * degree * _CSR_BYTES


def _describe_shortage(search: Search, degree: float, size: float, spare: int) -> str:
    needed, free = describe_bytes(size), describe_bytes(max(spare, 0))
    return (
        f"The graph would have about {degree * len(search.points):.2g} edges and take {needed}, "
        f"but {search.backend.name} has {free} free beside the vectors."
    )


def _refuse(
    search: Search, squared_radii: Array, degree: float, size: float, spare: int, unit: float
) -> NoReturn:
    backend, problem = search.backend, _describe_shortage(search, degree, size, spare)
    if _graph_bytes(search, 2) > spare / 2:
        raise GraphTooLargeError(f"{problem} Use fewer points or components.")
    radius = math.sqrt(backend.summarize(squared_radii).greatest) * unit
    while _graph_bytes(search, degree) > spare / 2:
        radius = float(f"{0.7 * radius:.2g}")
        degree = _mean_degree(search, backend.xp.full_like(squared_radii, (radius / unit) ** 2))
    raise GraphTooLargeError(
        Message(
            f"{problem} ",
            Option("radius", radius, "g"),
            f" would fit, with about {degree:,.0f} neighbours a point.",
        )
    )
