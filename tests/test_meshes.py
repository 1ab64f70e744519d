"""Meshes, against closed forms and a dense finite-element solver."""

import pickle

import numpy as np
import pytest
import scipy.linalg

from benchmarks.meshes import prism, rectangle, tetrahedron
from lapeig_gpu import (
    ConvergenceError,
    DisconnectedGraphWarning,
    LaplacianEigenmaps,
    laplace_beltrami,
    laplacian_eigenmaps,
)
from lapeig_gpu.mesh import eigenpairs
from lapeig_gpu.mesh.faces import cut_polygons

pytestmark = pytest.mark.filterwarnings("error::lapeig_gpu.DisconnectedGraphWarning")

L_SHAPE = np.array([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2.0]])
L_VALUES = [1.4756218, 3.5340314, np.pi**2, np.pi**2]
STRIP_VALUES = (np.pi * np.array([1 / 2.5, 2 / 2.5, 1])) ** 2
TETRAHEDRON = tetrahedron(50, 0.2)


def quads(rows, columns):
    grid = np.arange(rows * columns).reshape(rows, columns)
    return np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=2).reshape(-1, 4)


def strip(rows=11, columns=5):
    """2.5 by 1, in triangles."""
    vertices = np.mgrid[0 : 2.5 : rows * 1j, 0 : 1 : columns * 1j, :1].reshape(3, -1).T
    return vertices, quads(rows, columns)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def soup(vertices, faces):
    return vertices[faces.ravel()], np.arange(faces.size).reshape(faces.shape)


def check(vertices, faces, exact, **options):
    found = laplace_beltrami(vertices, len(exact), faces=faces, **options)
    np.testing.assert_allclose(found.eigenvalues, exact, rtol=5e-4)
    assert (abs(found.eigenvalues - exact) <= 2 * found.errors).all()
    assert (found.errors <= 2e-3 * found.eigenvalues).all()
    return found


def dense_elements(vertices, faces):
    """Stiffness and consistent mass, from the gradients of the hat functions."""
    stiffness, mass = np.zeros((2, len(vertices), len(vertices)))
    for face in faces:
        sides = vertices[face[1:]] - vertices[face[0]]
        metric, gradients = sides @ sides.T, np.array([[-1, -1], [1, 0], [0, 1]])
        area = np.linalg.det(metric) ** 0.5 / 2
        stiffness[np.ix_(face, face)] += area * gradients @ np.linalg.inv(metric) @ gradients.T
        mass[np.ix_(face, face)] += area * (1 + np.eye(3)) / 12
    return stiffness, mass


def subdivided(vertices, faces):
    edges, middles = np.unique(
        np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0, return_inverse=True
    )
    nodes = np.c_[faces, len(vertices) + middles.reshape(-1, 3)]
    pattern = [0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5]
    return np.r_[vertices, vertices[edges].mean(axis=1)], nodes[:, pattern].reshape(-1, 3)


def oracle(vertices, faces, k):
    """Richardson's extrapolation from two subdivisions of the mesh as it is."""
    coarse = subdivided(vertices, faces)
    first, second = (
        scipy.linalg.eigh(*dense_elements(*mesh), eigvals_only=True, subset_by_index=(1, k))
        for mesh in (coarse, subdivided(*coarse))
    )
    return second + (second - first) / 3


def test_every_device_finds_the_spectrum(any_backend):
    vertices, faces, exact = TETRAHEDRON
    found = check(vertices, faces, exact[:2], device=any_backend)
    assert (found.method, found.intrinsic_dim, found.radius) == ("mesh", 2, None)
    assert found.eigenvectors.shape == (len(vertices), 2)


def test_a_mesh_on_the_card_gives_results_there(emulation):
    vertices, faces = strip()
    result = laplacian_eigenmaps(emulation.asarray(vertices), 1, faces=emulation.asarray(faces))
    np.testing.assert_allclose(result.eigenvalues, STRIP_VALUES[:1], rtol=5e-4)
    np.testing.assert_array_equal(result.transform(emulation.asarray(vertices)).get(), result.embedding.get())
    assert result.affinity_matrix().get().nnz == result.n_edges


def test_bars_are_neither_too_narrow_nor_too_wide():
    errors, bars = [], []
    for vertices, faces, exact in (
        tetrahedron(8, 0),
        tetrahedron(900, 0.25),
        rectangle(200, 7),
        prism(60, 7),
    ):
        found = check(vertices, faces, exact[:8])
        errors += [*abs(found.eigenvalues / exact[:8] - 1)]
        bars += [*found.errors / exact[:8]]
    assert np.mean(np.less(errors, bars)) >= 0.9 and np.mean(bars) < 8 * np.mean(errors)


def test_a_fine_mesh_is_solved_once_and_a_coarse_one_refined():
    for n, is_refined in ((3000, False), (30, True)):
        vertices, faces, exact = tetrahedron(n, 0.1)
        assert (check(vertices, faces, exact[:2]).n_used > len(vertices)) == is_refined


def test_bars_widen_where_the_mesh_may_not_grow(monkeypatch):
    monkeypatch.setattr(eigenpairs, "_MOST_VALUES", 0)
    found = laplace_beltrami(L_SHAPE, 4, faces=[range(6)])
    assert found.n_used < 200 and (abs(found.eigenvalues - L_VALUES) < 2 * found.errors).all()
    assert found.errors[0] > 1e-3


@pytest.mark.parametrize("first", range(6))
def test_a_polygon_that_is_not_convex(first):
    assert check(L_SHAPE, [np.roll(range(6), first)], L_VALUES[:2]).volume == pytest.approx(3)


def test_polygons_are_cut_inside_their_outlines():
    random = np.random.default_rng(0)
    comb = np.array(
        [0, 5, 5 + 3j, 4 + 3j, 4 + 1j, 3 + 1j, 3 + 3j, 2 + 3j, 2 + 1j, 1 + 1j, 1 + 3j, 3j, 2j, 1j]
    )
    frame = np.array([0, 3, 3 + 3j, 3j, 0, 1 + 1j, 1 + 2j, 2 + 2j, 2 + 1j, 1 + 1j])  # bridged to its hole
    for outline, area in ((comb, 11), (comb[::-1], 11), (frame, 8), (np.array([0, 2 + 1j, 2j, 1 + 1j]), 1)):
        points = np.c_[outline.real, outline.imag] @ np.linalg.qr(random.normal(size=(4, 2)))[0].T
        for first in range(len(points)):
            triangles = cut_polygons(points, np.roll(range(len(points)), first), np.array([len(points)]))
            a, b, c = outline[triangles].T
            assert abs(((b - a).conj() * (c - a)).imag).sum() / 2 == pytest.approx(area)


def _with_flat_faces(vertices, faces):
    """A T-junction that a flat face fills, a flat face on the border, a flat fin and a stray one."""
    n, (a, b, c) = len(vertices), faces[20]
    added = [(vertices[a] + vertices[c]) / 2, vertices[:2].mean(axis=0), vertices[faces[40, :2]].mean(axis=0)]
    stray = [[9, 9, 9], [10, 10, 10], [11, 11, 11]]
    new = [[a, b, n], [n, b, c], [a, n, c], [0, 1, n + 1], [*faces[40, :2], n + 2], [n + 3, n + 4, n + 5]]
    return np.r_[vertices, added, stray], np.r_[np.delete(faces, 20, axis=0), new, [[3, 3, 9], [7, 7, 7]]]


def _squeezed(vertices, faces, gap):
    """One line of vertices moves next to another."""
    vertices = vertices.copy()
    vertices[25:30, 0] = vertices[20:25, 0] + gap
    return vertices, faces


DISGUISES = {
    "mixed polygons": lambda v, f: (v, [*quads(11, 5)[:20].tolist(), *f[40:].tolist()]),
    "mixed orientation": lambda v, f: (v, np.random.default_rng(0).permuted(f, axis=1)),
    "repeated faces": lambda v, f: (v, np.r_[f, f[::3], f[:, ::-1]]),
    "a back with its own vertices": lambda v, f: (np.r_[v, v], np.r_[f, len(v) + f[:, ::-1]]),
    "a soup": soup,
    "a soup with rounding": lambda v, f: (
        soup(v, f)[0] + np.random.default_rng(0).normal(0, 1e-8, (f.size, 3)),
        soup(v, f)[1],
    ),
    "flat faces": _with_flat_faces,
    "edges of no length": lambda v, f: _squeezed(v, f, 0),
    "needles": lambda v, f: _squeezed(v, f, 1e-5),
    "sheared faces": lambda v, f: (
        v + np.outer(np.sin(v[:, 0] * np.pi / 2.5) * (v[:, 1] == 0.5), [0.2, 0, 0]),
        f,
    ),
    "map coordinates": lambda v, f: (v + 5e6, f.astype(np.uint16)),
    "five dimensions": lambda v, f: (v @ np.linalg.qr(np.random.default_rng(0).normal(size=(5, 3)))[0].T, f),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_how_a_surface_is_written_down_does_not_matter(disguise):
    found = check(*DISGUISES[disguise](*strip()), STRIP_VALUES)
    assert found.volume == pytest.approx(2.5) and found.n_connected_components == 1


@pytest.mark.parametrize(("unit", "dtype"), [(1e-30, np.float64), (1e30, np.float64), (1e-12, np.float32)])
def test_units(unit, dtype):
    vertices, faces = strip()
    found = check((vertices * unit).astype(dtype), faces, STRIP_VALUES / unit**2)
    assert found.eigenvectors.dtype == dtype and found.masses.sum() == pytest.approx(
        2.5 * unit**2, abs=0, rel=1e-6
    )


@pytest.mark.parametrize(("gap", "waves"), [(0, [2, 2, 4]), (0.02, [1, 2, 3])])
def test_a_seam_closes_and_a_gap_does_not(gap, waves):
    angles = np.linspace(0, 2 * np.pi - gap, 40)
    vertices = [(np.cos(angle), np.sin(angle), z) for angle in angles for z in (0, 0.5)]
    check(vertices, quads(40, 2), (np.pi * np.array(waves) / (78 * np.sin(angles[1] / 2))) ** 2)


def test_the_poles_of_a_globe_close():
    down, around = np.mgrid[0 : np.pi : 31j, 0 : 2 * np.pi : 61j].reshape(2, -1)
    vertices = np.c_[np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)]
    found = laplace_beltrami(vertices, 4, faces=quads(31, 61))
    np.testing.assert_allclose(found.eigenvalues, [2, 2, 2, 6], rtol=0.005)


def test_three_pages_on_one_spine():
    """Modes across the spine are those of a star with three arms."""
    page, faces = strip(4, 2)
    pages = [np.c_[np.outer(page[:, 0], [np.cos(t), np.sin(t)]), page[:, 1]] for t in (0, 2, 4)]
    check(np.vstack(pages), np.r_[faces, faces + 8, faces + 16], (np.pi / np.array([5, 5, 2.5])) ** 2)


def test_a_moebius_band_and_a_bumpy_sheet_match_the_oracle():
    t, w = np.mgrid[0 : 2 * np.pi * 11 / 12 : 12j, -0.4:0.4:3j].reshape(2, -1)
    radius, faces = 1 + w * np.cos(t / 2), np.r_[quads(12, 3), [[33, 2, 1, 34], [34, 1, 0, 35]]]
    band = np.c_[radius * np.cos(t), radius * np.sin(t), w * np.sin(t / 2)]
    sheet, triangles = strip(9, 4)
    sheet += np.random.default_rng(0).uniform(-0.1, 0.1, sheet.shape)
    for mesh in ((band, faces[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)), (sheet, triangles)):
        found = laplace_beltrami(mesh[0], 3, faces=mesh[1])
        np.testing.assert_allclose(found.eigenvalues, oracle(*mesh, 3), rtol=2e-3)


@pytest.mark.parametrize("as_soup", [False, True])
@pytest.mark.parametrize("meeting", ["vertex", "edge", "crossing"])
def test_parts_that_touch_or_cross_stay_apart(meeting, as_soup):
    vertices, faces, exact = tetrahedron(2, 0)
    pivot = {"vertex": vertices[0], "edge": vertices[:2].mean(axis=0), "crossing": 0.1}[meeting]
    mesh = np.r_[vertices, 2 * pivot - vertices], np.r_[faces, faces + 4]
    with pytest.warns(DisconnectedGraphWarning, match="2 pieces"):
        found = check(*(soup(*mesh) if as_soup else mesh), [0, exact[0], exact[0]])
    assert found.n_connected_components == 2


def test_eigenvectors_and_masses_are_at_the_vertices():
    vertices, faces = soup(*strip(26, 11))
    vertices = np.r_[vertices, [[-7, 0, 0]]]
    found = laplace_beltrami(vertices, 3, faces=faces)
    assert found.outliers.tolist() == [len(vertices) - 1] and found.masses[-1] == 0
    assert found.masses @ vertices[:, 0] == pytest.approx(2.5**2 / 2, rel=1e-3)
    wave = 2**0.5 * np.cos(np.pi * np.maximum(vertices[:, 0], 0) / 2.5)
    np.testing.assert_allclose(found.eigenvectors[:, 0] * np.sign(found.eigenvectors[0, 0]), wave, atol=0.01)
    basis = np.c_[np.ones(len(vertices)), found.eigenvectors]
    np.testing.assert_allclose(basis.T * found.masses @ basis / found.volume, np.eye(4), atol=1e-10)


def test_vertices_too_few_for_orthogonality_keep_the_true_values():
    found = laplace_beltrami([[0, 0], [2.5, 0], [2.5, 1], [0, 1]], 5, faces=[[0, 1, 2, 3]])
    np.testing.assert_allclose(abs(found.eigenvectors[:, :3]), 2**0.5, rtol=0.01)


def test_the_eigenmap_of_a_mesh():
    vertices, faces = strip()
    model = LaplacianEigenmaps(3)
    embedding = model.fit_transform(vertices, faces=faces)
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(model.eigenvalues_, STRIP_VALUES, rtol=5e-4)
    stiffness, mass = dense_elements(vertices, faces)
    np.testing.assert_allclose(model.degrees_, mass.sum(axis=1))
    weights = model.affinity_matrix()
    np.testing.assert_allclose(weights.toarray(), np.diag(stiffness.diagonal()) - stiffness, atol=1e-12)
    assert weights.nnz == model.n_edges_
    np.testing.assert_array_equal(model.transform(vertices), embedding)
    # Linear functions are interpolated exactly, at the nearest point.
    queries = np.random.default_rng(0).uniform(-1, 3, (1500, 3))
    np.testing.assert_allclose(model.interpolate(vertices, queries), queries.clip(0, [2.5, 1, 0]), atol=1e-7)


def test_new_points_go_to_the_nearest_face_and_not_the_nearest_vertex():
    small, faces = strip()
    vertices = np.r_[small, [[-50, -50, 1], [50, -50, 1], [0, 50, 1]]]
    with pytest.warns(DisconnectedGraphWarning):
        result = laplacian_eigenmaps(vertices, 1, faces=np.r_[faces, [[55, 56, 57]]], drop_null_space=True)
    assert result.eigenvalues[0] > 0 and result.component_labels.tolist() == [1] * 55 + [0] * 3
    np.testing.assert_allclose(result.interpolate(vertices[:, 2], [[1, 0.5, 0.6], [1, 0.5, 0.4]]), [1, 0])


@pytest.mark.parametrize(
    ("faces", "message"),
    [
        ([[0, 1, 2], [1, 2, 6]], "vertex 6 in face 1, but X has 6 rows. Count from 0"),
        (np.array([[0, 1, 2, -1]]), "vertex -1 in face 0.* as a list"),
        (np.array([[0.0, 1, 2]]), "not float64 values. Convert it to integers"),
        ([[0, 1, 2], [3, 4]], r"2 corner\(s\) in face 1"),
        ([0, 1, 2], r"an \(m, 3\) array"),
        (np.zeros((2, 3, 1), int), r"an \(m, 3\) array"),
        ([], "is empty"),
        ([[0, 0, 1]], "no area"),
        ([[1, 3, 5]], "no area"),
    ],
)
def test_bad_faces(faces, message):
    for function in (laplace_beltrami, laplacian_eigenmaps):
        with pytest.raises(ValueError, match=message):
            function(L_SHAPE, 2, faces=faces)


@pytest.mark.parametrize(
    "option",
    [{"radius": 1}, {"alpha": 1}, {"laplacian": "unnormalized"}, {"intrinsic_dim": 1}, {"metric": "cosine"}],
)
def test_options_of_the_graph_are_refused_by_name(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} applies to the graph.* faces"):
        laplacian_eigenmaps(L_SHAPE, faces=[range(6)], **option)


def test_other_failures():
    with pytest.raises(ValueError, match="NaN, first at row 3"):
        laplace_beltrami(np.where(L_SHAPE.prod(axis=1)[:, None] == 1, np.nan, L_SHAPE), faces=[range(6)])
    with pytest.raises(ConvergenceError) as raised:
        laplacian_eigenmaps(L_SHAPE, 2, faces=[range(6)], max_iter=1)
    assert raised.value.embedding.shape == (6, 2)


def test_no_mode_is_missed_across_needles():
    """A coarse level that is too stiff along the strong edges would start the solver without that mode."""
    vertices = np.mgrid[0:1.7:5j, 0:1:2000j].reshape(2, -1).T
    found = check(
        vertices, quads(5, 2000), np.pi**2 * np.array([1 / 1.7**2, 1, 1 + 1 / 1.7**2]), random_state=1
    )
    assert found.n_iter < 15
