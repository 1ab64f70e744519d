"""Checks an affinity matrix that the caller supplies."""

from typing import Any

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array, Csr
from ..errors import Message, Option
from ..inputs.sparse_points import first_entry, nonzeros

_ASYMMETRY = 1e-5  # relative; a kernel matrix from a float32 matrix product has about 1e-6


def _any(backend: Backend, flags: Array) -> bool:
    return len(flags) > 0 and backend.summarize(flags).greatest > 0


def read_affinities(backend: Backend, matrix: Any) -> Csr:
    """A float64 copy of the positive entries of a sparse or dense matrix on the backend's device."""
    xp = backend.xp
    weights = nonzeros(backend, matrix, np.float64)
    for broken, fault in (
        (~xp.isfinite(weights.data), "NaN or infinity"),
        (weights.data < 0, "a negative value"),
    ):
        if _any(backend, broken):
            row, column, _ = first_entry(backend, weights, broken)
            raise ValueError(
                f"The affinity matrix has {fault} at row {row}, column {column}. "
                "Affinities are finite weights of 0 or more, not distances."
            )
    return weights


def symmetric_affinities(backend: Backend, matrix: Any) -> Csr:
    """The same for a square matrix, with its rounding differences from its transpose averaged out."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            Message(
                Option("affinity", "precomputed"),
                f" needs a square matrix, not one of shape {matrix.shape}. For points, use ",
                Option("affinity", "radius"),
                ".",
            )
        )
    weights = read_affinities(backend, matrix)
    given = csr.to_library(backend, weights)
    mirrored = given.T.tocsr()
    difference = given - mirrored
    if not _any(backend, difference.data != 0):
        return weights
    mean = given * 0.5 + mirrored * 0.5
    excess = csr.from_library(difference - mean * _ASYMMETRY)
    # Far below its row's heaviest entries, a weight may have underflowed on one side only.
    degrees = csr.row_sums(backend, weights.indptr, weights.data)
    rows = csr.rows_of(backend, excess)
    broken = excess.data > 1e-30 * degrees[rows]
    if _any(backend, broken):
        at = int(broken.argmax())
        row, column = int(rows[at]), int(excess.indices[at])
        raise ValueError(
            f"The affinity matrix is not symmetric: entry ({row}, {column}) exceeds entry ({column}, {row}). "
            "Pass (K + K.T) / 2, or K.maximum(K.T) for a nearest-neighbour graph."
        )
    return csr.from_library(mean)
