"""The benchmarks compare like with like. Nothing here depends on a time."""

import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sparse
from sklearn.neighbors import NearestNeighbors

from benchmarks import cases, cpu_peers, gpu_peers, ours, peer_graphs, recall, report, runner
from benchmarks.trial import ACCURACY, SMOOTHING_TIME, Trial

MATRIX = {case.name: replace(case, n=900) for case in cases.matrix(on_gpu=False, quick=True)}


def trial_of(name, device="cpu"):
    trial = Trial(MATRIX[name], device, {}, lambda used: None)
    return replace(trial, reference=ours.reference(trial))


@pytest.mark.parametrize("name", ["Gaussian kernel", "unnormalized", "uneven, alpha = 1", "clustered"])
def test_the_peer_solves_the_same_problem(name):
    trial = trial_of(name)
    assert ours.lapeig(trial)["error"] <= ACCURACY
    for peer in (cpu_peers.scipy_eigsh, cpu_peers.scipy_shift_invert):
        assert peer(trial)["error"] <= ACCURACY


def test_smoothing_is_judged_by_a_bound_on_its_error():
    trial = replace(trial_of("sphere"), case=MATRIX["smoothing"])
    weights = trial.fit().affinity_matrix().toarray()
    degrees = weights.sum(axis=1)
    laplacian = np.diag(degrees) - weights
    exact = np.linalg.solve(np.diag(degrees) + SMOOTHING_TIME * laplacian, degrees[:, None] * trial.values)
    right, wrong = (trial.smoothing_error(u, laplacian @ u, degrees) for u in (exact, 1.01 * exact))
    assert right < 1e-10 and wrong > 0.009
    assert cpu_peers.scipy_cg(trial)["error"] <= ACCURACY


def test_peers_share_a_graph_and_its_price(tmp_path):
    sphere, gaussian = (replace(trial_of(name), folder=tmp_path) for name in ("sphere", "Gaussian kernel"))
    first, other, again = (peer_graphs.same_graph(trial) for trial in (sphere, gaussian, sphere))
    assert again.seconds == first.seconds and (again.weights != first.weights).nnz == 0
    assert other.weights.sum() < first.weights.sum()


@pytest.mark.parametrize("name", ["sphere", "unnormalized"])
def test_gpu_peers_get_the_same_problem(emulation, name):
    trial = trial_of(name, "cuda")
    laplacian, diagonal, top = gpu_peers._operator(trial)
    dense = laplacian.get().toarray()
    assert trial.error(np.linalg.eigvalsh(dense)[1:11]) < 1e-6
    np.testing.assert_array_equal(diagonal.get(), dense.diagonal())
    reflected = gpu_peers._operator(trial, reflected=True)[0].get().toarray()
    np.testing.assert_allclose(reflected, top * np.eye(len(dense)) - dense, atol=1e-6)


def test_approximate_peers_are_judged_on_the_default_graph():
    trial = Trial(cases.Case("patches", 3000, "patches", {"recall": 0.95}), "cpu", {})
    points, judge = trial.host_points, recall.Judge(trial.host_points)
    assert recall.run_ours(trial, judge).recall == 1  # so few points are searched exactly
    distances, neighbors = NearestNeighbors(n_neighbors=11).fit(points).kneighbors(points)
    result = trial.fit()
    weights = recall.soft_graph(distances, neighbors, result.intrinsic_dim)
    assert np.median(abs(weights - result.affinity_matrix()).max(axis=1).toarray()) < 1e-3
    assert 0.4 < judge.recall(sparse.triu(weights, format="csr")) < 0.6
    row, weights = recall.peer_graph("FAISS HNSW", points, judge, 0.99, result.intrinsic_dim)
    assert row.recall >= 0.99 and recall.eigsh_seconds(weights, 3) > 0


def test_a_run_writes_its_results_and_names_absent_peers(tmp_path, monkeypatch):
    absent = runner.Contestant("phantom", "cpu_peers", "scipy_eigsh", needs="no_such_package")
    monkeypatch.setattr(runner, "CPU_PEERS", [runner.CPU_PEERS[3], absent])
    case = MATRIX["sphere"]
    own, reference = runner.run_ours(case, "cpu")
    peers = runner.PeerRunner("cpu", 300, tmp_path).run(case, reference)
    records = [{"case": case.label, "n": case.n} | each for each in (own, *peers)]
    report.write(tmp_path, report.describe_machine("cpu"), records)
    stored = json.loads((tmp_path / "results.json").read_text())
    assert [runner.is_accurate(record) for record in stored["records"]] == [True, True, False]
    assert stored["records"][2]["skipped"] == "no_such_package is not installed"
    assert "scikit-learn arpack, 10-NN" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert (tmp_path / "scaling.png").stat().st_size > 5000
