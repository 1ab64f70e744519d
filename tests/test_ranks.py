"""Fits across real MPI ranks. Starting them is the cost, so one launch runs all the cases of tests/ranks."""

import json
import shutil

import pytest

from lapeig_gpu import laplacian_eigenmaps

from .clouds import cube
from .conftest import CARD
from .ranks.cases import CASES
from .ranks.launch import ROOT, run_ranks

_ON_CPU = [name for name in CASES if name != "cuda_aware"]
# The emulation is slow, so each case runs there on two ranks or on three.
_LAUNCHES = {
    (1, "cpu"): ["tiles", "estimator", "refusals"],
    (2, "cpu"): _ON_CPU,
    (3, "cpu"): _ON_CPU,
    (1, "emulated"): ["tiles"],
    (2, "emulated"): ["tiles_gaussian", "tiles_islands", "high_dimension", "cuda_aware"],
    (3, "emulated"): ["tiles_repeats", "automatic_soft", "scattered", "tiny"],
}


def _check(folder, count, names):
    finished = run_ranks(count, "-m", "tests.ranks", folder, *names, cwd=ROOT)
    assert not finished.returncode, finished.stdout + finished.stderr
    for rank in range(count):
        failures = json.loads((folder / f"{rank}.json").read_text())
        assert list(failures) == names
        report = [f"{name} on rank {rank}:\n{text}" for name, text in failures.items() if text]
        assert not report, "\n".join(report)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_ranks_match_one_process(tmp_path, count):
    devices = ["cpu", "emulated"] if shutil.which("g++") else ["cpu"]
    _check(tmp_path, count, [f"{device}:{name}" for device in devices for name in _LAUNCHES[count, device]])


@pytest.mark.parametrize("device", [CARD])
def test_two_ranks_on_cards_match_one_process(tmp_path, device):
    _check(tmp_path, 2, [f"{device}:{name}" for name in _ON_CPU if name != "high_dimension_radius"])


def test_comm_must_be_a_communicator():
    with pytest.raises(ValueError, match="comm must be an mpi4py communicator"):
        laplacian_eigenmaps(cube(50, 2), comm=4)
