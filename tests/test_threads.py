"""Jobs on several threads leave the process's thread counts as they found them."""

from concurrent.futures import ThreadPoolExecutor

import faiss  # noqa: F401 (its BLAS keeps a count for each thread, and NumPy's one for the process)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from lapeig_gpu.backends import host_threads


def counts():
    return {each["filepath"]: each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_jobs_are_serial_and_restore_every_count(first_to_end):
    host_threads._libraries.cache_clear()
    with threadpool_limits(3), ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        threads, jobs = [one, other], [host_threads.serial_blas(), host_threads.serial_blas()]

        def seen():
            return [counts(), *(thread.submit(counts).result() for thread in threads)]

        def end(place):
            threads[place].submit(jobs[place].__exit__, None, None, None).result()

        before = seen()
        for thread, job in zip(threads, jobs, strict=True):
            thread.submit(job.__enter__).result()
        end(first_to_end)
        assert set(threads[1 - first_to_end].submit(counts).result().values()) == {1}
        end(1 - first_to_end)
        assert seen() == before
        with threadpool_limits(2):  # the workers are still alive, and must not hold on to the setting
            assert set(counts().values()) == {2}
