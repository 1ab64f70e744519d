"""python -m benchmarks.sparse [device] [counts.npz]: sparse word counts, beside scikit-learn and SciPy.

The file is one that `scipy.sparse.save_npz` wrote. Without it, the counts are drawn from Zipf's law.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from lapeig_gpu import laplacian_eigenmaps

_PAIRS, _WORDS, _LENGTH, _TOPICS = 10, 100_000, 120, 12
_DENSE_ROWS = 5000  # beyond which scikit-learn's own estimator, which is dense for sparse input, is left out


def _documents(n: int) -> Any:
    """A third of a document's words are ranked by its topic."""
    rng = np.random.default_rng(0)
    words = (_WORDS ** rng.random((n, _LENGTH))).astype(np.int32)
    words[:, ::3] += 1000 * rng.integers(_TOPICS, size=(n, 1), dtype=np.int32)
    places = np.repeat(np.arange(n, dtype=np.int32), _LENGTH), words.ravel() % _WORDS
    return scipy.sparse.csr_matrix((np.ones(words.size, np.float32), places), shape=(n, _WORDS))


def _top_pairs(multiply: Callable[[np.ndarray], np.ndarray], n: int) -> None:
    scale = multiply(np.ones(n)) ** -0.5
    operator = LinearOperator((n, n), lambda vector: scale * multiply(scale * vector), dtype=float)
    eigsh(operator, _PAIRS + 1, which="LA", tol=1e-4)


def _nearest_neighbours(counts: Any) -> None:
    chosen = kneighbors_graph(
        counts, 10, metric="cosine", n_jobs=-1 if counts.shape[0] > _DENSE_ROWS else None
    )
    _top_pairs((chosen + chosen.T).dot, counts.shape[0])


def _all_cosines(counts: Any) -> None:
    rows = normalize(counts.astype(float))
    _top_pairs(lambda vector: rows @ (rows.T @ vector) - vector, counts.shape[0])


def _seconds(run: Callable[[], object]) -> float:
    """The best of as many runs as fit in three seconds."""
    times: list[float] = []
    while sum(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def main(device: str = "cpu", file: str | None = None) -> None:
    warnings.simplefilter("ignore")
    inputs = [scipy.sparse.load_npz(file)] if file else [_documents(n) for n in (3000, 30_000)]
    print(f"| Rows | Graph | lapeig | Peer | Ratio |\n{'|---' * 5}|")
    for counts in inputs:
        neighbours: dict[str, Any] = {"kneighbors_graph + eigsh": partial(_nearest_neighbours, counts)}
        if counts.shape[0] <= _DENSE_ROWS:
            neighbours["SpectralEmbedding"] = partial(SpectralEmbedding(_PAIRS).fit, counts)
        all_pairs = {"eigsh on the same operator": partial(_all_cosines, counts)}
        for option, peers in (("metric", neighbours), ("affinity", all_pairs)):
            options: dict[str, Any] = {option: "cosine", "device": device}
            fit = partial(laplacian_eigenmaps, counts, _PAIRS, **options)
            fit()  # loads the kernels
            ours = _seconds(fit)
            for name, run in peers.items():
                theirs = _seconds(run)
                cells = f'`{option}="cosine"` | {ours:.3g} s | {name}: {theirs:.3g} s | {theirs / ours:.1f}×'
                print(f"| {counts.shape[0]:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
