"""What a device provides to the shared algorithms."""

from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..errors import GraphTooLargeError, IfOffered, Message, Option
from .records import TILE, Array, Csr, Summary, TileOperator, blocks_of, panel_of
from .searching import Searching
from .workers import job_threads

_UNCHECKED_BYTES = 1 << 26  # asking for the free memory costs more than such an allocation risks


def describe_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"


class Backend(Searching):
    """It holds nothing of any one job, so threads and stored searches may share it."""

    name: str
    xp: Any  # the array module
    sparse: Any  # its scipy.sparse
    compiles_slowly = False  # whether small jobs do better to avoid `with_tiles`
    block_dtype: type  # the precision that vectors start in
    gram_slab: int  # rows that one work item of `gram` sums, at least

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
    def component_roots(self, graph: Csr) -> Array:
        """For each node, the smallest node of its component."""

    def with_tiles(self) -> "Backend":
        """The backend on this device that has the tile kernels."""
        return self

    def activate(self) -> AbstractContextManager[None]:
        """Surrounds each job. Jobs may nest."""
        return job_threads()

    def make_room(self, size: int) -> None:
        """Called between the stages of a job that needs about `size` bytes in all."""

    def current(self) -> AbstractContextManager[Any]:
        """Makes new arrays land on this device."""
        return nullcontext()

    def synchronize(self) -> None:
        """Wait for the work that was queued."""

    def empty_block(self, n: int, width: int, dtype: Any) -> Array:
        return self.xp.empty((n, width), dtype)

    def require(self, size: int, what: str) -> None:
        if size > _UNCHECKED_BYTES and size > (free := self.free_bytes()):
            raise GraphTooLargeError(
                Message(
                    what,
                    f" would take {describe_bytes(size)}, but {self.name} has {describe_bytes(free)} free. "
                    "Use a smaller radius",
                    IfOffered(" or ", Option("max_neighbors")),
                    ", fewer components or fewer points.",
                )
            )

    def apply_tiles(self, operator: TileOperator, x: Array, y: Array) -> Array:
        """The kernel of the same name, after the sums that it needs."""
        n, width = x.shape
        panel, sums = panel_of(width), self.xp.empty((blocks_of(n, TILE), width + 1))
        if len(operator.pairs.full):
            self.launch("sum_tiles", len(sums), x, operator.scale, n, width, panel, sums)
        count = blocks_of(len(y), TILE) * (width // panel)
        self.launch("apply_tiles", count, *operator, sums, x, width, panel, y)
        return y
