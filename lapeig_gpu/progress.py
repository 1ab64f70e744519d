"""Stage times, and progress reports for `verbose`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Progress(NamedTuple):
    """One report: the stage, the share of it that is done (0 to 1), and a short remark."""

    stage: str
    done: float
    detail: str


Listener = Callable[[Progress], None]


def _print(progress: Progress) -> None:
    print(f"lapeig {progress.stage:>7} {progress.done:4.0%} {progress.detail}".rstrip(), file=sys.stderr)


class Reporter:
    def __init__(self, verbose: bool | Listener = False) -> None:
        self._listener = verbose if callable(verbose) else _print if verbose else None
        self._stage = ""
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, start = name, time.perf_counter()
        self.update(0)
        yield
        self.seconds[name] = time.perf_counter() - start
        self.update(1, f"{self.seconds[name]:.3f} s")

    def update(self, done: float, detail: str = "") -> None:
        if self._listener:
            self._listener(Progress(self._stage, done, detail))
