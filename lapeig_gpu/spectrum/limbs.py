"""Links the strays, and finds limbs: parts of the shape, such as a tail, too sparse for tangent planes.

Each stray is linked to its nearest neighbour in every direction. A limb is a group of linked strays that is
thin, and joins the shape by a neck. A haze fills a volume, or touches the shape everywhere.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..neighbors.search import Search
from .patches import nearest_patches, patch_batches

_CANDIDATES = 64  # enough to reach past a point's own ring of a tube
_MOST_LINKS = 8
_HIDING_COSINE = 0.2  # of the angle at a nearer neighbour. Above 0, it also hides the diagonals of a grid
_SMOOTHING_STEPS = 4
_LONGEST_LINK = 2  # times the longest links nearby
_LEAST_POINTS = 16
_LEAST_AGREEING, _LEAST_IN_A_HAZE = 0.75, 6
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


class Strays:
    """The strays among a search's points, with their links. `is_stray` is on the host."""

    def __init__(self, search: Search, is_stray: np.ndarray, dim: int) -> None:
        self.rows, self._is_stray, self._dim = np.flatnonzero(is_stray), is_stray, dim
        batches = [
            _link(search, rows, is_stray, dim) for rows in patch_batches(search, self.rows, _CANDIDATES)
        ]
        self._links = _Links(*map(np.concatenate, zip(*batches, strict=True)))
        ends, squares = self._links[:2]
        self._places = (np.cumsum(is_stray) - 1)[ends]  # among the strays
        self._adjacency = self._adjacency_of((squares > 0) & is_stray[ends])
        longest_nearby = np.exp(self._smoothed(np.log(squares.max(axis=1))))
        self._is_short = (squares > 0) & (squares <= _LONGEST_LINK**2 * longest_nearby[:, None])

    def _smoothed(self, values: np.ndarray) -> np.ndarray:
        """The mean over the strays within a few links, without any NaN."""
        sums = np.c_[np.nan_to_num(values), ~np.isnan(values)].astype(np.float64)
        for _ in range(_SMOOTHING_STEPS):
            sums += self._adjacency @ sums
        return sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)

    def beyond_chance(self, flags: np.ndarray) -> np.ndarray:
        """The flags that most strays nearby share. Where most have none, as in a haze, it takes a group."""
        flags = flags & (self._smoothed(flags) > _LEAST_AGREEING)
        if flags.mean() >= 0.5:
            return flags
        is_link = (self._links.squares > 0) & self._is_stray[self._links.ends]
        groups = self._groups(is_link & flags[self._places] & flags[:, None])
        return np.bincount(groups)[groups] >= _LEAST_IN_A_HAZE

    def in_limbs(self, volume: float, only_sure: bool) -> np.ndarray:
        """A flag for each stray. `volume` is that of the shape without them.

        `only_sure` passes over stubs, which may be a chance cluster, and wires, which may have no area.
        """
        (ends, _, tilts, far_tilts), is_link = self._links, self._is_short
        # A tube with very few points round it is flat nowhere, but the strays farther along show it is thin.
        is_thin = np.fmin(self._smoothed(tilts), self._smoothed(far_tilts)) < _MOST_TILT
        is_thin &= self._masses(is_link) < _LARGEST_CELL * volume
        is_inner = is_link & self._is_stray[ends] & is_thin[self._places] & is_thin[:, None]
        groups = self._groups(is_inner)
        sizes = np.bincount(groups)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values) / sizes

        is_limb = (sizes >= _LEAST_POINTS) & (mean((is_link & ~self._is_stray[ends]).any(axis=1)) > 0)
        necks = mean((is_link & ~is_inner).any(axis=1))
        is_limb &= necks < _WIDEST_NECK
        if only_sure:
            is_limb &= (necks < _WIDEST_SURE_NECK) & (mean(is_link.sum(axis=1)) > _LEAST_LINKS_ON_A_SURFACE)
        return is_limb[groups]

    def joined(self, in_limbs: np.ndarray, steps: np.ndarray | float = 0) -> Limbs | None:
        """Joins the limbs to the shape, and any other strays that reach it by links within their `steps`."""
        (ends, squares, _, _), n = self._links, len(self._is_stray)
        is_chosen = in_limbs | (steps > 0)
        is_link = (squares > 0) & (squares < np.reshape(steps, (-1, 1)) ** 2)
        is_link &= is_chosen[self._places] | ~self._is_stray[ends]
        is_link |= self._is_short & in_limbs[:, None]
        is_chosen &= is_link.any(axis=1)
        is_base = is_link & ~self._is_stray[ends]
        is_inner = is_link & self._is_stray[ends] & is_chosen[self._places] & is_chosen[:, None]
        groups = self._groups(is_inner)
        is_chosen &= (np.bincount(groups, is_base.any(axis=1)) > 0)[groups]
        if not is_chosen.any():
            return None
        masses, degrees = self._masses(is_link) * is_chosen, np.maximum(is_link.sum(axis=1), 1)
        # Σ w d² = 2 m times a point's mass. Two strays each give half of their link's weight.
        weights = (2 * self._dim * masses / degrees)[:, None] / np.where(is_link, squares, 1)
        weights *= is_base + is_inner / 2
        owners, links = np.nonzero(weights)
        one_way = csr_array((weights[owners, links], (self.rows[owners], ends[owners, links])), (n, n))
        return Limbs(np.bincount(self.rows, masses, n), one_way + one_way.T)

    def _masses(self, is_link: np.ndarray) -> np.ndarray:
        """From the geometric mean of each stray's links."""
        logs = np.log(np.where(is_link, self._links.squares, 1)).sum(axis=1)
        return np.exp(logs / np.maximum(is_link.sum(axis=1), 1) * self._dim / 2)

    def _groups(self, is_link: np.ndarray) -> np.ndarray:
        return np.asarray(connected_components(self._adjacency_of(is_link), directed=False)[1])

    def _adjacency_of(self, is_link: np.ndarray) -> csr_array:
        n = len(is_link)
        return csr_array((np.ones(is_link.sum()), (np.nonzero(is_link)[0], self._places[is_link])), (n, n))


def sure_limbs(search: Search, is_stray: np.ndarray, volume: float) -> Limbs | None:
    """Of a surface whose area, without the strays, is `volume`."""
    if is_stray.sum() < _LEAST_POINTS:
        return None
    strays = Strays(search, is_stray, 2)
    return strays.joined(strays.in_limbs(volume, only_sure=True))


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
