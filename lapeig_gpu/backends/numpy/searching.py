"""The searches' primitives in NumPy."""

import numpy as np

from ..base import Backend
from ..faiss_library import load_faiss
from ..records import blocks_of
from ..workers import run_in_parallel

_FILTER_ROWS, _FILTER_COLUMNS = 512, 512  # scores that stay in a core's cache


class NumpySearching(Backend):
    batch_entries = 1 << 23
    tile_cost = 4.0
    scattered_cost = 1.0
    few_queries = 1024
    unfiltered_terms = 0
    dense_points = 6000
    filter_rows = 2048
    filter_dtype = np.float32
    sparse_entries = 1 << 22
    sparse_rows = 64
    sparse_span = 1 << 31

    def halve_runs(self, points: np.ndarray, order: np.ndarray, run: int) -> np.ndarray:
        whole = len(order) - len(order) % run
        runs = (order[:whole].reshape(-1, run), order[whole:][None])
        return np.concatenate([_halve(points, rows, run // 2).ravel() for rows in runs])

    def filter_pairs(
        self,
        queries: np.ndarray,
        points: np.ndarray,
        limits: np.ndarray,
        point_limits: np.ndarray | None,
        capacity: int,
    ) -> np.ndarray | None:
        left = _augmented(queries, 0)
        left[:, :-2] *= -2
        found: list[np.ndarray] = []
        total = 0

        def scan(start: int, stop: int) -> None:
            nonlocal total
            for column in range(start * _FILTER_COLUMNS, stop * _FILTER_COLUMNS, _FILTER_COLUMNS):
                columns = slice(column, column + _FILTER_COLUMNS)
                right = _augmented(points[columns], 1).T
                for row in range(0, len(left), _FILTER_ROWS):
                    if total > capacity:
                        return
                    distances = left[row : row + _FILTER_ROWS] @ right
                    hits = distances <= limits[row : row + _FILTER_ROWS, None]
                    if point_limits is not None:
                        hits |= distances <= point_limits[columns]
                    hit_rows, hit_columns = np.divmod(np.flatnonzero(hits), right.shape[1])
                    found.append((hit_rows + row) << 32 | (hit_columns + column))
                    total += len(hit_rows)

        run_in_parallel(scan, blocks_of(len(points), _FILTER_COLUMNS))
        return np.concatenate(found) if total <= capacity else None

    def faiss_knn(self, queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        return load_faiss(on_gpu=False).knn(queries, points, k)


def _augmented(points: np.ndarray, norm_column: int) -> np.ndarray:
    """With two more columns, a 1 and the squared norm, so that one product gives squared distances."""
    extra = np.ones((len(points), 2), np.float32)
    extra[:, norm_column] = np.einsum("ij,ij->i", points, points)
    return np.hstack([points, extra])


def _halve(points: np.ndarray, runs: np.ndarray, half: int) -> np.ndarray:
    size = runs.shape[1]
    if size <= half or not len(runs):
        return runs
    sample = points[runs[:, :: max(1, size // 16)].T]
    axes = np.argmax(sample.max(axis=0) - sample.min(axis=0), axis=1)
    keys = points.ravel().take(runs * np.int64(points.shape[1]) + axes[:, None])
    return runs.ravel().take(np.argpartition(keys, half, axis=1) + size * np.arange(len(runs))[:, None])
