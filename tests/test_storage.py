"""What a released version stored opens whole. Each file holds an object and what it gave when it was made."""

import pickle
import pickletools
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from lapeig_gpu import LaplacianEigenmaps, laplace_beltrami, laplacian_eigenmaps, neighborhood_graph, storage

from . import clouds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored(number, name):
    """Stores the object once more, so that a migrated one must survive that too."""
    path = Path(__file__).with_name("stored") / f"{number}-{name}.pickle"
    return pickle.loads(pickle.dumps(pickle.loads(path.read_bytes())))


@pytest.fixture(params=[1, 2])
def load(request):
    return partial(stored, request.param)


@pytest.mark.parametrize("name", ["points", "matrix"])
def test_estimators(load, name):
    model, new, expected, total = load(name)
    np.testing.assert_allclose(model.transform(new), expected, atol=1e-9)
    assert model.recall_ == model.get_params()["recall"] == 1
    assert model.affinity_matrix().sum() == pytest.approx(total) == model.degrees_.sum()


def test_a_result_with_identical_rows(load):
    result, new, placed, interpolated, product, fields = load("repeats")
    np.testing.assert_equal({name: getattr(result, name) for name in fields}, fields)
    np.testing.assert_allclose(result.transform(new), placed, atol=1e-9)
    np.testing.assert_allclose(result.interpolate(np.arange(82.0), new), interpolated, rtol=1e-9)
    np.testing.assert_allclose(result.affinity_matrix() @ np.arange(82.0), product, rtol=1e-6)


@pytest.mark.parametrize("name", ["soft", "sparse", "cosine", "mesh"])
def test_the_graphs_that_came_with_format_2(name):
    result, new, placed, product = stored(2, name)
    np.testing.assert_allclose(result.transform(new), placed, atol=1e-9)
    np.testing.assert_allclose(result.affinity_matrix() @ np.arange(len(product)), product, rtol=1e-9)


def test_a_clustering():
    model, new, labels = stored(2, "clustering")
    np.testing.assert_array_equal(model.predict(new), labels)


def test_a_spectrum(load):
    spectrum, fields = load("spectrum")
    np.testing.assert_equal({name: getattr(spectrum, name) for name in fields}, fields)
    assert (spectrum.method, spectrum.masses.sum()) == ("graph", pytest.approx(spectrum.volume))


def test_a_pickle_names_only_public_classes():
    points = clouds.sphere(200)
    model = LaplacianEigenmaps().fit(points)
    model.transform(points + 0.01)  # the search that this keeps is not stored
    matrix = laplacian_eigenmaps(model.affinity_matrix(), affinity="precomputed")
    stored = pickle.dumps((model, matrix, laplace_beltrami(points, 2)), protocol=2)
    named = {
        name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL" and "lapeig" in name
    }
    public = ("estimator LaplacianEigenmaps", "result Eigenmap", "result Spectrum")
    assert named == {f"lapeig_gpu.{name}" for name in public}


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        stored = pickle.dumps(laplacian_eigenmaps(clouds.sphere(50)))
    with pytest.raises(ValueError, match="later version"):
        pickle.loads(stored)


def test_a_graph_says_what_to_store_instead():
    with pytest.raises(TypeError, match="affinity_matrix"):
        pickle.dumps(neighborhood_graph(clouds.sphere(50)))
