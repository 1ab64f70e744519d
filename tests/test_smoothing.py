"""`smooth` is accurate relative to its result, and it and the Laplacian pass gradients."""

import numpy as np
import pytest

from lapeig_gpu import neighborhood_graph

from . import clouds, oracle


def random_graph(seed, device="cpu"):
    """Of one to four components, with some rows repeated. Also its weights, and each row's component."""
    random = np.random.default_rng(seed)
    labels = np.sort(random.integers(random.integers(1, 5), size=300))
    points = random.random((300, 2)) * [2, 0.3] + 10 * labels[:, None]
    points[:5] = points[0]
    options = {
        "kernel": random.choice(["indicator", "gaussian"]),
        "search": random.choice(["tiles", "brute"]),
    }
    graph = neighborhood_graph(points, 0.45, device=device, **options)
    return graph, oracle.affinity(points, 0.45, options["kernel"]), labels


@pytest.mark.parametrize("seed", range(8))
def test_the_error_is_relative_to_the_result(real_device, seed):
    (graph, weights, labels), random = random_graph(seed, real_device), np.random.default_rng(seed)
    t, (laplacian, degrees) = 10 ** random.uniform(-1, 10), oracle.problem(weights)
    values = np.column_stack([np.arange(300) == 77, random.standard_normal(300)])
    rates, modes = np.linalg.eigh(laplacian / np.sqrt(np.outer(degrees, degrees)))
    modes, count = modes / np.sqrt(degrees)[:, None], len(set(labels))
    amplitudes = modes.T @ (degrees[:, None] * values)
    varying = modes[:, count:] @ (amplitudes[count:] / (1 + t * rates[count:, None]))
    errors = graph.smooth(values, t) - modes[:, :count] @ amplitudes[:count] - varying
    assert (degrees @ errors**2 <= 3e-4**2 * degrees @ varying**2).all()


@pytest.mark.parametrize("t", [0.1, 1e3, 1e15, 1e300])
@pytest.mark.parametrize("seed", range(3))
def test_what_is_constant_on_components_comes_back(any_backend, seed, t):
    graph, _, labels = random_graph(seed, any_backend)
    values = np.column_stack([labels + 0.3, 1e-200 * np.pi**labels, 0 * labels])
    np.testing.assert_allclose(graph.smooth(values, t), values, rtol=1e-15)


@pytest.mark.parametrize("t", [1e15, 1e30, 1e300])
def test_an_endless_time_leaves_the_means(any_backend, t):
    graph, weights, labels = random_graph(2, any_backend)
    values, degrees = clouds.cube(300, 1)[:, 0], weights.sum(axis=1)
    means = np.bincount(labels, degrees * values) / np.bincount(labels, degrees)
    np.testing.assert_allclose(graph.smooth(values, t), means[labels], rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(3))
def test_pytorch_gets_the_gradients_of_the_dense_matrices(seed, dtype):
    torch = pytest.importorskip("torch")
    graph, weights, _ = random_graph(seed)
    laplacian, degrees = map(torch.from_numpy, oracle.problem(weights))

    def gradients(apply, smooth, dtype):
        values = torch.tensor(clouds.cube(300, 3, seed), dtype=dtype, requires_grad=True)
        loss = (values * apply(values)).sum() + (values * smooth(values**2)).sum()
        (first,) = torch.autograd.grad(loss, values, create_graph=True)
        return first.detach(), *torch.autograd.grad((first**2).sum(), values)

    found = gradients(graph.laplacian.dot, lambda v: graph.smooth(v, 3, tol=1e-7), getattr(torch, dtype))
    smoother = torch.linalg.solve(degrees.diag() + 3 * laplacian, degrees.diag())
    for each, expected in zip(
        found, gradients(laplacian.matmul, smoother.matmul, torch.float64), strict=True
    ):
        np.testing.assert_allclose(each, expected, atol=1e-5 * float(abs(expected).max()))


def test_forward_mode_and_torch_func():
    torch = pytest.importorskip("torch")
    graph, values = random_graph(0)[0], torch.tensor(clouds.cube(300, 1)[:, 0])

    def energy(values):
        return values @ (graph.laplacian @ values)

    with torch.autograd.forward_ad.dual_level():
        dual = energy(torch.autograd.forward_ad.make_dual(values, values))
        np.testing.assert_allclose(torch.autograd.forward_ad.unpack_dual(dual).tangent, 2 * energy(values))
    np.testing.assert_allclose(torch.func.grad(energy)(values), 2 * (graph.laplacian @ values), atol=1e-12)


def test_an_overflowed_gradient_stays_visible():
    torch = pytest.importorskip("torch")
    values = torch.ones(300, requires_grad=True)
    ((random_graph(0)[0].laplacian @ values).sum() * torch.inf).backward()
    assert values.grad.isnan().all()


@pytest.mark.parametrize("transformation", ["jit", "grad", "vmap"])
def test_jax_tracing_is_refused_by_name(transformation):
    jax = pytest.importorskip("jax")
    graph = random_graph(0)[0]
    for function in (graph.laplacian.dot, lambda values: graph.smooth(values, 1)):
        traced = getattr(jax, transformation)(lambda values, function=function: function(values).sum())
        with pytest.raises(TypeError, match="inside jit, grad and vmap"):
            traced(jax.numpy.ones((300, 300)))
