"""python -m benchmarks"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from lapeig_gpu.backends import select_backend

from . import cases, report
from .runner import PeerRunner, run_ours, time_compilation


def main(
    matrix: Annotated[bool, typer.Option("--matrix", help="Run every case, not only the headline.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Run every kind of case on 10,000 points.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(help="Run cases whose label contains this. Repeatable.")
    ] = None,
    n: Annotated[float | None, typer.Option(help="Use this many points instead.")] = None,
    device: str = "auto",
    peers: Annotated[bool, typer.Option(help="Time the peers too.")] = True,
    cap: Annotated[
        float | None, typer.Option(help="Seconds for a peer. [default: 30, or 10 on a GPU]")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Start no peer after this. [default: 9 on a GPU]")
    ] = None,
    out: Annotated[Path, typer.Option(help="Folder for the JSON, table and plot.")] = Path(
        "benchmark-results"
    ),
) -> None:
    """Time lapeig_gpu beside its peers, at an eigenvalue error of 1e-4 or less."""
    device = select_backend(device).name
    on_gpu = device != "cpu"
    chosen = cases.matrix(on_gpu, quick) if matrix or quick or only else [cases.headline(on_gpu)]
    chosen = [
        replace(case, n=int(n or case.n))
        for case in chosen
        if any(part in case.label for part in only or [""])
    ]
    if not chosen:
        raise typer.BadParameter(f"No case's label contains {only!r}.")
    deadline = time.monotonic() + 60 * (minutes or (9 if on_gpu else float("inf")))
    out.mkdir(parents=True, exist_ok=True)
    machine, records = report.describe_machine(device), []
    machine["compile_seconds"] = time_compilation(replace(cases.headline(on_gpu), n=20_000), device).get(
        "seconds", float("nan")
    )
    typer.echo(
        f"Compiling the sphere's kernels, once a machine: {machine['compile_seconds']:.1f} s", err=True
    )

    def add(case: cases.Case, record: dict[str, Any]) -> None:
        records.append({"case": case.label, "n": case.n} | record)
        typer.echo(f"{case.label:<42}{record['contestant']:<28}{report.describe(record)}", err=True)

    # Ours go first, so that a deadline can only cost the peers of the least important cases.
    references = []
    for case in {case.label: case for case in chosen}.values():
        record, reference = run_ours(case, device)
        add(case, record)
        references += [(case, reference)] if reference and peers else []
    # Beside the results, since the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=out) as folder:
        runner = PeerRunner(device, cap or (10 if on_gpu else 30), Path(folder))
        for case, reference in references:
            pending = runner.run(case, reference)
            while time.monotonic() < deadline and (record := next(pending, {})):
                add(case, record)
    if peers and time.monotonic() > deadline:
        typer.echo("The time is up, so the last cases have no peers. Raise --minutes for them.", err=True)
    report.write(out, machine, records)
    typer.echo(report.table(records))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(main)
    app()
