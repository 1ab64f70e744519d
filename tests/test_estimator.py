"""scikit-learn's conventions, the kinds of input, and stored results."""

import _thread
import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from threadpoolctl import threadpool_info, threadpool_limits

from lapeig_gpu import LaplacianEigenmaps, laplacian_eigenmaps
from lapeig_gpu.backends import NumpyBackend
from lapeig_gpu.backends.workers import thread_count

from . import clouds, oracle

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
INTEGERS = np.random.default_rng(0).integers(0, 100, (120, 3))


@estimator_checks.parametrize_with_checks([LaplacianEigenmaps()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_feature_names_and_set_output(check):
    check("LaplacianEigenmaps", LaplacianEigenmaps())


def test_the_estimator_and_the_function_have_the_same_defaults():
    given = inspect.signature(laplacian_eigenmaps).parameters
    parameters = [each for name, each in given.items() if name not in ("X", "faces")]  # those go to `fit`
    assert list(inspect.signature(LaplacianEigenmaps).parameters.values()) == parameters


def test_spectral_clustering_in_a_pipeline():
    points, blob = clouds.blobs([80, 70, 60], dim=1)
    pipeline = make_pipeline(StandardScaler(), LaplacianEigenmaps(), KMeans(3, random_state=0))
    found = clone(pipeline).fit(points).predict(points + 0.01)
    assert len(set(zip(blob, found, strict=True))) == len(set(found)) == 3


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda array: array.astype(np.uint8),
        lambda array: array.astype(np.uint16),
        lambda array: array.astype(">f8"),
        lambda array: array.astype(object),
        lambda array: np.repeat(array.astype(float), 2, axis=1)[:, ::2],
        lambda array: pd.DataFrame(array).astype({0: "Int64", 1: "float32"}),
        scipy.sparse.csc_matrix,
        scipy.sparse.coo_array,
    ],
)
def test_every_kind_of_input_gives_the_same_result(device, convert):
    expected = laplacian_eigenmaps(INTEGERS.astype(float), device=device)
    model = LaplacianEigenmaps(device=device).fit(convert(INTEGERS))
    np.testing.assert_array_equal(model.embedding_, expected.embedding)
    np.testing.assert_array_equal(
        model.transform(convert(INTEGERS[:9] + 1)), expected.transform(INTEGERS[:9] + 1)
    )


def test_sparse_float32_stays_float32(device):
    result = laplacian_eigenmaps(scipy.sparse.csr_array(INTEGERS.astype(np.float32)), device=device)
    assert result.embedding.dtype == np.float32


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_precomputed_matrix_is_used_as_given_and_left_alone(device, index_type):
    weights = oracle.affinity(clouds.sphere(260), 0.6, "gaussian") * (1 - np.eye(260))
    rows, columns = np.nonzero(weights + np.eye(260))  # the diagonal is stored, as zeros
    indptr = 2 * np.searchsorted(rows, np.arange(261)).astype(index_type)
    halves = np.repeat(weights[rows, columns] / 2, 2), np.repeat(columns, 2).astype(index_type), indptr
    matrix = scipy.sparse.csr_array(halves)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    oracle.assert_matches(laplacian_eigenmaps(matrix, 3, affinity="precomputed", device=device), weights)


def test_an_empty_precomputed_row_is_a_component():
    weights = scipy.sparse.block_diag([np.ones((5, 5)), np.zeros((1, 1))])
    result = laplacian_eigenmaps(weights, 2, affinity="precomputed")
    np.testing.assert_allclose(result.eigenvalues, [0, 1])
    assert result.component_labels.tolist() == [0] * 5 + [1] and np.isfinite(result.embedding).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_model_shares_no_memory_with_its_input_or_output(metric):
    points = clouds.cube(300, 3)
    kept, model = points.copy(), LaplacianEigenmaps(metric=metric)
    embedding = model.fit_transform(points)
    np.testing.assert_array_equal(points, kept)
    expected = embedding.copy()
    points[:], embedding[:] = 0, 0
    np.testing.assert_array_equal(model.transform(kept), expected)
    with pytest.raises(FrozenInstanceError):
        model.result_.radius = 1


def test_each_field_of_the_result_is_an_attribute():
    model = LaplacianEigenmaps().fit(clouds.sphere(100))
    for each in fields(model.result_):
        assert each.name.startswith("_") or getattr(model, f"{each.name}_") is getattr(
            model.result_, each.name
        )


def test_verbose_shows_stages_and_iterations(capsys):
    laplacian_eigenmaps(clouds.sphere(500), verbose=True)
    printed = capsys.readouterr()
    assert not printed.out
    assert all(word in printed.err for word in ("order", "radius", "graph", "solve", "iteration 2", "100%"))


def test_ctrl_c_stops_a_fit_and_leaves_no_thread(request):
    def interrupt(progress):
        reports.append(progress.detail)
        if progress.detail.startswith("iteration 1,"):
            _thread.interrupt_main()

    reports = []
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    with pytest.raises(KeyboardInterrupt):
        laplacian_eigenmaps(clouds.sphere(20_000), verbose=interrupt, device="cpu")
    assert reports[-1].startswith("iteration 1,")
    assert not any(thread.name.startswith("lapeig") for thread in threading.enumerate())


def test_the_number_of_threads_changes_no_bit():
    def fit(threads):
        with threadpool_limits(threads):
            return laplacian_eigenmaps(clouds.sphere(30_000), 3, device="cpu").embedding

    np.testing.assert_array_equal(fit(1), fit(3))


def test_overlapping_jobs_keep_their_threads_and_restore_blas():
    with threadpool_limits(3), ThreadPoolExecutor(1) as other_thread:
        first, second = NumpyBackend().activate(), NumpyBackend().activate()
        first.__enter__(), other_thread.submit(second.__enter__).result()
        assert other_thread.submit(thread_count).result() == 3
        first.__exit__(None, None, None), other_thread.submit(second.__exit__, None, None, None).result()
        assert {pool["num_threads"] for pool in threadpool_info()} == {3}


def test_small_inputs_never_load_the_compiler():
    script = (
        "import sys, numpy, lapeig_gpu\n"
        "points = numpy.random.default_rng(0).random((3000, 3))\n"
        "lapeig_gpu.laplacian_eigenmaps(points, device='cpu').transform(points + 0.001)\n"
        "assert not {'numba', 'sklearn', 'cupy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1])
