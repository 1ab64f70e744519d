"""Which points belong to no curve or surface. Each function gives a flag for every point, or None."""

import numpy as np

from ..backends import Backend, csr
from ..backends.records import Array
from ..neighbors.kd_order import spaced_rows
from ..radius.local import PROBES, RadiusRule, bounded_neighbours
from .voronoi import Cells, Tessellation

_SPARSE = 4  # times the median reach
_FLAT = 0.02  # the tilt of a patch on a surface, and seldom of one in a haze
_LEAST_SUPPORT = 0.25  # of a point's neighbours
_SPECK_CELLS = 50
_SPECK_SHARE = 0.05  # of the points. A piece with more is meant, however small


def haze(tessellation: Tessellation) -> Array | None:
    """Sparse points with few flat neighbours that are as sparse as they are.

    A sparse region of the shape is flat, and so are the faces next to its creases.
    """
    backend, search, reaches = tessellation.backend, tessellation.search, tessellation.reaches
    typical = float(np.median(backend.to_host(reaches[spaced_rows(backend, len(reaches), PROBES)])))
    is_flat = tessellation.tilts < _FLAT
    suspects = backend.xp.flatnonzero((reaches > _SPARSE * typical) & ~is_flat)
    if not len(suspects):
        return None
    lists = bounded_neighbours(search, search.points[suspects], RadiusRule(0, tessellation.count))[1]
    supports = is_flat[lists.indices] & (lists.data <= _SPARSE * reaches[lists.indices])
    support = csr.row_sums(backend, lists.indptr, supports.astype(np.float64))
    flags = backend.xp.zeros(len(reaches), bool)
    flags[suspects] = support < _LEAST_SUPPORT * tessellation.count
    return flags if backend.summarize(flags).total else None


def specks(backend: Backend, cells: Cells, labels: np.ndarray | None, count: int) -> Array | None:
    """Pieces of at most `count` points, and small pieces with less volume than a few typical cells."""
    if labels is None:
        return None
    masses = backend.to_host(cells.masses)
    sizes, volumes = np.bincount(labels), np.bincount(labels, masses)
    is_small = (volumes < _SPECK_CELLS * np.median(masses)) & (sizes < _SPECK_SHARE * len(labels))
    is_speck = (sizes <= count) | is_small
    return backend.to_device(is_speck[labels]) if is_speck.any() else None
