"""python -m benchmarks.ranks {speed,traffic}: one fit on a sphere, across more and more MPI ranks.

`speed` times it with one thread a rank. `traffic` counts what the ranks exchange and repeat, which does not
need a core for each. With `--device cuda` on a machine with one card, the ranks share it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from lapeig_gpu import neighborhood_graph
from lapeig_gpu.multigrid.hierarchy import Level

from .trial import peak_host_bytes

_COMPONENTS = 10
_CHUNKS = 48  # of points, dealt to the ranks in turn. Each covers the whole sphere, so most rows must move
_GRAPHS: dict[str, dict[str, Any]] = {"default": {}, "10-NN": {"radius": 0, "min_neighbors": 10}}
_RANKS = {"speed": [1, 2], "traffic": [2, 4, 8, 16]}

Record = dict[str, Any]


def _own_points(n: int, rank: int, size: int) -> np.ndarray:
    lengths = np.diff(np.arange(_CHUNKS + 1) * n // _CHUNKS)
    chunks = range(rank, _CHUNKS, size)
    points = np.vstack(
        [np.random.default_rng(i).standard_normal((lengths[i], 3), np.float32) for i in chunks]
    )
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _levels(level: Level) -> list[Level]:
    return [level] if level.is_dense else [level, *_levels(level.coarser)]


def _fit(comm: Any, points: np.ndarray, options: Record) -> Record:
    comm.Barrier()
    start = time.perf_counter()
    graph = neighborhood_graph(points, comm=comm, **options)
    traffic = getattr(graph._group, "traffic", {})
    after_graph = dict(traffic)
    result = graph.eigenmap(_COMPONENTS)
    comm.Barrier()
    seconds, levels = time.perf_counter() - start, _levels(graph._built.normalized)
    return {
        "seconds": seconds,
        "edges": result.n_edges,
        "eigenvalues": result.eigenvalues.tolist(),
        "iterations": result.n_iter,
        "nodes": levels[0].n,
        "ghosts": levels[0].laplacian.halo.n_ghosts,
        "repeated": sum(level.n for level in levels[1:] if level.backend.group.is_alone),
        "graph traffic": after_graph,
        "all traffic": dict(traffic),
    }


def _run_as_rank(given: argparse.Namespace) -> None:
    """The first rank prints a record for each."""
    from mpi4py import MPI

    comm, options = MPI.COMM_WORLD, _GRAPHS[given.graph] | {"device": given.device}
    points, seeds = _own_points(given.n, comm.rank, comm.size), 1
    if given.measure == "speed":
        _fit(comm, points[: 50_000 // comm.size], options)  # loads the kernels
        seeds = given.seeds
    # The start is random, and so is an iteration more or less. Several seeds even that out.
    fits = [_fit(comm, points, options | {"random_state": seed}) for seed in range(seeds)]
    for_all = {
        name: [fit[name] for fit in fits] for name in ("seconds", "edges", "eigenvalues", "iterations")
    }
    if records := comm.gather(fits[0] | for_all | {"peak bytes": peak_host_bytes()}):
        print(json.dumps(records))


def _launch(count: int, *overrides: str) -> list[Record]:
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not mpiexec:
        sys.exit("There is no mpiexec. `pip install mpich` brings one.")
    command = [
        mpiexec,
        "-n",
        str(count),
        sys.executable,
        "-m",
        __spec__.name,
        *sys.argv[1:],
        *overrides,
        "--as-rank",
    ]
    output = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)
    return json.loads(output.splitlines()[-1])


def _speed_row(records: list[Record], base: Record) -> dict[str, str]:
    first, peak = records[0], max(record["peak bytes"] for record in records)
    difference = abs(np.divide(first["eigenvalues"], base["eigenvalues"]) - 1).max()
    return {
        "Time": f"{np.mean(first['seconds']):.2f} s",
        "Speed-up": f"{sum(base['seconds']) / sum(first['seconds']):.2f}",
        "Host memory of a rank": f"{peak / 1e9:.2f} GB, {peak / base['peak bytes']:.0%}",
        "Edges": "the same" if first["edges"] == base["edges"] else "DIFFERENT",
        "Iterations": ", ".join(map(str, first["iterations"])),
        "Eigenvalues differ by": f"{difference:.0e}",
    }


def _traffic_row(records: list[Record], base: Record) -> dict[str, str]:
    """For the rank with the most of each."""

    def most(name: str) -> int:
        return max(record[name] for record in records)

    def sent(record: Record, until: str) -> int:
        return sum(record[until].get(name, 0) for name in ("bytes sent", "bytes shared"))

    solve = max(sent(record, "all traffic") - sent(record, "graph traffic") for record in records)
    return {
        "Own nodes": f"{most('nodes'):,}",
        "Ghosts": f"{most('ghosts'):,}",
        "Repeated nodes": f"{most('repeated'):,}",
        "Sent for the graph": f"{max(sent(record, 'graph traffic') for record in records) / 1e6:.1f} MB",
        "Sent for the solve": f"{solve / 1e6:.1f} MB",
        "Operations": str(records[0]["all traffic"].get("operations", 0)),
        "Iterations": str(records[0]["iterations"][0]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=_RANKS)
    parser.add_argument("--n", type=lambda text: int(float(text)), default=2_000_000)
    parser.add_argument("--ranks", type=int, nargs="+", choices=range(1, _CHUNKS + 1), metavar="COUNT")
    parser.add_argument("--graph", choices=_GRAPHS, default="default")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, default=3, help="that `speed` takes the mean over")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    given, base = parser.parse_args(), None
    if given.as_rank:
        return _run_as_rank(given)
    _launch(2, "--n", "200000", "--seeds", "1")  # compiles, which would add to the first row's memory
    for count in given.ranks or _RANKS[given.measure]:
        records = _launch(count)
        describe = _speed_row if given.measure == "speed" else _traffic_row
        row = {"Ranks": str(count)} | describe(records, base or records[0])
        if base is None:
            base = records[0]
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
