"""Each case is a function of the communicator and the `device` option, which every rank calls.

A case makes all its collective calls before it asserts anything, so that a failure leaves no rank waiting.
"""

import pickle
import re
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import scipy.sparse
from sklearn.base import clone

from lapeig_gpu import (
    ConvergenceError,
    DeviceError,
    GraphTooLargeError,
    LaplacianEigenmaps,
    laplacian_eigenmaps,
    neighborhood_graph,
)
from lapeig_gpu.distributed.agreement import open_group
from lapeig_gpu.eigen import lobpcg
from lapeig_gpu.graph import building
from lapeig_gpu.neighbors import choosing

from ..clouds import cube, lattice, sphere
from ..emulation.arrays import TRAFFIC
from .launch import ROOT

_SAME = ("n_edges", "radius", "intrinsic_dim", "kernel", "n_widened", "n_narrowed", "n_connected_components")


def deal(comm, n, seed=0):
    """This rank's rows: shuffled and uneven. Of three ranks, one gets none."""
    shares = np.roll(
        {1: [1], 2: [0.3, 0.7], 3: [0.6, 0, 0.4]}.get(comm.size, [1 / comm.size] * comm.size), seed
    )
    owners = np.random.default_rng(seed).choice(comm.size, n, p=shares)
    return np.random.default_rng(seed).permutation(np.flatnonzero(owners == comm.rank))


def alone(X, k, **options):
    """With the kernels that ranks take, whatever the size, so that iterations compare."""
    with mock.patch.object(choosing, "SMALL_POINTS", 0):
        return laplacian_eigenmaps(X, k, **options)


def matches_one_process(X, k, comm, device, **options):
    rows = deal(comm, len(X))
    part = laplacian_eigenmaps(X[rows], k, comm=comm, device=device, **options)
    eigenvalues = comm.allgather(part.eigenvalues)
    whole = alone(X, k, device="cpu", **options)

    assert {name: getattr(part, name) for name in _SAME} == {name: getattr(whole, name) for name in _SAME}
    assert all(np.array_equal(each, part.eigenvalues) for each in eigenvalues)
    np.testing.assert_allclose(part.eigenvalues, whole.eigenvalues, rtol=2e-6)
    np.testing.assert_allclose(part.degrees, whole.degrees[rows], rtol=1e-5)
    np.testing.assert_array_equal(part.component_labels, whole.component_labels[rows])
    if whole.manifold_eigenvalues is not None:
        np.testing.assert_allclose(part.manifold_eigenvalues, whole.manifold_eigenvalues, rtol=2e-6)
    assert part.embedding.shape == (len(rows), k) and part.embedding.dtype == whole.embedding.dtype
    # Signs included. The clouds have no close eigenvalues.
    assert abs(part.embedding - whole.embedding[rows]).max(initial=0) < 0.05 * abs(whole.embedding).max()
    assert part.n_iter <= 1.25 * whole.n_iter + 2


def slab(n, dim=2, dtype=np.float32):
    return cube(n, dim, dtype=dtype) * np.linspace(2.3, 1, dim, dtype=dtype)


def uneven(n):
    """With crowds, outliers and rows that repeat."""
    X = slab(n) ** 2
    return np.vstack([X, X[:200], X[:50], [[9, 9], [-4, 0.5]]], dtype=np.float32)


def with_far_outliers(n):
    """An outlier's radius reaches points of another rank, whose own radii do not reach it."""
    return np.vstack([slab(n), [[0.5, 300], [1.8, -200]]], dtype=np.float32)


def rescanned(n, dim):
    """Rows with up to 30 near copies, and a tight cluster apart from them."""
    rng = np.random.default_rng(0)
    X = np.repeat(slab(n, dim, np.float64), rng.choice([1, 1, 1, 2, 3, 30], n), axis=0)
    X = np.vstack([X, np.full((len(X) // 2, dim), 9.0)])
    return X + 1e-7 * rng.standard_normal(X.shape)


def islands(n):
    """One long component, two small ones of one size, and lone points."""
    small = 0.2 * cube(150, 2, dtype=np.float32)
    return np.vstack([slab(n), small - 1, small + 3, 5 + lattice(3, 2)], dtype=np.float32)


def curled(n, dim):
    """A slab in many dimensions, under noise that boxes cannot prune."""
    rng = np.random.default_rng(0)
    return (slab(n, 3) @ rng.standard_normal((3, dim)) + 0.3 * rng.standard_normal((n, dim))).astype(
        np.float32
    )


def _tent(t):
    return np.maximum(1 - 1.2 * t, 0)


_FITS = {
    "tiles": (partial(slab, 1501), 3, {"radius": 0.17}),
    "tiles_gaussian": (partial(slab, 1203), 3, {"radius": 0.2, "kernel": "gaussian"}),
    "tiles_table": (
        partial(uneven, 1500),
        3,
        {"radius": 0.4, "min_neighbors": 40, "kernel": _tent, "alpha": 1},
    ),
    "tiles_repeats": (partial(uneven, 1200), 3, {"radius": 0.4, "min_neighbors": 30, "max_neighbors": 90}),
    "tiles_islands": (partial(islands, 1500), 3, {"radius": 0.17, "drop_null_space": True}),
    "tiles_levels": (partial(slab, 40_000), 4, {"radius": 0.03}),
    "automatic": (partial(slab, 30_000), 3, {}),
    "far_outliers": (partial(with_far_outliers, 20_000), 2, {"kernel": "indicator"}),
    "automatic_soft": (partial(uneven, 1500), 3, {}),
    "automatic_indicator": (partial(uneven, 8000), 3, {"kernel": "indicator", "laplacian": "unnormalized"}),
    "near_copies": (partial(rescanned, 500, 2), 2, {}),
    "near_copies_brute": (partial(rescanned, 300, 6), 2, {"search": "brute"}),
    "rounded": (lambda: np.round(3 * np.random.default_rng(0).normal(size=(2000, 2)) * [2, 1]), 2, {}),
    "sparse_levels": (partial(slab, 20_000), 3, {"radius": 0, "min_neighbors": 8}),
    "sparse_islands": (partial(islands, 1500), 12, {"radius": 0.09, "alpha": 0.5}),
    "scattered": (partial(slab, 3000), 3, {"radius": 0.02, "laplacian": "unnormalized"}),
    "wide_block": (partial(slab, 2000), 20, {"radius": 0.15}),
    "lattice": (partial(lattice, 47, 20), 2, {"radius": 1, "tol": 1e-9}),
    "high_dimension": (partial(curled, 1200, 40), 2, {"search": "brute"}),
    "high_dimension_bounds": (partial(curled, 7000, 40), 2, {"kernel": "gaussian", "search": "brute"}),
    "high_dimension_radius": (partial(curled, 900, 40), 2, {"radius": 3.2, "search": "faiss"}),
    "cosine": (lambda: 1 + curled(1000, 5) ** 2, 2, {"metric": "cosine"}),
    "direct": (partial(slab, 150), 3, {"radius": 0.9}),
    "tiny": (partial(slab, 5), 2, {"radius": 0, "min_neighbors": 3, "kernel": "gaussian"}),
    "tiny_units": (lambda: slab(500) * np.float32(1e-25), 2, {}),
}


def _fit_case(make, k, options, comm, device):
    matches_one_process(make(), k, comm, device, **options)


def dealing_changes_no_bit(comm, device):
    X, embeddings = uneven(2000), []
    for rows in (deal(comm, len(X), 1), np.array_split(np.argsort(X[:, 0]), comm.size)[comm.rank]):
        embeddings.append(whole := np.empty((len(X), 2), np.float32))
        part = laplacian_eigenmaps(X[rows], comm=comm, device=device).embedding
        for others_rows, others_part in comm.allgather((rows, part)):
            whole[others_rows] = others_part
    np.testing.assert_array_equal(*embeddings)


def graph_methods(comm, device):
    X = uneven(1000)
    rows, values = deal(comm, len(X)), np.random.default_rng(0).standard_normal((len(X), 2))
    graph = neighborhood_graph(X[rows], comm=comm, device=device)
    smoothed, result = graph.smooth(values[rows], 5, tol=1e-6), graph.eigenmap(2, laplacian="unnormalized")
    whole = neighborhood_graph(X, device="cpu")
    assert (graph.n_samples, graph.n_edges) == (whole.n_samples, whole.n_edges)
    np.testing.assert_allclose(smoothed, whole.smooth(values, 5, tol=1e-6)[rows], atol=1e-4)
    np.testing.assert_allclose(
        result.eigenvalues, whole.eigenmap(2, laplacian="unnormalized").eigenvalues, 2e-6
    )
    if comm.rank == 0:  # needs no other rank
        np.testing.assert_allclose(graph.degrees, whole.degrees[rows], rtol=1e-5)


def estimator(comm, device):
    """On a communicator of the caller's own, with ranks that differ in precision and in their generator."""
    X, own_comm = slab(600), comm.Split(0, -comm.rank)
    rows = deal(comm, len(X))
    own = X[rows].astype(np.float32 if comm.rank else np.float64) if len(rows) else []
    model = LaplacianEigenmaps(radius=0.3, comm=own_comm, device=device, random_state=None)
    embedding = clone(model).fit_transform(own)
    own_comm.Free()
    assert embedding.dtype == np.float64
    np.testing.assert_allclose(embedding, alone(X, 2, radius=0.3, device="cpu").embedding[rows], atol=0.02)


def _error_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except Exception as error:
        return error
    return None


def errors_reach_every_rank(comm, device):
    X, is_last = slab(900), comm.rank == comm.size - 1
    own, fit = np.array_split(X, comm.size)[comm.rank], partial(laplacian_eigenmaps, comm=comm, device=device)

    def with_last(value):
        changed = own.copy()
        changed[-1, 1] = value if is_last else changed[-1, 1]
        return changed

    def stop_in_solver(progress):
        if is_last and progress.detail.startswith("iteration 1"):
            raise KeyError("the listener")

    def without_memory():
        failing = mock.patch.object(lobpcg, "rayleigh_ritz", side_effect=GraphTooLargeError("no memory"))
        with failing if is_last else nullcontext():
            fit(own)

    expected = [
        (_error_of(fit, with_last(np.nan)), ValueError, "NaN, first at row 899"),
        (_error_of(fit, with_last(-9999)), ValueError, "-9999 at row 899"),
        (_error_of(fit, with_last(3e9)), ValueError, "cannot tell which are nearest"),
        (_error_of(fit, own.astype(str) if is_last else own), ValueError, "not numbers"),
        (_error_of(fit, own, tol=2 if is_last else 1e-6), ValueError, "tol must be"),
        (_error_of(fit, own, verbose=stop_in_solver), KeyError, "the listener"),
        (_error_of(without_memory), GraphTooLargeError, "no memory"),
        (_error_of(fit, own, max_iter=1), ConvergenceError, "after 1 iterations"),
        (_error_of(fit, own, radius=1e-9), ValueError, "joins no two points"),
        (_error_of(fit, own[:0]), ValueError, "0 sample"),
    ]
    if comm.size > 1:
        expected += [
            (_error_of(fit, own[:, :1] if is_last else own), ValueError, "2 columns on rank 0 but 1 on rank"),
            (_error_of(fit, own, radius=0.3 + is_last), ValueError, "radius is 0.3 on rank 0 but 1.3"),
            (_error_of(fit, own, 2 + is_last), ValueError, "n_components is 2 on rank 0 but 3"),
            (_error_of(fit, 0 * own), ValueError, "only 1 distinct row"),
        ]
    assert fit(own).n_iter > 1  # the ranks are still in step
    for error, kind, text in expected:
        assert isinstance(error, kind) and text in str(error), (text, error)
    if comm.size > 1:
        assert expected[3][0].__notes__ == [f"This happened on rank {comm.size - 1} of {comm.size}."]


def refusals(comm, device):
    X = slab(300)[comm.rank :: comm.size]
    fit = partial(laplacian_eigenmaps, comm=comm, device=device)
    graph, result = neighborhood_graph(X, comm=comm, device=device), fit(X)
    if comm.size == 1:
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).transform(X), result.embedding)
        return
    errors = {
        "sparse X": _error_of(fit, scipy.sparse.csr_array(X) if comm.rank else X),
        "affinity='precomputed'": _error_of(fit, np.eye(5), affinity="precomputed"),
        "affinity='cosine'": _error_of(fit, X, affinity="cosine"),
        "recall=0.9": _error_of(fit, X, recall=0.9),
        "faces": _error_of(fit, sphere(3), faces=[[0, 1, 2]]),
        "transform": _error_of(result.transform, X),
        "interpolate": _error_of(result.interpolate, X[:, 0], X),
        "affinity_matrix()": _error_of(result.affinity_matrix),
        "affinity_matrix": _error_of(graph.affinity_matrix),
        "laplacian": _error_of(lambda: graph.laplacian),
        "Pickling": _error_of(pickle.dumps, result),
    }
    for name, error in errors.items():
        assert isinstance(error, ValueError) and name in str(error) and "not distributed" in str(error), name


def without_masks(comm, device):
    with mock.patch.object(building, "_MASK_SHARE", 0):
        matches_one_process(slab(701), 2, comm, device, radius=0.25)


def no_rank_holds_everything(comm, device):
    X = np.vstack([slab(30_000), 60 * cube(20, 2) - 30], dtype=np.float32)  # the outliers' radii are huge
    graph = neighborhood_graph(X[deal(comm, len(X))], comm=comm, device=device)
    laplacian = graph._built.affinity.laplacian
    assert 0.9 < laplacian.n * comm.size / len(X) < 1.1
    assert 0 < laplacian.halo.n_ghosts < 0.3 * laplacian.n


def manual_example(comm, device):
    page, names = (ROOT / "docs" / "ranks.md").read_text(encoding="utf-8"), {}
    exec(re.findall(r"```py\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["result"].embedding.shape == (5000, 3)


def sharing_in_stretches(comm, device):
    with mock.patch("lapeig_gpu.distributed.mpi._LONGEST_MESSAGE", 64), (group := open_group(comm)).job():
        shared = group.share(bytes(range(70 * comm.rank % 130)))
    assert shared == [bytes(range(70 * rank % 130)) for rank in range(comm.size)]


def trust_in_cuda_awareness(comm, device):
    from lapeig_gpu.distributed import mpi

    for vendor, told, expected in (
        (("Open MPI", (4, 1, 6)), "", False),
        (("Open MPI", (4, 1, 6)), "1", True),
        (("Open MPI", (5, 0, 0)), "", True),
        (("MPICH", (4, 3, 0)), "0", False),
    ):
        with (
            mock.patch.dict("os.environ", LAPEIG_CUDA_AWARE_MPI=told),
            mock.patch.object(mpi, "MPI", mock.Mock(get_vendor=mock.Mock(return_value=vendor), __file__="")),
            mock.patch("ctypes.CDLL"),  # whose query says yes
        ):
            assert mpi.is_cuda_aware.__wrapped__() == expected


def cuda_transports(comm, device):
    """The emulation's memory is the host's, so any MPI takes its pointers."""
    results, pinned = [], []
    for is_aware in (True, False):
        with mock.patch("lapeig_gpu.distributed.mpi.is_cuda_aware", return_value=is_aware):
            results.append(laplacian_eigenmaps(slab(500)[comm.rank :: comm.size], radius=0.3, comm=comm))
        pinned.append(TRAFFIC["bytes to pinned"])
    mixed = _error_of(laplacian_eigenmaps, slab(50), comm=comm, device="cpu" if comm.rank else device)
    np.testing.assert_array_equal(results[0].embedding, results[1].embedding)
    assert pinned[0] == 0 < pinned[1]
    assert isinstance(mixed, DeviceError) and "rank 1 has the CPU" in str(mixed)


CASES = {name: partial(_fit_case, *arguments) for name, arguments in _FITS.items()}
CASES |= {
    case.__name__: case
    for case in (
        dealing_changes_no_bit,
        graph_methods,
        estimator,
        errors_reach_every_rank,
        refusals,
        without_masks,
        no_rank_holds_everything,
        manual_example,
        sharing_in_stretches,
        trust_in_cuda_awareness,
        cuda_transports,
    )
}
