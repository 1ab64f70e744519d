"""The results as JSON, Markdown tables and a scaling plot."""

import json
import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from matplotlib.figure import Figure

from lapeig_gpu.backends.cuda.device import describe_devices

from .runner import OURS, is_accurate

_PACKAGES = (
    "lapeig",
    "numpy",
    "scipy",
    "scikit-learn",
    "numba",
    "pyamg",
    "cupy",
    "faiss",
    "pylibraft",
    "cuml",
)
Record = dict[str, Any]


def describe_machine(device: str) -> Record:
    details = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    models = (line.partition(":")[2].strip() for line in details if line.startswith("model name"))
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "cpu": f"{next(models, platform.processor())}, {os.cpu_count()} cores",
        "memory_bytes": psutil.virtual_memory().total,
        "gpus": [] if device == "cpu" else describe_devices(),
        "versions": {"python": platform.python_version()}
        | {name: installed[name] for name in sorted(installed) if name.startswith(_PACKAGES)},
    }


def _seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.1 else f"{1000 * value:.2g} ms"


def _memory(record: Record) -> str:
    return f"{record['peak_bytes'] / 1e9:.2f} GB" if "peak_bytes" in record else ""


def describe(record: Record) -> str:
    if "seconds" not in record:
        return record.get("skipped") or f"stopped at {_seconds(record['stopped_at'])}"
    parts = [_seconds(record["seconds"]), _memory(record)]
    parts += [f"error {record['error']:.0e}"] if "error" in record else []
    parts += [f"{record['iterations']} iterations"] if "iterations" in record else []
    parts += (
        [f"{_seconds(record['start_up_seconds'])} more on the first call"]
        if "start_up_seconds" in record
        else []
    )
    return ", ".join(parts)


def _versus(ours: Record, peers: list[Record]) -> list[str]:
    """The best accurate peer, and how many times longer it takes."""
    finished = [peer for peer in peers if is_accurate(peer)]
    stopped = [peer["stopped_at"] for peer in peers if "stopped_at" in peer]
    if finished:
        best = min(finished, key=lambda peer: peer["seconds"])
        ratio = best["seconds"] / ours["seconds"]
        return [
            f"{best['contestant']}: {_seconds(best['seconds'])}, {_memory(best)}",
            f"{ratio:.{int(ratio < 10)}f}×",
        ]
    if stopped:
        return [f"over {_seconds(min(stopped))}", f"over {int(min(stopped) / ours['seconds'])}×"]
    return ["none is accurate" if any("seconds" in peer for peer in peers) else "none runs", ""]


def table(records: list[Record]) -> str:
    header = ["Case", "Degree", "lapeig", "Memory", "Iterations", "Error"]
    header += ["Best peer, same graph", "Ratio", "Best peer, own 10-NN graph", "Ratio"]
    rows = [header, ["---"] * len(header)]
    for ours in (record for record in records if record["contestant"] == OURS.name):
        if "seconds" not in ours:
            rows.append([ours["case"], "", describe(ours)])
            continue
        peers = [record for record in records if record["case"] == ours["case"] and record is not ours]
        row = [ours["case"], f"{ours['edges'] / ours['n']:,.0f}", _seconds(ours["seconds"]), _memory(ours)]
        row += [str(ours.get("iterations", "")), f"{ours['error']:.0e}" if "error" in ours else ""]
        for own_graph in (False, True):
            group = [peer for peer in peers if peer["own_graph"] == own_graph]
            row += _versus(ours, group) if group else ["", ""]
        rows.append(row)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _plot(records: list[Record], title: str) -> Figure:
    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes = figure.subplots()
    timed = [record for record in records if record["case"].startswith("sphere,") and is_accurate(record)]
    for name in dict.fromkeys(record["contestant"] for record in timed):
        sizes, seconds = zip(
            *sorted((r["n"], r["seconds"]) for r in timed if r["contestant"] == name), strict=True
        )
        axes.loglog(
            sizes, seconds, "o--" if "10-NN" in name else "o-", label=name, lw=3 if name == OURS.name else 1.2
        )
    axes.set(
        xlabel="points on the sphere, at the paper's radius", ylabel="seconds for 10 eigenpairs", title=title
    )
    axes.grid(alpha=0.3)
    if timed:
        axes.legend()
    return figure


def write(folder: Path, machine: Record, records: list[Record]) -> None:
    (folder / "results.json").write_text(json.dumps({"machine": machine, "records": records}, indent=1))
    (folder / "results.md").write_text(table(records), encoding="utf-8")
    _plot(records, next(iter(machine["gpus"]), machine["cpu"])).savefig(folder / "scaling.png", dpi=110)
