"""NumPy twins of `kernels/panels.cu` and `subspace.cu`. Sums over rows all go into the first slab."""

import numpy as np
from numpy import ndarray

from ..records import Subspace


def add_scaled(
    base: ndarray | None,
    row_factors: ndarray | None,
    column_factors: ndarray | None,
    a: ndarray | None,
    minus: ndarray | None,
    width: int,
    out: ndarray,
) -> None:
    term = np.ones(width) if a is None else a
    term = term if minus is None else term - minus
    term = term if row_factors is None else term * row_factors[:, None]
    term = term if column_factors is None else term * column_factors
    out[:] = term if base is None else base + term


def fill_noise(seed: int, out: ndarray) -> None:
    np.random.default_rng(seed).random(dtype=out.dtype, out=out)
    out *= 2
    out -= 1


def sum_slabs(partial: ndarray, slabs: int, totals: ndarray) -> None:
    partial.sum(axis=0, dtype=np.float64, out=totals)


def sum_columns(
    x: ndarray,
    lx: ndarray,
    w: ndarray,
    mass: ndarray,
    values: ndarray,
    n: int,
    slab: int,
    width: int,
    partial: ndarray,
) -> None:
    weighted = mass[:, None] * x
    residuals = lx - weighted * values
    pairs = (weighted, x), (lx, x), (residuals, w), (residuals / mass[:, None], residuals)
    partial[0], partial[1:] = [np.einsum("ij,ij->j", *pair) for pair in pairs], 0


def restack(
    block: ndarray,
    panels: int,
    n: int,
    first_row: int,
    mass: ndarray | None,
    to_matrix: int,
    first_column: int,
    columns: int,
    width: int,
    matrix: ndarray,
) -> None:
    rows, own_columns = (
        slice(first_row, first_row + len(matrix)),
        slice(first_column, first_column + panels * width),
    )
    by_panel = matrix[:, own_columns].reshape(len(matrix), panels, width).swapaxes(0, 1)
    if to_matrix:
        by_panel[:] = block[:, rows] if mass is None else block[:, rows] * mass[rows, None]
    else:
        block[:, rows] = by_panel


def find_leading(
    x: ndarray, ranks: ndarray | None, thresholds: ndarray, n: int, slab: int, width: int, partial: ndarray
) -> None:
    magnitudes = np.abs(x.T, order="C")  # NumPy reduces fastest along the last axis
    partial[:, 0], partial[:, 1] = magnitudes.max(axis=1), 2.0**40
    if np.isfinite(thresholds).any():
        keys = 2.0 * (np.arange(n) if ranks is None else ranks) + (x.T < 0)
        partial[:, 1] = np.where(magnitudes >= thresholds[:, None], keys, 2.0**40).min(axis=1)


def write_columns(
    x: ndarray,
    nodes: ndarray | None,
    places: ndarray,
    factors: ndarray,
    columns: int,
    width: int,
    out: ndarray,
) -> None:
    out[:, places[places >= 0]] = ((x if nodes is None else x[nodes]) * factors)[:, places >= 0]


def project_subspace(
    subspace: Subspace, mass: ndarray, n: int, slab: int, width: int, partial: ndarray
) -> None:
    partial[1:], products = 0, partial[0].reshape(2, 6, width, width)
    for right, block in enumerate(subspace[:3]):
        weighted = mass[:, None] * block[0]
        for left in range(right + 1):
            place = right * (right + 1) // 2 + left
            np.dot(subspace[left][0].T, weighted, out=products[0, place])
            np.dot(subspace[3 + left][0].T, block[0], out=products[1, place])


def advance_subspace(subspace: Subspace, factors: ndarray, width: int) -> None:
    of_x, of_w, of_p = factors.reshape(3, width, width)
    for x, w, p in (subspace[:3], subspace[3:]):
        np.add(w[0] @ of_w, p[0] @ of_p, out=p[0])
        np.add(x[0] @ of_x, p[0], out=x[0])
