"""Voronoi cells against closed forms. Any warning that a test does not expect fails it."""

import numpy as np
import pytest
from scipy.spatial import SphericalVoronoi

from lapeig_gpu import DisconnectedGraphWarning, laplace_beltrami
from lapeig_gpu.manifolds import SHAPES, eigenspace_error
from lapeig_gpu.spectrum import voronoi

from .conftest import CUDA_CASES
from .test_spectrum import assert_orthonormal, with_sparse_south

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SPHERE = SHAPES["sphere"]
RECTANGLE = np.pi**2 * np.array([0.25, 1, 1, 1.25])  # of sides 2 and 1


def fit(points, k=4, **options):
    spectrum = laplace_beltrami(points, k, **{"device": "cpu"} | options)
    assert spectrum.method == "cells"
    return spectrum


def assert_right(spectrum, exact, within):
    np.testing.assert_allclose(spectrum.eigenvalues, exact, rtol=within)
    assert (abs(spectrum.eigenvalues - exact) <= 1.5 * spectrum.errors).all()
    assert (spectrum.n_outliers, spectrum.n_used) == (0, len(spectrum.masses))


def grid(xs, ys):
    x, y = np.meshgrid(xs, ys)
    return np.c_[x.ravel(), y.ravel(), 0 * x.ravel()]


@pytest.mark.parametrize(
    ("name", "n", "within"),
    [
        ("sphere", 5000, 0.002),
        ("torus", 8000, 0.002),
        ("square-torus", 20_000, 0.012),
        ("uneven-circle", 1000, 0.0005),
        ("square", 5000, 0.001),
        ("rough-curve", 100_000, 0.0001),  # whose own gaps would be too uneven to solve
    ],
)
def test_shapes(name, n, within):
    shape = SHAPES[name]
    spectrum = fit(shape.sample(n), 8)
    assert_right(spectrum, shape.eigenvalues(8), within)
    assert (spectrum.intrinsic_dim, spectrum.radius) == (shape.dim, None)
    assert spectrum.volume == pytest.approx(shape.volume, rel=within)
    assert (spectrum.errors < 4 * within * spectrum.eigenvalues).all()
    assert_orthonormal(spectrum)


def test_a_spheres_masses_and_eigenfunctions():
    points = SPHERE.sample(3000)
    spectrum = fit(points, 3)
    np.testing.assert_allclose(spectrum.masses, SphericalVoronoi(points).calculate_areas(), rtol=0.02)
    assert eigenspace_error(points, spectrum.eigenvectors, 1) < 1e-4


def test_any_ambient_dimension(monkeypatch, any_backend):
    monkeypatch.setattr(voronoi, "_FRAME_NUMBERS", 10_000)  # so that rows share their scratch
    points, axes = SPHERE.sample(300), np.linalg.qr(np.random.default_rng(0).normal(size=(20, 3)))[0]
    spectrum = fit(points @ axes.T + 5, device=any_backend, method="cells")
    np.testing.assert_allclose(spectrum.eigenvalues, fit(points).eigenvalues, rtol=1e-4)


def test_a_jump_in_density_needs_no_thinning():
    assert_right(fit(with_sparse_south(30_000, 30), 8), SPHERE.eigenvalues(8), 0.01)


def test_open_edges_have_neumann_conditions():
    assert_right(fit(np.random.default_rng(0).random((10_000, 2)) * [2, 1]), RECTANGLE, 0.012)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (np.linspace(0, 2, 61), np.linspace(0, 1, 31)),
        (np.linspace(0, 2, 301), np.linspace(0, 1, 16)),
        (np.linspace(0, 2, 801), np.linspace(0, 1, 13)),  # each line alone passes for a curve
        (np.linspace(0, 2, 161), np.r_[0:1:12j, 0.0125:0.9216:11j]),  # lines in pairs
    ],
)
def test_grids_and_scan_lines(columns, rows):
    spectrum = fit(grid(columns, rows))
    assert_right(spectrum, RECTANGLE, 0.008)
    assert spectrum.volume == pytest.approx(2, rel=1e-3)


def test_a_folded_sheet_is_not_crossed():
    """The gap is three spacings. A quarter of the points do cross it, which the error must show."""
    bend, length = 0.025, 2 + np.pi * 0.025
    along, across = np.random.default_rng(0).random((2, 8000)) * [[length], [1]]
    angles = np.clip((along - 1) / bend, 0, np.pi)
    x = np.minimum(np.minimum(along, length - along), 1) + bend * np.sin(angles)
    spectrum = fit(np.c_[x, across, bend * np.cos(angles)], 1)
    assert spectrum.eigenvalues[0] == pytest.approx((np.pi / length) ** 2, rel=0.01)
    assert spectrum.errors[0] > spectrum.eigenvalues[0]


def test_a_helix_has_the_spectrum_of_a_segment():
    turns = np.random.default_rng(0).random(5000) * 10 * np.pi
    spectrum = fit(np.c_[np.cos(turns), np.sin(turns), turns / 50], 3)
    assert_right(spectrum, (np.arange(1, 4) / 10) ** 2 / (1 + 1 / 50**2), 0.003)


@pytest.mark.parametrize(("scale", "shift"), [(1.3, 0), (10, 40)])
def test_nested_and_unequal_pieces_are_all_kept(scale, shift):
    points = np.vstack([SPHERE.sample(4000), scale * SPHERE.sample(4000, seed=1) + shift])
    with pytest.warns(DisconnectedGraphWarning, match="2 separate pieces"):
        assert_right(fit(points), np.array([0, 2, 2, 2]) / scale**2, 0.001)


def test_a_scrap_of_surface_far_off_is_left_out():
    scrap = grid(np.linspace(3, 3.1, 4), np.linspace(0, 0.1, 4))
    with pytest.warns(UserWarning, match="Left out 16 of"):
        spectrum = fit(np.vstack([SPHERE.sample(3000), scrap]))
    np.testing.assert_allclose(spectrum.eigenvalues, SPHERE.eigenvalues(4), rtol=0.002)


def test_nearly_repeated_points_do_no_harm():
    points = SPHERE.sample(3000)
    twins = points[:600] + np.random.default_rng(0).normal(0, 1e-11, (600, 3))
    spectrum = fit(np.vstack([points, twins]))
    np.testing.assert_allclose(spectrum.eigenvalues, fit(points).eigenvalues, rtol=1e-5)
    assert (spectrum.n_outliers, spectrum.n_used) == (0, 3000)


@pytest.mark.parametrize("any_backend", ["numba", *CUDA_CASES], indirect=True)
@pytest.mark.parametrize(("name", "dtype"), [("square", "f8"), ("square-torus", "f4"), ("lines", "f8")])
def test_twins_agree(any_backend, name, dtype, monkeypatch):
    jitter = np.random.default_rng(0).normal(0, 1e-3, (480, 3)) * [1, 1, 0]
    points = (
        grid(np.linspace(0, 1, 80), np.linspace(0, 0.5, 6)) + jitter
        if name == "lines"
        else SHAPES[name].sample(500)
    )
    points = np.vstack([points, points[0] + 9]).astype(dtype)
    with pytest.warns(UserWarning, match="Left out 1 of"):
        spectrum = fit(points, device=any_backend, method="cells")
    monkeypatch.undo()  # back to NumPy
    with pytest.warns(UserWarning, match="Left out 1 of"):
        expected = fit(points, method="cells")
    np.testing.assert_allclose(spectrum.masses, expected.masses, rtol=1e-3)
    np.testing.assert_allclose(spectrum.eigenvalues, expected.eigenvalues, rtol=1e-4)
    np.testing.assert_allclose(spectrum.errors, expected.errors, rtol=0.02)
