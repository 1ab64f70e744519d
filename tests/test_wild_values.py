"""A wild value is named in an error or harms no other row, and unusual but sound points are accepted."""

import re

import numpy as np
import pytest
import scipy.sparse
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll

from lapeig_gpu import laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.backends import NumpyBackend, select_backend
from lapeig_gpu.inputs import read_points

from . import clouds
from .emulation.arrays import COMPILED, TRAFFIC

pytestmark = pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")

ROLL, ALONG = make_swiss_roll(2000, random_state=0)


def spoiled(dtype, value, count, columns=1):
    points = ROLL.astype(dtype)
    points[17 : 17 + count, columns] = value
    return points


@pytest.mark.parametrize(
    ("dtype", "value", "count", "harm"),
    [
        ("f4", 999999999, 1, "usual marker"),
        ("f4", -9999.9, 3, "usual marker"),
        ("f8", -9999, 300, "usual marker"),
        ("i2", -32768, 40, "usual marker"),
        ("f8", 1e20, 50, "usual marker"),
        ("f4", 3.3e8, 1, "which are nearest"),
        ("f8", -4e25, 5, "which are nearest"),
        ("f4", 9.96921e36, 1, "vanish in float32"),
        ("f4", -3e30, 1200, "vanish in float32"),
        ("f8", np.finfo(float).max, 50, "vanish in float64"),
    ],
)
def test_a_harmful_value_is_named(device, dtype, value, count, harm):
    others = f" and {count - 1:,} other" if count > 1 else ","
    with pytest.raises(ValueError, match=f"at row 17, column 1{others}.*{harm}"):
        laplacian_eigenmaps(spoiled(dtype, value, count), device=device)


def test_copies_of_a_wild_row_do_not_hide_it():
    with pytest.raises(ValueError, match=r"at row 17, column 0 .* which are nearest"):
        laplacian_eigenmaps(spoiled("f4", 3e11, 200, slice(None)))


@pytest.mark.parametrize(("dtype", "value", "count"), [("f4", 12345, 1), ("f8", 3e9, 5), ("f4", 3e11, 50)])
def test_other_far_values_harm_no_other_row(dtype, value, count):
    first = laplacian_eigenmaps(spoiled(dtype, value, count), drop_null_space=True).embedding[:, 0]
    assert abs(spearmanr(first[100:], ALONG[100:]).statistic) > 0.99


def sound_points():
    rng, n = np.random.default_rng(0), 20_000
    cube = rng.random((n, 3))
    return {
        "map coordinates": cube * [200, 200, 5] + [5e5, 5e6, 30],
        "a small far cluster": cube + 1e6 * (np.arange(n) < 30)[:, None],
        "two far layers": cube * [1, 1, 0] + [0, 0, 9999] * (np.arange(n) % 5 == 0)[:, None],
        "Cauchy": rng.standard_cauchy((n, 2)),
        "lognormal": rng.lognormal(0, 5, (n, 4)),
        "timestamps": np.column_stack([1.7e18 + 1e15 * cube[:, 0], cube[:, 1:]]),
        "counts that reach 9999": np.minimum(rng.pareto(0.7, (n, 2)).round(), 9999),
        "one far row among one-hot ones": np.vstack([np.eye(300), np.full(300, 7.0), np.full(300, 700.0)]),
        "a far row beside copies": np.vstack([rng.integers(4, size=(n, 2)), [1e5, 0]]),
        "a tiny cluster": cube * np.where(np.arange(n) % 10 < 7, 1e-30, 1)[:, None],
        "huge units": cube * 1e36,
    }


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sound_points_are_accepted(dtype):
    for name, points in sound_points().items():
        magnitude = read_points(NumpyBackend(), points.astype(dtype), "euclidean")[1]
        assert magnitude == abs(points.astype(dtype)).max(), name


def test_ordinary_points_cost_two_passes_and_a_sample(emulation):
    backend = select_backend("cuda")
    points = backend.to_device(clouds.sphere(50_000, dtype=np.float32) * 300 + np.float32([5e5, 5e6, 30]))
    read_points(backend, points, "euclidean")
    assert (TRAFFIC["launch"], TRAFFIC["download"], TRAFFIC["operation"]) == (4, 3, 0)
    assert TRAFFIC["bytes to pageable"] < 10_000
    read_points(backend, points, "cosine")
    assert "reduction" not in {signature[0] for signature in COMPILED}


@pytest.mark.parametrize("value", [-9999, 65535, 3e9, 7777, -60])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_new_row_is_refused_if_a_fit_would_refuse_it(device, is_sparse, value):
    def form(rows):
        return scipy.sparse.csr_array(np.pad(rows, ((0, 0), (0, 40)))) if is_sparse else rows

    points, new = ROLL[:300].astype("f4"), ROLL[300:330].astype("f4")
    result = laplacian_eigenmaps(form(points), device=device)
    clean, new[17, 1] = result.transform(form(new)), value
    try:
        neighborhood_graph(form(np.vstack([new, points])), device="cpu")
    except ValueError as refusal:
        with pytest.raises(ValueError, match=re.escape(str(refusal))):
            result.transform(form(new))
        assert value not in (7777, -60)
    else:
        np.testing.assert_allclose(result.transform(form(new))[:17], clean[:17], atol=1e-5)
        assert value in (7777, -60)


@pytest.mark.parametrize("value", [-9999, 65535])
def test_a_marker_is_found_beside_larger_coordinates(any_backend, value):
    points = clouds.cube(1500, 3) * [100, 100, 5] + [-1.37e7, 5e6, 0]
    result = laplacian_eigenmaps(points[:300], device=any_backend)
    points[1117, 2] = value
    for call in (result.transform, lambda rows: neighborhood_graph(rows, device=any_backend)):
        with pytest.raises(ValueError, match="at row 1117, column 2, a usual marker"):
            call(points)


def test_new_points_far_beyond_the_fitted_ones():
    result = laplacian_eigenmaps(ROLL.astype("f4"))
    with pytest.raises(ValueError, match="at row 17, column 1, far beyond"):
        result.transform(spoiled("f4", 9.96921e36, 3))
