"""Threads for work that releases the interpreter lock. They last as long as one job."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import pairwise

from .host_threads import serial_blas

_TASKS_PER_THREAD = 8


class _Job(threading.local):
    threads = 0  # 0 outside a job
    pool: ThreadPoolExecutor | None = None


_job = _Job()


@contextmanager
def job_threads(most: int | None = None) -> Iterator[None]:
    """Moves BLAS's threads to `run_in_parallel`. None outlives the job, so the process stays safe to fork."""
    if _job.threads:
        yield
        return
    with serial_blas() as threads:
        _job.threads = min(threads, most or threads)
        try:
            yield
        finally:
            pool, _job.threads, _job.pool = _job.pool, 0, None
            if pool:
                pool.shutdown()


def thread_count() -> int:
    return _job.threads or 1


def run_in_parallel(task: Callable[[int, int], object], count: int, grain: int = 1) -> None:
    """Call `task(start, stop)` on ranges that cover `count` items, each of `grain` items or more."""
    threads = thread_count()
    parts = min(count // grain, _TASKS_PER_THREAD * threads)
    if parts <= 1:
        task(0, count)
        return
    ranges = deque(pairwise(count * part // parts for part in range(parts + 1)))

    def drain() -> None:
        while True:
            try:
                start, stop = ranges.popleft()
            except IndexError:
                return
            task(start, stop)

    if threads == 1:
        return drain()
    _job.pool = _job.pool or ThreadPoolExecutor(threads - 1, "lapeig")
    futures = [_job.pool.submit(drain) for _ in range(min(threads, parts) - 1)]
    try:
        drain()
    finally:
        ranges.clear()  # after Ctrl-C, the others stop at the end of their range
        wait(futures)
    for future in futures:
        future.result()
