"""From a file to a Dataset: formats give a Table or an Array, and `columns` picks the coordinates."""

from .dataset import Dataset, load_dataset
from .model import ReadOptions

__all__ = ["Dataset", "ReadOptions", "load_dataset"]
