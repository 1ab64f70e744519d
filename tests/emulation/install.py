"""Puts the emulation where the product looks for CuPy."""

from contextlib import contextmanager
from functools import cache
from unittest import mock

from lapeig_gpu.backends.cuda import device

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
