"""The parts of CuPy and cupyx that the product uses, over `DeviceArray`."""

import contextlib
import operator
from types import SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

from . import arrays
from .arrays import TRAFFIC, DeviceArray, charge, on_device, real_cupy, unwrap, wrap
from .kernels import CPointer, RawModule


class DeviceMatrix:
    __module__ = "cupyx.scipy.sparse"

    def __init__(self, source, **options):
        if isinstance(source, DeviceMatrix):
            source = source.host
        else:
            assert source[0].dtype.kind == "f"
            charge("sparse constructor")
        self.host = scipy.sparse.csr_matrix(unwrap(source), **options)

    @classmethod
    def of(cls, host):
        charge("sparse operation")
        matrix = cls.__new__(cls)
        matrix.host = host.tocsr()
        return matrix

    def __getattr__(self, name):
        if name not in (
            "data",
            "indices",
            "indptr",
            "shape",
            "dtype",
            "nnz",
            "sum_duplicates",
            "sort_indices",
        ):
            raise AttributeError(name)
        return wrap(getattr(self.host, name))

    def _combine(self, operation, other):
        return self.of(operation(self.host, other if np.isscalar(other) else other.host))

    def __getitem__(self, rows):
        return self.of(self.host[unwrap(rows)])

    def __add__(self, other):
        return self._combine(operator.add, other)

    def __sub__(self, other):
        return self._combine(operator.sub, other)

    def __mul__(self, other):
        return self._combine(operator.mul, other)

    def __matmul__(self, other):
        return self._combine(operator.matmul, other)

    @property
    def T(self):
        return self.of(self.host.T)

    def tocsr(self):
        return self

    def toarray(self):
        return wrap(self.host.toarray())

    def get(self):
        return self.host


sparse = SimpleNamespace(csr_matrix=DeviceMatrix, issparse=lambda value: isinstance(value, DeviceMatrix))


def _cholesky(matrix):
    """As CuPy's, which raises nothing."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


def _dot(left, right, out=None):
    """As under CUPY_TF32=1, which leaves each float32 factor ten bits."""
    assert out is None or (out.flags.c_contiguous and out.dtype == left.dtype == right.dtype)
    if left.dtype == right.dtype == np.float32:
        left, right = ((each.view(np.uint32) + 0x1000 >> 13 << 13).view(np.float32) for each in (left, right))
    return np.dot(left, right, out=out)


def _gemm(transa, transb, a, b, out):
    assert transa == transb == "N" and a.ndim == b.ndim == 2 and a.dtype == b.dtype == out.dtype
    assert a.size and b.size and a.flags.forc and b.flags.forc and out.flags.forc
    return np.matmul(a, b, out=out)


cublas = SimpleNamespace(gemm=on_device("gemm", _gemm))
linalg = SimpleNamespace(solve_triangular=on_device("solve_triangular", scipy.linalg.solve_triangular))


class Pool:
    """Caches a gigabyte from the first launch on, until it is told to let go."""

    used_bytes = staticmethod(arrays.used_bytes)

    def __init__(self):
        self._launches_when_freed = TRAFFIC["launch"]

    def malloc(self, size):
        raise NotImplementedError("only its identity is used")

    def free_bytes(self):
        return (TRAFFIC["launch"] != self._launches_when_freed) << 30

    def total_bytes(self):
        return self.used_bytes() + self.free_bytes()

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        self._launches_when_freed = TRAFFIC["launch"]


class Device(contextlib.nullcontext):
    id, pci_bus_id = 0, "0000:00:00.0"

    def __init__(self, card):
        super().__init__()
        self.compute_capability, self.mem_info = card.capability, (card.free_bytes, card.free_bytes)


class Cupy:
    ndarray = DeviceArray
    RawModule = RawModule
    linalg = SimpleNamespace(
        cholesky=on_device("cholesky", _cholesky), eigh=on_device("eigh", np.linalg.eigh)
    )
    dot = staticmethod(on_device("dot", _dot))
    asarray = staticmethod(arrays.asarray)
    empty = staticmethod(on_device("empty", arrays.empty))

    def __init__(self):
        self.card = SimpleNamespace(capability="90", free_bytes=8 << 30)
        pool, stream = Pool(), SimpleNamespace(ptr=0, synchronize=lambda: None)
        self.get_default_memory_pool = lambda: pool
        properties = {"name": b"Emulated", "major": 9, "minor": 0, "totalGlobalMem": 8 << 30}
        self.cuda = SimpleNamespace(
            Device=lambda index=None: Device(self.card),
            function=SimpleNamespace(CPointer=CPointer),
            get_allocator=lambda: pool.malloc,
            alloc_pinned_memory=bytearray,
            get_current_stream=lambda: stream,
            runtime=SimpleNamespace(
                getDeviceCount=lambda: 1,
                getDeviceProperties=lambda index: properties,
                deviceGetAttribute=lambda attribute, index: 1,
                cudaDevAttrMultiProcessorCount=16,
            ),
        )

    def __getattr__(self, name):
        if real_cupy and not hasattr(real_cupy, name):
            raise AttributeError(f"CuPy has no {name}")
        value = getattr(np, name)
        return on_device(name, value) if callable(value) and not isinstance(value, type) else value

    def empty_like(self, array):
        return self.empty(array.shape, array.dtype)

    def zeros(self, shape, dtype=float):
        array = self.empty(shape, dtype)
        array.host.fill(0)
        charge("operation")
        return array

    def asnumpy(self, array):
        return array.get() if isinstance(array, DeviceArray) else np.asarray(array)

    def from_dlpack(self, array):
        return DeviceArray(np.from_dlpack(array))
