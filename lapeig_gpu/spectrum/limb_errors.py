"""Widens the error bars by what limbs could change, whether they were kept or left out."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import eigsh

from .estimate import Estimate
from .limbs import Limbs, find_limbs
from .selection import Selection

_KEPT_MARGIN = 0.4  # the relative error of a limb's masses and weights
_LEFT_OUT_MARGIN = 1.3


def kept_limb_errors(limbs: Limbs, values: np.ndarray, vectors: np.ndarray, volume: float) -> np.ndarray:
    """From the limbs' shares of each vector's mass and energy. `vectors` has a row for each node."""
    by_mass = values * (limbs.masses @ vectors**2)
    by_energy = np.einsum("ij,ij->j", vectors, laplacian(limbs.weights) @ vectors)
    return _KEPT_MARGIN * np.maximum(by_mass, by_energy) / volume


def allow_for_lost_limbs(estimate: Estimate, selection: Selection) -> Estimate:
    """`selection` is the one that the method was given."""
    if not len(estimate.outliers):
        return estimate
    nodes, dim, rows = selection.nodes, estimate.intrinsic_dim, selection.row_of_each_node()
    backend, volume = nodes.search.backend, estimate.volume / nodes.unit**dim
    is_stray = np.isin(backend.to_host(rows), estimate.outliers)
    if (limbs := find_limbs(nodes.search, is_stray, dim, volume, only_sure=False)) is None:
        return estimate
    vectors, values = backend.to_host(estimate.eigenvectors[rows]), estimate.eigenvalues * nodes.unit**2
    changes = _values_with(limbs, values, vectors, volume) - values
    return estimate._replace(errors=np.hypot(estimate.errors, _LEFT_OUT_MARGIN * changes / nodes.unit**2))


def _values_with(limbs: Limbs, values: np.ndarray, vectors: np.ndarray, volume: float) -> np.ndarray:
    """Rayleigh-Ritz on the constant, the shape's eigenvectors, and each point of the limbs."""
    own, k = np.flatnonzero(limbs.masses), len(values)
    bases = np.setdiff1d(limbs.weights.indices, own)
    modes = np.c_[np.ones(len(bases)), vectors[bases]] / np.sqrt(volume)
    basis = scipy.sparse.block_diag([modes, scipy.sparse.diags_array(limbs.masses[own] ** -0.5)], "csr")
    linked = np.r_[bases, own]
    stiffness = basis.T @ laplacian(limbs.weights[linked][:, linked]) @ basis
    stiffness += scipy.sparse.diags_array(np.r_[0, values, np.zeros(len(own))])
    shift = 1e-9 * stiffness.diagonal().mean()
    start = np.random.default_rng(0).random(stiffness.shape[0])
    return np.sort(eigsh(stiffness.tocsc(), k + 1, sigma=-shift, v0=start, return_eigenvectors=False))[1:]
