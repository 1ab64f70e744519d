"""GPU peers. The solvers are timed on the solve alone, given our graph in k-d order for free."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.neighbors.kd_order import kd_order

from .trial import ACCURACY, Trial

# Residuals, as shares of the least eigenvalue that is wanted.
_LADDER = [("float32", 3e-2), ("float64", 3e-2), ("float64", 1e-2), ("float64", 1e-4)]
_MOST_NEIGHBOURS = 2048


def _operator(trial: Trial, reflected: bool = False) -> tuple[Any, Any, float]:
    """The symmetric L with the problem's eigenvalues, or top - L; its diagonal; and that top."""
    backend, xp = trial.backend, trial.backend.xp
    points = xp.asarray(trial.host_points)
    with backend.activate():
        points = points[kd_order(backend, points)]
    result = laplacian_eigenmaps(points, 1, **trial.case.options)
    matrix, degrees = result.affinity_matrix(), result.degrees
    entries, columns = matrix.data, matrix.indices
    rows = xp.searchsorted(
        matrix.indptr[1:], xp.arange(len(entries), dtype=matrix.indptr.dtype), side="right"
    )
    loops = xp.flatnonzero(rows == columns)
    entries[loops] -= degrees
    for ends in (rows, columns) if trial.normalized else ():
        entries *= (degrees**-0.5)[ends]
    top = 1.0 if trial.normalized else float(degrees.max())
    if reflected:
        entries[loops] += top
    else:
        xp.negative(entries, out=entries)
    return matrix, entries[loops], top


def _in_precision(matrix: Any, dtype: str) -> Any:
    matrix = matrix.astype(dtype)
    matrix.has_canonical_format = True
    return matrix


def _error(trial: Trial, values: Any) -> float:
    return trial.error(np.sort(trial.backend.to_host(values))[1 : trial.case.k + 1])


def _record(trial: Trial, seconds: float, error: float, **setting: Any) -> dict[str, Any]:
    peak = trial.backend.xp.get_default_memory_pool().total_bytes()
    return {"seconds": seconds, "error": error, "setting": setting, "peak_bytes": peak}


def _pool_rapids_memory() -> None:
    """RAFT and cuML would otherwise ask the driver for every array, which CuPy's users never do."""
    resources = import_module("rmm").mr
    pool = resources.PoolMemoryResource(resources.CudaMemoryResource(), initial_pool_size=1 << 30)
    resources.set_current_device_resource(pool)


def _lanczos(trial: Trial, matrix: Any, solve: Callable[..., Any]) -> dict[str, Any]:
    """`solve` takes eigsh's arguments with an absolute `tol`, and returns L's eigenvalues."""
    xp, count = trial.backend.xp, trial.case.k + 1
    xp.get_default_memory_pool().free_all_blocks()
    unit = min((value for value in trial.reference["eigenvalues"] if value), default=1e-6)
    for dtype, tol in _LADDER:
        # A start vector, since a seed would put RAFT on a slower, deterministic product.
        start = xp.asarray(np.random.default_rng(0).standard_normal(matrix.shape[0]).astype(dtype))
        options = {"k": count, "v0": start, "ncv": max(48, 2 * count + 1), "maxiter": 20_000}
        step = partial(solve, _in_precision(matrix, dtype), **options)
        trial.time(partial(step, tol=0.5 * unit))  # loads its kernels and fills its pool
        values, seconds = trial.time_repeatedly(partial(step, tol=tol * unit))
        if (error := _error(trial, values)) <= ACCURACY:
            break
    return _record(trial, seconds, error, dtype=dtype, tol=tol)


def raft_lanczos(trial: Trial) -> dict[str, Any]:
    matrix, eigsh = _operator(trial)[0], import_module("pylibraft.sparse.linalg").eigsh
    _pool_rapids_memory()

    def solve(operand: Any, **options: Any) -> Any:
        return trial.backend.xp.asarray(eigsh(operand, which="SA", **options)[0])

    return _lanczos(trial, matrix, solve)


def cupy_eigsh(trial: Trial) -> dict[str, Any]:
    """From CuPy 14.3 its tolerance is relative, which L's zero never meets. So it solves top - L."""
    matrix, _, top = _operator(trial, reflected=True)
    eigsh = import_module("cupyx.scipy.sparse.linalg").eigsh
    tolerance_unit = top if np.lib.NumpyVersion(trial.backend.xp.__version__) >= "14.3.0" else 1

    def solve(operand: Any, tol: float, **options: Any) -> Any:
        return top - eigsh(operand, which="LA", tol=tol / tolerance_unit, **options)[0].astype(np.float64)

    return _lanczos(trial, matrix, solve)


def _lobpcg_step(trial: Trial, matrix: Any, diagonal: Any, dtype: str) -> Callable[..., Any]:
    linalg, count = import_module("cupyx.scipy.sparse.linalg"), trial.case.k + 1
    matrix, diagonal = _in_precision(matrix, dtype), diagonal.astype(dtype)
    jacobi = linalg.LinearOperator(
        matrix.shape,
        matvec=lambda r: r.ravel() / diagonal,
        matmat=lambda r: r / diagonal[:, None],
        dtype=matrix.dtype,
    )
    shape = len(diagonal), count + max(5, count // 10)
    start = trial.backend.xp.asarray(np.random.default_rng(0).standard_normal(shape).astype(dtype))
    tol = 1e-2 * min((value for value in trial.reference["eigenvalues"] if value), default=1e-6)
    return lambda **options: linalg.lobpcg(matrix, start.copy(), M=jacobi, largest=False, tol=tol, **options)


def cupy_lobpcg(trial: Trial) -> dict[str, Any]:
    """It would wait for its guard vectors too, so an untimed run finds how many steps suffice."""
    matrix, diagonal, _ = _operator(trial)
    trial.backend.xp.get_default_memory_pool().free_all_blocks()
    for dtype in ("float32", "float64"):
        step = _lobpcg_step(trial, matrix, diagonal, dtype)
        step(maxiter=2)  # loads its kernels and fills its pool
        for most in (32, 64, 128, 256, 512):
            result, seconds = trial.measure(partial(step, maxiter=most, retLambdaHistory=True))
            errors = [_error(trial, values) for values in result[2]]
            needed = next((done for done, error in enumerate(errors) if error <= ACCURACY), None)
            if needed is not None:
                # It takes one step more than `maxiter`.
                seconds = trial.time_repeatedly(partial(step, maxiter=max(1, needed - 1)))[1]
                return _record(trial, seconds, errors[needed], dtype=dtype, steps=needed)
            if seconds > trial.cap:
                break
    return (
        {"stopped_at": trial.cap} if seconds > trial.cap else _record(trial, seconds, errors[-1], dtype=dtype)
    )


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
    _pool_rapids_memory()
    model = import_module("cuml.manifold").SpectralEmbedding(
        n_components=trial.case.k, n_neighbors=10, random_state=0
    )
    points = trial.backend.xp.asarray(trial.host_points, np.float32)
    return {"seconds": trial.time_repeatedly(lambda: model.fit_transform(points))[1]}


def cuml_radius_graph(trial: Trial) -> dict[str, Any]:
    """The graph alone, by its ball cover: what a solver among these peers needs before it starts."""
    if not trial.reference["one_radius"]:
        return {"skipped": "this graph has no single radius"}
    _pool_rapids_memory()
    points, radius = trial.backend.xp.asarray(trial.host_points, np.float32), trial.reference["radius"]
    # With more columns, `fit` takes no ball cover, and the query builds one.
    algorithm = "rbc" if points.shape[1] <= 3 else "brute"
    search = import_module("cuml.neighbors").NearestNeighbors(radius=radius, algorithm=algorithm)
    seconds = trial.time_repeatedly(lambda: search.fit(points).radius_neighbors_graph(points))[1]
    return {"seconds": seconds, "partial": True}
