"""The shapes that have a name."""

from .curves import Circle, RoughCurve, Square
from .product import Product
from .shape import Shape
from .sphere import Sphere
from .uneven import UnevenCircle

SHAPES: dict[str, Shape] = {
    "circle": Circle(),
    "uneven-circle": UnevenCircle(),
    "square": Square(),
    "rough-curve": RoughCurve(),
    "sphere": Sphere(2),
    "torus": Product(Circle(), Circle()),
    "square-torus": Product(Square(), Circle()),
    "rough-torus": Product(RoughCurve(), Circle()),
    "3-sphere": Sphere(3),
}


def find_shape(shape: str | Shape) -> Shape:
    if isinstance(shape, Shape):
        return shape
    if shape not in SHAPES:
        raise ValueError(f"There is no shape {shape!r}. Choose from {', '.join(SHAPES)}.")
    return SHAPES[shape]
