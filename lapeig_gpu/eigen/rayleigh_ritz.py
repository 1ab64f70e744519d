"""The Rayleigh-Ritz step, on the host."""

import numpy as np


def rayleigh_ritz(
    masses: np.ndarray, stiffness: np.ndarray, width: int, dependence: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest `width` Ritz values and coefficient vectors in a basis whose first `width` are independent.

    Those are kept whole, so no Ritz value rises. Of the rest, directions with a squared sine under
    `dependence` to the others are dropped.
    """
    lengths = np.sqrt(np.maximum(np.diag(masses), 0))
    scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-150)
    masses, stiffness = (scale[:, None] * matrix * scale for matrix in (masses, stiffness))
    own = _whiten(masses[:width, :width], 0)
    overlap = own.T @ masses[:width, width:]
    rest = _whiten(masses[width:, width:] - overlap.T @ overlap, dependence)
    basis = np.block([[own, -own @ overlap @ rest], [np.zeros((len(rest), own.shape[1])), rest]])
    values, vectors = np.linalg.eigh(basis.T @ stiffness @ basis)
    return values[:width], scale[:, None] * (basis @ vectors[:, :width])


def _whiten(masses: np.ndarray, dependence: float) -> np.ndarray:
    spread, axes = np.linalg.eigh(masses)
    kept = spread > dependence
    return axes[:, kept] / np.sqrt(spread[kept])
