"""Shapes with known spectra, and studies of how fast their graphs approach them."""

from .catalogue import SHAPES
from .convergence import Convergence, Rate, eigenspace_error, study_convergence
from .coverage import Coverage, study_coverage
from .curves import Circle, RoughCurve, Square
from .pointwise import Pointwise, study_pointwise
from .product import Product
from .shape import Shape
from .sphere import Sphere
from .uneven import UnevenCircle

__all__ = [
    "SHAPES",
    "Circle",
    "Convergence",
    "Coverage",
    "Pointwise",
    "Product",
    "Rate",
    "RoughCurve",
    "Shape",
    "Sphere",
    "Square",
    "UnevenCircle",
    "eigenspace_error",
    "study_convergence",
    "study_coverage",
    "study_pointwise",
]
