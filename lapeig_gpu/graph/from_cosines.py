"""The graph whose weights are the cosines between all pairs of non-negative rows."""

from typing import Any

from ..backends import Backend
from ..errors import INPUT, Message, Option
from ..inputs import precision_of
from ..inputs.sparse_points import read_directions
from ..laplacian.cosine import CosineLaplacian
from ..laplacian.operator import Affinity, density_scale
from ..neighbors.choosing import is_small
from ..progress import Reporter
from .built import BuiltGraph
from .definition import CosineDefinition
from .rows import Rows


def graph_of_cosines(backend: Backend, data: Any, alpha: float, reporter: Reporter) -> BuiltGraph:
    with reporter.stage("graph"):
        points, n = read_directions(backend, data), data.shape[0]
        backend = backend if is_small(n, 0, len(points.matrix.data) // n) else backend.with_tiles()
        laplacian = CosineLaplacian(backend, points.matrix)
        if not backend.summarize(plain_degrees := laplacian.diagonal).greatest:
            cause = "No two rows of ", INPUT, " share a column, so ", Option("affinity", "cosine")
            raise ValueError(Message(*cause, " joins no two points. Use features that rows have in common."))
        scale = density_scale(backend, plain_degrees, alpha)
        definition = CosineDefinition(density_scale=scale, weight_unit=1.0, directions=points)
        if scale is not None:
            laplacian = CosineLaplacian(backend, definition.features(backend))
    affinity = Affinity(laplacian, laplacian.diagonal, plain_degrees, scale, None, n * (n - 1))
    return BuiltGraph(affinity, Rows(backend, n), definition, 1.0, alpha, precision_of(data), None)
