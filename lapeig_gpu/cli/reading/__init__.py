"""From a file to a Dataset: a library parses it, `columns` picks coordinates, and `cleaning` checks them."""

from .cleaning import missing_values_named
from .dataset import Dataset
from .formats import load_dataset
from .sources import ReadOptions

__all__ = ["Dataset", "ReadOptions", "load_dataset", "missing_values_named"]
