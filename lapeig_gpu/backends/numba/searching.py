"""The searches' primitives where Numba may be used."""

from ..numpy.searching import NumpySearching
from . import search_kernels, tile_search  # noqa: F401


class NumbaSearching(NumpySearching):
    """Importing it registers the searches' kernels."""
