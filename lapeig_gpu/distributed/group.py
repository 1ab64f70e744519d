"""The ranks that share a job. This is the group of one, in which there is nothing to do."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from ..backends import Backend

_Value = TypeVar("_Value")


class Group:
    """Every rank must call the same methods in the same order. Values are on the host, unless stated."""

    rank, size = 0, 1
    place_on_node = 0
    cores: int | None = None  # its share of those that it may run on

    @property
    def is_alone(self) -> bool:
        return self.size == 1

    def job(self) -> AbstractContextManager[None]:
        """An error inside is raised on every rank. Jobs may nest."""
        return nullcontext()

    def share(self, value: _Value) -> list[_Value]:
        """Each rank's value."""
        return [value]

    def sum(self, values: _Value) -> _Value:
        """Of a number, or of an array entry by entry."""
        return values

    def max(self, values: _Value) -> _Value:
        return values

    def min(self, values: _Value) -> _Value:
        return values

    def exchange(
        self, backend: "Backend", sent: Any, send_counts: np.ndarray, out: Any, receive_counts: np.ndarray
    ) -> None:
        """Consecutive runs of the rows of `sent` go to each rank, and `out` gets a run from each.

        Both arrays are contiguous and on the device.
        """
        out[:] = sent

    def agree(self, value: _Value) -> _Value:
        """The first rank's value. It is for what each could compute, but perhaps not to the last bit."""
        shared: list[Any] = self.share(None if self.rank else value)
        return shared[0]

    def wait(self) -> None:
        """Until every rank has come this far without an error."""
        self.share(None)

    def starts(self, count: int) -> np.ndarray:
        """Where each rank's `count` items start when all are numbered rank by rank, and then their total."""
        return np.cumsum([0, *self.share(count)])

    def count_sharing(self, backend: "Backend") -> int:
        """The ranks, with this one, that take their memory from its device."""
        return 1

    def on_device(self, backend: "Backend", operation: Callable[[np.ndarray], np.ndarray], array: Any) -> Any:
        """One of the operations above, for an array on the device."""
        return array if self.is_alone else backend.to_device(operation(backend.to_host(array)))


ALONE = Group()
