"""What the ranks must settle before a fit: their group, their options, their devices and their columns."""

import sys
from typing import Any, NoReturn

import numpy as np

from ..backends import Backend
from ..errors import INPUT, DeviceError, Message, Option
from ..inputs import check_shape, is_sparse, precision_of
from .group import ALONE, Group

_TENSOR_CORES = 80  # the capability from which a card rounds search directions


def open_group(comm: Any) -> Group:
    if comm is None:
        return ALONE
    library = sys.modules.get("mpi4py.MPI")
    if library is None or not isinstance(comm, library.Intracomm) or comm == library.COMM_NULL:
        wanted = "an mpi4py communicator, such as MPI.COMM_WORLD, or None"
        raise ValueError(Message(Option("comm"), f" must be {wanted}, not {comm!r}."))
    from .mpi import group_of

    return group_of(comm) if comm.size > 1 else ALONE


def refuse(*what: str | Option, remedy: str = "Run it in one process.") -> NoReturn:
    raise ValueError(Message(*what, " is not distributed across ranks. ", remedy))


def check_same(group: Group, options: dict[str, Any]) -> None:
    """Ranks with different options would part ways."""
    plain = {name: "a callable" if callable(value) else value for name, value in options.items()}
    first, *others = group.share(plain)
    for rank, other in enumerate(others, 1):
        for name in (name for name in first if other.get(name) != first[name]):
            cause = f" is {first[name]!r} on rank 0 but {other.get(name)!r} on rank {rank}."
            raise ValueError(Message(Option(name), cause, " Give every rank the same."))


def check_devices(backend: Backend) -> None:
    """They must take the same products, on panels of the same width."""
    capability = getattr(backend, "capability", None)
    kind = (
        "the CPU"
        if capability is None
        else "a card"
        if capability >= _TENSOR_CORES
        else "a card before sm_80"
    )
    first, *others = backend.group.share(kind)
    for rank, other in enumerate(others, 1):
        if other != first:
            cause = f"Rank 0 has {first}, but rank {rank} has {other}. Give all one kind, or use "
            raise DeviceError(Message(cause, Option("device", "cpu"), "."))


def common_rows(group: Group, data: Any, home: Backend) -> tuple[Any, int]:
    """A rank's rows, in the precision that all together would have, and how many all have.

    A rank with no rows has no say in the columns or the precision. `home` holds the data.
    """
    if group.is_alone:
        check_shape(data.shape, least_rows=2)
        return data, data.shape[0]
    if is_sparse(data):
        refuse("A sparse ", INPUT, remedy="Make it dense, or run it in one process.")
    if data.shape[:1] != (0,):
        check_shape(data.shape, least_rows=1)
    shared = group.share((data.shape, precision_of(data)))
    widths = {rank: shape[1] for rank, (shape, _) in enumerate(shared) if shape[0]}
    first_rank, dim = next(iter(widths.items()), (0, 1))
    for rank, other_dim in widths.items():
        if other_dim != dim:
            cause = f" has {dim} columns on rank {first_rank} but {other_dim} on rank {rank}."
            raise ValueError(Message(INPUT, cause, " Give every rank the same columns."))
    total = sum(shape[0] for shape, _ in shared)
    check_shape((total, dim), least_rows=2)
    with home.current():
        dtype = np.result_type(*(shared[rank][1] for rank in widths))
        return data.reshape(data.shape[0], dim).astype(dtype, copy=False), total
