"""Turns what the caller passes into arrays on a device, and never writes to it."""

from .arrays import check_shape, home_of, is_sparse, move, precision_of, to_numeric
from .origin import Origin, copy_of, to_host
from .points import read_new_points, read_points, working_unit
from .sparse_points import read_new_sparse_points, read_sparse_points, stays_sparse

__all__ = [
    "Origin",
    "check_shape",
    "copy_of",
    "home_of",
    "is_sparse",
    "move",
    "precision_of",
    "read_new_points",
    "read_new_sparse_points",
    "read_points",
    "read_sparse_points",
    "stays_sparse",
    "to_host",
    "to_numeric",
    "working_unit",
]
