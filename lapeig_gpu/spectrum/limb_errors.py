"""Widens the error bars by what doubtful parts could change: limbs, strays and narrow gaps."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import eigsh

from .adjoining import adjoining_steps, count_narrow_gaps
from .estimate import Estimate
from .limbs import Limbs, Strays
from .selection import Selection

_KEPT_MARGIN = 0.4  # the relative error of a limb's masses and weights
_LEFT_OUT_MARGIN = 1.3


def kept_limb_errors(limbs: Limbs, values: np.ndarray, vectors: np.ndarray, volume: float) -> np.ndarray:
    """From the limbs' shares of each vector's mass and energy. `vectors` has a row for each node."""
    by_mass = values * (limbs.masses @ vectors**2)
    by_energy = np.einsum("ij,ij->j", vectors, laplacian(limbs.weights) @ vectors)
    return _KEPT_MARGIN * np.maximum(by_mass, by_energy) / volume


def allow_for_strays(estimate: Estimate, selection: Selection) -> Estimate:
    """Adds the change from joining all but a haze. `selection` is the one that the method was given."""
    if not len(estimate.outliers):
        return estimate
    nodes, dim, rows = selection.nodes, estimate.intrinsic_dim, selection.row_of_each_node()
    backend, volume = nodes.search.backend, estimate.volume / nodes.unit**dim
    is_stray = np.isin(backend.to_host(rows), estimate.outliers)
    strays = Strays(nodes.search, is_stray, dim)
    steps = adjoining_steps(nodes, is_stray, dim)
    steps *= strays.beyond_chance(steps > 0)
    if (limbs := strays.joined(strays.in_limbs(volume, only_sure=False), steps)) is None:
        return estimate
    vectors, values = backend.to_host(estimate.eigenvectors[rows]), estimate.eigenvalues * nodes.unit**2
    joined = _values_with(limbs, values, vectors, volume)
    # A value may stay put only because the vector that it would mix with is beyond the k-th.
    shares = (joined - values) / np.maximum(np.maximum(joined, values), 1e-300)
    changes = np.maximum(abs(joined - values), np.sqrt(np.mean(shares**2)) * values)
    return estimate._replace(errors=np.hypot(estimate.errors, _LEFT_OUT_MARGIN * changes / nodes.unit**2))


def allow_for_gaps(estimate: Estimate, selection: Selection) -> Estimate:
    """A zero is unsure if its piece nearly meets another. One link could raise it to the next value."""
    values, dim, zeros = estimate.eigenvalues, estimate.intrinsic_dim, int(np.sum(estimate.eigenvalues == 0))
    if not (exact := int(np.sum(estimate.errors[:zeros] == 0))):
        return estimate
    nodes, to_host = selection.nodes, selection.nodes.search.backend.to_host
    waves = to_host(estimate.eigenvectors[selection.row_of_each_node(), :zeros])
    # The zeros' vectors are constant on each piece, so a random blend of them tells the pieces apart.
    pieces = np.unique((waves * np.random.default_rng(0).random(zeros)).sum(axis=1), return_inverse=True)[1]
    spacings = np.bincount(to_host(selection.sources), to_host(estimate.masses)) ** (1 / dim) / nodes.unit
    sure = max(0, zeros - count_narrow_gaps(nodes, pieces, spacings))
    by_weyl = (2 * np.pi * (estimate.n_connected_components / estimate.volume) ** (1 / dim)) ** 2
    errors = estimate.errors.copy()
    errors[sure:exact] = values[zeros] if zeros < len(values) else by_weyl
    return estimate._replace(errors=errors)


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
    found = np.sort(eigsh(stiffness.tocsc(), k + 1, sigma=-shift, v0=start, return_eigenvectors=False))[1:]
    return np.where(found > 1e-4 * shift, found, 0)  # the rest is rounding
