"""From points to their graph: index, radius, local radii, weights."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.records import Array
from ..eigen.eigenpairs import vector_bytes
from ..errors import INPUT, Message, Option
from ..inputs import working_unit
from ..laplacian.operator import Affinity
from ..neighbors.choosing import Index, build_index, choose_index
from ..neighbors.duplicates import find_locations
from ..options import Options
from ..progress import Reporter
from ..radius.automatic import NeighborDistances, choose_radius
from ..radius.local import RadiusRule, local_radii
from .building import build_affinity
from .weight_function import WeightFunction

_UNEVEN_VOLUME = 0.01  # that points with a radius of their own may hold before the scaling fails


class Geometry(NamedTuple):
    """Arrays are in the index's order, and lengths in `unit`, but for `radius`."""

    indexed: Index
    distinct: Array | None  # the distinct points, where some coincide
    unit: float
    radius: float
    dim: int
    rule: RadiusRule
    radii: Array
    affinity: Affinity

    def count_moved_radii(self) -> tuple[int, int, bool]:
        """Points widened, points narrowed, and whether one radius describes the graph."""
        if self.rule.is_uniform:
            return 0, 0, True
        volumes = 1 / self.affinity.plain_degrees
        uneven = float((volumes * (self.radii != self.rule.radius)).sum() / volumes.sum())
        widened, narrowed = (
            int((self.radii > self.rule.radius).sum()),
            int((self.radii < self.rule.radius).sum()),
        )
        return widened, narrowed, self.radius > 0 and uneven <= _UNEVEN_VOLUME


def _squared(radius: float, points: Array) -> float:
    """Rounded to the points' precision, as every edge test sees it."""
    return float(points.dtype.type(min(radius, 1e18) ** 2))


def inverse_of(backend: Backend, order: Array) -> Array:
    inverse = backend.xp.empty_like(order)
    inverse[order] = backend.xp.arange(len(order), dtype=order.dtype)
    return inverse


def build_geometry(
    backend: Backend,
    points: Array,
    magnitude: float,
    options: Options,
    weight_function: WeightFunction,
    seed: int,
    reporter: Reporter,
) -> Geometry:
    n, unit = len(points), working_unit(magnitude)
    if options.intrinsic_dim != "auto" and int(options.intrinsic_dim) > points.shape[1]:
        raise ValueError(
            Message(
                Option("intrinsic_dim", options.intrinsic_dim),
                f" exceeds the {points.shape[1]} columns of ",
                INPUT,
                ".",
            )
        )
    with reporter.stage("order"):
        points = points if unit == 1 else points / unit
        given = 0.0 if isinstance(options.radius, str) else _squared(options.radius / unit, points)
        has_floor = not given or options.min_neighbors not in ("auto", 0)
        index = distinct = choose_index(backend, points, options.search, given, has_floor)
        search, backend = index.search, index.search.backend
        locations = find_locations(backend, search.points)
        if len(locations.rows) == 1:
            raise ValueError(f"All {n:,} points are identical, so there is no shape to embed.")
        canonical = locations.rows
        if locations.of_row is not None:
            distinct = build_index(backend, search.points[locations.rows], search.name)
            canonical = inverse_of(backend, distinct.order)

    with reporter.stage("radius"):
        growth = NeighborDistances(distinct.search, canonical, seed)
        dim = growth.intrinsic_dim() if options.intrinsic_dim == "auto" else int(options.intrinsic_dim)
        radius, floor, ceiling = choose_radius(options, growth, n, dim, unit)
        rule = RadiusRule(_squared(radius / unit, points), floor, ceiling)
        if not (rule.radius or floor):
            raise _joins_nothing(radius, growth, unit)
        radii, found = local_radii(distinct.search, distinct.search.points, rule)
        if locations.of_row is not None:
            radii, found = radii[canonical[locations.of_row]], None

    with reporter.stage("graph"):
        reserved = vector_bytes(n, options.n_components, np.dtype(backend.block_dtype).itemsize)
        affinity = build_affinity(search, radii, found, weight_function, options.alpha, reserved, unit)
        if affinity.n_edges == n:
            raise _joins_nothing(radius, growth, unit)
    distinct_points = None if distinct is index or rule.is_uniform else distinct.search.points
    return Geometry(index, distinct_points, unit, radius, dim, rule, radii, affinity)


def _joins_nothing(radius: float, growth: NeighborDistances, unit: float) -> ValueError:
    return ValueError(
        Message(
            Option("radius", radius, ".4g"),
            " joins no two points: the nearest neighbour is typically "
            f"{growth.median_distance(1) * unit:.4g} away. Use a larger radius, or ",
            Option("radius", "auto"),
            ".",
        )
    )
