"""python -m benchmarks.recall: the approximate search beside PyNNDescent and FAISS's HNSW, end to end.

Every contestant builds the default graph of 10 nearest neighbours, and finds its 10 lowest eigenpairs.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy.sparse as sparse
import typer
from sklearn.neighbors import NearestNeighbors

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.backends import csr, select_backend
from lapeig_gpu.graph.soft import SoftWeights
from lapeig_gpu.inputs import to_host

from .cases import Case
from .cpu_peers import EIGSH_SETTINGS, eigsh_vectors, ritz_values
from .trial import ACCURACY, Trial

NEIGHBORS = 10
_JUDGED_POINTS = 4000
_REPEATED_SECONDS = 12
# Under this, float32's rounding of 1 - λ spoils the accuracy, and each vain try would take a minute.
_FLOAT32_VALUE = 1e-3
_FLOAT64_SETTINGS: list[dict[str, Any]] = [{"dtype": "float64", "tol": tol} for tol in (0.02, 1e-3, 1e-6)]

Lists = tuple[np.ndarray, np.ndarray]  # [point][rank]: distances and neighbours, nearest first


class Attempt(NamedTuple):
    setting: str
    lists: Lists
    seconds: float


class Row(NamedTuple):
    contestant: str
    n: int
    recall: float
    graph_seconds: float
    solve_seconds: float = np.nan  # NaN where it was not solved

    @property
    def seconds(self) -> float:
        return self.graph_seconds + self.solve_seconds


class Judge:
    """Measures the recall of any contestant's graph, against scikit-learn's exact neighbours."""

    def __init__(self, points: np.ndarray) -> None:
        self._rows = np.random.default_rng(1).choice(len(points), min(len(points), _JUDGED_POINTS), False)
        exact = NearestNeighbors(n_neighbors=NEIGHBORS + 1, algorithm="brute").fit(points.astype(np.float64))
        self._neighbors = exact.kneighbors(points[self._rows].astype(np.float64), return_distance=False)[
            :, 1:
        ]

    def recall(self, weights: Any) -> float:
        """The share of the points' exact neighbours that the graph joins them to."""
        return float(np.mean(weights[np.repeat(self._rows, NEIGHBORS), self._neighbors.ravel()] > 0))


def soft_graph(distances: np.ndarray, neighbors: np.ndarray, dim: int) -> Any:
    """lapeig's default weights on the union of these lists, in float64, which the degrees need."""
    n = len(distances)
    # A peer may miss the point itself, and then it is the last entry that goes.
    kept = np.argsort(neighbors == np.arange(n)[:, None], axis=1, kind="stable")[:, :NEIGHBORS]
    distances, neighbors = (np.take_along_axis(each, kept, axis=1) for each in (distances, neighbors))
    squares, indptr = np.square(distances, dtype=np.float64), np.arange(n + 1) * NEIGHBORS
    chosen = sparse.csr_matrix((squares.ravel(), neighbors.ravel(), indptr), shape=(n, n))
    backend, soft, edges = (
        select_backend("cpu").with_tiles(),
        SoftWeights(dim),
        csr.from_library(chosen.maximum(chosen.T)),
    )
    with backend.activate():
        scales = soft.scales(backend, edges, squares[:, -1].copy())
        return csr.to_library(backend, soft.weigh(backend, edges, scales, scales))


def _timed(step: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return step(), time.perf_counter() - start


def _best_timed(
    step: Callable[[], Any], timer: Callable[..., tuple[Any, float]] = _timed
) -> tuple[Any, float]:
    """The faster of two runs, unless the first is long."""
    first = timer(step)
    return first if first[1] > _REPEATED_SECONDS else min(first, timer(step), key=lambda run: run[1])


def hnsw(points: np.ndarray) -> Iterator[Attempt]:
    """From the cheapest setting up. Its build is charged once to each."""
    import faiss

    index = faiss.IndexHNSWFlat(points.shape[1], 24)
    index.hnsw.efConstruction = 24
    built = _timed(lambda: index.add(points))[1]
    for breadth in (11, 16, 24, 32, 48, 64, 96, 128, 192, 256):
        index.hnsw.efSearch = breadth
        (squares, neighbors), searched = _best_timed(lambda: index.search(points, NEIGHBORS + 1))
        yield Attempt(
            f"M=24, efConstruction=24, efSearch={breadth}", (np.sqrt(squares), neighbors), built + searched
        )


def nn_descent(points: np.ndarray) -> Iterator[Attempt]:
    """From the cheapest setting up."""
    from pynndescent import NNDescent

    NNDescent(points[:5000], n_neighbors=15)  # compiles
    for count in (15, 17, 20, 25, 30, 40):
        options = {"n_neighbors": count, "n_trees": 6, "delta": 0.05}
        index, seconds = _best_timed(partial(NNDescent, points, random_state=0, **options))
        setting = ", ".join(f"{name}={value}" for name, value in options.items())
        yield Attempt(setting, index.neighbor_graph[::-1], seconds)


PEERS = {"FAISS HNSW": ("faiss", hnsw), "PyNNDescent": ("pynndescent", nn_descent)}


def peer_graph(name: str, points: np.ndarray, judge: Judge, recall: float, dim: int) -> tuple[Row, Any]:
    """At its first setting that reaches the recall, or else its last."""
    for attempt in PEERS[name][1](points):
        weights, assembly = _timed(partial(soft_graph, *attempt.lists, dim))
        row = Row(
            f"{name} ({attempt.setting})", len(points), judge.recall(weights), attempt.seconds + assembly
        )
        if row.recall >= recall:
            break
    return row, weights


def eigsh_seconds(weights: Any, count: int) -> float:
    """At the loosest setting that gives that graph's eigenvalues to the benchmarks' accuracy."""
    exact = laplacian_eigenmaps(weights, count, affinity="precomputed", device="cpu", tol=1e-8).eigenvalues
    for setting in EIGSH_SETTINGS if exact.max() > _FLOAT32_VALUE else _FLOAT64_SETTINGS:
        vectors, seconds = _timed(partial(eigsh_vectors, weights, True, count + 1, exact.max(), **setting))
        errors = abs(ritz_values(weights, vectors, True) - exact) / np.where(exact > 0, exact, exact.max())
        if errors.max() <= ACCURACY:
            return seconds
    raise RuntimeError(f"eigsh stayed {errors.max():.1e} from the eigenvalues at its tightest setting.")


def run_ours(trial: Trial, judge: Judge) -> Row:
    trial.fit()  # loads the kernels
    result, seconds = _best_timed(trial.fit, trial.measure)
    measured, solve = judge.recall(to_host(result.affinity_matrix())), result.seconds["solve"]
    return Row(f"lapeig (reports {result.recall:.3f})", trial.case.n, measured, seconds - solve, solve)


def _show(row: Row) -> None:
    times = ("" if np.isnan(each) else f"{each:.3g} s" for each in (*row[3:], row.seconds))
    typer.echo(f"| {row.contestant} | {row.n:,} | {row.recall:.3f} | {' | '.join(times)} |")


def main(
    n: float = 5e5,
    recall: float = 0.95,
    cloud: Annotated[str, typer.Option(help="Or cells, embeddings or 49-sphere.")] = "patches",
    device: str = "auto",
    peers: Annotated[str, typer.Option(help="Time those whose name contains this, or none.")] = "",
    solve: Annotated[bool, typer.Option(help="Solve the faster peer's graph, which takes minutes.")] = True,
) -> None:
    """Time lapeig_gpu on a tenth of the points and on all, and then the peers on all."""
    typer.echo("| Contestant | Points | Recall | Graph | Eigenpairs | In all |\n|---|---|---|---|---|---|")
    ours = []
    for size in (int(n) // 10, int(n)):
        trial = Trial(Case(cloud, size, cloud, {"recall": recall}), device, {})
        judge = Judge(trial.host_points)
        ours.append(run_ours(trial, judge))
        _show(ours[-1])
    summary = [f"Ten times the points cost {ours[1].seconds / ours[0].seconds:.1f} times as much."]

    graphs, dim = [], trial.fit().intrinsic_dim or 1
    for name in (name for name in PEERS if peers.lower() in name.lower()):
        if not find_spec(PEERS[name][0]):
            summary.append(f"{name} is not installed.")
            continue
        row, weights = peer_graph(name, trial.host_points, judge, recall, dim)
        graphs += [(row, weights)] * (row.recall >= recall)
        _show(row)
    if graphs:
        best, weights = min(graphs, key=lambda graph: graph[0].graph_seconds)
        summary.append(
            f"The graph is {best.graph_seconds / ours[1].graph_seconds:.1f} times as fast as a peer's."
        )
        if solve:
            best = best._replace(
                contestant="The faster, and eigsh", solve_seconds=eigsh_seconds(weights, trial.case.k)
            )
            _show(best)
            summary.append(f"End to end, lapeig is {best.seconds / ours[1].seconds:.1f} times as fast.")
    typer.echo("\n" + "\n".join(summary))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(main)
    app()
