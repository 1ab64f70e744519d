"""BLAS runs on one thread during a job: its problems are tiny, and idle threads would spin against ours.

Some libraries keep one thread count for the process, which the first of several overlapping jobs lowers and
the last restores. Others keep a count for each calling thread, which each job lowers and restores itself.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

Counts = dict[LibController, int]

_lock = threading.Lock()
_shared_outside: list[Counts] = []  # the process's counts outside any job, once for each job in progress


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _counts_each_thread(library: LibController) -> bool:
    is_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return is_openmp or library.internal_api == "mkl"


def _read(per_thread: bool) -> Counts:
    return {each: each.num_threads or 1 for each in _libraries() if _counts_each_thread(each) == per_thread}


def _write(counts: Counts) -> None:
    for library, count in counts.items():
        # threadpoolctl obeys only the thread that set OpenBLAS's count first, until that one lets go.
        # But the last job to end may be on any thread, and the caller's threads must be obeyed afterwards.
        let_go = getattr(library, "clear_controlling_thread", lambda force: None)
        let_go(force=True)
        library.set_num_threads(count)
        let_go(force=True)


@contextmanager
def serial_blas() -> Iterator[int]:
    """Yields the threads that the job may use instead.

    That is BLAS's own count outside any job, which follows OMP_NUM_THREADS, threadpoolctl and joblib.
    """
    with _lock:
        own = _read(per_thread=True)
        shared = _shared_outside[0] if _shared_outside else _read(per_thread=False)
        _write(dict.fromkeys(own if _shared_outside else own | shared, 1))
        _shared_outside.append(shared)
    try:
        yield max((shared or own).values(), default=os.cpu_count() or 1)
    finally:
        with _lock:
            _shared_outside.pop()
            _write(own if _shared_outside else own | shared)
