"""Pictures as files, in one style and with no display."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from .files import atomic_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_STYLE = {
    "text.parse_math": False,  # a $ in a label or a file name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
}


@contextmanager
def figure_file(path: Path, width: float, height: float, dpi: int = 120) -> Iterator["Figure"]:
    """A figure, sized in inches, that is saved when the block ends. Its text is never read as TeX."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        with atomic_output(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=dpi)
