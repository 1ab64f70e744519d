"""Laplace-Beltrami eigenvalues with error estimates."""

from .eigenvalues import Spectrum, laplace_beltrami

__all__ = ["Spectrum", "laplace_beltrami"]
