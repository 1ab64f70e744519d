"""Hands results back as the kind of array that the caller passed, on the same device."""

import sys
from dataclasses import dataclass
from typing import Any, Self

from ..backends import Backend, NumpyBackend, cuda_index_of
from .arrays import home_of, is_sparse, library_of, move, to_numeric

_RESTORED = ("torch", "jax")


@dataclass(frozen=True)
class Origin:
    """Where an input came from. It holds no reference to the input."""

    backend: Backend  # of the device that holds the input
    library: str | None = None
    jax_device: Any = None

    @classmethod
    def of(cls, data: Any) -> Self:
        library = library_of(data)
        return cls(home_of(data), library, data.device if library == "jax" else None)

    @property
    def cuda_index(self) -> int | None:
        """For `select_backend`."""
        number = self.backend.name.partition(":")[2]
        return int(number) if number else None

    def restore(self, array: Any, source: Backend | None = None) -> Any:
        """`array` as the input's kind, on its device. It may share its memory.

        `source` is the backend that holds `array`, by default the input's own. Sparse matrices stay SciPy's
        or cupyx's, and JAX narrows 64-bit types unless it has x64 enabled.
        """
        array = move(array, source or self.backend, self.backend)
        if self.library not in _RESTORED or is_sparse(array):
            return array
        library = sys.modules[self.library]
        with self.backend.current():
            array = self.backend.xp.ascontiguousarray(array)  # neither library takes every layout
            if self.library == "torch":
                return library.from_dlpack(array)
            array = array.astype(library.dtypes.canonicalize_dtype(array.dtype), copy=False)
            if self.cuda_index is not None:
                array = library.numpy.from_dlpack(array)
            return library.device_put(array, self.jax_device)


def to_host(value: Any) -> Any:
    """Device arrays and PyTorch's and JAX's as NumPy arrays, and anything else as it is."""
    if cuda_index_of(value) is None and library_of(value) not in _RESTORED:
        return value
    home = home_of(value)
    return move(to_numeric(value, home), home, NumpyBackend())


def copy_of(array: Any) -> Any:
    """Of the same kind, on the same device."""
    with home_of(array).current():
        return array.clone() if library_of(array) == "torch" else array.copy()
