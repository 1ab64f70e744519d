"""Fits across real MPI ranks. Starting them is the cost, so one launch runs all the cases of tests/ranks."""

import json
import os
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.backends import select_backend
from lapeig_gpu.distributed.group import Group

from .clouds import cube
from .conftest import CARD
from .ranks import cases, commands
from .ranks.launch import ROOT, run_ranks

_ON_CPU = [name for name in cases.CASES if name != "cuda_transports"]
# The emulation is slow, so each case runs there on two ranks or on three.
_LAUNCHES = {
    (1, "cpu"): ["tiles", "estimator", "refusals"],
    (2, "cpu"): _ON_CPU,
    (3, "cpu"): [*_ON_CPU, *commands.CASES],
    (1, "emulated"): ["tiles"],
    (2, "emulated"): [
        "tiles_gaussian",
        "tiles_islands",
        "high_dimension",
        "without_masks",
        "cuda_transports",
    ],
    (3, "emulated"): ["tiles_repeats", "automatic_soft", "near_copies", "scattered", "tiny"],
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


def test_the_command_under_mpiexec(tmp_path):
    np.save(tmp_path / "scan.npy", X := cases.slab(800))
    finished = run_ranks(2, "-m", "lapeig_gpu", "embed", "scan.npy", "-o", "out.npy", cwd=tmp_path)
    assert not finished.returncode and finished.stderr.count("eigenvalues") == 1, finished.stderr
    expected = laplacian_eigenmaps(X, device="cpu").embedding
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=0.02)


@pytest.mark.parametrize(
    ("start", "cause"),
    [("", "MPI joins none of them"), ("sys.modules['mpi4py'] = None", "only through mpi4py")],
    ids=["another MPI", "no mpi4py"],
)
def test_processes_that_cannot_join_do_not_each_run_the_job(tmp_path, start, cause):
    np.save(tmp_path / "scan.npy", cube(50, 2))
    program = f"import sys\n{start}\nfrom lapeig_gpu.cli import main\nmain()"
    finished = subprocess.run(
        [sys.executable, "-c", program, "embed", tmp_path / "scan.npy", "-o", tmp_path / "out.npy"],
        env=os.environ | {"SLURM_STEP_NUM_TASKS": "2"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 1 and cause in finished.stderr
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("device", "data_card", "card"), [("auto", None, 1), ("cuda", 3, 3), ("cuda:2", None, 2)]
)
def test_ranks_take_a_nodes_cards_in_turn(emulation, device, data_card, card):
    group = Group()
    group.size, group.place_on_node, emulation.cuda.runtime.getDeviceCount = 8, 5, lambda: 4
    with mock.patch.object(emulation.cuda, "Device", wraps=emulation.cuda.Device) as opened:
        select_backend(device, data_card, group)
    opened.assert_called_once_with(card)


def test_comm_must_be_a_communicator():
    with pytest.raises(ValueError, match="comm must be an mpi4py communicator"):
        laplacian_eigenmaps(cube(50, 2), comm=4)
