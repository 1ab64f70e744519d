"""The CPU: plain NumPy and SciPy, with Numba twins of the hot kernels for large inputs."""

from .plain import NumpyBackend

__all__ = ["NumpyBackend"]
