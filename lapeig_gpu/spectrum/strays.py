"""Which points belong to no curve or surface. Each function gives a flag for every point, or None."""

import numpy as np

from ..backends import Backend, csr
from ..backends.cells import CLOSED
from ..backends.records import Array
from ..neighbors.kd_order import spaced_rows
from ..radius.local import PROBES
from .voronoi import Cells, Tessellation

_SPARSE = 4  # times the median reach
_FLAT = 0.02  # the tilt of a patch on a surface, and seldom of one in a haze
_LEAST_SUPPORT, _SUPPORT_REACH = 2, 2
_HARMLESS = 1e-4  # of the points. So few may be a shape's own tips, and hardly add to its area
_SPECK_CELLS = 50
_SPECK_SHARE = 0.05  # of the points. A piece with more is meant, however small


def haze(tessellation: Tessellation) -> Array | None:
    """Sparse points that are neither amid a flat patch, nor among the neighbours of points that are.

    So a sparse region of the shape stays whole, with its creases and its edges.
    """
    backend, search, reaches = tessellation.backend, tessellation.search, tessellation.reaches
    typical = float(np.median(backend.to_host(reaches[spaced_rows(backend, len(reaches), PROBES)])))
    is_amid = (tessellation.tilts < _FLAT) & (tessellation.states == CLOSED)
    suspects = backend.xp.flatnonzero((reaches > _SPARSE * typical) & ~is_amid)
    if not len(suspects):
        return None
    lists = search.joined(search.points[suspects], 0 * reaches[suspects], _SUPPORT_REACH * reaches * is_amid)
    flags = backend.xp.zeros(len(reaches), bool)
    flags[suspects] = csr.row_lengths(lists) <= _LEAST_SUPPORT  # each list has the point itself too
    return flags if backend.summarize(flags).total else None


def hovering(backend: Backend, cells: Cells) -> Array | None:
    """Points just off a surface. The cells below them pass them over, and they would add to its area."""
    flags = cells.shared_sides == 0
    return flags if backend.summarize(flags).total > _HARMLESS * len(flags) else None


def specks(backend: Backend, cells: Cells, labels: np.ndarray | None, count: int) -> Array | None:
    """Pieces of at most `count` points, and small pieces with less volume than a few typical cells."""
    if labels is None:
        return None
    masses = backend.to_host(cells.masses)
    sizes, volumes = np.bincount(labels), np.bincount(labels, masses)
    is_small = (volumes < _SPECK_CELLS * np.median(masses)) & (sizes < _SPECK_SHARE * len(labels))
    is_speck = (sizes <= count) | is_small
    return backend.to_device(is_speck[labels]) if is_speck.any() else None
