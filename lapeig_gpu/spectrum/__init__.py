"""Laplace-Beltrami eigenvalues with error estimates."""

from ..result import Spectrum
from .eigenvalues import laplace_beltrami

__all__ = ["Spectrum", "laplace_beltrami"]
