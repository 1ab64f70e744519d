"""What the user sees: results on stdout, progress and summaries on stderr."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ..progress import Listener, Progress
from .errors import printable, say


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(fields: Mapping[str, Any]) -> None:
    """One object on stdout. Arrays become lists, and NaN and infinity, which JSON lacks, become null."""
    print(json.dumps(_plain(fields)))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Right-aligned columns on stdout. A narrow terminal never cuts a number short."""
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))


def format_facts(facts: Mapping[str, str]) -> str:
    width = max(map(len, facts))
    return "\n".join(f"{name:<{width}}  {' '.join(fact.splitlines())}" for name, fact in facts.items())


def print_summary(facts: Mapping[str, str]) -> None:
    say(format_facts(facts))


def _compile_notice() -> Any:
    from ..backends.numba.compiler import on_first_compile

    return on_first_compile(
        lambda: say("Compiling the CPU kernels. This can take 20 s, and later runs reuse them.")
    )


@contextmanager
def progress_bars() -> Iterator[Listener]:
    """A listener to pass as `verbose`. On a terminal it draws a bar for each stage."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, bars.TaskID] = {}
    watching_compiler = False

    def listen(report: Progress) -> None:
        nonlocal watching_compiler
        # Small jobs never import Numba, and should not pay for it here.
        if not watching_compiler and "numba" in sys.modules:
            watching_compiler = True
            stack.enter_context(_compile_notice())
        if report.stage not in tasks:
            tasks[report.stage] = display.add_task(report.stage, total=1, detail="")
        elif not report.done:
            display.reset(tasks[report.stage])  # a job may build several graphs
        display.update(tasks[report.stage], completed=report.done, detail=printable(report.detail))

    with ExitStack() as stack:
        if console.is_terminal:
            stack.enter_context(display)
        yield listen
