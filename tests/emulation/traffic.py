"""Counts what a fit asks of the card, stage by stage: python -m tests.emulation.traffic [n]"""

import sys
from collections import Counter

import numpy as np

from lapeig_gpu import laplacian_eigenmaps

from ..clouds import sphere
from .arrays import TRAFFIC
from .install import emulated_cuda

COLUMNS = ["kernels", "array operations", "sparse operations", "round trips", "uploads"]
COLUMNS += ["bytes uploaded", "bytes downloaded"]


def count_traffic(points, **options):
    """For each stage, and in all. The points start on the device."""
    stages, marks = {}, []

    def mark(progress):
        if progress.stage not in stages:
            marks.append(Counter(TRAFFIC))
        stages[progress.stage] = TRAFFIC - marks[-1]

    with emulated_cuda() as cupy:
        points = cupy.asarray(points)
        TRAFFIC.clear()
        result = laplacian_eigenmaps(points, 10, verbose=mark, **options)
        return stages | {"all": Counter(TRAFFIC)}, result.n_iter


if __name__ == "__main__":
    points = sphere(int(float(sys.argv[1])) if sys.argv[1:] else 20_000, dtype=np.float32)
    for radius in ("paper", "auto"):
        stages, iterations = count_traffic(points, radius=radius)
        peak = stages["all"]["peak bytes"] / len(points)
        print(f"radius={radius!r}: {iterations} iterations, peak {peak:.0f} bytes a point")
        print(f"{'':8}" + "".join(f"{column:>19}" for column in COLUMNS))
        for stage, counts in stages.items():
            print(f"{stage:8}" + "".join(f"{counts[column]:19,}" for column in COLUMNS))
