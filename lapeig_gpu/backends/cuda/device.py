"""A real card: the only module that imports CuPy."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ...errors import DeviceError, GraphTooLargeError
from ..faiss_library import load_faiss
from ..records import Array
from .backend import CudaBackend
from .sources import BLOCK_THREADS, Binding, Declaration, source_of

_OLDEST_CAPABILITY = 75
_FAISS_SCRATCH = 1 << 29


@cache
def _load_cupy() -> tuple[Any, str]:
    """CuPy, or why no card can be used. Cached, since a failed import is slow."""
    try:
        import cupy
    except ImportError as error:
        extras = 'the extra for your driver: pip install ".[cuda12]" or ".[cuda13]"'
        return None, f"CuPy did not load ({str(error).strip()}). Install {extras}."
    try:
        return (cupy, "") if cupy.cuda.runtime.getDeviceCount() else (None, "No CUDA device was found.")
    except RuntimeError as error:
        return None, f"CUDA did not start ({error}). Check the NVIDIA driver with nvidia-smi."


def _cupy() -> Any:
    cupy, reason = _load_cupy()
    if cupy is None:
        raise DeviceError(f"{reason} device='cpu' needs no GPU.")
    return cupy


def describe_devices() -> list[str]:
    """A line for each card. Raises DeviceError with the reason where there is none."""
    runtime = _cupy().cuda.runtime
    cards = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
    return [
        f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {card['totalGlobalMem'] / 1e9:.0f} GB"
        for card in cards
    ]


def open_device(index: int | None) -> "CupyBackend":
    """The backend for a card, by default the caller's current one."""
    cupy = _cupy()
    count = cupy.cuda.runtime.getDeviceCount()
    if index is not None and index >= count:
        raise DeviceError(f"There is no cuda:{index}. This machine's cards are numbered 0 to {count - 1}.")
    backend = CupyBackend(cupy, cupy.cuda.Device(index))
    if backend.capability < _OLDEST_CAPABILITY:
        raise DeviceError(
            f"{backend.name} is an sm_{backend.capability} card, and the kernels need "
            f"sm_{_OLDEST_CAPABILITY} or later. Use device='cpu'."
        )
    return backend


@cache
def _module(file: str, options: tuple[str, ...]) -> Any:
    return _cupy().RawModule(code=source_of(file), options=("--std=c++17", *options))


@cache
def _function(file: str, name: str, options: tuple[str, ...], device_index: int) -> Any:
    return _module(file, options).get_function(name)


class CupyBackend(CudaBackend):
    def __init__(self, cupy: Any, device: Any) -> None:
        self.xp, self.sparse, self._device = cupy, import_module("cupyx.scipy.sparse"), device
        self.name = f"cuda:{device.id}"
        self.capability = int(device.compute_capability)
        attribute = cupy.cuda.runtime.cudaDevAttrMultiProcessorCount
        self.resident_warps = 64 * cupy.cuda.runtime.deviceGetAttribute(attribute, device.id)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Works on the caller's current stream, and hands back what the job added to CuPy's pool."""
        with self.current(), super().activate():
            pool = self.xp.get_default_memory_pool()
            held = pool.total_bytes()
            try:
                yield
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # their variables hold device arrays
                if isinstance(error, MemoryError) and not isinstance(error, GraphTooLargeError):
                    raise GraphTooLargeError(
                        f"{self.name} ran out of memory: {error} Use a smaller radius or fewer components."
                    ) from None
                raise
            finally:
                self.__dict__.pop("_faiss_resources", None)
                if pool.total_bytes() > held:
                    pool.free_all_blocks()

    def current(self) -> Any:
        return self.xp.cuda.Device(self._device.id)

    def address_of(self, array: Array) -> int:
        return array.data.ptr

    def start(self, declaration: Declaration, blocks: int, binding: Binding) -> None:
        function = _function(declaration.file, declaration.name, binding.options, self._device.id)
        function((blocks,), (BLOCK_THREADS,), binding.values)

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def stable_argsort(self, keys: Array) -> Array:
        return self.xp.argsort(keys)

    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self._device.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    @cached_property
    def _faiss_resources(self) -> Any:
        faiss = load_faiss(on_gpu=True)
        resources = faiss.StandardGpuResources()
        resources.setTempMemory(_FAISS_SCRATCH)
        stream = faiss.cast_integer_to_cudastream_t(self.xp.cuda.get_current_stream().ptr)
        resources.setDefaultStream(self._device.id, stream)
        return resources

    def faiss_knn(self, queries: Array, points: Array, k: int) -> tuple[Array, Array]:
        faiss = load_faiss(on_gpu=True)
        distances, indices = (self.xp.empty((len(queries), k), dtype) for dtype in (np.float32, np.int64))
        job = faiss.GpuDistanceParams()
        job.metric, job.k, job.dims = faiss.METRIC_L2, k, points.shape[1]
        job.device, job.use_cuvs = self._device.id, False
        job.vectors, job.numVectors = faiss.cast_integer_to_float_ptr(points.data.ptr), len(points)
        job.queries, job.numQueries = faiss.cast_integer_to_float_ptr(queries.data.ptr), len(queries)
        job.vectorsRowMajor = job.queriesRowMajor = True
        job.vectorType = job.queryType = faiss.DistanceDataType_F32
        job.outDistances = faiss.cast_integer_to_float_ptr(distances.data.ptr)
        job.outIndices = faiss.cast_integer_to_idx_t_ptr(indices.data.ptr)
        job.outIndicesType = faiss.IndicesDataType_I64
        faiss.bfKnn(self._faiss_resources, job)
        return distances, indices
