"""Other libraries' arrays and tables. PyTorch and JAX are used where installed, and mimicked everywhere."""

import sys
from types import SimpleNamespace

import anndata
import numpy as np
import pytest

from lapeig_gpu import LaplacianEigenmaps, laplace_beltrami, laplacian_eigenmaps
from lapeig_gpu.backends import NumpyBackend, select_backend
from lapeig_gpu.inputs import Origin, copy_of, precision_of, to_host, to_numeric

from . import clouds

POINTS = clouds.cube(200, 2)


class Tensor:
    """As much of PyTorch's as the product uses, over a host or a device array."""

    __module__ = "torch"

    def __init__(self, array):
        self.array, self.dtype, self.shape = array, array.dtype, array.shape
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __array__(self, *_, **__):
        return np.asarray(self.array)

    def detach(self):
        return self

    def clone(self):
        return Tensor(self.array.copy())


class Parameter(Tensor):
    """A subclass from another package."""


def test_a_tensor_comes_back_on_its_device(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(from_dlpack=Tensor))
    backend = select_backend(device)
    origin = Origin.of(Parameter(backend.to_device(POINTS)))
    restored = origin.restore(POINTS[::-1], NumpyBackend())
    assert type(restored) is Tensor and isinstance(restored.array, backend.xp.ndarray)
    assert origin.cuda_index == (None if device == "cpu" else 0)
    stored = to_host(copy_of(restored))
    assert type(stored) is np.ndarray and (stored == POINTS[::-1]).all()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", ["torch", "jax.numpy"])
def test_the_real_libraries(name, dtype):
    library = pytest.importorskip(name)
    given = library.asarray(np.arange(6.0).reshape(3, 2), dtype=getattr(library, dtype))
    origin = Origin.of(given)
    assert precision_of(to_numeric(given, origin.backend)) is np.float32
    for array in (POINTS[::-1], np.arange(3), POINTS > 0.5):
        restored = origin.restore(array, NumpyBackend())
        assert (type(restored), restored.device) == (type(given), given.device)
        stored = to_host(copy_of(restored))
        assert type(stored) is np.ndarray
        np.testing.assert_allclose(stored, array, rtol=1e-7)


def test_half_precision_becomes_float32(device):
    halves = POINTS.astype(np.float16)
    embedding = laplacian_eigenmaps(halves, device=device).embedding
    assert embedding.dtype == np.float32
    np.testing.assert_array_equal(
        embedding, laplacian_eigenmaps(halves.astype("f4"), device=device).embedding
    )


def test_a_cudf_frame_stays_on_the_card(cuda):
    backend = select_backend(cuda)
    frame = type("DataFrame", (), {"__module__": "cudf.core", "to_cupy": lambda _: backend.to_device(POINTS)})
    embedding = laplacian_eigenmaps(frame()).embedding
    np.testing.assert_array_equal(embedding.get(), laplacian_eigenmaps(POINTS, device=cuda).embedding)


def test_an_anndata_object_is_refused_with_what_to_pass():
    model = LaplacianEigenmaps().fit(POINTS)
    for call in (laplacian_eigenmaps, laplace_beltrami, LaplacianEigenmaps().fit, model.transform):
        with pytest.raises(ValueError, match=r"AnnData object.*obsm"):
            call(anndata.AnnData(POINTS[:5]))
