"""Imports CuPy so that its cache of kernels cannot fail a fit.

CuPy already checksums its files and replaces them atomically, but it lets an OSError through in three
places: it makes the cache's folder on import, writes each source to a temporary file, and saves each kernel.
"""

import os
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_SOURCE_BYTES = 1 << 18  # more than a kernel's source takes


class _ForgivingCache:
    """One of CuPy's cache backends, for which a failure of the disk is a miss."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def load(self, name: str) -> bytes | None:
        with suppress(OSError):
            return self._cache.load(name)
        return None

    def save(self, name: str, cubin: bytes, source: str) -> None:
        with suppress(OSError):
            self._cache.save(name, cubin, source)


def _compile_in_memory() -> None:
    """CuPy reads this at each compilation, so it has to stay set."""
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"


def _prepare_folder() -> None:
    folder = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))  # noqa: PTH111
    try:
        os.makedirs(folder, exist_ok=True)  # noqa: PTH103
    except OSError:
        # The import needs a folder that exists. Nothing is read from it or written to it.
        os.environ["CUPY_CACHE_DIR"] = str(Path(__file__).parent)
        _compile_in_memory()


def _check_temporary_files() -> None:
    try:
        with tempfile.TemporaryFile() as file:
            file.write(bytes(_SOURCE_BYTES))
    except OSError:
        _compile_in_memory()


def import_cupy() -> Any:
    if "cupy" not in sys.modules and find_spec("cupy"):
        _prepare_folder()
    cupy = import_module("cupy")
    _check_temporary_files()
    with suppress(AttributeError):  # CuPy calls this hook experimental
        compiler = cupy.cuda.compiler
        compiler._set_kernel_cache_backend(_ForgivingCache(compiler._kernel_cache_backend))
    return cupy
