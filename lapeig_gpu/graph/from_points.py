"""From nodes to their graph: the radius, each node's own radius, and the weights."""

from dataclasses import replace

from ..approximate.search import approximate_graph
from ..backends import Backend
from ..backends.records import Array
from ..distributed.radii import node_radii
from ..errors import Message, Option
from ..laplacian.operator import Affinity, product_of
from ..neighbors.choosing import search_for_samples
from ..neighbors.rule import RadiusRule
from ..options import GraphOptions
from ..progress import Reporter
from ..radius.automatic import OFF_TIES, NeighborDistances, choose_radius
from .attachment import has_loose_handful
from .building import affinity_of_edges, build_affinity, check_floor
from .built import BuiltGraph, Geometry
from .definition import PointsDefinition
from .forecast import forecast_search
from .nodes import Nodes, squared
from .soft import SoftWeights
from .weight_function import WeightFunction

_UNEVEN_VOLUME = 0.01  # that points with a radius of their own may hold before the scaling fails


def graph_of_points(
    nodes: Nodes, options: GraphOptions, reserved: int, seed: int, reporter: Reporter
) -> BuiltGraph:
    """`reserved` bytes stay free for the solver."""
    search, unit, n_rows = nodes.search, nodes.unit, nodes.rows.total
    if nodes.rows.total_nodes == 1:
        raise ValueError(f"All {n_rows:,} points are identical, so there is no shape to embed.")
    weight_function = WeightFunction.of(options.kernel)

    with reporter.stage("radius"):
        # Beside an approximate search, even a sample's exact queries take a good part of the time.
        sampler = search if options.recall == 1 else search_for_samples(search)
        distances = NeighborDistances(sampler, nodes.by_rank, seed, nodes.rows.ranks)
        dim = distances.intrinsic_dim() if options.intrinsic_dim == "auto" else int(options.intrinsic_dim)
        radius, floor, ceiling, is_soft = choose_radius(options, distances, n_rows, dim, unit)
        rule = RadiusRule(squared(radius / unit, search.points), floor, ceiling)
        if not (rule.squared_radius or floor):
            raise _joins_nothing(radius, distances, unit)
        check_floor(search, floor, is_soft, reserved)
        if approximate := approximate_graph(search, rule, float(options.recall), seed):
            squared_radii, found = approximate.squared_radii, None
        else:
            forecast_search(search, rule, reporter, offers_recall=options.recall == 1)
            squared_radii, found = node_radii(search, rule)
            if options.radius == "auto" and not rule.is_uniform and distances.has_blurred_ties():
                squared_radii, found = _off_ties(search.backend, squared_radii, rule), None

    with reporter.stage("graph"):
        search.backend.make_room(reserved)
        weighting = SoftWeights(dim) if is_soft else weight_function, options.alpha
        if approximate:
            affinity, scales = affinity_of_edges(nodes, approximate.edges, squared_radii, *weighting)
        else:
            affinity, scales = build_affinity(nodes, squared_radii, found, *weighting, reserved)
        if not floor and affinity.n_edges == n_rows:
            raise _joins_nothing(radius, distances, unit)
        widened, narrowed, is_even = _count_own_radii(search.backend, affinity, squared_radii, rule)

    # Soft weights start from a lower floor, but must not lose what the indicator's would keep attached.
    usual = distances.base_rank
    may_raise = is_soft and options.min_neighbors == "auto" and floor < usual <= (ceiling or usual)
    if may_raise and has_loose_handful(affinity):
        del affinity
        return graph_of_points(nodes, replace(options, min_neighbors=usual), reserved, seed, reporter)

    definition = PointsDefinition(
        density_scale=affinity.density_scale,
        weight_unit=weight_function.peak ** (1 - 2 * options.alpha),
        points=search.points,
        nodes=nodes.rows.nodes,
        squared_radii=squared_radii,
        squared_nearest=scales.nearest if scales else None,
        least_weights=scales.least_weights if scales else None,
        soft_dim=dim if is_soft else 0,
        squared_radius=rule.squared_radius,
        floor=floor,
        ceiling=ceiling,
        length_unit=unit,
        metric=options.metric,
        search=search.name,
        kernel_kind=weight_function.kind,
        kernel_table=weight_function.table,
        kernel_support=weight_function.support,
    )
    if approximate:
        indptr, indices = approximate.edges[:2]
        definition = replace(definition, edge_indptr=indptr, edge_indices=indices, recall=approximate.recall)
    # Missing edges would bias the manifold's eigenvalues.
    has_one_radius = radius > 0 and is_even and not is_soft and not approximate
    geometry = Geometry(radius, dim, weight_function, widened, narrowed, has_one_radius)
    dtype = search.points.dtype.type
    return BuiltGraph(affinity, nodes.rows, definition, weight_function.peak, options.alpha, dtype, geometry)


def _off_ties(backend: Backend, squared_radii: Array, rule: RadiusRule) -> Array:
    """Widens the radii that a neighbour set, as ε is widened, so that jitter does not pick among ties."""
    is_own = squared_radii != rule.squared_radius
    return backend.xp.where(is_own, OFF_TIES**2 * squared_radii, squared_radii)


def _count_own_radii(
    backend: Backend, affinity: Affinity, squared_radii: Array, rule: RadiusRule
) -> tuple[int, int, bool]:
    """The rows that were widened, those narrowed, and whether they hold next to none of the volume."""
    if rule.is_uniform:
        return 0, 0, True

    def total(values: Array) -> float:
        return backend.summarize_all(product_of(values, affinity.multiplicities)).total

    is_wider, is_narrower = squared_radii > rule.squared_radius, squared_radii < rule.squared_radius
    volumes = 1 / affinity.plain_degrees
    is_even = total(volumes * (is_wider | is_narrower)) <= _UNEVEN_VOLUME * total(volumes)
    return round(total(is_wider)), round(total(is_narrower)), is_even


def _joins_nothing(radius: float, distances: NeighborDistances, unit: float) -> ValueError:
    return ValueError(
        Message(
            Option("radius", radius, ".4g"),
            " joins no two points: the nearest neighbour is typically "
            f"{distances.median_distance(1) * unit:.4g} away. Use a larger radius, or ",
            Option("radius", "auto"),
            ".",
        )
    )
