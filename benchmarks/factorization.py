"""SuperLU at its best on a graph's Laplacian: symmetric, without pivoting, in a fill-reducing order."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, eigsh, splu

_LEAF = 128
_SHIFT = 1e-3
_THICK = 30  # the degree from which dissection beats the minimum-degree order


def _dissect(points: np.ndarray, matrix: Any, rows: np.ndarray) -> list[np.ndarray]:
    """Nested dissection along the widest axis: both halves first, and then the rows that join them."""
    if len(rows) <= _LEAF:
        return [rows]
    axis = np.ptp(points[rows], axis=0).argmax()
    left, right = np.array_split(rows[np.argsort(points[rows, axis])], 2)
    is_right = np.zeros(len(points), matrix.dtype)
    is_right[right] = 1
    joins = matrix[left] @ is_right != 0  # entries off the diagonal have one sign, so none cancel
    return [*_dissect(points, matrix, left[~joins]), *_dissect(points, matrix, right), left[joins]]


def factorize(
    matrix: Any, points: np.ndarray | None, thick: int = _THICK
) -> Callable[[np.ndarray], np.ndarray]:
    """The solver for a positive definite CSR matrix. SciPy's default order can take ten times as long."""
    n = matrix.shape[0]
    if points is not None and points.shape[1] <= 4 and matrix.nnz > thick * n:
        order, within = np.concatenate(_dissect(points, matrix, np.arange(n))), "NATURAL"
    else:  # minimum degree starts from an order that keeps neighbours together
        order, within = reverse_cuthill_mckee(matrix, symmetric_mode=True), "MMD_AT_PLUS_A"
    factors = splu(matrix[order][:, order].T, within, diag_pivot_thresh=0, options={"SymmetricMode": True})
    back = np.argsort(order)
    return lambda vector: factors.solve(vector[order])[back]


def shift_invert(
    stiffness: Any, mass: Any, k: int, is_tuned: bool, points: np.ndarray | None = None
) -> np.ndarray:
    """A shape's k lowest eigenvalues after the zero, with SciPy's defaults or tuned.

    Tuned is the standard form of the problem, `tol=1e-5`, and a better order: nested dissection of any
    `points`.
    """
    if not is_tuned:
        return np.sort(eigsh(stiffness, k + 1, mass, sigma=-_SHIFT)[0])[1:]
    solve, roots = factorize((stiffness + _SHIFT * mass).tocsr(), points, thick=0), np.sqrt(mass.diagonal())
    inverse = LinearOperator(stiffness.shape, lambda x: roots * solve(roots * x), dtype=float)
    return np.sort(1 / eigsh(inverse, k + 1, tol=1e-5)[0] - _SHIFT)[1:]
