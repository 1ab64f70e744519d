"""Bad input gets an error that names the cause."""

import pickle
import re
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from lapeig_gpu import DeviceError, GraphTooLargeError, laplacian_eigenmaps
from lapeig_gpu.backends.cuda import device as cuda_device
from lapeig_gpu.backends.numpy import backend as plain
from lapeig_gpu.errors import Option

from . import clouds

POINTS = clouds.cube(40, 2)


def with_entry(array, value):
    array = array.astype(type(value) if isinstance(value, complex) else float)
    array[7, 1] = value
    return array


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (with_entry(POINTS, np.nan), "NaN, first at row 7, column 1"),
        (with_entry(POINTS, -np.inf), "infinity, first at row 7, column 1"),
        (np.ma.masked_equal(with_entry(POINTS, -9.0), -9), "NaN, first at row 7"),
        (pd.DataFrame(with_entry(POINTS, np.nan)).astype({1: "Float64"}), "NaN, first at row 7"),
        (scipy.sparse.csr_array(with_entry(POINTS, np.nan)), "NaN, first at row 7"),
        (with_entry(POINTS, 1j), "Complex"),
        (np.empty((0, 3)), "0 sample"),
        (np.empty((9, 0)), "0 feature"),
        ([], "must be 2D"),
        (POINTS[:1], "1 sample"),
        (POINTS[:, 0], "reshape"),
        (POINTS.reshape(4, 10, 2), "must be 2D"),
        ([[1, 2], [3]], "differ in length"),
        ([["a", "b"]] * 5, "not numbers"),
        (pd.DataFrame({"x": [1, 2, 3], "name": list("abc")}), "holds text"),
        (pd.DataFrame({"x": [1, 2, 3], "day": pd.date_range("2020", periods=3)}), "dates"),
        (np.ones((40, 2)), "identical"),
        (np.broadcast_to(0.0, (2**31, 1)), "the limit is 2,147,483,647"),
    ],
)
def test_bad_points(device, points, cause):
    with pytest.raises(ValueError, match=cause):
        laplacian_eigenmaps(points, device=device)


BAD_OPTIONS = {
    "n_components": [0, 2.5, True, None, 40, "2"],
    "radius": [-1, 0, np.nan, np.inf, "large", None, 1e-9, 1e-300, [1]],
    "min_neighbors": [-1, 2.5, None],
    "max_neighbors": [0, "many"],
    "kernel": ["box", None, lambda t: t, lambda t: -t, lambda t: 1 / t, lambda t: t < 0.5, lambda t: "heavy"],
    "laplacian": ["symmetric"],
    "alpha": [-0.1, 2, "1"],
    "intrinsic_dim": [0, 3, 1.5],
    "metric": ["manhattan"],
    "affinity": ["rbf", "precomputed"],
    "drop_null_space": ["yes"],
    "search": ["kd_tree"],
    "device": ["gpu", "cuda:x", 0, None],
    "tol": [0, -1, 1, np.nan],
    "max_iter": [0, 1e3],
    "random_state": [-1, "seed"],
    "verbose": ["loud"],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name in BAD_OPTIONS for value in BAD_OPTIONS[name]]
)
def test_bad_option(name, value):
    with pytest.raises(ValueError, match=name):
        laplacian_eigenmaps(POINTS, **{name: value})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_neighbors": 9, "max_neighbors": 3}, "must not exceed"),
        ({"alpha": 1, "laplacian": "unnormalized"}, "normalized problem only"),
        ({"affinity": "precomputed", "radius": 1}, "leave radius"),
        ({"radius": 1e-4}, "joins no two points: the nearest neighbour is typically 0.0"),
        ({"radius": 0.02, "drop_null_space": True, "n_components": 30}, "non-zero eigenvalues"),
    ],
)
def test_options_that_clash(options, cause):
    with pytest.raises(ValueError, match=cause):
        laplacian_eigenmaps(POINTS, **options)


def test_an_error_keeps_its_options_through_pickling():
    with pytest.raises(ValueError) as caught:
        laplacian_eigenmaps(POINTS, radius=0)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy) == "radius=0 joins nothing. Give min_neighbors too, for a nearest-neighbour graph."
    assert Option("min_neighbors") in copy.args[0].parts


def test_a_zero_row_has_no_cosine(device):
    with pytest.raises(ValueError, match="Row 3 of X is all zeros"):
        laplacian_eigenmaps(POINTS * (np.arange(40) != 3)[:, None], metric="cosine", device=device)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (with_entry(np.ones((9, 9)), 2.0), r"not symmetric: entry \(7, 1\)"),
        (with_entry(np.ones((9, 9)), 0.0), r"not symmetric: entry \(1, 7\)"),
        (with_entry(np.ones((9, 9)), -1.0), "negative value at row 7, column 1"),
        (with_entry(np.ones((9, 9)), np.nan), "NaN or infinity at row 7, column 1"),
        (np.eye(9), "joins no two"),
        (np.zeros((9, 9)), "joins no two"),
    ],
)
def test_bad_affinities(device, form, weights, cause):
    with pytest.raises(ValueError, match=cause):
        laplacian_eigenmaps(form(weights), affinity="precomputed", device=device)


def test_bad_new_points():
    result = laplacian_eigenmaps(POINTS)
    for call, cause in (
        (lambda: result.transform(clouds.cube(3, 5)), "5 features"),
        (lambda: result.transform([[np.nan, 0]]), "NaN"),
        (lambda: result.transform([[1e200, 0]]), "far beyond"),
        (lambda: result.interpolate(np.ones(39), POINTS), "each of the 40"),
        (lambda: result.interpolate(np.full(40, np.nan), POINTS), "values contains NaN"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("search", ["tiles", "brute"])
def test_a_graph_that_cannot_fit_is_refused_with_a_radius_that_does(monkeypatch, search):
    monkeypatch.setattr(plain, "available_bytes", lambda: 40_000_000)
    points = clouds.cube(80_000 if search == "tiles" else 8000, 2, dtype=np.float32)
    with pytest.raises(GraphTooLargeError, match=r"e\+0. edges and take [\d.]+ .B") as caught:
        laplacian_eigenmaps(points, radius=1, search=search, device="cpu")
    radius = float(re.search(r"radius=([\d.]+) would fit", str(caught.value))[1])
    assert laplacian_eigenmaps(points, radius=radius, search=search, device="cpu").n_edges > 20 * len(points)


def test_cuda_never_falls_back_silently(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(cuda_device, "_load_cupy", cuda_device._load_cupy.__wrapped__)
    with pytest.raises(DeviceError, match=r"CuPy did not load.*cuda12"):
        laplacian_eigenmaps(POINTS, device="cuda")
    assert laplacian_eigenmaps(POINTS, device="auto").device == "cpu"


def test_a_card_that_is_missing_or_too_old(emulation):
    with pytest.raises(DeviceError, match="no cuda:3"):
        laplacian_eigenmaps(POINTS, device="cuda:3")
    emulation.card.capability = "70"
    with pytest.raises(DeviceError, match="sm_70"):
        laplacian_eigenmaps(POINTS, device="cuda")


def test_missing_faiss_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ImportError, match="faiss-cpu"):
        laplacian_eigenmaps(POINTS, search="faiss", device="cpu")
