"""The graph of an affinity matrix that the caller supplies."""

import math
import warnings
from typing import Any

from ..backends import Backend
from ..inputs import precision_of
from ..laplacian.operator import csr_affinity
from ..neighbors.choosing import is_small
from ..progress import Reporter
from .built import BuiltGraph
from .definition import MatrixDefinition
from .distances import looks_like_distances
from .precomputed import symmetric_affinities
from .rows import Rows


def graph_of_matrix(backend: Backend, matrix: Any, alpha: float, reporter: Reporter) -> BuiltGraph:
    with reporter.stage("graph"):
        weights = symmetric_affinities(backend, matrix)
        if not is_small(weights.n_rows, len(weights.data)):
            backend = backend.with_tiles()
        # Dividing by a power of two is exact, and keeps any units within float32.
        heaviest = backend.summarize(weights.data).greatest if len(weights.data) else 1.0
        peak = 2.0 ** (math.frexp(heaviest)[1] - 1)
        affinity = csr_affinity(backend, weights._replace(data=weights.data / peak), alpha)
        if not backend.summarize(affinity.laplacian.diagonal).greatest:
            raise ValueError("The affinity matrix joins no two points: all is zero off its diagonal.")
        if looks_like_distances(backend, weights):
            warnings.warn(
                "The affinity matrix looks like distances: its diagonal is zero, and close nodes have its "
                "smallest entries. Affinities are largest between close nodes, as in exp(-(D / width) ** 2).",
                stacklevel=4,
            )
    definition = MatrixDefinition(
        density_scale=None if affinity.density_scale is None else affinity.density_scale * peak**-alpha,
        weight_unit=1.0,
        indptr=weights.indptr,
        indices=weights.indices,
        data=weights.data,
    )
    return BuiltGraph(
        affinity, Rows(backend, weights.n_rows), definition, peak, alpha, precision_of(matrix), None
    )
