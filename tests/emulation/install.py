"""Puts the emulation where the product looks for CuPy."""

from contextlib import contextmanager
from functools import cache
from unittest import mock

from lapeig_gpu.backends.cuda import device
from lapeig_gpu.backends.cuda.sources import declarations

from . import cupy
from .arrays import COMPILED, TRAFFIC
from .faiss import with_gpu_calls

_module, _launcher = cache(device._module.__wrapped__), cache(device._launcher.__wrapped__)


@contextmanager
def emulated_cuda():
    import faiss

    stand_in, modules = cupy.Cupy(), {"cupyx.scipy.sparse": cupy.sparse, "cupyx.scipy.linalg": cupy.linalg}
    modules["cupy.cublas"] = cupy.cublas
    gpu_faiss = with_gpu_calls(faiss)
    TRAFFIC.clear()
    COMPILED.clear()
    with (
        mock.patch.object(device, "_load_cupy", lambda: (stand_in, "")),
        # Kernels compiled for a real card must not be found here, nor the other way round.
        mock.patch.object(device, "_module", _module),
        mock.patch.object(device, "_launcher", _launcher),
        mock.patch.object(device, "import_module", modules.get),
        mock.patch.object(device, "load_faiss", lambda on_gpu: gpu_faiss),
    ):
        yield stand_in
    assert not TRAFFIC["writes out of bounds"]


@contextmanager
def seeded_fault(right, wrong):
    """Inside `emulated_cuda`, kernels are compiled with `wrong` in the place of `right`."""
    assert any(right in device.source_of(each.file) for each in declarations().values())
    source_of = device.source_of
    with (
        mock.patch.object(device, "source_of", lambda file: source_of(file).replace(right, wrong)),
        mock.patch.object(device, "_module", _module.__wrapped__),
        mock.patch.object(device, "_launcher", cache(_launcher.__wrapped__)),
    ):
        yield
