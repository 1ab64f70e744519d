"""The `lapeig` command. Commands import their libraries when they run, so that --help is instant."""

import sys
from importlib.util import find_spec

_LIBRARIES = ("typer", "rich", "matplotlib", "meshio", "plyfile", "pyarrow", "trimesh")


def main() -> None:
    missing = [name for name in _LIBRARIES if find_spec(name) is None]
    if missing:
        sys.exit(
            f"Error: the lapeig command needs {', '.join(missing)}. "
            'In the lapeig_gpu folder, install the cli extra: pip install ".[cli]"'
        )
    from .app import app

    app(prog_name="lapeig")
