"""Shapes with known spectra, and studies of how fast their graphs approach them."""

from .catalogue import SHAPES
from .shape import Shape

__all__ = ["SHAPES", "Shape"]
