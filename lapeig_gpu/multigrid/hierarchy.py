"""The problem L u = λ B u on a graph, and on ever coarser ones."""

from functools import cached_property
from typing import Any

import numpy as np

from ..backends.records import Array, Summary
from ..laplacian.cosine import CosineLaplacian
from ..laplacian.null_space import NullSpace
from ..laplacian.operator import Laplacian
from ..laplacian.tiles import TileLaplacian
from .aggregation import SmoothedAggregation
from .coarsening import Coarsening
from .diagonal import DiagonalScaling
from .gathering import Gathering
from .tile_aggregation import TileAggregation

DENSE_NODES = 600  # of a coarse level that is inverted outright
_GATHERED_SHARE = 1 / 64  # of a rank's finest nodes; a smaller level is cheaper to repeat than to share
_FLOAT32_MASS = 1e-8  # of the greatest; float32 sums would lose a lighter node


class Level:
    """One problem, with a positive diagonal mass B. Coarser levels are built when first needed."""

    def __init__(self, laplacian: Laplacian, mass: Array, finer: "Level | None" = None) -> None:
        self.laplacian, self.mass, self.backend, self.n = laplacian, mass, laplacian.backend, laplacian.n
        group = self.backend.group
        self.size: int = group.sum(self.n)  # on all ranks
        self._finest_share: float = self.size / group.size if finer is None else finer._finest_share
        self._is_connected = finer is not None and finer.null_space.count == 1  # as far as is known
        self.is_dense = finer is not None and self.size <= DENSE_NODES
        # About the largest eigenvalue on the finest level.
        self.norm: float = self.own_quotients.greatest if finer is None else finer.norm

    def __repr__(self) -> str:
        sizes, level = [self.size], self
        while not level.is_dense:
            level = level.coarser
            sizes.append(level.size)
        return f"Level({' > '.join(f'{size:,}' for size in sizes)} nodes)"

    @cached_property
    def own_quotients(self) -> Summary:
        """Of L_ii / B_ii, the Rayleigh quotient of a vector that lives on one node."""
        return self.backend.summarize_all(self.laplacian.diagonal / self.mass)

    @cached_property
    def masses(self) -> Summary:
        return self.backend.summarize_all(self.mass)

    @property
    def suits_float32(self) -> bool:
        least, greatest, _ = self.masses
        return least > _FLOAT32_MASS * greatest and not self.laplacian.needs_float64

    def make_room(self, size: int, what: str) -> None:
        """For `size` more bytes, at the expense of the graph's speed if need be."""
        self.backend.make_room(size)
        if not self.backend.has_room(size):
            self.laplacian.shrink()
            self.backend.make_room(size)
            self.backend.require(size, what)

    def mass_in(self, dtype: Any) -> Array:
        return self.mass if dtype == np.float64 else self._single_mass

    @cached_property
    def _single_mass(self) -> Array:
        return self.mass.astype(np.float32)

    @cached_property
    def null_space(self) -> NullSpace:
        if self._is_connected:
            labels = None
        elif isinstance(self.laplacian, TileLaplacian):  # its aggregates are connected, and far fewer
            coarsening = self.coarsening.spread if isinstance(self.coarsening, Gathering) else self.coarsening
            assert isinstance(coarsening, TileAggregation)
            labels = coarsening.coarse.component_labels()
            labels = labels if labels is None else labels[self.backend.to_host(coarsening.aggregates)]
        else:
            labels = self.laplacian.component_labels()
        return NullSpace(self.backend, labels, self.mass, self.masses.total)

    @cached_property
    def coarsening(self) -> Coarsening:
        laplacian, group = self.laplacian, self.backend.group
        if isinstance(laplacian, CosineLaplacian):
            return DiagonalScaling(self.backend)
        coarsening = (
            TileAggregation(laplacian)
            if isinstance(laplacian, TileLaplacian)
            else SmoothedAggregation(laplacian.as_csr())
        )
        counts = group.share(coarsening.coarse.n)
        is_small = sum(counts) <= max(DENSE_NODES, _GATHERED_SHARE * self._finest_share)
        # A level that stays spread has nodes on every rank.
        return Gathering(coarsening) if not group.is_alone and (is_small or not min(counts)) else coarsening

    @cached_property
    def coarser(self) -> "Level":
        # Summed over the aggregates rather than restricted, since smoothing could make a mass negative.
        return Level(self.coarsening.coarse, self.coarsening.sum_members(self.mass), finer=self)
