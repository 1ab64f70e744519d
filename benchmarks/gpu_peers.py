"""GPU peers. The solvers are timed on the solve alone, given our graph in k-d order for free."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.backends import csr
from lapeig_gpu.backends.blocks import block_width
from lapeig_gpu.fitted import FittedPoints

from .trial import ACCURACY, Trial

_LADDER = [("float32", 3e-2), ("float64", 3e-2), ("float64", 1e-2), ("float64", 1e-4)]
_MOST_NEIGHBOURS = 2048


def _laplacian(trial: Trial) -> tuple[Any, Any]:
    """The symmetric matrix with the problem's eigenvalues, and its diagonal."""
    backend, xp = trial.backend, trial.backend.xp
    fitted = laplacian_eigenmaps(xp.asarray(trial.host_points), 1, **trial.case.options)._fitted
    assert isinstance(fitted, FittedPoints)
    weights = fitted.ordered_affinities(backend)
    degrees, rows = csr.row_sums(backend, weights.indptr, weights.data), csr.rows_of(backend, weights)
    loops = xp.flatnonzero(rows == weights.indices)
    entries = xp.negative(weights.data, out=weights.data)
    entries[loops] += degrees
    for ends in (rows, weights.indices) if trial.normalized else ():
        entries *= (degrees**-0.5)[ends]
    return csr.to_library(backend, weights), entries[loops]


def _solver(solve: Callable[..., Any], trial: Trial) -> dict[str, Any]:
    matrix, diagonal = _laplacian(trial)
    trial.backend.xp.get_default_memory_pool().free_all_blocks()
    unit = min((value for value in trial.reference["eigenvalues"] if value), default=1e-6)
    for dtype, tol in _LADDER:
        operand = matrix.astype(dtype)
        operand.has_canonical_format = True
        step = partial(solve, trial, operand, diagonal.astype(dtype))
        trial.time(partial(step, 0.5 * unit))  # loads its kernels and fills its pool
        values, seconds = trial.time_repeatedly(partial(step, tol * unit))
        if (error := trial.error(trial.backend.xp.sort(values)[1 : trial.case.k + 1])) <= ACCURACY:
            break
    peak = trial.backend.xp.get_default_memory_pool().total_bytes()
    return {"seconds": seconds, "error": error, "setting": {"dtype": dtype, "tol": tol}, "peak_bytes": peak}


def _lanczos(module: str, extra: dict[str, Any], trial: Trial, matrix: Any, _: Any, tol: float) -> Any:
    count = trial.case.k + 1
    options = {"which": "SA", "tol": tol, "maxiter": 20_000, "ncv": max(48, 2 * count + 1)}
    return trial.backend.xp.asarray(import_module(module).eigsh(matrix, k=count, **options, **extra)[0])


def _lobpcg(trial: Trial, matrix: Any, diagonal: Any, tol: float) -> Any:
    linalg, xp = import_module("cupyx.scipy.sparse.linalg"), trial.backend.xp
    jacobi = linalg.LinearOperator(
        matrix.shape,
        matvec=lambda r: r.ravel() / diagonal,
        matmat=lambda r: r / diagonal[:, None],
        dtype=matrix.dtype,
    )
    start = xp.random.default_rng(0).standard_normal(
        (len(diagonal), block_width(trial.case.k)), dtype=matrix.dtype
    )
    return linalg.lobpcg(matrix, start, M=jacobi, largest=False, tol=tol, maxiter=500)[0]


raft_lanczos = partial(_solver, partial(_lanczos, "pylibraft.sparse.linalg", {"seed": 1}))
cupy_eigsh = partial(_solver, partial(_lanczos, "cupyx.scipy.sparse.linalg", {}))
cupy_lobpcg = partial(_solver, _lobpcg)


def faiss_search(trial: Trial) -> dict[str, Any]:
    """All-pairs k-NN for twice the mean degree: less than any pipeline over FAISS must do."""
    points = trial.backend.xp.asarray(trial.host_points, np.float32)
    k = min(_MOST_NEIGHBOURS, 2 * trial.reference["edges"] // len(points))

    def search() -> None:
        for first in range(0, len(points), 1 << 16):
            trial.backend.faiss_knn(points[first : first + (1 << 16)], points, k)

    return {"seconds": trial.time_repeatedly(search)[1], "setting": {"k": k}, "partial": True}


def cuml_embedding(trial: Trial) -> dict[str, Any]:
    """On its own 10-neighbour graph. It returns no eigenvalues, so its error is unknown."""
    model = import_module("cuml.manifold").SpectralEmbedding(
        n_components=trial.case.k, n_neighbors=10, random_state=0
    )
    points = trial.backend.xp.asarray(trial.host_points, np.float32)
    return {"seconds": trial.time_repeatedly(lambda: model.fit_transform(points))[1]}
