"""Rejoins the small components that missed edges have cut off.

One of those would take an eigenvector for itself, however high the recall.
"""

import numpy as np

from ..backends import csr
from ..backends.records import Array
from ..laplacian.operator import CsrLaplacian
from ..neighbors.search import Search
from .keys import keys_of, mirrored, sorted_once


def with_islands_searched(search: Search, keys: Array, squared_radii: Array, budget: int) -> Array:
    """A graph's symmetric keys, and every edge of its smallest components, up to `budget` points of them."""
    backend, n = search.backend, len(squared_radii)
    pattern = csr.from_sorted_keys(backend, keys, backend.xp.ones(len(keys)), n, n)
    labels = CsrLaplacian(backend, pattern).component_labels()
    del pattern
    if labels is None:
        return keys
    sizes = np.bincount(labels)
    by_size = np.argsort(sizes, kind="stable")[:-1]
    islanders = np.flatnonzero(np.isin(labels, by_size[np.cumsum(sizes[by_size]) <= budget]))
    if not len(islanders):
        return keys
    rows = backend.to_device(islanders.astype(np.int32))
    found = keys_of(backend, rows, search.joined(search.points[rows], squared_radii[rows], squared_radii))
    return sorted_once(backend, [keys, found, mirrored(found)])
