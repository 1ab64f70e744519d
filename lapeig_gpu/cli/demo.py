"""`lapeig demo`"""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from . import options as shared
from .console import print_summary, print_table, progress_bars
from .figures import PLOT_SUFFIXES, figure_file
from .files import check_output

_EIGENVALUES = 14  # the shape's first five, with all their repeats
_DRAWN_MODES = (2, 4, 10)
_MOST_DRAWN = 100_000
_CUDA_POINTS = 1_000_000


def demo(
    plot: Annotated[Path, Option(metavar="FILE", help="Where to write the picture.")] = Path(
        "lapeig-demo.png"
    ),
    points: Annotated[
        int | None,
        Option(min=1000, max=10_000_000, metavar="N", help="Points to draw; 6,000 on a CPU if not given."),
    ] = None,
    device: shared.Device = "auto",
) -> None:
    """Recover a creased surface's spectrum from random points, and draw it."""
    check_output(plot, PLOT_SUFFIXES)
    from ..backends import select_backend
    from ..manifolds import SHAPES
    from ..neighbors.choosing import SMALL_POINTS
    from ..options import check_device
    from ..spectrum import laplace_beltrami

    check_device(device)
    # On the CPU, more points would mean a wait for the compiler.
    count = points or (SMALL_POINTS if select_backend(device).name == "cpu" else _CUDA_POINTS)
    shape = SHAPES["square-torus"]
    sample, exact = shape.sample(count, 0, "cpu"), shape.eigenvalues(_EIGENVALUES)
    start = time.perf_counter()
    with progress_bars() as listener:
        result = laplace_beltrami(sample, _EIGENVALUES, device=device, verbose=listener)
    seconds = time.perf_counter() - start

    rows = enumerate(zip(result.eigenvalues, exact, result.errors, strict=True), 1)
    print_table(
        ("index", "computed", "exact", "error", "error bar"),
        (
            (f"{index}", f"{value:.4f}", f"{known:.4f}", f"{value / known - 1:+.2%}", f"{bar / known:.2%}")
            for index, (value, known, bar) in rows
        ),
    )
    _draw(plot, sample, result, exact)
    print_summary(
        {
            "points": f"{count:,}, at random on a square times a circle: a torus with four creases",
            "method": result.method,
            "error": "comes from the sampling, and shrinks with more points",
            "device": result.device,
            "time": f"{seconds:.2f} s from points to eigenpairs and error bars",
            "picture": str(plot),
        }
    )


def _as_ring(points: Any) -> Any:
    """The shape lies in four dimensions. This bends it into three, and turns it to be seen from above."""
    import numpy as np

    radii, heights = 1.1 + points[:, 0], points[:, 1]
    across, away, tilt = radii * points[:, 2], radii * points[:, 3], np.radians(40)
    up, near = away * np.sin(tilt) + heights * np.cos(tilt), heights * np.sin(tilt) - away * np.cos(tilt)
    return across, up, near


def _draw(path: Path, points: Any, result: Any, exact: Any) -> None:
    import numpy as np
    from matplotlib import colormaps

    from .plots import draw_eigenvalues

    shown = slice(_MOST_DRAWN)
    across, up, near = _as_ring(points[shown])
    order = np.argsort(near)  # the nearest are drawn last
    light = np.where(points[shown, 1] == 1, 1, 0.72)[order, None]  # the top face is lit, so creases show
    style = {"s": 400_000 / len(order), "linewidths": 0, "rasterized": True}
    with figure_file(path, 11, 3, dpi=110) as figure:
        *panels, last = figure.subplots(1, len(_DRAWN_MODES) + 1, width_ratios=(1, 1, 1, 1.3))
        for axes, mode in zip(panels, _DRAWN_MODES, strict=True):
            values = result.eigenvectors[shown, mode][order]
            colours = colormaps["coolwarm"](0.5 + values / abs(values).max() / 2)[:, :3]
            axes.scatter(across[order], up[order], c=colours * light, **style)
            axes.set(title=f"Eigenfunction {mode + 1}", aspect="equal")
            axes.set_axis_off()
        last.plot(range(1, len(exact) + 1), exact, "_", color="black", markersize=13, label="exact")
        title = f"{len(points):,} points: within {abs(result.eigenvalues / exact - 1).max():.1%}"
        draw_eigenvalues(last, result.eigenvalues, title, result.errors)
        last.legend(loc="upper left")
