"""A group of MPI ranks: the only module that imports mpi4py.

Every operation starts with a roll call, in which each rank says whether it has failed. A rank that fails
answers the next roll call from its error handler, so the others learn of it whatever they were about to do.
Buffers are allocated before the roll call, so that nothing can fail between it and the transfer.
"""

import ctypes
import os
import pickle
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from mpi4py import MPI

from ..backends import Backend
from .group import Group

_FAILED = -1  # a rank's answer in a roll call
_LONGEST_MESSAGE = 1 << 30  # bytes; MPI before version 4 counts them in 32 bits
_EAGER_POLLS = 100  # after which a rank that waits lets others have its core


@cache
def is_cuda_aware() -> bool:
    """Whether MPI takes pointers to a GPU's memory. Open MPI and MPICH can be asked, and Cray's is told."""
    if told := os.environ.get("LAPEIG_CUDA_AWARE_MPI"):
        return told != "0"
    if os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1":
        return True
    vendor, version = MPI.get_vendor()
    if vendor == "Open MPI" and version < (5,):  # it says yes even where that is switched off
        return False
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query())


@cache
def _attribute_key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, group: group.close())


def group_of(comm: MPI.Intracomm) -> "MpiGroup":
    """Made once, and kept on the communicator until that is freed."""
    if not isinstance(group := comm.Get_attr(_attribute_key()), MpiGroup):
        group = MpiGroup(comm)
        comm.Set_attr(_attribute_key(), group)
    return group


def _allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def _portable(error: BaseException) -> bytes:
    """The error's type and message, without the arrays that it may carry."""
    try:
        pickle.loads(pickled := pickle.dumps(type(error)(*error.args)))
    except Exception:
        return pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
    return pickled


class MpiGroup(Group):
    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm.Dup()  # so that no message of the caller's is taken for one of ours
        self.rank, self.size = comm.rank, comm.size
        node = self._comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank)
        self.place_on_node, own = node.rank, _allowed_cores()
        self.cores = max(1, len(own) // sum(bool(own & other) for other in node.allgather(own)))
        node.Free()
        self._depth, self._has_heard_of_failure = 0, False
        self.traffic: Counter[str] = Counter()  # the operations that it took part in, and the bytes it sent

    def close(self) -> None:
        if not MPI.Is_finalized():
            self._comm.Free()

    @contextmanager
    def job(self) -> Iterator[None]:
        if self._comm == MPI.COMM_NULL:
            raise ValueError("The communicator that this graph was built on has been freed.")
        is_outermost, self._depth = not self._depth, self._depth + 1
        try:
            yield
            if is_outermost:
                self._roll_call()
        except BaseException as error:
            if is_outermost and not self._has_heard_of_failure:
                self._gather_numbers(_FAILED)
                errors = self._gather_bytes(own := _portable(error))
                if errors.count(own) < self.size:
                    error.add_note(self._blame(self.rank))
            raise
        finally:
            self._depth -= 1
            self._has_heard_of_failure &= not is_outermost

    def _blame(self, rank: int) -> str:
        return f"This happened on rank {rank} of {self.size}."

    def _roll_call(self, answer: int = 0) -> np.ndarray:
        """Each rank's answer. Raises the error of the first rank that has failed, if any has."""
        self.traffic["operations"] += 1
        answers = self._gather_numbers(answer)
        if answers.min() != _FAILED:
            return answers
        self._has_heard_of_failure, rank = True, int(answers.argmin())
        error = pickle.loads(self._gather_bytes(b"")[rank])
        error.add_note(self._blame(rank))
        raise error

    def _complete(self, start: Callable[[], list[MPI.Request]]) -> None:
        """MPI's own wait spins, which starves the rank that is waited for if the two share a core."""
        try:
            requests, polls = start(), 0
            while not MPI.Request.Testall(requests):
                if (polls := polls + 1) > _EAGER_POLLS:
                    time.sleep(0)
        except BaseException:  # the others are in the middle of a transfer, and cannot be told
            traceback.print_exc()
            self._comm.Abort(1)

    def _gather_numbers(self, number: int) -> np.ndarray:
        own, numbers = np.array([number], np.int64), np.empty(self.size, np.int64)
        self._complete(lambda: [self._comm.Iallgather(own, numbers)])
        return numbers

    def _gather_bytes(self, payload: bytes, sizes: np.ndarray | None = None) -> list[bytes]:
        counts = self._gather_numbers(len(payload)) if sizes is None else sizes
        gathered = np.empty(counts.sum(), np.uint8)
        if sizes is not None and len(gathered) > _LONGEST_MESSAGE >> 10:  # large enough to have failed
            self._roll_call()
        starts, own = np.cumsum(counts) - counts, memoryview(payload)
        for first in range(0, len(gathered), _LONGEST_MESSAGE):
            # Each rank sends what it has of this stretch, so that offsets fit in 32 bits as well as counts.
            stretch = gathered[first : first + _LONGEST_MESSAGE]
            lows, highs = (np.clip(each - first, 0, len(stretch)) for each in (starts, starts + counts))
            sent = own[max(0, first - starts[self.rank]) :][: highs[self.rank] - lows[self.rank]]
            self._gather_stretch(sent, stretch, highs - lows)
        return [part.tobytes() for part in np.split(gathered, np.cumsum(counts)[:-1])]

    def _gather_stretch(self, sent: memoryview, out: np.ndarray, counts: np.ndarray) -> None:
        self._complete(lambda: [self._comm.Iallgatherv([sent, MPI.BYTE], [out, counts, MPI.BYTE])])

    def share(self, value: Any) -> list[Any]:
        payload = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self.traffic["bytes shared"] += len(payload)
        return [pickle.loads(each) for each in self._gather_bytes(payload, self._roll_call(len(payload)))]

    def _reduce(self, values: Any, operation: MPI.Op) -> Any:
        result = np.array(values, order="C")
        self.traffic["bytes shared"] += result.nbytes
        self._roll_call()
        self._complete(lambda: [self._comm.Iallreduce(MPI.IN_PLACE, result, operation)])
        return result if result.ndim else result.item()

    def sum(self, values: Any) -> Any:
        return self._reduce(values, MPI.SUM)

    def max(self, values: Any) -> Any:
        return self._reduce(values, MPI.MAX)

    def min(self, values: Any) -> Any:
        return self._reduce(values, MPI.MIN)

    def count_sharing(self, backend: Backend) -> int:
        device = MPI.Get_processor_name(), backend.hardware_id
        return self.share(device).count(device)

    def exchange(
        self, backend: Backend, sent: Any, send_counts: np.ndarray, out: Any, receive_counts: np.ndarray
    ) -> None:
        if backend.xp is np:
            self._transfer(sent, send_counts, out, receive_counts)
        elif is_cuda_aware():
            backend.synchronize()  # MPI knows nothing of the stream
            self._transfer(sent, send_counts, out, receive_counts)
        else:
            received = backend.host_buffer(out.shape, out.dtype)
            self._transfer(backend.to_host_buffer(sent), send_counts, received, receive_counts)
            backend.from_host_buffer(received, out)

    def _transfer(self, sent: Any, send_counts: np.ndarray, out: Any, receive_counts: np.ndarray) -> None:
        incoming, outgoing = _messages(out, receive_counts), _messages(sent, send_counts)
        self.traffic["bytes sent"] += sum(len(message) for message, rank in outgoing if rank != self.rank)
        self._roll_call()
        self._complete(
            lambda: (
                [self._comm.Irecv([message, MPI.BYTE], rank) for message, rank in incoming]
                + [self._comm.Isend([message, MPI.BYTE], rank) for message, rank in outgoing]
            )
        )


def _messages(array: Any, counts: np.ndarray) -> list[tuple[MPI.buffer, int]]:
    """The memory of each rank's run of rows, in pieces, each with that rank."""
    assert array.flags.c_contiguous and len(array) == counts.sum()
    if not array.size:
        return []
    address = array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
    bounds = (address + np.append(0, np.cumsum(counts)) * (array.nbytes // len(array))).tolist()
    return [
        (MPI.buffer.fromaddress(first, min(_LONGEST_MESSAGE, bounds[rank + 1] - first)), rank)
        for rank in range(len(counts))
        for first in range(bounds[rank], bounds[rank + 1], _LONGEST_MESSAGE)
    ]
