"""A hub or a common word holds up no launch: no thread of a GPU makes too many of a long row's loads."""

import math
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.backends import csr, select_backend
from lapeig_gpu.backends.cuda import sparse_product
from lapeig_gpu.backends.cuda.device import CupyBackend
from lapeig_gpu.backends.records import Jacobi
from lapeig_gpu.laplacian.operator import CsrLaplacian

from . import clouds, oracle
from .emulation.install import seeded_fault
from .test_primitives import assert_close, dense, upload_csr

# Of one thread in one launch. A load that waits for the one before takes about half a microsecond.
MOST_LOADS = 4000
MOST_MERGING_LOADS = 8 * sparse_product._MOST_TRIPS


def network(n):
    """A sparse random graph, with a hub that is joined to every node."""
    ends = np.random.default_rng(0).integers(n, size=(2, n))
    weights = scipy.sparse.coo_array((np.ones(n), ends), (n + 1, n + 1))
    return 10 * (weights + weights.T) + clouds.wheel(n)


def ball(n, dim):
    """The point at its centre is a neighbour of most others."""
    points = np.random.default_rng(0).standard_normal((n, dim), np.float32)
    points[0] = 0
    return points


JOBS = {
    "hub": lambda: (network(4000), {"affinity": "precomputed"}),
    "common word": lambda: (clouds.documents(4000), {"affinity": "cosine"}),
    "sparse search": lambda: (clouds.documents(700), {}),
    "high dimension": lambda: (ball(700, 64), {}),
}


def stalls(race_checker, job):
    X, options = JOBS[job]()
    laplacian_eigenmaps(X, 2, tol=0.3, device="cuda", **options)
    return {
        name: loads
        for name, loads in race_checker.longest.items()
        if loads > (MOST_MERGING_LOADS if name == "multiply_sparse" else MOST_LOADS)
    }


@pytest.mark.parametrize("job", JOBS)
def test_no_thread_holds_up_its_launch(emulation, race_checker, job):
    assert not stalls(race_checker, job)


def test_the_budget_finds_seeded_faults(emulation, race_checker, monkeypatch):
    monkeypatch.setattr(CupyBackend, "longest_row", math.inf)
    monkeypatch.setattr(sparse_product, "_MOST_TRIPS", 1 << 40)
    with seeded_fault("indptr[row] > 128", "indptr[row] < 0"):
        found = stalls(race_checker, "hub")
    assert {
        "apply_csr",
        "relax_rows",
        "row_sums",
        "describe_rows",
        "link_components",
        "multiply_sparse",
    } <= set(found)


def with_long_rows(density, seed):
    """Rows and columns of every length, up to the whole."""
    random = np.random.default_rng(seed)
    shares = np.where(
        random.random(300) < 0.05, random.random(300) * 1.3, density * (random.random(300) < 0.9)
    )
    return scipy.sparse.csr_array(random.random((300, 300)) * (random.random((300, 300)) < shares[:, None]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("density", [0.01, 0.1])
def test_products_and_sums_in_segments(cuda, monkeypatch, dtype, density):
    monkeypatch.setattr(CupyBackend, "longest_row", 7)
    backend, matrix, random = select_backend(cuda), with_long_rows(density, 0), np.random.default_rng(0)
    upload, rows = backend.xp.asarray, upload_csr(backend, matrix)
    product, laplacian = csr.Product(backend, rows), oracle.problem(matrix.toarray())[0]
    (x, rhs), (diagonal, steps) = (random.random((2, 300, width)).astype(dtype) for width in (16, 1))
    jacobi, out = Jacobi(upload(diagonal.ravel()), upload(steps.ravel())), backend.empty(x.shape, dtype)

    def check(found, expected):
        assert_close(backend, found, expected, 30 * np.finfo(dtype).eps)

    check(product(upload(x), out, upload(rhs), jacobi.steps), steps * rhs + matrix @ x)
    check(product.of_differences(upload(x), out, is_exact=True), laplacian @ x)
    check(product.relax(jacobi, upload(rhs), upload(x), out), steps * (rhs + diagonal * x - laplacian @ x))
    check(product.relax(jacobi, upload(rhs), None, out), diagonal * steps * rhs - laplacian @ (steps * rhs))
    assert len(product._sharing.segment_row) > 50

    values = random.random(300)
    check(csr.row_sums(backend, rows.indptr, rows.data), matrix.sum(axis=1))
    check(csr.row_sums(backend, rows.indptr, upload(values), rows.indices), (matrix > 0) @ values)
    described = CsrLaplacian(backend, rows)
    check(described.diagonal, np.diag(laplacian))
    check(described.heaviest, (np.diag(np.diag(laplacian)) - laplacian).max(axis=1))


@pytest.mark.parametrize("most_trips", [0, 40, 400])
def test_sparse_products_whose_long_rows_are_sorted(cuda, most_trips):
    backend, (left, right) = select_backend(cuda), (with_long_rows(0.01, seed) for seed in (1, 2))
    with mock.patch.multiple(sparse_product, _MOST_TRIPS=most_trips, _SORTED_TERMS=5000):
        product = backend.multiply_sparse(upload_csr(backend, left), upload_csr(backend, right))
    expected = (left @ right).sorted_indices()
    np.testing.assert_array_equal(backend.to_host(product.indices), expected.indices)
    np.testing.assert_allclose(dense(backend, product), expected.toarray(), rtol=1e-13)
