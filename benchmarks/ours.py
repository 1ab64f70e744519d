"""lapeig_gpu through each of its interfaces."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lapeig_gpu

from .trial import SMOOTHING_TIME, Trial, peak_host_bytes

_FLOAT64_LIMIT = 10**7  # points from which a float64 reference would not fit


def reference(trial: Trial) -> dict[str, Any]:
    if trial.case.n < _FLOAT64_LIMIT:
        step_of(trial)()  # fills the kernel caches, so that no compiler counts towards the timed run's memory
    result = trial.fit(tol=1e-9 if trial.case.n < _FLOAT64_LIMIT else 3e-7)
    return {
        "eigenvalues": result.eigenvalues.tolist(),
        "radius": result.radius,
        "edges": result.n_edges,
        "dim": result.intrinsic_dim,
        "one_radius": not (result.n_widened or result.n_narrowed),
    }


def compilation(trial: Trial) -> dict[str, Any]:
    """What the first fit on a machine takes beyond a later one."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = os.environ["CUPY_CACHE_DIR"] = folder
        step = step_of(trial)
        return {"seconds": trial.time(step)[1] - trial.time(step)[1]}


def lapeig(trial: Trial) -> dict[str, Any]:
    if trial.case.interface == "command":
        return _command(trial)
    step = step_of(trial)
    first = trial.time(step)[1]
    record: dict[str, Any] = {}
    if trial.device != "cpu":
        record["peak_bytes"] = _warm_pool(trial, step)
    result, seconds = trial.time_repeatedly(step)
    record |= {"seconds": seconds, "start_up_seconds": max(0, first - seconds)}
    if trial.case.interface == "transform":
        return record
    if trial.case.interface == "smooth":
        graph = _graph(trial)
        return record | {"error": trial.smoothing_error(result, graph.laplacian @ result, graph.degrees)}
    details = {"iterations": result.n_iter, "search": result.search, "stages": result.seconds}
    return record | details | {"error": trial.error(result.eigenvalues)}


def step_of(trial: Trial) -> Callable[[], Any]:
    case, points = trial.case, trial.points
    if case.interface == "estimator":
        model = lapeig_gpu.LaplacianEigenmaps(case.k, device=trial.device, **case.options)
        return lambda: model.fit(points).result_
    if case.interface == "precomputed":
        matrix = trial.fit().affinity_matrix()
        return lambda: lapeig_gpu.laplacian_eigenmaps(
            matrix, case.k, affinity="precomputed", device=trial.device
        )
    if case.interface == "transform":
        fitted, new_points = trial.fit(), trial.new_points
        return lambda: fitted.transform(new_points)
    if case.interface == "smooth":
        graph, values = _graph(trial), trial.values
        return lambda: graph.smooth(values, SMOOTHING_TIME)
    return trial.fit


def _graph(trial: Trial) -> Any:
    return lapeig_gpu.neighborhood_graph(trial.points, device=trial.device, **trial.case.options)


def _warm_pool(trial: Trial, step: Callable[[], Any]) -> int:
    """The pool's peak in one step. Leaves it holding enough for the next, as the peers' pools are."""
    xp, peak = trial.backend.xp, 0
    pool = xp.get_default_memory_pool()

    def allocate(size: int) -> Any:
        nonlocal peak
        memory = pool.malloc(size)
        peak = max(peak, pool.used_bytes())
        return memory

    with xp.cuda.using_allocator(allocate):
        step()
    xp.empty(min(3 * peak, int(0.95 * trial.backend.free_bytes())), np.uint8)
    return peak


def _command(trial: Trial) -> dict[str, Any]:
    """A whole process, from a NumPy file to a NumPy file."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(source := Path(folder, "points.npy"), trial.host_points)
        command = [
            sys.executable,
            "-m",
            "lapeig_gpu",
            "embed",
            str(source),
            "-o",
            str(Path(folder, "out.npy")),
        ]
        command += ["-k", str(trial.case.k), "--device", trial.device, "--json"]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in trial.case.options.items()]
        printed, seconds = trial.time_repeatedly(
            lambda: subprocess.run(command, capture_output=True, check=True)
        )
    result = json.loads(printed.stdout)
    record = {"seconds": seconds, "iterations": result["n_iter"], "error": trial.error(result["eigenvalues"])}
    return record | {"peak_bytes": peak_host_bytes(resource.RUSAGE_CHILDREN)}
