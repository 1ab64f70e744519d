"""The paper's theorems, at sizes that take a second."""

import numpy as np
import pytest

from lapeig_gpu import laplacian_eigenmaps
from lapeig_gpu.manifolds import (
    SHAPES,
    Coverage,
    eigenspace_error,
    study_convergence,
    study_coverage,
    study_pointwise,
)


@pytest.mark.parametrize("name", SHAPES)
def test_errors_fall_at_the_proven_rate(name):
    sizes = (500, 32_000) if SHAPES[name].dim == 1 else (7000, 28_000)  # a curve's errors are mostly noise
    study = study_convergence(name, sizes, seeds=2, k=2, device="cpu")
    assert len({(rate.laplacian, rate.quantity) for rate in study.rates}) == 4
    for rate in study.rates:
        # The square attains the proven rate, so it has no margin. Its slope is tested below, without noise.
        assert rate.slope + rate.spread >= 1 or name == "square"
        assert rate.errors[-1].mean() / study.radii[-1] < (1.5 if rate.quantity == "eigenvalue" else 0.05)


@pytest.mark.parametrize("laplacian", ["normalized", "unnormalized"])
@pytest.mark.parametrize("kernel", ["indicator", "gaussian"])
@pytest.mark.parametrize(("name", "radius"), [("circle", 0.2), ("sphere", 0.4), ("3-sphere", 0.45)])
def test_scale_factors_hold_to_a_few_percent(name, radius, kernel, laplacian):
    shape = SHAPES[name]
    k = shape.eigenspaces(1)[0].stop  # noise splits a multiplet, but hardly moves its mean
    fit = laplacian_eigenmaps(
        shape.sample(10_000), k, radius=radius, kernel=kernel, laplacian=laplacian, device="cpu"
    )
    assert 0.96 < fit.manifold_eigenvalues.mean() / shape.eigenvalues(1, laplacian)[0] < 1  # biased low


def test_radii_are_the_papers_and_devices_agree(device):
    studies = [study_convergence("sphere", (600, 300), seeds=1, k=3, device=each) for each in ("cpu", device)]
    np.testing.assert_allclose(studies[1].radii, [(np.log(n) / n) ** 0.25 for n in (300, 600)])
    for expected, rate in zip(*(study.rates for study in studies), strict=True):
        np.testing.assert_allclose(rate.errors, expected.errors, rtol=1e-2)
        assert rate.slope == pytest.approx(
            np.diff(np.log(rate.errors[:, 0]))[0] / np.diff(np.log(studies[1].radii))[0]
        )


def test_eigenspace_error_is_the_worst_squared_sine_in_any_basis():
    generator = np.random.default_rng(0)
    weights = generator.uniform(1, 9, 50)
    a, b, c = (np.linalg.qr(generator.standard_normal((50, 3)))[0] / np.sqrt(weights)[:, None]).T
    functions = np.column_stack([a + b, 3 * a - b])
    vectors = np.column_stack([a, np.cos(0.3) * b + np.sin(0.3) * c]) @ generator.standard_normal((2, 2))
    assert eigenspace_error(functions, vectors, weights) == pytest.approx(np.sin(0.3) ** 2)


@pytest.mark.parametrize(("phase", "limit"), [(0, 2 * np.pi / 3), (np.pi / 4, 2 * np.pi * np.sqrt(2) / 3)])
def test_on_the_square_only_the_spectrum_converges(phase, limit):
    study = study_pointwise((0.08, 0.02), phase=phase, k=4, device="cpu")
    assert study.l1_limit == pytest.approx(limit)
    assert study.l1_errors[-1] == pytest.approx(limit, rel=0.02)
    assert study.l2_errors[1] / study.l2_errors[0] == pytest.approx(2, rel=0.05)
    np.testing.assert_allclose(study.eigenvalue_errors / study.radii, 1.25, rtol=0.04)


def test_error_estimates_cover_the_errors_without_swamping_them():
    pooled = Coverage.pooled([study_coverage(name, (1500, 8000), seeds=1, device="cpu") for name in SHAPES])
    assert pooled.errors.shape == (2, len(SHAPES), 10)
    assert pooled.covered >= 0.9
    assert 1 < pooled.overstatement < 6
    assert pooled.worst < 3


def test_coverage_counts_errors_within_their_estimates():
    coverage = Coverage(np.array([1.0, 2, 2, 9]), np.array([4.0, 6, 6, 8]))
    assert (coverage.covered, coverage.overstatement, coverage.worst) == (0.75, 3, 9 / 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: study_convergence("cube"), "Choose from circle"),
        (lambda: study_convergence("circle", (500, 500)), "two different sizes"),
        (lambda: study_convergence("circle", (5, 500)), "100 or more"),
        (lambda: study_coverage("circle", seeds=0), "seeds must be"),
        (lambda: study_coverage("circle", noise=-1), "noise must be"),
        (lambda: study_pointwise((2,)), "between 0 and 1"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
