"""The devices that tests run on. "cuda" is emulated, and cases marked `gpu` repeat it on a real card."""

import os
import shutil
from pathlib import Path

import pytest

from lapeig_gpu import DeviceError
from lapeig_gpu.backends.cuda.device import describe_devices
from lapeig_gpu.neighbors import choosing

from .emulation.install import emulated_cuda

# Numba's cache is not safe against two processes that write it at once.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / ".pytest_cache" / f"numba-{worker}")

CUDA_CASES = ["emulated", pytest.param("card", marks=pytest.mark.gpu)]


def _open(request):
    """The `device` option for a case."""
    if request.param == "numba":
        request.getfixturevalue("monkeypatch").setattr(choosing, "SMALL_POINTS", 0)
    elif request.param == "emulated":
        request.getfixturevalue("emulation")
    elif request.param == "card":
        try:
            describe_devices()
        except DeviceError as error:
            pytest.skip(str(error))
    return "cuda" if request.param in ("emulated", "card") else "cpu"


@pytest.fixture
def emulation():
    """The stand-in for CuPy."""
    if not shutil.which("g++"):
        pytest.skip("emulating CUDA needs g++")
    with emulated_cuda() as cupy:
        yield cupy


@pytest.fixture(params=["cpu", *CUDA_CASES])
def device(request):
    return _open(request)


@pytest.fixture(params=["cpu", "numba", *CUDA_CASES])
def any_backend(request):
    """Like `device`, with a case where even small inputs take the compiled CPU kernels."""
    return _open(request)


@pytest.fixture(params=CUDA_CASES)
def cuda(request):
    return _open(request)
