"""Stage times, and progress reports for `verbose`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    """One report: the stage, the share of it that is done (0 to 1), and a short remark.

    A remark that is a `Message` is advice, which should stay in view.
    """

    stage: str
    done: float
    detail: str


Listener = Callable[[Progress], None]


_current: ContextVar["Reporter | None"] = ContextVar("reporter", default=None)


def report_progress(done: float) -> None:
    """To the stage in progress on this thread, if any. It is for objects that several jobs share."""
    if reporter := _current.get():
        reporter.update(done)


def _print(progress: Progress) -> None:
    print(f"lapeig {progress.stage:>7} {progress.done:4.0%} {progress.detail}".rstrip(), file=sys.stderr)


class Reporter:
    def __init__(self, verbose: bool | Listener = False) -> None:
        self._listener = verbose if callable(verbose) else _print if verbose else None
        self._stage, self.is_heard = "", self._listener is not None
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, start = name, time.perf_counter()
        self.update(0)
        outer = _current.set(self)
        try:
            yield
        finally:
            _current.reset(outer)
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
        self.update(1, f"{self.seconds[name]:.3f} s")

    def update(self, done: float, detail: str = "") -> None:
        if self._listener:
            self._listener(Progress(self._stage, done, detail))
