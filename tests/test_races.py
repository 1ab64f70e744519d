"""No kernel races, reads outside its arrays, or reads what nothing wrote."""

from unittest import mock

import numpy as np
import pytest

from lapeig_gpu import laplace_beltrami, laplacian_eigenmaps, neighborhood_graph
from lapeig_gpu.backends.cuda.device import CupyBackend
from lapeig_gpu.backends.cuda.sources import declarations

from . import clouds, oracle
from .emulation.install import seeded_fault
from .test_recall import always, gaussian, miniature  # noqa: F401

pytestmark = pytest.mark.usefixtures("emulation")


def fit_on_tiles(dtype=np.float32, count=3, kernel="indicator", **options):
    points = clouds.sphere(403, dtype=dtype)
    result = laplacian_eigenmaps(points, count, radius=0.8, kernel=kernel, device="cuda", **options)
    oracle.assert_matches(result, oracle.affinity(points, 0.8, kernel))
    result.transform(points[:40] + 0.01)


@pytest.mark.usefixtures("miniature")
def test_every_kernel_in_whole_fits(race_checker):
    fit_on_tiles(count=20)
    fit_on_tiles(kernel="gaussian")
    fit_on_tiles(np.float64, kernel="gaussian")
    laplacian_eigenmaps(clouds.cube(300, 1), radius=0.3, tol=1e-9, device="cuda")
    neighborhood_graph(clouds.documents(200), device="cuda")
    laplacian_eigenmaps(clouds.documents(600), affinity="cosine", tol=1e-2, device="cuda")
    laplace_beltrami(clouds.sphere(700), 2, method="cells", device="cuda")
    with mock.patch.multiple(CupyBackend, few_queries=0, unfiltered_terms=0):
        laplacian_eigenmaps(clouds.cube(4200, 2), radius=0, min_neighbors=6, tol=1e-2, device="cuda")
        neighborhood_graph(clouds.cube(300, 40, dtype=np.float32), search="brute", device="cuda")
        neighborhood_graph(gaussian(520, 10), 3.0, recall=0.8, device="cuda")
    assert set(race_checker.longest) == set(declarations())


@pytest.mark.parametrize(
    ("right", "wrong", "finding"),
    [
        ("__syncwarp();  // every lane has read cut[pair]", "", "mask_tiles: race between lanes"),
        ("next_mass;\n    __syncwarp();", "next_mass;", "project_subspace: race between lanes"),
        ("cut_stop[tile] = kept", "cut_stop[tile / 2] = kept", "mask_tiles: race between warps"),
        ("at < n; at += 32 * count", "at <= n; at += 32 * count", "summarize: outside its arrays"),
        ("pairs.masks[kept * 32 + lane_index()] = mask", "", "unset memory"),
    ],
    ids=["global barrier", "shared barrier", "shared write", "past the end", "never written"],
)
def test_the_checker_finds_a_seeded_fault(race_checker, right, wrong, finding):
    with seeded_fault(right, wrong), pytest.raises(AssertionError, match=finding):
        fit_on_tiles()
