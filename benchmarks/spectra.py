"""python -m benchmarks.spectra [device]: eigenpairs of 100,000 random points, beside robust_laplacian's."""

import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

from lapeig_gpu import laplace_beltrami
from lapeig_gpu.manifolds import SHAPES

from .factorization import shift_invert

_POINTS = 100_000


def _ours(device: str, points: np.ndarray, k: int) -> np.ndarray:
    return laplace_beltrami(points, k, device=device).eigenvalues


def _peer(is_tuned: bool, points: np.ndarray, k: int) -> np.ndarray:
    from robust_laplacian import point_cloud_laplacian

    stiffness, mass = point_cloud_laplacian(points)
    return shift_invert(stiffness, mass, k, is_tuned)


def main(device: str = "cpu") -> None:
    sphere = SHAPES["sphere"]
    points = sphere.sample(_POINTS)
    contestants: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {"lapeig_gpu": partial(_ours, device)}
    if find_spec("robust_laplacian"):
        contestants["robust_laplacian + eigsh, tuned"] = partial(_peer, True)
        contestants["robust_laplacian + eigsh"] = partial(_peer, False)
    for k in (10, 40):  # loads the kernels
        _ours(device, points[:30_000], k)
    print(f"| Pairs | Method | Time | CPU time | Worst error | Median error |\n{'|---' * 6}|")
    for k in (10, 200):
        for name, run in contestants.items():
            wall, cpu = time.perf_counter(), time.process_time()
            errors = abs(run(points, k) / sphere.eigenvalues(k) - 1)
            times = f"{time.perf_counter() - wall:.1f} s | {time.process_time() - cpu:.1f} s"
            print(f"| {k} | {name} | {times} | {errors.max():.3%} | {np.median(errors):.3%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
