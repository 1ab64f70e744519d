"""The graph whose weights are the cosines between all pairs of non-negative rows."""

from typing import Any

from ..backends import Backend
from ..backends.records import Array
from ..errors import INPUT, Message, Option
from ..inputs import precision_of
from ..inputs.sparse_points import read_directions
from ..laplacian.cosine import CosineLaplacian
from ..laplacian.operator import Affinity, density_scale, product_of
from ..neighbors.choosing import is_small
from ..progress import Reporter
from .built import BuiltGraph
from .definition import CosineDefinition
from .nodes import Nodes, nodes_of_sparse_rows


def graph_of_cosines(backend: Backend, data: Any, alpha: float, reporter: Reporter) -> BuiltGraph:
    with reporter.stage("graph"):
        points, n = read_directions(backend, data), data.shape[0]
        backend = backend if is_small(n, 0, len(points.matrix.data) // n) else backend.with_tiles()
        nodes = nodes_of_sparse_rows(backend, points, 1.0)
        if nodes.rows.n_nodes == 1:
            raise ValueError(f"All {n:,} rows have the same direction, so there is no shape to embed.")
        laplacian, plain_degrees = _operator(nodes, None)
        if not backend.summarize(laplacian.diagonal).greatest:
            cause = "No two different rows of ", INPUT, " share a column, so ", Option("affinity", "cosine")
            raise ValueError(Message(*cause, " joins none. Use features that rows have in common."))
        degrees, scale = plain_degrees, density_scale(backend, plain_degrees, alpha)
        if scale is not None:
            laplacian, degrees = _operator(nodes, scale)
    row_scale = None if scale is None else nodes.rows.of_nodes(scale)
    definition = CosineDefinition(density_scale=row_scale, weight_unit=1.0, directions=points)
    affinity = Affinity(laplacian, degrees, plain_degrees, scale, nodes.multiplicities, n * (n - 1))
    return BuiltGraph(affinity, nodes.rows, definition, 1.0, alpha, precision_of(data), None)


def _operator(nodes: Nodes, scale: Array | None) -> tuple[CosineLaplacian, Array]:
    """And the degree of one of each node's rows, which is joined to its own copies too."""
    backend, counts = nodes.search.backend, nodes.multiplicities
    laplacian = CosineLaplacian(backend, nodes.search.points.scaled(product_of(counts, scale)))
    if counts is None:
        return laplacian, laplacian.diagonal
    return laplacian, laplacian.diagonal / counts + (counts - 1) * (1 if scale is None else scale**2)
