"""Devices. Each has the same few primitives, and none has an algorithm of its own."""

import re
from typing import Any

from ..distributed.group import ALONE, Group
from ..errors import DeviceError
from .base import Backend
from .numpy.backend import NumpyBackend

__all__ = ["DEVICE_PATTERN", "Backend", "NumpyBackend", "cuda_index_of", "select_backend"]

DEVICE_PATTERN = re.compile(r"auto|cpu|cuda(:\d+)?")
_DLPACK_CUDA = (2, 13)  # device memory and managed memory


def cuda_index_of(array: Any) -> int | None:
    """The CUDA device that holds an array or a cupyx sparse matrix, or None for host data."""
    if type(array).__module__.startswith("cupyx."):
        array = array.data
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _DLPACK_CUDA else None


def select_backend(device: str, data_index: int | None = None, group: Group = ALONE) -> Backend:
    """The backend for a `device` option. With no number in it, data on a card stays on that card.

    Otherwise the ranks of a node take its cards in turn.
    """
    if device == "cpu":
        return NumpyBackend().among(group)
    from .cuda.device import open_device

    number = device.partition(":")[2]
    try:
        turn = None if group.is_alone else group.place_on_node
        return open_device(int(number) if number else data_index, turn).among(group)
    except DeviceError:
        if device != "auto" or data_index is not None:
            raise
        return NumpyBackend().among(group)
