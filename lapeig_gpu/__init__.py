"""Laplacian eigenmaps on exact neighbourhood graphs, on CUDA or the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import ConvergenceError, DeviceError, DisconnectedGraphWarning, GraphTooLargeError
from .progress import Progress

if TYPE_CHECKING:
    from .estimator import LaplacianEigenmaps
    from .pipeline import laplacian_eigenmaps
    from .result import Eigenmap
    from .spectrum import Spectrum, laplace_beltrami

__version__ = "0.2.0"

__all__ = [
    "ConvergenceError",
    "DeviceError",
    "DisconnectedGraphWarning",
    "Eigenmap",
    "GraphTooLargeError",
    "LaplacianEigenmaps",
    "Progress",
    "Spectrum",
    "laplace_beltrami",
    "laplacian_eigenmaps",
]

# Imported on first use, so that the command starts without NumPy and runs without scikit-learn.
_MODULES = {
    "Eigenmap": "result",
    "LaplacianEigenmaps": "estimator",
    "Spectrum": "spectrum",
    "laplace_beltrami": "spectrum",
    "laplacian_eigenmaps": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
