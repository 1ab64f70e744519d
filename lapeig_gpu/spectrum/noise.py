"""Tells noise from curvature: a cubic follows a small patch of a folded shape, and cannot follow noise."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import chdtri

from ..graph.nodes import Nodes
from ..neighbors.kd_order import spaced_rows
from ..radius.local import PROBES
from .patches import nearest_patches

_DEGREE = 3
_PATCH = 14  # points. A cubic on a surface has 10 terms
_QUANTILE = 0.25
# Fitted to the cells' errors on noisy circles, spheres and tori, and rounded up as the graph's bars are.
_LOSS_PER_VARIANCE, _GREATEST_LOSS = {1: 2.6, 2: 1.7}, 0.42


def loss_to_noise(nodes: Nodes, dim: int) -> float:
    """The share by which noise lowers the cells' eigenvalues, since it lengthens every path."""
    loss = _LOSS_PER_VARIANCE[dim] * _variance(nodes, dim)
    return loss / (1 + loss / _GREATEST_LOSS)


def _variance(nodes: Nodes, dim: int) -> float:
    """Of a typical patch about its cubic, over the squared radius of a ball that holds one point."""
    rows = nodes.by_rank[spaced_rows(nodes.search.backend, nodes.rows.n_nodes, PROBES)]
    offsets = nearest_patches(nodes.search, rows, _PATCH - 1)[1]
    offsets /= np.maximum(np.linalg.norm(offsets[:, -1], axis=1), 1e-300)[:, None, None]
    offsets -= offsets.mean(axis=1, keepdims=True)
    places = np.linalg.svd(offsets, full_matrices=False)[0][..., :dim]
    terms = [
        places[..., list(axes)].prod(axis=2)
        for degree in range(_DEGREE + 1)
        for axes in combinations_with_replacement(range(dim), degree)
    ]
    basis = np.linalg.qr(np.stack(terms, axis=2))[0]
    residuals = offsets - basis @ (basis.swapaxes(1, 2) @ offsets)
    # Noise is in every patch, and creases or a second sheet only in some. So read the smoother patches.
    squares = np.quantile((residuals**2).sum(axis=(1, 2)), _QUANTILE)
    return float(squares / chdtri(_PATCH - len(terms), 1 - _QUANTILE)) * _PATCH ** (2 / dim)
