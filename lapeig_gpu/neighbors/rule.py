"""How a point's radius follows from its neighbours."""

import math
from typing import Any, NamedTuple

import numpy as np

THINNING = 16  # a power of two, so that a thinned k-d order is one too


def least_squared_radius(dtype: Any) -> float:
    """The least normal number. A card flushes smaller ones to zero, and weights divide by the radius."""
    return float(np.finfo(dtype).smallest_normal)


class RadiusRule(NamedTuple):
    """`squared_radius`, raised to the distance of the `floor`-th neighbour and lowered to the `ceiling`-th's.

    A point at distance zero is no neighbour here. A ceiling is never under the floor.
    """

    squared_radius: float
    floor: int = 0
    ceiling: int = 0  # 0 for none

    @property
    def is_uniform(self) -> bool:
        return not (self.floor or self.ceiling)

    def thinned(self, margin: float) -> "RadiusRule":
        """A rule whose radii among one point in 16 very probably exceed this rule's among all."""

        def rank(full_rank: int) -> int:
            expected = full_rank / THINNING
            return math.ceil(margin * (expected + 3 * math.sqrt(expected) + 0.5)) if full_rank else 0

        return RadiusRule(self.squared_radius, rank(self.floor), rank(self.ceiling))
