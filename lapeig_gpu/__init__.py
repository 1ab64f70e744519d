"""Laplacian eigenmaps on exact neighbourhood graphs, on CUDA or the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import ConvergenceError, DeviceError, DisconnectedGraphWarning, GraphTooLargeError
from .progress import Progress

if TYPE_CHECKING:
    from .clustering import SpectralClustering
    from .estimator import LaplacianEigenmaps
    from .neighborhood import NeighborhoodGraph
    from .pipeline import laplacian_eigenmaps, neighborhood_graph
    from .result import Eigenmap, Spectrum
    from .spectrum import laplace_beltrami

__version__ = "0.2.0"

__all__ = [
    "ConvergenceError",
    "DeviceError",
    "DisconnectedGraphWarning",
    "Eigenmap",
    "GraphTooLargeError",
    "LaplacianEigenmaps",
    "NeighborhoodGraph",
    "Progress",
    "SpectralClustering",
    "Spectrum",
    "laplace_beltrami",
    "laplacian_eigenmaps",
    "neighborhood_graph",
]

# Imported on first use, so that the command starts without NumPy and runs without scikit-learn.
_MODULES = {
    "Eigenmap": "result",
    "LaplacianEigenmaps": "estimator",
    "NeighborhoodGraph": "neighborhood",
    "SpectralClustering": "clustering",
    "Spectrum": "result",
    "laplace_beltrami": "spectrum",
    "laplacian_eigenmaps": "pipeline",
    "neighborhood_graph": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name == "scanpy":
        return import_module(".scanpy", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
