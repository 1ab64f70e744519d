"""python -m benchmarks.meshes [speed|bars] [device]: spectra of meshes whose exact spectrum is known."""

import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
from scipy.spatial import Delaunay

from lapeig_gpu import laplace_beltrami

from .factorization import shift_invert

Shape = tuple[np.ndarray, np.ndarray, np.ndarray]  # vertices, faces and eigenvalues
_WAVES = np.mgrid[-40:41, -40:41].reshape(2, -1).T


def tetrahedron(n: int, jitter: float, seed: int = 0, length: float = 1.3) -> Shape:
    """About n vertices on four congruent faces. That is a flat torus folded in two, with its even modes."""
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * [1.0, 1.1, length]
    steps = round((n / 2) ** 0.5)
    i, j = np.mgrid[:steps, :steps].reshape(2, -1)
    cells = np.stack([i, j], axis=1)[:, None]
    up, down = cells + np.array([[0, 0], [1, 0], [0, 1]]), cells + np.array([[1, 0], [1, 1], [0, 1]])
    grid = np.vstack([up[i + j < steps], down[i + j < steps - 1]]).reshape(-1, 2)
    grid = np.c_[grid, steps - grid.sum(axis=1)]
    # Barycentric coordinates in whole steps, which the faces share along their edges.
    places = np.vstack([np.insert(grid, missing, 0, axis=1) for missing in range(4)])
    _, firsts, faces = np.unique(places @ (steps + 1) ** np.arange(4), return_index=True, return_inverse=True)
    places = places[firsts]
    weights = places + (places > 0) * np.random.default_rng(seed).uniform(-jitter, jitter, places.shape)
    periods = 2 * (corners[1:3] - corners[0])
    values = np.sum((2 * np.pi * _WAVES @ np.linalg.pinv(periods).T) ** 2, axis=1)
    return weights / weights.sum(axis=1, keepdims=True) @ corners, faces.reshape(-1, 3), np.sort(values)[1::2]


def rectangle(n: int, seed: int, length: float = 2.3) -> Shape:
    """The Delaunay triangles of random points."""
    sides = np.array([length, 1])
    vertices = np.r_[[[0, 0], [0, 1], [1, 0], [1, 1]], np.random.default_rng(seed).random((n, 2))] * sides
    values = np.sum((np.pi * _WAVES[(_WAVES >= 0).all(axis=1)] / sides) ** 2, axis=1)
    return vertices, Delaunay(vertices).simplices, np.sort(values)[1:]


def prism(n: int, seed: int) -> Shape:
    """An open tube of long quadrilaterals, around an uneven polygon."""
    random, around = np.random.default_rng(seed), round((4 * n) ** 0.5)
    ring = np.exp(2j * np.pi * np.sort(random.random(around)))
    heights = np.r_[0, np.sort(random.random(n // around)), 1] * 5
    vertices = np.array([(place.real, place.imag, height) for height in heights for place in ring])
    rows = np.arange(len(vertices)).reshape(-1, around)
    rolled = np.roll(rows, 1, axis=1)
    faces = np.stack([rows[:-1], rolled[:-1], rolled[1:], rows[1:]], axis=2).reshape(-1, 4)
    periods = np.array([10, abs(ring - np.roll(ring, 1)).sum()])
    return (
        vertices,
        faces,
        np.sort(np.sum((2 * np.pi * _WAVES[_WAVES[:, 0] >= 0] / periods) ** 2, axis=1))[1:],
    )


def _peer(vertices: np.ndarray, faces: np.ndarray, k: int, is_tuned: bool) -> np.ndarray:
    from robust_laplacian import mesh_laplacian

    stiffness, mass = mesh_laplacian(vertices, faces)
    return shift_invert(stiffness, mass, k, is_tuned, vertices)


def speed(device: str) -> None:
    vertices, faces, exact = tetrahedron(160_000, jitter=0.25)
    contestants: dict[str, Callable[[int], np.ndarray]] = {
        "lapeig_gpu": lambda k: laplace_beltrami(vertices, k, faces=faces, device=device).eigenvalues
    }
    if find_spec("robust_laplacian"):
        contestants["robust_laplacian + eigsh, tuned"] = lambda k: _peer(vertices, faces, k, True)
        contestants["robust_laplacian + eigsh"] = lambda k: _peer(vertices, faces, k, False)
    small = tetrahedron(20_000, jitter=0.25)
    for k in (10, 40):  # loads the kernels
        laplace_beltrami(small[0], k, faces=small[1], device=device)
    print(f"{len(vertices):,} vertices\n\n| Pairs | Method | Time | CPU time | Worst error |\n{'|---' * 5}|")
    for k in (10, 200):
        # SciPy's defaults would take minutes for the wide block.
        for name, run in list(contestants.items())[: 3 if k == 10 else 2]:
            wall, cpu = time.perf_counter(), time.process_time()
            error = abs(run(k) / exact[:k] - 1).max()
            times = f"{time.perf_counter() - wall:.1f} s | {time.process_time() - cpu:.1f} s"
            print(f"| {k} | {name} | {times} | {error:.4%} |", flush=True)


def _cases() -> Iterator[tuple[str, Shape]]:
    for seed, n in enumerate((8, 300, 3000, 20_000)):
        yield "tetrahedron", tetrahedron(n, 0, seed)
        yield "tetrahedron", tetrahedron(n, 0.25, seed)
        yield "rectangle", rectangle(n, seed)
        yield "prism", prism(n, seed)
    for seed, (n, length) in enumerate(((3000, 30), (300, 1000), (2, 30_000), (300, 30_000))):
        yield "needle, to 1:30,000", tetrahedron(n, 0.25, seed, length)
        yield "strip, to 1:30,000", rectangle(n, seed, length)


def bars(device: str) -> None:
    found: dict[str, list[np.ndarray]] = {}
    for seed, (name, (vertices, faces, exact)) in enumerate(_cases()):
        for k in (5, 20):
            result = laplace_beltrami(vertices, k, faces=faces, device=device, random_state=seed)
            pairs = np.array([abs(result.eigenvalues - exact[:k]), result.errors]) / exact[:k]
            found.setdefault(name, []).append(pairs)
    print("| Shape | Worst error | Within the bar | Worst error / bar | Median bar / median error |")
    print(f"{'|---' * 5}|")
    found["all"] = [each for parts in found.values() for each in parts]
    for name, parts in found.items():
        errors, widths = np.hstack(parts)
        cells = f"{errors.max():.3%} | {np.mean(errors <= widths):.0%} | {(errors / widths).max():.1f}"
        print(f"| {name} | {cells} | {np.median(widths) / np.median(errors):.1f} |")


if __name__ == "__main__":
    {"speed": speed, "bars": bars}[sys.argv[1] if sys.argv[1:] else "speed"](
        sys.argv[2] if sys.argv[2:] else "cpu"
    )
