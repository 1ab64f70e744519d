"""From a file to a Dataset: a format's reader gives a Table or an Array, and `columns` picks coordinates."""

from .dataset import Dataset, load_dataset
from .model import ReadOptions

__all__ = ["Dataset", "ReadOptions", "load_dataset"]
