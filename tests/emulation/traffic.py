"""What a job asks of the host that drives the card: python -m tests.emulation.traffic [CASE ...] [--n N]

Calls are counted on the emulation, and priced with times measured beside an H100. The card's own time
is not modelled, so a price is a lower bound on the job's.
"""

import argparse
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks import cases, ours
from benchmarks.trial import Trial

from .arrays import COMPILED, TRAFFIC
from .install import emulated_cuda
from .twins import run_by_twins

# Microseconds. A launch is the 3.3 that driverless.py measures, and the driver's 4.3: beside an H100
# a bare launch took 5, of which CuPy takes 0.7.
CALLS = {"launch": 7.6, "operation": 12, "fancy index": 16, "sort": 39, "flatnonzero": 79, "cumsum": 26}
CALLS |= {"download": 12, "upload": 17, "sparse operation": 600, "sparse constructor": 400}
# Uploads were not timed, so they are priced as pageable downloads.
PRICES = CALLS | {
    "bytes to pageable": 27e3 / 80e6,
    "bytes uploaded": 27e3 / 80e6,
    "bytes to pinned": 1.5e3 / 80e6,
}
PRICES |= {"host eigh": 290}  # for 48 x 48, and taken to grow as the square of the size
COMPILE_SECONDS = {"module": 4 / 14, "elementwise": 0.1, "reduction": 1.7}


def device_operations(counts):
    return sum(counts[kind] for kind in CALLS)


def milliseconds(counts):
    return sum(counts[kind] * price for kind, price in PRICES.items()) / 1000


def compile_seconds():
    return sum(COMPILE_SECONDS[signature[0]] for signature in COMPILED)


def count_traffic(case):
    """For each stage of a benchmark case, and in all."""
    stages, marks = {}, []

    def mark(progress):
        if progress.stage not in stages:
            marks.append(Counter(TRAFFIC))
        stages[progress.stage] = TRAFFIC - marks[-1]

    def counted_eigh(matrix):
        TRAFFIC["host eigh"] += (len(matrix) / 48) ** 2
        return eigh(matrix)

    eigh = np.linalg.eigh
    with emulated_cuda() as cupy, run_by_twins(), mock.patch.object(np.linalg, "eigh", counted_eigh):
        cupy.card.free_bytes = 80 << 30
        step = ours.step_of(Trial(replace(case, options=case.options | {"verbose": mark}), "cuda", {}, print))
        if case.interface == "transform":
            step()  # the first call prepares the search
        for record in (TRAFFIC, COMPILED, stages):
            record.clear()
        result = step()
        return stages | {"all": Counter(TRAFFIC)}, getattr(result, "n_iter", 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="*", default=["sphere, n = 1e4"], help="the start of a case's label")
    parser.add_argument("--n", type=float, help="use this many points instead")
    parser.add_argument("--details", action="store_true", help="list every kernel and compilation")
    given = parser.parse_args()
    for label in given.labels:
        case = next(case for case in cases.matrix(on_gpu=True, quick=False) if case.label.startswith(label))
        case = replace(case, n=int(given.n or case.n))
        stages, iterations = count_traffic(case)
        peak = stages["all"]["peak bytes"] / case.n
        print(f"{case.label}: {iterations} iterations, {peak:.0f} bytes a point")
        print(f"  first use {compile_seconds():.1f} s: {dict(Counter(each[0] for each in COMPILED))}")
        for stage, counts in stages.items():
            calls = ", ".join(f"{kind} {counts[kind]:,}" for kind in CALLS if counts[kind])
            print(
                f"  {stage:7}{milliseconds(counts):6.1f} ms{device_operations(counts):6,} calls: {calls}",
                flush=True,
            )
        if given.details:
            print(dict(stages["all"]), *sorted(COMPILED, key=repr), sep="\n")


if __name__ == "__main__":
    main()
