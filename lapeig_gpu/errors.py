"""What the library raises, besides ValueError for bad input."""

from typing import Any


class DeviceError(RuntimeError):
    """The CUDA device that was asked for cannot be used."""


class GraphTooLargeError(MemoryError, ValueError):
    """The job does not fit in the device's memory."""


class ConvergenceError(RuntimeError):
    """The eigensolver stopped short of `tol`. Carries the best pairs it had, as host arrays."""

    def __init__(self, message: str, eigenvalues: Any = None, embedding: Any = None) -> None:
        super().__init__(message)
        self.eigenvalues = eigenvalues
        self.embedding = embedding


class DisconnectedGraphWarning(UserWarning):
    """The graph has several components, so the first eigenvalues are zero."""
