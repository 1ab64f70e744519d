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
    places: ndarray | None,
    mass: ndarray | None,
    to_matrix: int,
    columns: int,
    width: int,
    matrix: ndarray,
) -> None:
    rows, by_panel = (
        slice(first_row, first_row + len(matrix)),
        matrix.reshape(len(matrix), -1, width).swapaxes(0, 1),
    )
    if to_matrix:
        by_panel[:] = block[:, rows] if mass is None else block[:, rows] * mass[rows, None]
    else:
        block[:, rows] = by_panel if places is None else by_panel[places]


def find_leading(
    x: ndarray, ranks: ndarray | None, thresholds: ndarray, n: int, slab: int, width: int, partial: ndarray
) -> None:
    magnitudes, keys = abs(x), 2.0 * (np.arange(n) if ranks is None else ranks)[:, None] + (x < 0)
    partial[:] = magnitudes.max(axis=0), np.where(magnitudes >= thresholds, keys, 2.0**40).min(axis=0)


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
    panels = [block[0] for block in subspace]
    partial[1:] = 0
    partial[0] = [
        lefts[left].T @ panels[right]
        for lefts in ([mass[:, None] * panel for panel in panels[:3]], panels[3:])
        for right in range(3)
        for left in range(right + 1)
    ]


def advance_subspace(subspace: Subspace, factors: ndarray, width: int) -> None:
    of_x, of_w, of_p = factors.reshape(3, width, width)
    for x, w, p in (subspace[:3], subspace[3:]):
        p[0] = w[0] @ of_w + p[0] @ of_p
        x[0] = x[0] @ of_x + p[0]
