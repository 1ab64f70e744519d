"""Finds limbs among the strays: parts of the shape, such as a tail, that are too sparse for tangent planes.

Each stray is linked to its nearest neighbour in every direction. A limb is a group of linked strays that is
thin, and joins the shape by a neck. A haze fills a volume, or touches the shape everywhere.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..neighbors.search import Search
from .patches import nearest_patches

_CANDIDATES = 64  # enough to reach past a point's own ring of a tube
_MOST_LINKS = 8
_HIDING_COSINE = 0.2  # of the angle at a nearer neighbour. Above 0, it also hides the diagonals of a grid
_BATCH_NUMBERS = 1 << 21
_SMOOTHING_STEPS = 4
_LONGEST_LINK = 2  # times the longest links nearby
_LEAST_POINTS = 16
_MOST_TILT = 0.13  # a haze has about 0.17
_LARGEST_CELL = 0.05  # of the shape's volume
_WIDEST_NECK, _WIDEST_SURE_NECK = 0.55, 0.4  # the share of a limb's points with a link that leaves it
_LEAST_LINKS_ON_A_SURFACE = 2.4  # on average. A wire has 2


class Limbs(NamedTuple):
    """Finite differences along the links, which are exact on a rectangular grid.

    On the host, for all nodes, and in the search's units.
    """

    masses: np.ndarray  # 0 off the limbs
    weights: csr_array  # symmetric. The links at a neck end on the shape


class _Links(NamedTuple):
    ends: np.ndarray  # [stray][link]
    squares: np.ndarray  # of the lengths, and 0 for no link
    tilts: np.ndarray  # of each stray's links
    far_tilts: np.ndarray  # of all the strays in its list, or NaN if those are few


def find_limbs(
    search: Search, is_stray: np.ndarray, dim: int, volume: float, only_sure: bool
) -> Limbs | None:
    """`volume` is that of the shape without the strays.

    `only_sure` passes over stubs, which may be a chance cluster, and wires, which may have no area.
    """
    strays, n = np.flatnonzero(is_stray), len(is_stray)
    if len(strays) < _LEAST_POINTS:
        return None
    step = max(1, _BATCH_NUMBERS // (_CANDIDATES * search.points.shape[1]))
    batches = [_link(search, strays[at : at + step], is_stray, dim) for at in range(0, len(strays), step)]
    ends, squares, tilts, far_tilts = map(np.concatenate, zip(*batches, strict=True))

    places = (np.cumsum(is_stray) - 1)[ends]  # among the strays
    adjacency = _adjacency(places, (squares > 0) & is_stray[ends])
    longest_nearby = np.exp(_smoothed(adjacency, np.log(squares.max(axis=1))))
    is_link = (squares > 0) & (squares <= _LONGEST_LINK**2 * longest_nearby[:, None])
    squares, degrees = np.where(is_link, squares, 1), np.maximum(is_link.sum(axis=1), 1)
    masses = np.exp(np.log(squares).sum(axis=1) / degrees * dim / 2)  # from the links' geometric mean

    # A tube with very few points round it is flat nowhere, but the strays farther along show that it is thin.
    is_thin = np.fmin(_smoothed(adjacency, tilts), _smoothed(adjacency, far_tilts)) < _MOST_TILT
    is_thin &= masses < _LARGEST_CELL * volume
    is_inner = is_link & is_stray[ends] & is_thin[places] & is_thin[:, None]
    is_base = is_link & ~is_stray[ends]
    groups = connected_components(_adjacency(places, is_inner), directed=False)[1]
    sizes = np.bincount(groups)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values) / sizes

    is_limb = (sizes >= _LEAST_POINTS) & (mean(is_base.any(axis=1)) > 0)
    necks = mean((is_link & ~is_inner).any(axis=1))
    is_limb &= necks < _WIDEST_NECK
    if only_sure:
        is_limb &= (necks < _WIDEST_SURE_NECK) & (mean(degrees) > _LEAST_LINKS_ON_A_SURFACE)
    if not is_limb.any():
        return None

    masses *= is_limb[groups]
    # Σ w d² = 2 m times a point's mass. Two strays each give half of their link's weight.
    weights = (2 * dim * masses / degrees)[:, None] / squares * (is_base + is_inner / 2)
    owners, links = np.nonzero(weights)
    one_way = csr_array((weights[owners, links], (strays[owners], ends[owners, links])), (n, n))
    return Limbs(np.bincount(strays, masses, n), one_way + one_way.T)


def _link(search: Search, rows: np.ndarray, is_stray: np.ndarray, dim: int) -> _Links:
    """Takes the nearest neighbour, hides those behind it, and repeats."""
    others, offsets = nearest_patches(search, search.backend.to_device(rows), _CANDIDATES)
    squares, each = np.einsum("ijk,ijk->ij", offsets, offsets), np.arange(len(rows))
    is_visible, is_linked = squares > 0, np.zeros(squares.shape, bool)
    for _ in range(_MOST_LINKS):
        nearest = is_visible.argmax(axis=1)
        is_linked[each, nearest] |= is_visible[each, nearest]
        own, along = squares[each, nearest, None], np.einsum("ijk,ik->ij", offsets, offsets[each, nearest])
        onward = np.maximum(squares - 2 * along + own, 0)
        is_visible &= (onward >= squares) | (own - along > _HIDING_COSINE * np.sqrt(own * onward))
        is_visible[each, nearest] = False

    directions = offsets / np.sqrt(np.where(squares > 0, squares, np.inf))[..., None]
    links = each[:, None], np.argsort(~is_linked, axis=1, kind="stable")[:, :_MOST_LINKS]
    tilts = _tilts(directions[links] * is_linked[links][..., None], dim)
    are_strays = is_stray[others]
    far_tilts = _tilts(offsets * are_strays[..., None], dim)
    far_tilts[are_strays.sum(axis=1) < _LEAST_POINTS] = np.nan
    return _Links(others[links], (squares * is_linked)[links], tilts, far_tilts)


def _tilts(vectors: np.ndarray, dim: int) -> np.ndarray:
    """The share of each row's spread that lies outside its best `dim` axes."""
    spreads = np.linalg.svd(vectors, compute_uv=False) ** 2
    return spreads[:, dim:].sum(axis=1) / np.maximum(spreads.sum(axis=1), 1e-300)


def _adjacency(ends: np.ndarray, is_link: np.ndarray) -> csr_array:
    n = len(ends)
    return csr_array((np.ones(is_link.sum()), (np.nonzero(is_link)[0], ends[is_link])), (n, n))


def _smoothed(adjacency: csr_array, values: np.ndarray) -> np.ndarray:
    """The mean over the points within a few links, without any NaN."""
    sums = np.c_[np.nan_to_num(values), ~np.isnan(values)]
    for _ in range(_SMOOTHING_STEPS):
        sums += adjacency @ sums
    return sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)
