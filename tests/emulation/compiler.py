"""Builds shared libraries with g++, and keeps them between runs."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(tempfile.gettempdir()) / f"lapeig-emulation-{os.getuid()}"


def compiled(source, flags, libraries=()):
    """The path of the library."""
    command = ["g++", "-shared", "-fPIC", *flags, "-x", "c++", "-", *libraries]
    path = CACHE / f"{hashlib.sha256(repr((source, command)).encode()).hexdigest()}.so"
    if not path.exists():
        CACHE.mkdir(0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-o", draft], input=source.encode(), check=True)
        draft.replace(path)
    return str(path)
