"""What is particular to CUDA: loading CuPy, launches, device arrays and memory."""

import gc
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

from lapeig_gpu import (
    ConvergenceError,
    DeviceError,
    GraphTooLargeError,
    LaplacianEigenmaps,
    laplacian_eigenmaps,
)
from lapeig_gpu.backends import records, select_backend
from lapeig_gpu.backends.cuda import device as cuda_device
from lapeig_gpu.backends.cuda.sources import declarations

from . import clouds, oracle
from .emulation.cupy import Cupy


def test_records_match_their_declarations():
    declared = {each.type: each.fields for kernel in declarations().values() for each in kernel.parameters}
    for name, fields in declared.items():
        assert not fields or tuple(field.name for field in fields) == getattr(records, name)._fields


def test_a_launch_checks_types_even_after_one_that_passed(cuda):
    backend = select_backend(cuda)
    indptr, rows = backend.xp.arange(9, dtype=np.int64), backend.xp.zeros(16, np.int32)
    with pytest.raises(TypeError, match="indptr takes i64, not contiguous int32"):
        backend.launch("row_numbers", 8, rows, rows)
    backend.launch("row_numbers", 8, indptr, rows)
    with pytest.raises(TypeError, match="rows takes int, not contiguous int64"):
        backend.launch("row_numbers", 8, indptr, indptr)


def test_arguments_reach_the_driver_through_real_cupy():
    pytest.importorskip("cupy")
    command = [sys.executable, "-m", "tests.emulation.driverless", "--check"]
    finished = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert finished.stdout.count("is right") == 3, finished.stderr


@pytest.mark.parametrize(
    ("version", "missing", "cause"),
    [
        ("14.1.0", None, "version 14.1.0"),
        ("14.10.0", "nvrtc", "no nvrtc"),
        ("14.1.1", "cusolver", "no cusolver"),
        ("15.0.0a1", "cudart", "headers"),
        ("14.3.0", "cupyx.scipy.linalg", "no cupyx.scipy.linalg"),
    ],
)
def test_a_cupy_that_cannot_finish_a_fit_is_not_chosen(monkeypatch, version, missing, cause):
    def load(name, error):
        if name == missing:
            raise error(f"no {name}")
        return pathfinder

    pathfinder = SimpleNamespace(
        load_nvidia_dynamic_lib=lambda name: load(name, RuntimeError),
        find_nvidia_header_directory=lambda name: None if name == missing else "include",
    )
    cupy = SimpleNamespace(__version__=version, cuda=Cupy().cuda)
    monkeypatch.setattr(cuda_device, "import_cupy", lambda: cupy)
    monkeypatch.setattr(cuda_device, "import_module", lambda name: load(name, ImportError))
    monkeypatch.setattr(cuda_device, "_load_cupy", cuda_device._load_cupy.__wrapped__)
    assert select_backend("auto").name == "cpu"
    with pytest.raises(DeviceError, match=f"{cause}.*pip install"):
        select_backend("cuda")


def test_cholesky_under_cupys_strict_errors(emulation, monkeypatch):
    monkeypatch.setattr(emulation.linalg, "cholesky", mock.Mock(side_effect=np.linalg.LinAlgError))
    assert select_backend("cuda").inverse_cholesky(emulation.zeros((2, 2))) is None


class ForeignTensor:
    """Like PyTorch's, it can be read through DLPack only."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__, self.shape = (
            array.__dlpack__,
            array.__dlpack_device__,
            array.shape,
        )


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("runs_on", ["auto", "cpu"])
def test_results_come_back_where_the_input_was(cuda, foreign, runs_on):
    backend, points = select_backend(cuda), clouds.sphere(400, dtype=np.float32)
    given = backend.xp.asarray(points.T.copy()).T
    model = LaplacianEigenmaps(3, radius=0.7, alpha=1, device=runs_on)
    embedding = model.fit_transform(ForeignTensor(given) if foreign else given)
    moved, smooth = model.transform(given[:9] + 1e-3), model.interpolate(given, given[:9])
    assert model.device_ == {"auto": "cuda:0", "cpu": "cpu"}[runs_on]
    for array in (embedding, model.degrees_, model.component_labels_, moved, smooth):
        assert isinstance(array, backend.xp.ndarray)
    assert backend.sparse.issparse(model.affinity_matrix())
    np.testing.assert_array_equal(model.transform(points[:9] + np.float32(1e-3)), moved.get())
    np.testing.assert_array_equal(given.get(), points)

    stored = pickle.dumps(model)
    assert b"cupy" not in stored
    loaded = pickle.loads(stored).set_params(device="cpu")
    oracle.assert_matches(loaded.result_, oracle.corrected(oracle.affinity(points, 0.7), 1))
    np.testing.assert_allclose(loaded.transform(points[:9] + np.float32(1e-3)), moved.get(), atol=1e-6)


@pytest.mark.parametrize("dense", [False, True])
def test_precomputed_on_the_device(cuda, dense):
    backend, weights = select_backend(cuda), oracle.affinity(clouds.sphere(300), 0.5, "gaussian")
    sparse = scipy.sparse.csr_matrix(weights)
    parts = tuple(map(backend.xp.asarray, (sparse.data, sparse.indices, sparse.indptr)))
    given = backend.xp.asarray(weights) if dense else backend.sparse.csr_matrix(parts, shape=weights.shape)
    result = laplacian_eigenmaps(given, 3, affinity="precomputed")
    assert isinstance(result.embedding, backend.xp.ndarray)
    oracle.assert_matches(pickle.loads(pickle.dumps(result)), weights)


@pytest.mark.parametrize("max_iter", [1, 500])
def test_device_memory_is_released_after_a_fit_or_an_error(cuda, max_iter):
    pool = select_backend(cuda).xp.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    before = pool.total_bytes()
    gc.disable()
    try:
        kept = laplacian_eigenmaps(clouds.sphere(900), radius=0.5, max_iter=max_iter, device=cuda)
    except ConvergenceError as error:
        kept = error
    finally:
        held = pool.total_bytes()
        gc.enable()
    assert held - before <= 1 << 28 and isinstance(kept, ConvergenceError) == (max_iter == 1)


def test_running_out_of_device_memory_names_a_remedy(emulation, monkeypatch):
    monkeypatch.setattr(emulation, "argsort", mock.Mock(side_effect=MemoryError("std::bad_alloc")))
    with pytest.raises(GraphTooLargeError, match=r"bad_alloc.*smaller radius"):
        laplacian_eigenmaps(clouds.sphere(100), device="cuda")


@pytest.mark.gpu
def test_a_large_fit_on_the_callers_stream_matches_the_cpu():
    import cupy

    points = clouds.sphere(300_000, dtype=np.float32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        on_card = laplacian_eigenmaps(cupy.asarray(points), 10)
        assert cupy.cuda.get_current_stream() == stream
    on_host = laplacian_eigenmaps(points, 10, device="cpu")
    assert on_card.n_edges == on_host.n_edges
    np.testing.assert_allclose(on_card.eigenvalues, on_host.eigenvalues, rtol=1e-5)
