"""Numba twins of `kernels/panels.cu`. `width` is a tuple of that length, as `lanes` takes it."""

import numpy as np
from numpy import ndarray

from .compiler import kernel
from .lanes import bits_at_most, element, like, load, lowest_bit, maximum, multiply_add, store

_ROWS = 16  # summed in the panels' precision before they join a float64 total


@kernel(grain=16384)
def add_scaled(
    start: int,
    stop: int,
    base: ndarray | None,
    row_factors: ndarray | None,
    column_factors: ndarray | None,
    a: ndarray | None,
    minus: ndarray | None,
    width: tuple,
    out: ndarray,
) -> None:
    for row in range(start, stop):
        at, term = row * len(width), like(1, out, width)
        if a is not None:
            term = load(a, at, width)
        if minus is not None:
            term -= load(minus, at, width)
        if row_factors is not None:
            term *= element(row_factors, row)
        if column_factors is not None:
            term *= load(column_factors, 0, width)
        if base is not None:
            term += load(base, at, width)
        store(out, at, term)


@kernel(grain=1 << 17)
def fill_noise(start: int, stop: int, seed: int, out: ndarray) -> None:
    entries = out.flat
    for at in range(start, stop):
        state = np.uint64((seed << 40) + at + 1) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        entries[np.uint64(at)] = np.int32((state ^ state >> np.uint64(31)) >> np.uint64(32)) * 2.0**-31


@kernel(grain=64)
def sum_columns(
    start: int,
    stop: int,
    x: ndarray,
    lx: ndarray,
    w: ndarray,
    mass: ndarray,
    values: ndarray,
    n: int,
    slab: int,
    width: tuple,
    partial: ndarray,
) -> None:
    size, shifts, one = len(width), load(values, 0, width), mass.dtype.type(1)
    for index in range(start, stop):
        for kind in range(4):
            store(partial, (4 * index + kind) * size, like(0, partial, width))
        last = min((index + 1) * slab, n)
        for first in range(index * slab, last, _ROWS):
            masses = energies = along = squares = like(0, x, width)
            for row in range(first, min(first + _ROWS, last)):
                own, image, weight = (
                    load(x, row * size, width),
                    load(lx, row * size, width),
                    element(mass, row),
                )
                residual = image - own * weight * shifts
                masses, energies = multiply_add(own * weight, own, masses), multiply_add(own, image, energies)
                along = multiply_add(residual, load(w, row * size, width), along)
                squares = multiply_add(residual * (one / weight), residual, squares)
            for kind, sums in enumerate((masses, energies, along, squares)):
                at = (4 * index + kind) * size
                store(partial, at, load(partial, at, width) + sums)


@kernel(grain=512)
def restack(
    start: int,
    stop: int,
    block: ndarray,
    panels: int,
    n: int,
    first_row: int,
    mass: ndarray | None,
    to_matrix: int,
    first_column: int,
    columns: int,
    width: tuple,
    matrix: ndarray,
) -> None:
    for first in range(start, stop, _ROWS):  # a few rows at a time, so that both sides are read in runs
        for panel in range(panels):
            column = first_column + panel * len(width)
            for row in range(first, min(first + _ROWS, stop)):
                in_block, in_matrix = (
                    (panel * n + first_row + row) * len(width),
                    row * columns + column,
                )
                if not to_matrix:
                    store(block, in_block, load(matrix, in_matrix, width))
                elif mass is None:
                    store(matrix, in_matrix, load(block, in_block, width))
                else:
                    store(matrix, in_matrix, load(block, in_block, width) * element(mass, first_row + row))


@kernel(grain=64)
def find_leading(
    start: int,
    stop: int,
    x: ndarray,
    ranks: ndarray | None,
    thresholds: ndarray,
    n: int,
    slab: int,
    width: tuple,
    partial: ndarray,
) -> None:
    zero, limits = like(0, x, width), like(load(thresholds, 0, width), x, width)
    for index in range(start, stop):
        peaks, keys_at = zero, (2 * index + 1) * len(width)
        store(partial, keys_at, like(2.0**40, partial, width))
        for row in range(index * slab, min((index + 1) * slab, n)):
            entries = load(x, row * len(width), width)
            magnitudes, key = maximum(entries, zero - entries), 2.0 * (row if ranks is None else ranks[row])
            peaks = maximum(peaks, magnitudes)
            leading = bits_at_most(limits, magnitudes) & ~bits_at_most(load(partial, keys_at, width), key)
            while leading:
                partial[index, 1, lowest_bit(leading)] = key + (x[row, lowest_bit(leading)] < 0)
                leading &= leading - 1
        store(partial, 2 * index * len(width), peaks)


@kernel(grain=8192)
def write_columns(
    start: int,
    stop: int,
    x: ndarray,
    nodes: ndarray | None,
    places: ndarray,
    factors: ndarray,
    columns: int,
    width: tuple,
    out: ndarray,
) -> None:
    for row in range(start, stop):
        node = row if nodes is None else element(nodes, row)
        for column in range(len(width)):
            if places[column] >= 0:
                out[row, np.uint32(places[column])] = factors[column] * element(x, node * len(width) + column)
