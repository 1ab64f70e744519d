"""`lapeig demo`"""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from . import options as shared
from .console import print_summary, print_table, progress_bars
from .figures import PLOT_SUFFIXES, figure_file
from .files import check_output

_EIGENVALUES = 15  # the sphere's first three, with all their repeats
_DRAWN_MODES = (0, 3, 8)
_CUDA_POINTS = 1_000_000


def demo(
    plot: Annotated[Path, Option(metavar="FILE", help="Where to write the picture.")] = Path(
        "lapeig-demo.png"
    ),
    device: shared.Device = "auto",
) -> None:
    """Recover a sphere's spectrum from random points, and draw it."""
    check_output(plot, PLOT_SUFFIXES)
    from ..backends import select_backend
    from ..manifolds import SHAPES
    from ..neighbors.choosing import SMALL_POINTS
    from ..options import check_device
    from ..pipeline import laplacian_eigenmaps

    check_device(device)
    # On the CPU, more points would mean a wait for the compiler.
    count = SMALL_POINTS if select_backend(device).name == "cpu" else _CUDA_POINTS
    sphere = SHAPES["sphere"]
    points, exact = sphere.sample(count, 0, "cpu"), sphere.eigenvalues(_EIGENVALUES)
    start = time.perf_counter()
    with progress_bars() as listener:
        result = laplacian_eigenmaps(
            points, _EIGENVALUES, radius="paper", alpha=1, device=device, verbose=listener
        )
    seconds, computed = time.perf_counter() - start, result.manifold_eigenvalues
    assert computed is not None  # the paper's graph has one radius

    pairs = enumerate(zip(computed, exact, strict=True), 1)
    print_table(
        ("index", "computed", "exact", "error"),
        (
            (f"{index}", f"{value:.3f}", f"{known:g}", f"{value / known - 1:+.1%}")
            for index, (value, known) in pairs
        ),
    )
    _draw(plot, points, result.embedding, computed, exact)
    print_summary(
        {
            "points": f"{count:,}, at random on the unit sphere",
            "graph": f"radius {result.radius:.3g}, {result.n_edges:,} edges",
            "error": "comes from the sampling, and shrinks with more points",
            "device": result.device,
            "time": f"{seconds:.2f} s from points to eigenpairs",
            "picture": str(plot),
        }
    )


def _draw(path: Path, points: Any, vectors: Any, computed: Any, exact: Any) -> None:
    from .plots import draw_eigenvalues, draw_mode

    front = points[:, 2] > 0  # the far side would show through
    with figure_file(path, 11, 3, dpi=90) as figure:
        grid = figure.add_gridspec(1, len(_DRAWN_MODES) + 1, width_ratios=(1, 1, 1, 1.3))
        for place, mode in enumerate(_DRAWN_MODES):
            title = f"Eigenvector {mode + 1}"
            draw_mode(figure, grid[place], points[front, :2], vectors[front, mode], title)
        axes = figure.add_subplot(grid[-1])
        axes.plot(range(1, len(exact) + 1), exact, "_", color="black", markersize=13, label="exact")
        draw_eigenvalues(axes, computed, f"Spectrum from {len(points):,} random points")
        axes.legend(loc="upper left")
