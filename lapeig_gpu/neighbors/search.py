"""What every neighbour search offers. Distances and radii are squared, and every result is exact."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Self, TypeVar

from ..backends import Backend, csr
from ..backends.records import Array, Csr, Weighting
from .rule import THINNING, RadiusRule

_Result = TypeVar("_Result")


def shared_property(make: Callable[[Any], _Result]) -> cached_property[_Result]:
    """A search's cached property that is complete before a thread on another stream can see it."""

    @wraps(make)
    def finished(search: Any) -> _Result:
        result = make(search)
        search.backend.synchronize()
        return result

    return cached_property(finished)


class Search(ABC):
    """Over points in k-d order. Queries are fastest in such an order too.

    It holds nothing of any one job, so threads may share it. Given the points' own radii, it prepares them
    once for all the calls that pass that same array.
    """

    name: str
    leaf: int  # the run length to which the order must be refined

    def __init__(self, backend: Backend, points: Array, point_squared_radii: Array | None = None) -> None:
        self.backend, self.points, self.point_squared_radii = backend, points, point_squared_radii

    @shared_property
    def thinned(self) -> Self:
        return type(self)(self.backend, self.backend.xp.ascontiguousarray(self.points[::THINNING]))

    @abstractmethod
    def within(self, queries: Array, squared_radii: Array) -> Csr:
        """The points within each query's radius, and their distances."""

    @abstractmethod
    def counts(self, queries: Array, squared_radii: Array) -> Array:
        """The lengths of the rows of `within`, which need not fit in memory."""

    @abstractmethod
    def joined(
        self, queries: Array, squared_radii: Array, point_squared_radii: Array, found: Csr | None = None
    ) -> Csr:
        """The pairs within the greater of their two radii. `found` is what `within` gives, if known."""

    def can_cover(self, n_queries: int) -> bool:
        """Whether `cover` is the fastest way to the radii of so many queries."""
        return False

    def cover(self, queries: Array, rule: RadiusRule, rows: Array | None = None) -> Csr:
        """Like `within`, for radii that surely reach the rule's. It may list some points beyond them.

        Where the queries are some of the points, `rows` may say which.
        """
        raise NotImplementedError

    def nearest_outright(self, queries: Array, rank: int) -> Array | None:
        """[query][rank]: the least positive distances in no order, where those come faster than lists."""
        return None


def with_reversed(backend: Backend, found: Csr, squared_radii: Array, reverse: Csr, query_of: Array) -> Csr:
    """What the queries found within their radii, and the pairs that only the points found within theirs.

    `query_of` has the query of each entry of `reverse`.
    """
    xp = backend.xp
    missing = xp.flatnonzero(reverse.data > squared_radii[query_of])
    rows = xp.concatenate([csr.rows_of(backend, found), query_of[missing]])
    columns = xp.concatenate([found.indices, csr.rows_of(backend, reverse)[missing]])
    distances = xp.concatenate([found.data, reverse.data[missing]])
    return csr.from_entries(backend, rows, columns, distances, (found.n_rows, found.n_columns))


def weigh(
    backend: Backend, edges: Csr, squared_radii: Array, point_squared_radii: Array, weighting: Weighting
) -> Csr:
    backend.require(8 * len(edges.data), f"The weights of {len(edges.data):,} edges")
    weights = backend.xp.empty(len(edges.data))
    backend.launch("weigh_edges", edges.n_rows, edges, squared_radii, point_squared_radii, weighting, weights)
    return edges._replace(data=weights)
