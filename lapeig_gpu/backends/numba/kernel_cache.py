"""Keeps compiled kernels on disk. Whatever goes wrong there costs a compilation, and never a fit.

Numba's own cache raises on a full disk or a damaged file, misses edits to helpers in other modules, and
numbers its files through an index that two processes can fill differently. Here each signature has one
file, which is replaced atomically and starts with a checksum of its code and of all that the code depends on.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import config
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from .. import records

_CHECKSUM_BYTES = 32


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


@cache
def _digest_of_sources(package: Path) -> bytes | None:
    """Of all that a kernel may inline: its package and the records. None if they cannot be read."""
    try:
        files = [*sorted(package.glob("[!.]*.py")), Path(records.__file__)]
        return _digest(*(file.read_bytes() for file in files))
    except OSError:
        return None


def _folders(package: Path) -> list[Path]:
    """Where Numba would look, in order. A read-only folder that was filled beforehand still serves."""
    name = "lapeig-" + _digest(bytes(package)).hex()[:16]
    if chosen := config.CACHE_DIR:  # type: ignore[attr-defined]
        return [Path(chosen) / name]
    personal = Path(user_cache_dir("numba", appauthor=False)) / name
    # For a user without a home, the path keeps its "~".
    return [package / "__pycache__", personal] if personal.is_absolute() else [package / "__pycache__"]


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class KernelCache:
    """Stands in for the `_cache` of a Numba dispatcher, which calls it under the compiler's lock."""

    def __init__(self, function: Callable[..., Any]) -> None:
        package = Path(function.__code__.co_filename).parent
        self._name = f"{function.__module__}.{function.__name__}"
        # Read at import, so that it describes the code in memory even if the files change later.
        self._sources = _digest_of_sources(package)
        self._folders = _folders(package) if self._sources else []
        self.cache_path = str(self._folders[0]) if self._folders else None

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """Leaves the sources out, so that an edited kernel replaces its old file."""
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        settings = config.BOUNDSCHECK, config.OPT  # type: ignore[attr-defined]
        key = repr((self._name, str(signature), codegen.magic_tuple(), versions, settings))
        return f"{self._name.rpartition('.')[2]}-{_digest(key.encode()).hex()[:24]}.kernel"

    def _checksum(self, file_name: str, code: bytes) -> bytes:
        return _digest(file_name.encode(), self._sources or b"", code)

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in self._folders:
            try:
                content = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == self._checksum(name, code):
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        name, code = self._file_name(signature, compiled.codegen), dumps(compiled._reduce())
        for folder in self._folders:
            with suppress(OSError):
                _write_atomically(folder / name, self._checksum(name, code) + code)
                return
