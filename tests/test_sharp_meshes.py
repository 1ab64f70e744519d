"""Seeded meshes with sharp tips, thin faces and parts that touch."""

import itertools

import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay
from scipy.special import jn_zeros

from benchmarks.meshes import rectangle, tetrahedron
from lapeig_gpu import DisconnectedGraphWarning, laplace_beltrami, laplacian_eigenmaps
from lapeig_gpu.mesh import eigenpairs
from lapeig_gpu.mesh.faces import read_faces, refuse_tetrahedra

from .test_meshes import quads, soup, subdivided

pytestmark = pytest.mark.filterwarnings("error")

TETRAHEDRON = np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]])


def log_uniform(random, low, high):
    return low * (high / low) ** random.random()


def fan(sides, tip):
    return np.c_[:sides, np.roll(range(sides), 1), np.full(sides, tip)]


def pyramid(random, sides):
    angles = (np.arange(sides) + random.uniform(-0.2, 0.2, sides)) * 2 * np.pi / sides
    tips = [[*random.normal(size=2), log_uniform(random, 1, 3000)], [0, 0, 0]]
    vertices = np.r_[np.c_[np.cos(angles), np.sin(angles), np.zeros(sides)], tips]
    return vertices, np.r_[fan(sides, sides), fan(sides, sides + 1)]


def with_hair(width, length):
    """A corner of a cube, with a thin pyramid on one face."""
    body, root = np.r_[np.zeros((1, 3)), np.eye(3)], np.array([0.3, 0.3, 0])
    around = [[0, 1, 4], [1, 5, 4], [1, 2, 5], [2, 6, 5], [2, 0, 6], [0, 4, 6]]
    vertices = np.r_[body, root + width * (body[:3] - root), [root - [0, 0, length]]]
    return vertices, np.r_[TETRAHEDRON[1:], around, 4 + fan(3, 3)]


def globe(random, n):
    vertices = random.normal(size=(n, 3))
    vertices /= np.linalg.norm(vertices, axis=1, keepdims=True)
    return vertices, ConvexHull(vertices).simplices


SHAPES = {
    "tetrahedron": lambda r: (r.random((4, 3)), TETRAHEDRON),
    "shard": lambda r: (r.random((4, 3)) / [1, log_uniform(r, 1, 300), log_uniform(r, 1, 3e4)], TETRAHEDRON),
    "needle": lambda r: (r.random((4, 3)) * [log_uniform(r, 10, 3e4), 1, 1], TETRAHEDRON),
    "pyramid": lambda r: pyramid(r, r.integers(3, 6)),
    "cone": lambda r: pyramid(r, 24),
    "strip": lambda r: rectangle(100, r.integers(1 << 30), log_uniform(r, 10, 3e4))[:2],
    "hair": lambda r: with_hair(1 / log_uniform(r, 30, 3e4), r.uniform(0.5, 2)),
}


def assert_agree(first, second):
    for found in (first, second):
        assert (found.eigenvalues > 0).all() and (found.errors < 0.005 * found.eigenvalues).all()
    assert (abs(first.eigenvalues - second.eigenvalues) <= first.errors + second.errors).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_subdividing_changes_values_by_no_more_than_their_bars(shape):
    for seed, k in enumerate((1, 4, 8)):
        mesh = SHAPES[shape](np.random.default_rng([seed, *shape.encode()]))
        assert_agree(*(laplace_beltrami(v, k, faces=f) for v, f in (mesh, subdivided(*mesh))))


@pytest.mark.parametrize("length", [30, 1000, 30_000])
def test_needles_and_strips_are_within_their_bars(length):
    for vertices, faces, exact in (tetrahedron(2, 0, length=length), rectangle(300, 1, length)):
        found = laplace_beltrami(vertices, 4, faces=faces)
        assert (abs(found.eigenvalues - exact[:4]) <= found.errors).all()
        np.testing.assert_allclose(found.eigenvalues, exact[:4], rtol=1e-4)


def test_the_faces_of_a_strip_keep_their_area():
    vertices, faces, _ = rectangle(1000, 2, 30_000)
    assert laplace_beltrami(vertices, 1, faces=faces).volume == pytest.approx(30_000, rel=1e-10)


def test_a_long_face_that_is_flat_but_for_rounding_is_left_out():
    vertices, faces, exact = rectangle(3000, 0)
    stray = np.float32(0.1 + np.outer([0, 0.37, 1], [2.1, 0.7]))
    found = laplace_beltrami(np.r_[stray, vertices], 2, faces=np.r_[[[0, 1, 2]], faces + 3])
    np.testing.assert_allclose(found.eigenvalues, exact[:2], rtol=1e-4)
    with pytest.raises(ValueError, match="no area"):
        laplace_beltrami(stray, faces=[[0, 1, 2]])


def test_a_low_value_does_not_pass_for_zero(monkeypatch):
    """A thin wedge has the radial modes of a disc."""
    wedge = [[0, 0], [1, 0], [1, 1e-5]]
    found = laplace_beltrami(wedge, 1, faces=[[0, 1, 2]])
    np.testing.assert_allclose(found.eigenvalues, jn_zeros(1, 1) ** 2, rtol=1e-4)
    monkeypatch.setattr(eigenpairs, "_MOST_CLOSER_LOOKS", 0)
    with pytest.raises(ValueError, match="so slender"):
        laplace_beltrami(wedge, 1, faces=[[0, 1, 2]])


def test_a_hair_has_modes_of_its_own():
    """The body is so much heavier that it holds the root still."""
    vertices, faces = subdivided(*with_hair(3e-5, 3))
    found = laplace_beltrami(vertices, 2, faces=faces)
    np.testing.assert_allclose(found.eigenvalues, (jn_zeros(0, 2) / 3) ** 2, rtol=1e-3)


def test_values_stay_positive_where_the_mesh_may_not_grow(monkeypatch):
    monkeypatch.setattr(eigenpairs, "refine", lambda *_: None)
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.01, 0], [0.35, 0.007, 0.0002]])
    found = laplace_beltrami(vertices, 3, faces=TETRAHEDRON)
    assert (found.eigenvalues > 0).all() and (found.errors > found.eigenvalues).any()


@pytest.mark.parametrize("k", [1, 4, 9, 16])
def test_the_last_value_is_right_where_k_cuts_a_cluster(k):
    """Two squares whose values differ by less than the errors of their unlike meshes."""
    fine, coarse = (np.mgrid[0 : 1 : n * 1j, 0 : 1 : n * 1j].reshape(2, -1).T for n in (90, 2))
    waves = np.sort((np.pi * np.mgrid[:5, :5].reshape(2, -1).T) ** 2 @ [1, 1])[1:]
    side = 1 - 2e-5 * k
    with pytest.warns(DisconnectedGraphWarning):
        found = laplace_beltrami(
            np.r_[fine, 2 + side * coarse], k + 1, faces=np.r_[quads(90, 90), len(fine) + quads(2, 2)]
        )
    exact = np.sort(np.r_[waves, waves / side**2])[:k]
    assert (abs(found.eigenvalues[1:] - exact) <= found.errors[1:]).all()


def test_bars_cover_a_thin_leg_on_a_plate(monkeypatch):
    """Each vertex around its foot is only a slight saddle."""
    ring = np.exp(2j * np.pi * np.arange(32) / 32)
    ring = np.c_[ring.real, ring.imag]
    vertices = np.vstack(
        [np.c_[radius * ring, np.full(32, z)] for radius, z in ((1, 0), (0.003, 0), (0.003, 1))]
    )
    faces = np.arange(96).reshape(3, 32)[:, np.r_[:32, 0]].ravel()[quads(3, 33)]
    found = laplace_beltrami(vertices, 1, faces=faces)
    monkeypatch.setattr(eigenpairs, "_GOAL", eigenpairs._GOAL / 10)
    assert (
        abs(found.eigenvalues - laplace_beltrami(vertices, 1, faces=faces).eigenvalues) <= found.errors
    ).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_tetrahedron_between_two_edges_is_no_piece(seed):
    random = np.random.default_rng(seed)
    vertices, faces = globe(random, 60)
    first = faces[0, :2]
    second = next(
        edge for edge in faces[:, :2] if not np.isin(edge, faces[np.isin(faces, first).any(axis=1)]).any()
    )
    mesh = vertices, np.r_[faces, np.r_[first, second][TETRAHEDRON]]
    found, *others = (laplace_beltrami(v, 3, faces=f) for v, f in (mesh, soup(*mesh), subdivided(*mesh)))
    for other in others:
        assert_agree(found, other)


@pytest.mark.parametrize("seed", range(3))
def test_every_piece_has_a_row(seed):
    """Triangles that touch a surface only at their corners."""
    random = np.random.default_rng(seed)
    vertices, faces = globe(random, 60)
    edges = {frozenset(edge) for face in faces for edge in itertools.combinations(face, 2)}
    strays = random.permutation(60).reshape(-1, 3)
    strays = [face for face in strays if edges.isdisjoint(map(frozenset, itertools.combinations(face, 2)))]
    with pytest.warns(DisconnectedGraphWarning):
        result = laplacian_eigenmaps(vertices, 2, faces=np.r_[strays, faces])
    assert result.n_connected_components == 1 + len(strays) > 5
    assert (np.bincount(result.component_labels, result.degrees, 1 + len(strays)) > 0).all()


def test_more_pieces_than_vertices():
    """The 12 lines through 9 points of the affine plane over three elements."""
    points = np.mgrid[:3, :3].reshape(2, -1).T
    lines = [
        line for line in itertools.combinations(range(9), 3) if not (points[[*line]].sum(axis=0) % 3).any()
    ]
    with pytest.raises(ValueError, match="more pieces"):
        laplace_beltrami(np.random.default_rng(0).random((9, 3)), faces=lines)


def test_tetrahedra_are_refused_by_name():
    box = np.array([*itertools.product([0, 1], [0, 0.8], [0, 0.6])])
    cloud = np.random.default_rng(0).random((50, 3))
    for vertices, cells in (
        (box, [np.r_[0, np.cumsum(steps)] for steps in itertools.permutations([4, 2, 1])]),
        (box, [[0, 3, 5, 6], [1, 0, 3, 5], [2, 0, 3, 6], [4, 0, 5, 6], [7, 3, 5, 6]]),
        (cloud, Delaunay(cloud).simplices),
        (cloud, [*Delaunay(cloud).simplices, *ConvexHull(cloud).simplices]),
    ):
        with pytest.raises(ValueError, match="tetrahedra"):
            laplace_beltrami(vertices, 3, faces=cells)


def test_quadrilaterals_that_share_three_corners_are_not_refused():
    grid = quads(6, 6)
    with_centres = np.c_[grid, 36 + np.arange(len(grid))]
    for faces in (
        with_centres[:, [0, 1, 2, 4, 2, 3, 0, 4]].reshape(-1, 4),  # each is cut in two through its centre
        np.array([[6, side, 7, (side + 1) % 6] for side in range(6)]),  # lunes between two poles
        np.r_[grid, grid[:, ::-1]],
        grid[:, [0, 1, 2, 2, 0, 2, 3, 3]].reshape(-1, 4),  # triangles, padded
    ):
        refuse_tetrahedra(*read_faces(faces, 61))
