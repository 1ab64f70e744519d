"""The panels of --plot and of the demo."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import printable
from .figures import figure_file

if TYPE_CHECKING:
    from ..result import Eigenmap
    from ..spectrum import Spectrum
    from .reading import Dataset

_MOST_POINTS = 40_000
_MOST_CLASSES = 20
_MOST_MODES = 3
_PANEL_INCHES = 4.0


def _shown_rows(count: int) -> np.ndarray:
    """A sample in random order, so that no class is always drawn on top."""
    return np.random.default_rng(0).choice(count, min(count, _MOST_POINTS), replace=False)


def _dots(count: int, area: float = 15_000) -> dict[str, Any]:
    """Dots that together cover about `area` square points."""
    return {"s": float(np.clip(area / count, 1.5, 40)), "linewidths": 0, "rasterized": True}


def _signed_colours(values: np.ndarray) -> dict[str, Any]:
    limit = np.quantile(abs(values), 0.99) or abs(values).max()
    return {"c": values, "cmap": "coolwarm", "vmin": -limit, "vmax": limit}


def draw_mode(figure: Any, cell: Any, positions: np.ndarray, values: np.ndarray, title: str) -> None:
    """2-D or 3-D points, in true proportion, coloured by an eigenvector."""
    rows = _shown_rows(len(positions))
    shown, style = (
        positions[rows].astype(np.float64),
        _dots(len(rows), 160_000) | _signed_colours(values[rows]),
    )
    if shown.shape[1] == 2:
        axes = figure.add_subplot(cell)
        axes.scatter(*shown.T, **style)
        axes.set_aspect("equal", adjustable="datalim")
    else:
        axes = figure.add_subplot(cell, projection="3d")
        axes.scatter(*(shown - shown.mean(axis=0)).T, depthshade=False, clip_on=False, **style)
        extents = np.ptp(shown, axis=0)
        axes.set_box_aspect(np.maximum(extents, extents.max() / 1000), zoom=1.15)
        axes.margins(0)
    axes.set_axis_off()
    axes.set_title(title)


def draw_eigenvalues(axes: Any, values: np.ndarray, title: str, errors: np.ndarray | None = None) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.errorbar(
        np.arange(1, len(values) + 1),
        values,
        errors,
        fmt="o",
        markersize=4,
        capsize=2,
        clip_on=False,
        label="computed",
    )
    axes.set(title=title, xlabel="index", ylabel="eigenvalue", xlim=(0.5, len(values) + 0.5))
    axes.set_ylim(0, 1.03 * axes.get_ylim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _classes(dataset: "Dataset") -> tuple[str, np.ndarray] | None:
    """The passed column that best serves as a class: one named like a label, or else the first that fits."""
    from .reading.names import LABEL, is_named
    from .reading.tables import display_names

    columns = zip(display_names(dataset.passed), dataset.passed.columns, strict=True)
    for name, column in sorted(columns, key=lambda pair: not is_named(pair[0], LABEL)):
        if name in dataset.coordinate_names or column.type.num_fields:
            continue
        if 1 < len(column.unique()) <= min(_MOST_CLASSES, len(column) // 2):
            return name, dataset.at_points(np.array(column.to_pylist(), object))
    return None


def _draw_embedding(axes: Any, dataset: "Dataset", embedding: np.ndarray) -> None:
    from matplotlib import colormaps
    from matplotlib.lines import Line2D

    rows = _shown_rows(len(embedding))
    shown, style = embedding[rows], _dots(len(rows))
    if classes := _classes(dataset):
        labels, codes = np.unique(classes[1][rows].astype(str), return_inverse=True)
        colours = colormaps["tab10" if len(labels) <= 10 else "tab20"](np.arange(len(labels)))
        style["c"] = colours[codes]
        marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
        title, *texts = (printable(text)[:30] for text in (classes[0], *labels))
        axes.legend(marks, texts, title=title, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))
    if embedding.shape[1] > 1:
        axes.scatter(shown[:, 0], shown[:, 1], **style)
        axes.set(title="Embedding", xlabel="eigenvector 1", ylabel="eigenvector 2")
    else:
        axes.scatter(rows + 1, shown[:, 0], **style)
        axes.set(title="Embedding", xlabel="point", ylabel="eigenvector 1")


def _draw_modes(figure: Any, row: Any, positions: np.ndarray, vectors: np.ndarray) -> None:
    count = min(_MOST_MODES, vectors.shape[1])
    for number, cell in enumerate(row.subgridspec(1, count)):
        draw_mode(figure, cell, positions, vectors[:, number], f"Eigenvector {number + 1} on the input")


def plot_embedding(path: Path, title: str, dataset: "Dataset", result: "Eigenmap") -> None:
    rows = 1 if dataset.positions is None else 2
    with figure_file(path, 3 * _PANEL_INCHES, rows * _PANEL_INCHES + 0.5) as figure:
        figure.suptitle(printable(title))
        top, *bottom = figure.subfigures(rows, 1, squeeze=False)[:, 0]
        left, right = top.subplots(1, 2, width_ratios=(3, 2))
        _draw_embedding(left, dataset, result.embedding)
        draw_eigenvalues(right, result.eigenvalues, "Spectrum of the graph")
        if dataset.positions is not None:
            positions = dataset.at_points(dataset.positions)
            _draw_modes(bottom[0], bottom[0].add_gridspec()[0], positions, result.embedding)


def plot_spectrum(path: Path, title: str, points: Any, result: "Spectrum") -> None:
    rows = 2 if isinstance(points, np.ndarray) and points.shape[1] in (2, 3) else 1
    with figure_file(path, (1 + rows) * _PANEL_INCHES, rows * _PANEL_INCHES) as figure:
        figure.suptitle(printable(title))
        grid = figure.add_gridspec(rows, 1)
        heading = "Laplace-Beltrami eigenvalues and their estimated errors"
        draw_eigenvalues(figure.add_subplot(grid[0]), result.eigenvalues, heading, result.errors)
        if rows == 2:
            _draw_modes(figure, grid[1], points, result.eigenvectors)
