"""The devices that tests run on. "cuda" is emulated, and cases marked `gpu` repeat it on a real card."""

import shutil

import pytest

from lapeig_gpu import DeviceError
from lapeig_gpu.backends.cuda.device import describe_devices
from lapeig_gpu.neighbors import choosing

from .emulation import races
from .emulation.install import emulated_cuda

CARD = pytest.param("card", marks=pytest.mark.gpu)
CUDA_CASES = ["emulated", CARD]


def pytest_addoption(parser):
    parser.addoption(
        "--check-races", action="store_true", help="run every emulated case under the race checker"
    )


def pytest_runtest_setup(item):
    """Without a card, `gpu` cases are skipped, unless `-m` asked for them: that run must not pass."""
    if item.get_closest_marker("gpu"):
        try:
            describe_devices()
        except DeviceError as error:
            if "gpu" in item.config.getoption("markexpr"):
                pytest.fail(f"-m gpu needs a card. {error}", pytrace=False)
            pytest.skip(str(error))


def _open(request):
    """The `device` option for a case."""
    if request.param == "numba":
        request.getfixturevalue("monkeypatch").setattr(choosing, "SMALL_POINTS", 0)
    elif request.param == "emulated":
        request.getfixturevalue("emulation")
    return "cuda" if request.param in ("emulated", "card") else "cpu"


@pytest.fixture
def race_checker():
    """Checks each emulated launch, and counts its loads."""
    if not (shutil.which("g++") and races.IS_SUPPORTED):
        pytest.skip("the race checker needs g++, and x86 with FMA and F16C")
    with races.checking_races() as checker:
        yield checker


@pytest.fixture
def emulation(request):
    """The stand-in for CuPy."""
    if not shutil.which("g++"):
        pytest.skip("emulating CUDA needs g++")
    if request.config.getoption("check_races"):
        request.getfixturevalue("race_checker")
    with emulated_cuda() as cupy:
        yield cupy


@pytest.fixture(params=["cpu", *CUDA_CASES])
def device(request):
    return _open(request)


@pytest.fixture(params=["cpu", CARD])
def real_device(request):
    """Like `device`, for jobs that are too large for the emulation."""
    return _open(request)


@pytest.fixture(params=["cpu", "numba", *CUDA_CASES])
def any_backend(request):
    """Like `device`, with a case where even small inputs take the compiled CPU kernels."""
    return _open(request)


@pytest.fixture(params=CUDA_CASES)
def cuda(request):
    return _open(request)
