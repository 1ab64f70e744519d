"""The graph method on the faults of real data. Any warning that a test does not expect fails it."""

import re

import numpy as np
import pytest
from sklearn.datasets import make_swiss_roll

from lapeig_gpu import DisconnectedGraphWarning, laplace_beltrami, laplacian_eigenmaps
from lapeig_gpu.inputs import to_host
from lapeig_gpu.manifolds import SHAPES, eigenspace_error

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SPHERE = SHAPES["sphere"]
EXACT = SPHERE.eigenvalues(8)


def fit(points, k=8, **options):
    return laplace_beltrami(points, k, **{"device": "cpu", "method": "graph"} | options)


def assert_near(spectrum, exact, within, covered=1.0):
    np.testing.assert_allclose(spectrum.eigenvalues, exact, rtol=within)
    assert np.mean(abs(spectrum.eigenvalues - exact) <= spectrum.errors) >= covered
    assert (spectrum.errors <= 4 * within * exact + 1e-12).all()


def assert_orthonormal(spectrum):
    vectors, masses = spectrum.eigenvectors, spectrum.masses
    assert masses.sum() == pytest.approx(spectrum.volume)
    np.testing.assert_allclose(
        vectors.T * masses @ vectors / masses.sum(), np.eye(vectors.shape[1]), atol=1e-4
    )


def first_three_error(spectrum, points):
    return eigenspace_error(points, spectrum.eigenvectors[:, :3], 1)


@pytest.mark.parametrize("kernel", ["indicator", "gaussian", lambda t: np.exp(-6 * t * t)])
def test_sphere(kernel):
    points = SPHERE.sample(20_000)
    spectrum = fit(points, kernel=kernel)
    assert_near(spectrum, EXACT, 0.012 if isinstance(kernel, str) else 0.03, covered=0.75)
    assert (spectrum.intrinsic_dim, spectrum.n_outliers, spectrum.n_used) == (2, 0, 20_000)
    assert spectrum.volume == pytest.approx(4 * np.pi, rel=0.005)
    assert first_three_error(spectrum, points) < 1e-3


@pytest.mark.parametrize("name", ["uneven-circle", "3-sphere"])
def test_dimension_and_volume(name):
    spectrum = fit(SHAPES[name].sample(2000), 2)
    assert spectrum.intrinsic_dim == SHAPES[name].dim
    assert spectrum.volume == pytest.approx(SHAPES[name].volume, rel=0.02)


@pytest.mark.parametrize(("name", "radius"), [("circle", 0.02), ("torus", 0.2), ("torus", 0.3)])
def test_a_ball_of_q_points_lowers_eigenvalues_by_2_5_over_q_which_is_restored(name, radius):
    points, exact = SHAPES[name].sample(12_000), SHAPES[name].eigenvalues(4)
    plain = laplacian_eigenmaps(points, 4, radius=radius, alpha=1, device="cpu")
    count = plain.n_edges / 12_000
    assert (1 - np.mean(plain.manifold_eigenvalues / exact)) * count == pytest.approx(2.5, abs=0.5)
    assert abs(1 - np.mean(fit(points, 4, radius=radius).eigenvalues / exact)) * count < 0.7


def test_a_given_radius_gives_the_density_corrected_graph():
    points = SHAPES["uneven-circle"].sample(1500)
    spectrum, plain = (
        fit(points, 4, radius=0.2, method="auto"),
        laplacian_eigenmaps(points, 4, radius=0.2, alpha=1, device="cpu"),
    )
    np.testing.assert_allclose(spectrum.eigenvectors, plain.embedding, atol=0.02)
    assert (spectrum.method, spectrum.radius, spectrum.n_edges) == ("graph", 0.2, plain.n_edges)
    assert fit(points, 1, radius="paper").radius == pytest.approx((np.log(1500) / 1500) ** (1 / 3))


@pytest.mark.parametrize(("unit", "shift", "dtype"), [(1e-15, 0, "f4"), (1e3, 5e6, "f8"), (1e100, 0, "f8")])
@pytest.mark.parametrize("method", ["graph", "cells"])
def test_units_do_not_matter(unit, shift, dtype, method):
    points = SPHERE.sample(1000)
    plain, scaled = (fit(each, method=method) for each in (points, (points * unit + shift).astype(dtype)))
    np.testing.assert_allclose(scaled.eigenvalues * unit**2, plain.eigenvalues, rtol=1e-3)
    np.testing.assert_allclose(scaled.errors * unit**2, plain.errors, rtol=0.02)
    assert scaled.volume / unit**2 == pytest.approx(plain.volume, rel=1e-3)


@pytest.mark.parametrize("method", ["graph", "cells"])
def test_repeats_and_row_order_change_nothing(method):
    points, generator = SPHERE.sample(1000), np.random.default_rng(0)
    rows = generator.permutation(np.repeat(np.arange(1000), generator.integers(1, 7, 1000)))
    plain, repeated = fit(points, method=method), fit(points[rows], method=method)
    np.testing.assert_array_equal(repeated.eigenvalues, plain.eigenvalues)
    np.testing.assert_array_equal(repeated.errors, plain.errors)
    np.testing.assert_array_equal(repeated.eigenvectors, plain.eigenvectors[rows])
    np.testing.assert_allclose(np.bincount(rows, repeated.masses), plain.masses)
    assert_orthonormal(repeated)


def with_sparse_south(n, contrast):
    points = SPHERE.sample(n)
    return points[(points[:, 2] > 0) | (np.arange(n) % contrast == 0)]


def test_a_jump_in_density_is_no_bottleneck():
    points = with_sparse_south(60_000, 10)
    spectrum = fit(points)
    assert_near(spectrum, EXACT, 0.08, covered=0.75)
    assert spectrum.n_outliers == 0
    assert spectrum.n_used < len(points) / 2
    assert spectrum.volume == pytest.approx(4 * np.pi, rel=0.02)
    assert first_three_error(spectrum, points) < 0.02
    assert_orthonormal(spectrum)


@pytest.mark.parametrize(("method", "within"), [("graph", 0.03), ("auto", 0.01)])
def test_outliers_and_stray_clumps_are_left_out(method, within):
    generator, sphere = np.random.default_rng(0), SPHERE.sample(12_000)
    haze, clump = generator.uniform(-1.5, 1.5, (400, 3)), generator.normal(5, 0.01, (100, 3))
    points = np.vstack([sphere, haze, clump, [[-9999, 0, 0]]])
    with pytest.warns(UserWarning, match="of 12,501 points as outliers"):
        spectrum = fit(points, method=method)
    heights = abs(np.linalg.norm(points, axis=1) - 1)
    assert_near(spectrum, EXACT, within, covered=0.75)
    is_outlier = np.isin(np.arange(len(points)), spectrum.outliers)
    assert is_outlier[heights > (spectrum.radius or 0.2)].all()
    assert not is_outlier[:12_000].any()
    assert spectrum.n_outliers == len(spectrum.outliers) == len(points) - spectrum.n_used
    assert not spectrum.masses[is_outlier].any()
    assert_orthonormal(spectrum)
    nearest = np.where(is_outlier, np.inf, np.linalg.norm(points - points[-1], axis=1)).argmin()
    np.testing.assert_array_equal(spectrum.eigenvectors[-1], spectrum.eigenvectors[nearest])


def test_separate_pieces_give_the_union_of_their_spectra():
    points = np.vstack([SPHERE.sample(2000), 2 * SPHERE.sample(8000, seed=1) + 9])
    with pytest.warns(DisconnectedGraphWarning, match="2 separate pieces"):
        spectrum = fit(points, 9)
    assert_near(spectrum, np.array([0] + [0.5] * 3 + [1.5] * 5), 0.07)
    assert spectrum.volume == pytest.approx(20 * np.pi, rel=0.01)


def test_an_open_surface_gives_neumann_eigenvalues():
    spectrum = fit(np.random.default_rng(0).random((20_000, 2)))
    assert_near(spectrum, np.pi**2 * np.array([1, 1, 2, 4, 4, 5, 5, 8]), 0.08)


def test_errors_ignore_a_ball_that_reaches_the_next_sheet():
    spectrum = fit(make_swiss_roll(5000, random_state=0)[0], 3)
    length = 89.37  # of the spiral r = t, from 1.5π to 4.5π
    assert_near(spectrum, (np.pi * np.arange(1, 4) / length) ** 2, 0.08)


def test_the_radius_shrinks_until_it_stays_on_its_sheet():
    turns = np.random.default_rng(0).random(20_000) * 10 * np.pi
    spectrum = fit(np.c_[np.cos(turns), np.sin(turns), turns * 0.1 / np.pi], 1)
    assert spectrum.radius < 0.2
    assert spectrum.eigenvalues[0] == pytest.approx(0.01, rel=0.04)
    # Here only the two ends come near, which no average over the points would show.
    angles = np.random.default_rng(0).random(20_000) * (2 * np.pi - 0.03)
    assert fit(np.c_[np.cos(angles), np.sin(angles)], 1).eigenvalues[0] == pytest.approx(0.2524, rel=0.04)


@pytest.mark.parametrize(
    ("name", "noise", "method", "within"),
    [
        ("sphere", 0.01, "cells", 0.002),
        ("sphere", 0.5, "graph", 0.03),
        ("circle", 0.1, "graph", 0.02),
        ("circle", 30, "graph", 0.05),
        ("3-sphere", 0, "graph", 0.04),
    ],
)
def test_auto_chooses_by_dimension_and_noise(name, noise, method, within):
    shape, n = SHAPES[name], 16_000
    points, spacing = shape.sample(n), (shape.volume / n) ** (1 / shape.dim)
    spectrum = fit(
        points + np.random.default_rng(1).normal(0, noise * spacing, points.shape), 4, method="auto"
    )
    assert (spectrum.method, spectrum.intrinsic_dim) == (method, shape.dim)
    assert_near(spectrum, shape.eigenvalues(4), within, covered=0.75)


def test_devices_agree(device):
    points = np.vstack([with_sparse_south(2400, 5), [[4, 4, 4]] * 2])
    with pytest.warns(UserWarning, match="Left out 2 of"):
        expected, spectrum = fit(points, 3), fit(points, 3, device=device)
    assert spectrum.device.startswith(device)
    assert spectrum.n_used == expected.n_used < 1000
    assert isinstance(spectrum.eigenvectors, np.ndarray)
    np.testing.assert_allclose(spectrum.eigenvalues, expected.eigenvalues, rtol=1e-4)


def test_rows_come_back_on_the_device_that_held_the_points(cuda):
    spectrum = fit(SPHERE.sample(300, device=cuda), 3, device="auto", method="auto")
    assert not isinstance(spectrum.eigenvectors, np.ndarray)
    assert not isinstance(spectrum.masses, np.ndarray)
    assert to_host(spectrum.eigenvectors).shape == (300, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"intrinsic_dim": 1}, r"look 2\.\d-dimensional"), ({"radius": 0.13}, "holds only about 8 points")],
)
def test_doubtful_errors_come_with_a_warning(options, message):
    with pytest.warns(UserWarning) as caught:
        fit(SPHERE.sample(2000), 3, **options)
    assert any(re.search(message, str(each.message)) for each in caught)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (SPHERE.sample(10), {}, "10 distinct point.*at least 50. Give more points"),
        (np.ones((500, 3)), {}, "1 distinct point"),
        (SPHERE.sample(100), {"k": 30}, "at least 150.*ask for fewer"),
        (SPHERE.sample(100), {"k": 0}, "k must be"),
        (SPHERE.sample(100), {"radius": 0}, "positive number"),
        (SPHERE.sample(100), {"intrinsic_dim": 4}, "at most 3"),
        (SPHERE.sample(100), {"radius": 5}, "resolves only 0 of the 8"),
        (SPHERE.sample(100), {"radius": 0.01}, "too few neighbours.*larger radius"),
        (SPHERE.sample(300) * 1e-200, {}, "Change the units"),
        (SPHERE.sample(300) * 1e-200, {"method": "cells"}, "Change the units"),
        (SPHERE.sample(100), {"method": "voronoi"}, "method must be one of"),
        (SPHERE.sample(100), {"method": "mesh"}, "needs a mesh's faces"),
        (SPHERE.sample(100), {"faces": [[0, 1, 2]]}, "works on bare points"),
        (SPHERE.sample(100), {"method": "cells", "radius": 0.5}, "radius shapes the graph"),
        (SHAPES["3-sphere"].sample(500), {"method": "cells"}, "dimension is 3. Use method='graph'"),
        (
            np.arange(100.0)[:, None] * [1, 1],
            {"method": "cells", "intrinsic_dim": 2},
            "no surface.*intrinsic_dim",
        ),
        (np.full((100, 3), np.nan), {}, "NaN"),
        (np.arange(100.0), {}, "must be 2D"),
    ],
)
def test_bad_input_names_cause_and_remedy(points, options, message):
    with pytest.raises(ValueError, match=message):
        fit(points, **options)
