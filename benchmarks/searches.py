"""python -m benchmarks.searches [n] [device]: how long each search takes to build the default graph."""

import sys
from importlib.util import find_spec

import numpy as np

from lapeig_gpu import laplacian_eigenmaps

from .data import sample


def _seconds(points: np.ndarray, search: str, device: str) -> tuple[float, str]:
    laplacian_eigenmaps(points[:7000], search=search, device=device)  # loads the kernels
    result = laplacian_eigenmaps(points, search=search, device=device, tol=1e-2)
    return sum(result.seconds.values()) - result.seconds["solve"], result.search


def main(n: int, device: str) -> None:
    rng = np.random.default_rng(0)
    clouds = {
        "sphere, d = 3": sample("sphere", n, "float32"),
        "sphere rotated into d = 50": sample("sphere", n, "float32")
        @ np.linalg.qr(rng.normal(size=(50, 3)))[0].T,
        **{f"Gaussian, d = {dim}": rng.normal(size=(n, dim)) for dim in (6, 12)},
        "cells, d = 50": sample("cells", n, "float32"),
    }
    searches = ["tiles", "brute", *(["faiss"] if find_spec("faiss") else [])]
    print(f"| Data | {' | '.join(searches)} | auto takes |\n{'|---' * (len(searches) + 2)}|")
    for name, points in clouds.items():
        timings = [_seconds(points.astype(np.float32), search, device) for search in [*searches, "auto"]]
        cells = [f"{seconds:.2f} s" for seconds, _ in timings[:-1]]
        print(f"| {name} | {' | '.join(cells)} | {timings[-1][1]} |", flush=True)


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 30_000, sys.argv[2] if sys.argv[2:] else "auto")
