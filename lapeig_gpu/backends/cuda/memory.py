"""The card's memory, and copies between it and the host."""

import math
from typing import Any

import numpy as np

from ..records import Array
from ..workers import run_in_parallel

_KEPT_BYTES = 1 << 28  # that may idle in CuPy's pool, which spares small jobs the driver's slow allocator
_STAGING_BYTES = 1 << 24
_STAGED_FROM = 1 << 20  # bytes; a smaller download costs its latency either way
_MOST_PINNED = 1 << 28  # bytes in one buffer; CuPy keeps whatever it has pinned
_COPY_GRAIN = 1 << 21


class CardMemory:
    def __init__(self, cupy: Any, device: Any) -> None:
        self._cupy, self._device = cupy, device

    def free_bytes(self) -> int | None:
        """None under a foreign allocator such as RMM's, which holds memory that only it can see."""
        pool = self._cupy.get_default_memory_pool()
        if self._cupy.cuda.get_allocator() != pool.malloc:
            return None
        free = self._device.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def total_bytes(self) -> int:
        return self._device.mem_info[1]

    def pooled_bytes(self) -> int:
        return self._cupy.get_default_memory_pool().total_bytes()

    def release(self, kept_bytes: int = _KEPT_BYTES) -> None:
        pool = self._cupy.get_default_memory_pool()
        if pool.free_bytes() > kept_bytes:
            pool.free_all_blocks()

    def upload(self, values: np.ndarray) -> Array:
        """Not `cupy.asarray`, which pins a host buffer of up to twice the size and keeps it."""
        array = self._cupy.empty(values.shape, values.dtype)
        if values.size:
            array.set(values)
        return array

    def host_buffer(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Pinned, unless it is large."""
        count = math.prod(shape)
        if not 0 < (size := count * np.dtype(dtype).itemsize) <= _MOST_PINNED:
            return np.empty(shape, dtype)
        return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(size), dtype, count).reshape(shape)

    def download_to_buffer(self, array: Array) -> np.ndarray:
        if not 0 < array.nbytes <= _MOST_PINNED:
            return self.download(array)
        return array.get(out=self.host_buffer(array.shape, array.dtype))

    def download(self, array: Array) -> np.ndarray:
        """Through a pinned buffer, which the card fills 18 times as fast as other memory.

        The result itself is ordinary memory, since pinned pages cannot be swapped or safely forked.
        """
        if array.nbytes < _STAGED_FROM:
            return array.get()
        result = np.empty(array.shape, array.dtype)
        source, target = self._cupy.ascontiguousarray(array).reshape(-1), result.reshape(-1)
        step = _STAGING_BYTES // array.itemsize
        staging = np.frombuffer(self._cupy.cuda.alloc_pinned_memory(_STAGING_BYTES), array.dtype, step)
        for first in range(0, len(target), step):
            part = target[first : first + step]
            source[first : first + step].get(out=staging[: len(part)])
            _copy_in_parallel(part, staging)
        return result


def _copy_in_parallel(target: np.ndarray, source: np.ndarray) -> None:
    def copy(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    run_in_parallel(copy, len(target), _COPY_GRAIN // target.itemsize)
