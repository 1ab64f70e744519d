"""The product's launcher on real CuPy, with no driver: python -m tests.emulation.driverless [--check]

It checks that the arguments which reach the driver make the emulated kernels give right results, and then
times a launch. CuPy's modules call each other through tables of C functions, in which the driver's few are
replaced here. That must happen before CuPy is imported, so this needs a process of its own.
"""

import ctypes
import sys
import timeit
from functools import partial
from unittest import mock

import numpy as np
import scipy.sparse
from cupy_backends.cuda.api import driver, runtime

from .compiler import compiled

_STUBS = ctypes.CDLL(
    compiled(
        """#include <cstring>
        extern "C" {
        extern char _Py_NoneStruct;
        void Py_IncRef(void*);
        unsigned blocks, threads, n_parameters;
        void* parameters[32];
        int getDevice() { return 0; }
        int getDeviceCount() { return 1; }
        long moduleLoad() { return 0; }
        long moduleGetFunction() { return 1; }
        void* _ensure_context() { return Py_IncRef(&_Py_NoneStruct), &_Py_NoneStruct; }
        void* launchKernel(long, unsigned grid, int, int, unsigned block, int, int, int, long, void** given) {
          blocks = grid, threads = block, memcpy(parameters, given, 8 * n_parameters);
          return _ensure_context();
        }
        }""",
        ["-O2"],
    )
)


def _replace(module, *names):
    python = ctypes.PyDLL(None)
    for name in names:
        assert not python.PyCapsule_SetPointer(ctypes.py_object(module.__pyx_capi__[name]), _STUBS[name])


def _on_device(cupy, value):
    """Arrays become CuPy's, over the same host memory."""
    if isinstance(value, tuple):
        return value._make(_on_device(cupy, each) for each in value)
    if not isinstance(value, np.ndarray) or value.shape == (48, 16):  # those go by value
        return value
    memory = cupy.cuda.UnownedMemory(value.ctypes.data, value.nbytes, value, 0)
    return cupy.ndarray(value.shape, value.dtype, cupy.cuda.MemoryPointer(memory, 0))


def _cases():
    """With every kind of parameter: a kernel, its arguments, its result and the right one."""
    from lapeig_gpu.backends import csr
    from lapeig_gpu.backends.records import Constant, RowSharing, Subspace

    random, width = np.random.default_rng(0), Constant(16)
    matrix = scipy.sparse.random_array((100, 100), density=0.2, dtype=np.float32, random_state=0).tocsr()
    edges, (x, base, y) = csr.from_library(matrix), random.random((3, 100, 16), np.float32)
    yield "apply_csr", (100, edges, RowSharing(1), 0, x, base, None, width, y), y, base + matrix @ x

    radii, counts = np.empty(100, np.float32), np.empty(100, np.int32)
    within = ((matrix.toarray() > 0) & (matrix.toarray() <= 0.625)).sum(axis=1)
    yield "apply_rule", (100, edges, 0.625, 0, 0, 1e-30, radii, counts), counts, within

    panels, factors = random.random((6, 100, 16), np.float32), random.random((48, 16), np.float32)
    moved = np.hstack(panels[:3]) @ factors
    yield "advance_subspace", (200, Subspace(*panels), factors, width), panels[0], moved


def _placeholder(cupy, parameter):
    """An argument of the right type."""
    if parameter.fields:
        return tuple(_placeholder(cupy, field) for field in parameter.fields)
    if parameter.floats:
        return np.zeros(parameter.floats, np.float32)
    types = {"int": "i4", "u32": "u4", "i64": "i8", "u64": "u8", "bool": "?", "double": "f8"}
    return _on_device(cupy, np.zeros(1, types.get(parameter.type, "f4"))) if parameter.is_pointer else 1


def _microseconds(call):
    return min(timeit.repeat(call, number=100, repeat=50)) / 100 * 1e6


def main():
    _replace(runtime, "getDevice", "getDeviceCount", "_ensure_context")
    _replace(driver, "moduleLoad", "moduleGetFunction", "launchKernel")
    import cupy

    from lapeig_gpu.backends.cuda import device
    from lapeig_gpu.backends.cuda.sources import declarations, source_of

    from .kernels import unchecked_library

    mock.patch.object(device, "_cupy", lambda: cupy).start()
    mock.patch.object(device, "_module", lambda file, options: cupy.RawModule(path=file)).start()
    backend = object.__new__(device.CupyBackend)  # its constructor asks about the GPU
    backend._launcher = device._launcher(0)
    blocks, threads, n_parameters = (
        ctypes.c_uint.in_dll(_STUBS, name) for name in ("blocks", "threads", "n_parameters")
    )
    for name, arguments, result, expected in _cases():
        n_parameters.value = len(arguments)
        backend.launch(name, *(_on_device(cupy, each) for each in arguments))
        library = unchecked_library(source_of(declarations()[name].file), ())
        library.run(name, blocks.value, threads.value, (ctypes.c_void_p * 32).in_dll(_STUBS, "parameters"))
        np.testing.assert_allclose(result, expected, rtol=1e-5)
        print(f"{name} is right")
    if "--check" in sys.argv:
        return

    n_parameters.value, times = 0, {}
    for name, declaration in declarations().items():
        arguments = [_placeholder(cupy, parameter) for parameter in declaration.parameters]
        times[name] = _microseconds(partial(backend.launch, name, *arguments))
    slowest = ", ".join(f"{name} {times[name]:.1f}" for name in sorted(times, key=times.get)[-4:])
    print(f"A launch takes {np.mean(list(times.values())):.1f} µs on average. The slowest: {slowest}")
    bare = partial(cupy.RawModule(path="").get_function(""), (1,), (1,), ())
    print(f"CuPy alone, with no parameters, takes {_microseconds(bare):.1f} µs")


if __name__ == "__main__":
    main()
