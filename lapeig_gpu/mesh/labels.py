"""Labels for the groups that items form."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components


def linked_groups(n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The labels of n items, of which these pairs are linked."""
    links = scipy.sparse.coo_array((np.ones(first.size), (first.ravel(), second.ravel())), shape=(n, n))
    return connected_components(links, directed=False)[1].astype(np.intp)


def any_member(labels: np.ndarray) -> np.ndarray:
    """For each item, one item with its label: the same for all of them."""
    members = np.empty(labels.max() + 1, np.intp)
    members[labels.ravel()] = np.arange(labels.size)
    return members[labels.ravel()]
