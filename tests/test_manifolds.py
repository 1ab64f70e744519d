"""The shapes against references that share no code with them."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
import scipy.stats

from lapeig_gpu.inputs import to_host
from lapeig_gpu.manifolds import SHAPES, Circle, Product, RoughCurve, Sphere, Square, UnevenCircle

CURVES = (Circle(), Square(), RoughCurve())


@pytest.mark.parametrize(
    ("name", "volume", "eigenvalues"),
    [
        ("circle", 2 * np.pi, [1, 1, 4, 4, 9]),
        ("uneven-circle", 2 * np.pi, [1, 1, 4]),
        ("square", 4, np.pi**2 / 4 * np.array([1, 1, 4, 4])),
        ("sphere", 4 * np.pi, [2] * 3 + [6] * 5 + [12]),
        ("3-sphere", 2 * np.pi**2, [3] * 4 + [8] * 9 + [15]),
        ("torus", 4 * np.pi**2, [1] * 4 + [2] * 4 + [4] * 4 + [5] * 8 + [8]),
        ("square-torus", 8 * np.pi, [1] * 2 + [np.pi**2 / 4] * 2 + [1 + np.pi**2 / 4] * 4 + [4]),
    ],
)
def test_closed_forms(name, volume, eigenvalues):
    assert SHAPES[name].volume == pytest.approx(volume)
    np.testing.assert_allclose(SHAPES[name].eigenvalues(len(eigenvalues)), eigenvalues)


def test_eigenspaces_keep_multiplets_whole():
    assert Sphere().eigenspaces(3) == [slice(0, 3)]
    assert Sphere(6).eigenspaces(1) == [slice(0, 7)]
    assert SHAPES["torus"].eigenspaces(9) == [slice(0, 4), slice(4, 8), slice(8, 12)]


@pytest.mark.parametrize("name", SHAPES)
def test_devices_draw_the_same_points_and_functions(name, device):
    shape = SHAPES[name]
    on_host, points = shape.sample(200, seed=3), shape.sample(200, seed=3, device=device)
    assert points.shape == (200, shape.ambient_dim)
    assert hasattr(points, "get") == (device == "cuda")
    assert not np.allclose(on_host, shape.sample(200, seed=4))
    np.testing.assert_allclose(to_host(points), on_host, atol=1e-12)
    np.testing.assert_allclose(
        to_host(shape.eigenfunctions(points, 9, "normalized")),
        shape.eigenfunctions(on_host, 9, "normalized"),
        atol=1e-9,
    )


@pytest.mark.parametrize("name", SHAPES)
def test_eigenfunctions_are_orthonormal_under_the_samples(name):
    functions = SHAPES[name].eigenfunctions(SHAPES[name].sample(40_000), 14, "unnormalized")
    np.testing.assert_allclose(functions.T @ functions / len(functions), np.eye(14), atol=0.035)
    np.testing.assert_allclose(functions.mean(axis=0), 0, atol=0.025)


@pytest.mark.parametrize("dim", [1, 2, 3, 5])
def test_harmonics_satisfy_the_eigenvalue_equation(dim):
    sphere, step = Sphere(dim), 1e-3
    points = sphere.sample(20)

    def along_rays(moved):
        return sphere.eigenfunctions(moved / np.linalg.norm(moved, axis=1, keepdims=True), 30)

    moves = step * np.vstack([np.eye(dim + 1), -np.eye(dim + 1)])
    laplacian = sum(along_rays(points) - along_rays(points + move) for move in moves) / step**2
    np.testing.assert_allclose(laplacian, along_rays(points) * sphere.eigenvalues(30), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("curve", CURVES, ids=lambda curve: type(curve).__name__)
def test_curves_are_parametrised_by_arc_length(curve):
    shares = np.linspace(0, 1, 20_000, endpoint=False)
    points = curve.place(np, shares)
    steps = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1)
    np.testing.assert_allclose(np.quantile(steps, [0.001, 1]), curve.volume / len(shares), rtol=1e-4)
    np.testing.assert_allclose(curve.locate(np, points), shares, atol=1e-12)


def test_rough_curve_follows_definition_h1():
    heights = {0: Fraction(0), Fraction(1, 2): Fraction(1), 1: Fraction(0)}
    for level in range(2, 8):
        theta, step = Fraction(2, level**2), Fraction(1, 2**level)
        for k in range(1, 2 ** (level - 2) + 1):
            left, middle, right = (heights[(4 * k - back) * step] for back in (4, 2, 0))
            for back, near, far in ((3, left, right), (1, right, left)):
                heights[(4 * k - back) * step] = (
                    theta / 4 * far + (1 - theta) / 2 * middle + (2 + theta) / 4 * near
                )
    corners = RoughCurve().corners()[:: 2**16 // 2**7]
    expected = [1 + float(heights[Fraction(k, 2**7)]) for k in range(2**7)]
    np.testing.assert_allclose(np.linalg.norm(corners, axis=1), expected, rtol=1e-13)


def test_uneven_circle_is_sampled_from_its_density():
    x, y = UnevenCircle().sample(20_000).T
    angles = np.arctan2(y, x) % (2 * np.pi)
    assert scipy.stats.kstest(angles, lambda t: (t + np.sin(t) / 2) / (2 * np.pi)).pvalue > 0.01


@pytest.mark.parametrize(("laplacian", "power"), [("normalized", 2), ("unnormalized", 1)])
def test_uneven_circle_matches_finite_differences(laplacian, power):
    n = 600
    step, shape = 2 * np.pi / n, UnevenCircle()
    angles = step * np.arange(n)
    at_nodes, at_links = ((1 + np.cos(angles + shift) / 2) / (2 * np.pi) for shift in (0, step / 2))
    slopes, mass = (np.roll(np.eye(n), 1, axis=1) - np.eye(n)) / step, at_nodes**power
    values, vectors = scipy.linalg.eigh(
        slopes.T * at_links**2 @ slopes, np.diag(mass), subset_by_index=(1, 4)
    )
    functions = shape.eigenfunctions(np.column_stack([np.cos(angles), np.sin(angles)]), 4, laplacian)
    np.testing.assert_allclose(shape.eigenvalues(4, laplacian), values, rtol=1e-4)
    overlaps = functions.T * mass @ vectors / np.sqrt(mass.sum())
    for pair in shape.eigenspaces(4):
        np.testing.assert_allclose(np.linalg.svd(overlaps[pair, pair], compute_uv=False), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sphere(0), "dim must be"),
        (lambda: Sphere().eigenvalues(0), "k must be"),
        (lambda: Sphere().eigenvalues(3, "random-walk"), "laplacian must be"),
        (lambda: Sphere().sample(10, device="gpu"), "device must be"),
        (lambda: Product(UnevenCircle(), Circle()), "uniform density"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
