"""A graph that is ready for the solvers."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backends.records import Array
from ..laplacian.operator import Affinity, product_of
from ..multigrid.hierarchy import Level
from .definition import CosineDefinition, GraphDefinition, PointsDefinition
from .rows import Rows
from .weight_function import WeightFunction


class Geometry(NamedTuple):
    """What only a graph of points has."""

    radius: float
    dim: int
    weight_function: WeightFunction
    n_widened: int
    n_narrowed: int
    has_one_radius: bool  # or so nearly that the eigenvalues scale to a manifold's


class BuiltGraph:
    def __init__(
        self,
        affinity: Affinity,
        rows: Rows,
        definition: GraphDefinition | CosineDefinition,
        peak: float,
        alpha: float,
        dtype: type,
        geometry: Geometry | None,
    ) -> None:
        """The weights in `affinity` are in units of `peak` before the density correction `alpha`."""
        self.affinity, self.rows, self.definition, self.geometry = affinity, rows, definition, geometry
        self.backend, self.dtype = affinity.laplacian.backend, dtype
        is_approximate = isinstance(definition, PointsDefinition) and definition.edge_indices is not None
        self.search_name = "approximate" if is_approximate else definition.search
        self.weight_unit = peak ** (1 - 2 * alpha)

    def degrees(self) -> Array:
        """Of the input's rows."""
        degrees = self.rows.of_nodes(self.affinity.degrees)
        return degrees if self.weight_unit == 1 else degrees * self.weight_unit

    def missing_loops(self) -> Array | float:
        """A row's weight to a copy of it, less that to itself. They differ only among cosines."""
        if not isinstance(self.definition, CosineDefinition):
            return 0.0
        return 1.0 if self.definition.density_scale is None else self.definition.density_scale**2

    def manifold_eigenvalues(self, values: np.ndarray, normalized: bool) -> np.ndarray | None:
        """None where no one radius describes the graph, or the factor is beyond float64."""
        if not (self.geometry and self.geometry.has_one_radius):
            return None
        radius, dim, weight_function = self.geometry[:3]
        factor = weight_function.manifold_factor(normalized, self.rows.total, dim, radius)
        return values * factor if 0 < factor < math.inf else None

    @cached_property
    def normalized(self) -> Level:
        """L u = λ D u."""
        mass: Array = product_of(self.affinity.degrees, self.affinity.multiplicities)
        # Without a radius, a row may be empty. It is a component, whose mass only has to be positive.
        if self.geometry is None and not (summary := self.backend.summarize(mass)).least:
            mass = self.backend.xp.where(mass > 0, mass, summary.total / self.rows.n_nodes)
        return Level(self.affinity.laplacian, mass)

    @cached_property
    def unnormalized(self) -> Level:
        """L u = λ u."""
        counts = self.affinity.multiplicities
        return Level(
            self.affinity.laplacian, self.backend.xp.ones(self.rows.n_nodes) if counts is None else counts
        )
