"""The benchmarks compare like with like. Nothing here depends on a time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import cases, cpu_peers, gpu_peers, ours, report, runner
from benchmarks.trial import ACCURACY, Trial

MATRIX = {case.name: replace(case, n=900) for case in cases.matrix(on_gpu=False, quick=True)}


def trial_of(name, device="cpu"):
    trial = Trial(MATRIX[name], device, {}, lambda used: None)
    return replace(trial, reference=ours.reference(trial))


@pytest.mark.parametrize("name", ["Gaussian kernel", "unnormalized", "uneven, alpha = 1", "clustered"])
def test_the_peer_solves_the_same_problem(name):
    trial = trial_of(name)
    assert ours.lapeig(trial)["error"] <= ACCURACY
    assert cpu_peers.scipy_eigsh(trial)["error"] <= ACCURACY


@pytest.mark.parametrize("name", ["sphere", "unnormalized"])
def test_gpu_peers_get_the_same_problem(emulation, name):
    trial = trial_of(name, "cuda")
    values = np.linalg.eigvalsh(gpu_peers._laplacian(trial)[0].get().toarray())
    assert trial.error(values[1:11]) < 1e-8


def test_a_run_writes_its_results_and_names_absent_peers(tmp_path, monkeypatch):
    absent = runner.Contestant("phantom", "cpu_peers", "scipy_eigsh", needs="no_such_package")
    monkeypatch.setattr(runner, "CPU_PEERS", [runner.CPU_PEERS[3], absent])
    case = MATRIX["sphere"]
    own, reference = runner.run_ours(case, "cpu")
    peers = runner.run_peers(case, "cpu", reference, cap=300)
    records = [{"case": case.label, "n": case.n} | each for each in (own, *peers)]
    report.write(tmp_path, report.describe_machine("cpu"), records)
    stored = json.loads((tmp_path / "results.json").read_text())
    assert [runner.is_accurate(record) for record in stored["records"]] == [True, True, False]
    assert stored["records"][2]["skipped"] == "no_such_package is not installed"
    assert "scikit-learn arpack, 10-NN" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert (tmp_path / "scaling.png").stat().st_size > 5000
