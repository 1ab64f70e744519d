"""BLAS runs on one thread during a job: its problems are tiny, and idle threads would spin against ours."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _restore = threading.Lock(), ExitStack()
_counts_outside: list[int] = []  # one for each job in progress, since jobs may nest or overlap


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _allowed_threads() -> int:
    """BLAS's own count outside any job, which follows OMP_NUM_THREADS, threadpoolctl and joblib."""
    counts = _counts_outside[:1] or [library["num_threads"] for library in _blas().info()]
    return max(counts, default=os.cpu_count() or 1)


@contextmanager
def serial_blas() -> Iterator[int]:
    """Yields the threads that the job may use instead."""
    with _lock:
        _counts_outside.append(threads := _allowed_threads())
        if len(_counts_outside) == 1:
            _restore.enter_context(_blas().limit(limits=1))
    try:
        yield threads
    finally:
        with _lock:
            if len(_counts_outside) == 1:
                _restore.close()
            _counts_outside.pop()
