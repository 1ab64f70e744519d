"""A real card: the only module that imports CuPy."""

import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ...errors import DeviceError, GraphTooLargeError, Message, Option
from ..faiss_library import load_faiss
from ..records import Array
from .backend import CudaBackend
from .kernel_cache import import_cupy
from .launcher import Launcher
from .memory import CardMemory
from .sources import source_of

_OLDEST_CAPABILITY = 75
_OLDEST_CUPY = "14.1.1"
_INSTALL = 'Install the extra for your driver: pip install ".[cuda12]" or ".[cuda13]".'
_MODULES = "cupyx.scipy.sparse", "cupyx.scipy.linalg", "cupy.cublas"
_FAISS_SCRATCH = 3 << 29  # its two tiles of distances take 1 GiB on a large card
_LARGE_JOB = 0.2  # of the card
_UNFRAGMENTED_BYTES = 1 << 30  # a smaller job is not worth asking the driver


@cache
def _load_cupy() -> tuple[Any, str]:
    """CuPy, or why no GPU can be used. Cached, since a failed import is slow."""
    try:
        cupy = import_cupy()
    except ImportError as error:
        return None, f"CuPy did not load ({str(error).strip()}). {_INSTALL}"
    if np.lib.NumpyVersion(cupy.__version__) < _OLDEST_CUPY:
        return (
            None,
            f"CuPy is at version {cupy.__version__}, and {_OLDEST_CUPY} or later is needed. {_INSTALL}",
        )
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            return None, "No CUDA device was found."
    except RuntimeError as error:
        return None, f"CUDA did not start ({error}). Check the NVIDIA driver with nvidia-smi."
    try:
        load_toolkit()
    except (ImportError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        return None, f"CuPy lacks part of the CUDA toolkit ({cause}). {_INSTALL}"
    return cupy, ""


def load_toolkit() -> None:
    """CuPy would look for each part only when it is first used, in the middle of a fit."""
    pathfinder = import_module("cuda.pathfinder")
    for library in ("nvrtc", "cublas", "cusolver", "cusparse"):
        pathfinder.load_nvidia_dynamic_lib(library)
    if pathfinder.find_nvidia_header_directory("cudart") is None:
        raise ImportError("CUDA's headers were not found")
    for module in _MODULES:
        import_module(module)


def _cupy() -> Any:
    cupy, reason = _load_cupy()
    if cupy is None:
        raise DeviceError(Message(f"{reason} ", Option("device", "cpu"), " needs no GPU."))
    return cupy


def describe_devices() -> list[str]:
    """A line for each card. Raises DeviceError with the reason where there is none."""
    runtime = _cupy().cuda.runtime
    cards = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
    return [
        f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {card['totalGlobalMem'] / 1e9:.0f} GB"
        for card in cards
    ]


def open_device(index: int | None, turn: int | None = None) -> "CupyBackend":
    """The backend for a card, by default the one whose `turn` it is, or else the caller's current one."""
    cupy = _cupy()
    count = cupy.cuda.runtime.getDeviceCount()
    index = turn % count if index is None and turn is not None else index
    if index is not None and index >= count:
        raise DeviceError(f"There is no cuda:{index}. This machine's cards are numbered 0 to {count - 1}.")
    backend = CupyBackend(cupy, cupy.cuda.Device(index))
    if backend.capability < _OLDEST_CAPABILITY:
        raise DeviceError(
            Message(
                f"{backend.name} is an sm_{backend.capability} card, and the kernels need "
                f"sm_{_OLDEST_CAPABILITY} or later. Use ",
                Option("device", "cpu"),
                ".",
            )
        )
    return backend


@cache
def _module(file: str, options: tuple[str, ...]) -> Any:
    return _cupy().RawModule(code=source_of(file), options=("--std=c++17", *options))


def _kernel(file: str, name: str, options: tuple[str, ...]) -> Any:
    return _module(file, options).get_function(name)


@cache
def _launcher(device_index: int) -> Launcher:
    """One for each card, since CuPy loads a kernel on the card that is current."""
    # This class is undocumented, but CuPy would wrap anything else anew at each launch, ten times as slowly.
    return Launcher(_kernel, _cupy().cuda.function.CPointer)


class _Job(threading.local):
    depth = 0
    faiss_resources: Any = None


_job = _Job()


class CupyBackend(CudaBackend):
    def __init__(self, cupy: Any, device: Any) -> None:
        self.xp, self._device = cupy, device
        self.sparse, self.dense_algebra, self.cublas = map(import_module, _MODULES)
        self._memory, self._launcher = CardMemory(cupy, device), _launcher(device.id)
        self.name = f"cuda:{device.id}"
        self.capability = int(device.compute_capability)
        attribute = cupy.cuda.runtime.cudaDevAttrMultiProcessorCount
        self.resident_warps = 64 * cupy.cuda.runtime.deviceGetAttribute(attribute, device.id)

    @property
    def hardware_id(self) -> str:
        return self._device.pci_bus_id

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Works on the caller's current stream, and hands back what the job added to CuPy's pool."""
        with self.current(), super().activate():
            held, _job.depth = self._memory.pooled_bytes(), _job.depth + 1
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
                _job.depth -= 1
                if not _job.depth:
                    _job.faiss_resources = None
                    if self._memory.pooled_bytes() > held:
                        self._memory.release()

    def make_room(self, size: int) -> None:
        """The pool would carve small, lasting arrays out of large free blocks, and strand the rest."""
        if size > _UNFRAGMENTED_BYTES and size > _LARGE_JOB * self._memory.total_bytes():
            self._memory.release(kept_bytes=0)

    def current(self) -> Any:
        return self.xp.cuda.Device(self._device.id)

    def launch(self, name: str, count: int, *arguments: Any) -> None:
        self._launcher.launch(name, (count, *arguments))

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def to_host(self, array: Array) -> np.ndarray:
        with self.current():
            return self._memory.download(array)

    def to_device(self, values: np.ndarray) -> Array:
        return self._memory.upload(np.asarray(values, values.dtype.newbyteorder("="), order="C"))

    def host_buffer(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return self._memory.host_buffer(shape, dtype)

    def to_host_buffer(self, array: Array) -> np.ndarray:
        return self._memory.download_to_buffer(array)

    def from_host_buffer(self, values: np.ndarray, out: Array) -> None:
        if values.size:
            out.set(values)
            self.synchronize()  # the copy from pinned memory must end before that is used again

    def stable_argsort(self, keys: Array) -> Array:
        return self.xp.argsort(keys)

    def free_bytes(self) -> int:
        free = self._memory.free_bytes()
        return self._memory.total_bytes() if free is None else free

    def _faiss_resources(self) -> Any:
        """Made once a job."""
        if _job.faiss_resources is not None:
            return _job.faiss_resources
        faiss = load_faiss(on_gpu=True)
        resources = faiss.StandardGpuResources()
        resources.setTempMemory(min(_FAISS_SCRATCH, self.free_bytes() // 4))
        resources.setPinnedMemory(0)  # only for vectors on the host
        stream = faiss.cast_integer_to_cudastream_t(self.xp.cuda.get_current_stream().ptr)
        resources.setDefaultStream(self._device.id, stream)
        _job.faiss_resources = resources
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
        faiss.bfKnn(self._faiss_resources(), job)
        return distances, indices
