"""What a device provides to the shared algorithms."""

import copy
import math
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from ..distributed.group import ALONE, Group
from ..errors import GraphTooLargeError, IfOffered, Message, Option
from .records import (
    INDICATOR,
    TILE,
    Array,
    Constant,
    Csr,
    Subspace,
    Summary,
    TileGraph,
    TilePairs,
    Tiles,
    Weighting,
    blocks_of,
)
from .searching import Searching
from .workers import job_threads

_UNCHECKED_BYTES = 1 << 26  # asking for the free memory costs more than such an allocation risks
_CANCELLING_SPREAD = 1 << 16  # of a scale, past which one heavy point would round its neighbours away


def describe_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"


class Backend(Searching):
    """It holds nothing of any one job, so threads and stored searches may share it."""

    name: str
    group: Group = ALONE  # the ranks over which the rows of its arrays are spread
    xp: Any  # the array module
    sparse: Any  # its scipy.sparse
    compiles_slowly = False  # whether small jobs do better to avoid `with_tiles`
    vector_dtype: type  # the precision that vectors start in
    narrowest_panel: int
    long_row_split: int  # work items that share a long row of a CSR matrix
    longest_row: float = math.inf  # entries for one work item, past which it would hold up the launch
    rounds_directions = False  # whether `apply_tiles_to_direction` may
    weighs_by_edge = False  # whether visiting only the edges of a weighted tile beats taking it whole
    blas_entries: int  # of a block, that BLAS is given at once

    @property
    @abstractmethod
    def projection_slabs(self) -> int:
        """Work items of `project_subspace` that fill the device."""

    @property
    def hardware_id(self) -> str:
        """Tells the devices of one machine apart, even between processes that number them differently."""
        return self.name

    @abstractmethod
    def launch(self, name: str, count: int, *arguments: Any) -> None:
        """Run a kernel over `count` work items. The files in `kernels/` document each one."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def to_device(self, values: np.ndarray) -> Array:
        """A contiguous array, which on the CPU may be `values` itself."""

    @abstractmethod
    def summarize(self, values: Array) -> Summary:
        """Of a contiguous array with at least one number or boolean.

        Shared code uses this in place of `sum`, `max` and `any`, which CuPy takes seconds to compile.
        """

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def stable_argsort(self, keys: Array) -> Array: ...

    @abstractmethod
    def multiply_dense(self, products: list[tuple[Array, Array, Array]]) -> None:
        """out = left @ right for each (left, right, out), with all of the device's threads."""

    @abstractmethod
    def inverse_cholesky(self, matrix: Array) -> Array | None:
        """The lower triangular F with F matrix F' = I, or None if the matrix is not positive definite."""

    @abstractmethod
    def multiply_sparse(self, left: Csr, right: Csr) -> Csr:
        """In float64. `right` has ascending columns, or is a result of this."""

    def among(self, group: Group) -> Self:
        """The same device, as one of a group."""
        backend = copy.copy(self)
        backend.group = group
        return backend

    def summarize_all(self, values: Array) -> Summary:
        """Of the values of all the ranks, some of which may have none."""
        if self.group.is_alone:
            return self.summarize(values)
        own = self.summarize(values) if values.size else Summary(math.inf, -math.inf, 0.0)
        least, greatest, totals = np.transpose(self.group.share(tuple(own)))
        with np.errstate(invalid="ignore", over="ignore"):
            return Summary(float(least.min()), float(greatest.max()), float(totals.sum()))

    def host_buffer(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Host memory for a passing copy, of the kind that the device reaches fastest."""
        return np.empty(shape, dtype)

    def to_host_buffer(self, array: Array) -> np.ndarray:
        return self.to_host(array)

    def from_host_buffer(self, values: np.ndarray, out: Array) -> None:
        out[...] = values

    def for_products(self, matrix: Csr) -> Csr:
        """The form that `apply_csr` and `relax_rows` take."""
        return matrix

    def with_tiles(self) -> "Backend":
        """The backend on this device that has the tile kernels."""
        return self

    def activate(self) -> AbstractContextManager[None]:
        """Surrounds each job. Jobs may nest."""
        return job_threads(self.group.cores)

    def make_room(self, size: int) -> None:
        """Called between the stages of a job that needs about `size` bytes in all."""

    def current(self) -> AbstractContextManager[Any]:
        """Makes new arrays land on this device."""
        return nullcontext()

    def synchronize(self) -> None:
        """Wait for the work that was queued."""

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Aligned for vector loads."""
        return self.xp.empty(shape, dtype)

    def dot(self, left: Array, right: Array, out: Array) -> Array:
        """out = left @ right, in the full precision of the matrices."""
        return self.xp.dot(left, right, out=out)

    def has_room(self, size: int) -> bool:
        return size <= _UNCHECKED_BYTES or size <= self.free_bytes()

    def require(self, size: int, what: str) -> None:
        if not self.has_room(size):
            free = self.free_bytes()
            raise GraphTooLargeError(
                Message(
                    what,
                    f" would take {describe_bytes(size)}, but {self.name} has {describe_bytes(free)} free. "
                    "Use a smaller radius",
                    IfOffered(" or ", Option("max_neighbors")),
                    ", fewer components or fewer points.",
                )
            )

    def advance_panel(self, subspace: Subspace, coefficients: np.ndarray) -> None:
        """The kernel `advance_subspace`, with its coefficients on the host."""
        _, n, width = subspace.x.shape
        self.launch("advance_subspace", 2 * n, subspace, coefficients, Constant(width))

    def apply_tiles(self, graph: TileGraph, x: Array, y: Array) -> Array:
        """See `Laplacian.apply`. x has a row for each column of the graph, and y for each of its rows."""
        tiles, pairs, weighting, scale, scaled_sums = graph[:5]
        columns = tiles._replace(n=len(x))
        return self.multiply_tiles(tiles, columns, pairs, weighting, scale, x, y, scaled_sums, by_edge=True)

    def apply_tiles_to_direction(self, graph: TileGraph, w: Array, y: Array) -> Array:
        """See `Laplacian.apply_to_direction`."""
        tiles, pairs, weighting, scale, scaled_sums = graph[:5]
        by_edge = graph.scale_spread > _CANCELLING_SPREAD or (
            self.weighs_by_edge and weighting.kind != INDICATOR
        )
        columns = tiles._replace(n=len(w))
        return self.multiply_tiles(tiles, columns, pairs, weighting, scale, w, y, scaled_sums, by_edge)

    def multiply_tiles(
        self,
        rows: Tiles,
        columns: Tiles,
        pairs: TilePairs,
        weighting: Weighting,
        scale: Array | None,
        x: Array,
        y: Array,
        scaled_sums: Array | None = None,
        by_edge: bool = False,
    ) -> Array:
        """The kernel `apply_tiles`, after the sums that it needs."""
        n, width = len(x), Constant(x.shape[1])
        sums = self.xp.empty((blocks_of(n, TILE), width + 1))
        if len(pairs.full):
            self.launch("sum_tiles", len(sums), x, scale, n, width, sums)
        operator = rows, columns, pairs, weighting, scale, scaled_sums, int(by_edge)
        self.launch("apply_tiles", blocks_of(len(y), TILE), *operator, sums, x, width, y)
        return y
