"""The headline cases take their fast paths. A broken one would still give the right answer, only later."""

import numpy as np
import pytest

from benchmarks import cases
from benchmarks.data import sample
from lapeig_gpu import laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.backends import select_backend
from lapeig_gpu.backends.cuda import tile_products
from lapeig_gpu.backends.cuda.device import CupyBackend
from lapeig_gpu.eigen import lobpcg
from lapeig_gpu.eigen.eigenpairs import solver_bytes

from . import clouds, oracle
from .emulation import traffic
from .emulation.arrays import COMPILED

PRODUCTS = {"apply_shorts", "apply_gaussian", "apply_digits", "apply_tiles"}


@pytest.fixture
def launches(monkeypatch):
    """The names of the CUDA kernels, as they are launched."""
    names, launch = [], CupyBackend.launch

    def record(backend, name, *arguments):
        names.append(name)
        launch(backend, name, *arguments)

    monkeypatch.setattr(CupyBackend, "launch", record)
    return names


@pytest.fixture
def promotions(monkeypatch):
    """An entry for each time that the solver falls back on float64."""
    calls, convert = [], lobpcg._in_float64
    monkeypatch.setattr(lobpcg, "_in_float64", lambda *given: calls.append(1) or convert(*given))
    return calls


def products_in(launches):
    return [name for name in launches if name in PRODUCTS]


@pytest.mark.parametrize(
    ("options", "on_directions", "confirming"),
    [
        ({}, "apply_shorts", "apply_digits"),
        ({"laplacian": "unnormalized"}, "apply_shorts", "apply_digits"),
        ({"alpha": 1}, "apply_shorts", "apply_digits"),
        ({"kernel": "gaussian"}, "apply_gaussian", "apply_tiles"),
        ({"kernel": "gaussian", "alpha": 1, "min_neighbors": 55}, "apply_gaussian", "apply_tiles"),
    ],
)
def test_an_iteration_takes_one_product_on_tensor_cores(
    cuda, launches, promotions, options, on_directions, confirming
):
    points = clouds.sphere(1403, dtype=np.float32)
    result = laplacian_eigenmaps(points, 10, radius=0.4, device=cuda, **options)
    weights = oracle.affinity(
        points, 0.4, options.get("kernel", "indicator"), options.get("min_neighbors", 0)
    )
    weights = oracle.corrected(weights, options.get("alpha", 0))
    oracle.assert_matches(result, weights, options.get("laplacian", "normalized"))
    products = products_in(launches)
    assert products.count(on_directions) == result.n_iter + 1 and products[-1] == confirming
    assert len(products) <= result.n_iter + 3  # the first attempt to confirm may come a step early
    assert result.n_iter <= 9 and not promotions


def test_cards_before_sm_80_take_the_plain_product(emulation, launches):
    emulation.card.capability = "75"
    points = clouds.cube(900, 1, dtype=np.float32)
    oracle.assert_matches(
        laplacian_eigenmaps(points, 8, radius=0.2, device="cuda"), oracle.affinity(points, 0.2)
    )
    assert set(products_in(launches)) == {"apply_tiles"}


@pytest.mark.parametrize(("kernel", "fallback"), [("indicator", "apply_digits"), ("gaussian", "apply_tiles")])
def test_degrees_that_could_overflow_avoid_the_short_sums(cuda, launches, monkeypatch, kernel, fallback):
    monkeypatch.setattr(
        tile_products, "_SHORT_NEIGHBOURS", dict.fromkeys(tile_products._SHORT_NEIGHBOURS, 100)
    )
    laplacian_eigenmaps(clouds.cube(400, 1), radius=0.2, kernel=kernel, device=cuda)
    assert set(products_in(launches)) == {fallback}


@pytest.mark.parametrize(
    ("cloud", "options", "most_iterations"),
    [
        ("sphere", {"radius": "paper"}, 7),
        ("sphere", {}, 9),
        ("sphere", {"radius": "paper", "kernel": "gaussian"}, 7),
        ("uneven", {"radius": "paper", "alpha": 1}, 11),
        ("circle", {"radius": "paper"}, 5),
        ("roll", {"radius": 0, "min_neighbors": 10}, 9),
    ],
)
def test_large_fits_take_few_iterations_in_float32(real_device, promotions, cloud, options, most_iterations):
    result = laplacian_eigenmaps(sample(cloud, 50_000, "float32"), 10, device=real_device, **options)
    assert result.n_iter <= most_iterations and not promotions


def test_tiny_eigenvalues_are_found_in_float64(any_backend, promotions):
    weights = np.kron(np.eye(2), np.ones((150, 150)))
    weights[0, 150] = weights[150, 0] = 1e-6
    result = laplacian_eigenmaps(weights, 1, affinity="precomputed", device=any_backend)
    np.testing.assert_allclose(result.eigenvalues, 2e-6 / 150**2, rtol=1e-5)


def test_a_long_ring_goes_on_in_float64(real_device, promotions):
    """Its eigenvalues are too small for float32, which would take a dozen iterations to stall."""
    n = 200_000
    result = laplacian_eigenmaps(clouds.wheel(n, hubs=0), 4, affinity="precomputed", device=real_device)
    np.testing.assert_allclose(
        result.eigenvalues, 2 * np.sin(np.pi * np.array([1, 1, 2, 2]) / n) ** 2, rtol=2e-6
    )
    assert len(promotions) == 1 and result.n_iter <= 14


@pytest.mark.parametrize("most_active", [2, 24])
def test_converged_panels_are_locked_and_others_wait_their_turn(
    any_backend, monkeypatch, promotions, most_active
):
    active, advance = [], lobpcg._Iteration.advance
    monkeypatch.setattr(lobpcg, "MOST_ACTIVE", most_active)
    monkeypatch.setattr(
        lobpcg._Iteration, "advance", lambda state, panels: active.append(panels) or advance(state, panels)
    )
    points = clouds.cube(600, 2, dtype=np.float32)
    result = laplacian_eigenmaps(points, 60, radius=0.09, device=any_backend)
    oracle.assert_matches(result, oracle.affinity(points, 0.09))
    finest = active[-result.n_iter :]
    assert finest[0] == list(range(min(5, most_active))) and finest[-1][0] >= 2 and not promotions
    assert result.n_iter <= (25 if most_active == 2 else 7)


def test_masks_that_do_not_all_fit_are_stored_in_part(emulation, monkeypatch):
    points = clouds.sphere(1000, dtype=np.float32)
    free = solver_bytes(select_backend("cuda"), 1000, 10, 4) + 90_000
    monkeypatch.setattr(CupyBackend, "free_bytes", lambda backend: free)
    graph = neighborhood_graph(points, 0.5, device="cuda")
    pairs = graph._built.affinity.laplacian.graph.pairs
    assert 0 < pairs.stored < len(pairs.cut)
    oracle.assert_matches(graph.eigenmap(3), oracle.affinity(points, 0.5))


def test_the_headline_case_asks_little_of_the_host(emulation):
    stages, _ = traffic.count_traffic(cases.Case("sphere", 4000))
    assert traffic.device_operations(stages["all"]) <= 400
    assert not [each for each in COMPILED if each[0] == "reduction"] and traffic.compile_seconds() < 10


def test_a_small_transform_does_no_work_for_each_fitted_point(emulation, launches):
    points = clouds.sphere(3000, dtype=np.float32)
    result = laplacian_eigenmaps(points, radius="auto", device="cuda")
    result.transform(points[:5] + 0.01)
    launches.clear()
    uploaded = traffic.TRAFFIC["bytes uploaded"]
    result.transform(points[5:10] + 0.01)
    assert "pack_tiles" not in launches and traffic.TRAFFIC["bytes uploaded"] - uploaded < 1000
