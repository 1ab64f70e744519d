"""Threads for kernels that release the interpreter lock."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise

_TASKS_PER_THREAD = 8


class Workers:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._pool: ThreadPoolExecutor | None = None

    def run(self, task: Callable[[int, int], None], count: int, grain: int) -> None:
        """Call `task(start, stop)` on ranges that cover `count` items, each of `grain` items or more."""
        parts = max(1, min(count // grain, _TASKS_PER_THREAD * self.threads))
        ranges = deque(pairwise(count * part // parts for part in range(parts + 1)))

        def drain() -> None:
            while True:
                try:
                    start, stop = ranges.popleft()
                except IndexError:
                    return
                task(start, stop)

        helpers = min(self.threads, parts) - 1
        if not helpers:
            return drain()
        self._pool = self._pool or ThreadPoolExecutor(self.threads - 1, "lapeig")
        futures = [self._pool.submit(drain) for _ in range(helpers)]
        try:
            drain()
        finally:
            ranges.clear()  # after Ctrl-C, the others stop at the end of their range
            wait(futures)
        for future in futures:
            future.result()

    def close(self) -> None:
        """No thread outlives a job, so the process stays safe to fork."""
        if self._pool:
            self._pool.shutdown()
            self._pool = None
