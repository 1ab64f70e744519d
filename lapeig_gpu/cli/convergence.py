"""`lapeig convergence`"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from .console import print_json, print_table, progress_bars
from .errors import CommandError
from .figures import PLOT_SUFFIXES, figure_file
from .files import check_output
from .options import Device, Json, Kernel, Plot

if TYPE_CHECKING:
    from ..manifolds import Convergence, Coverage, Pointwise

_SHAPES_HELP = (
    "circle, uneven-circle, square, rough-curve, sphere, torus, square-torus, rough-torus, 3-sphere or all."
)
_STUDY_HELP = (
    "rates: errors at the paper's radius. coverage: how well `lapeig spectrum` knows its errors. "
    "pointwise: L f on the square, which does not converge."
)
_PANELS_ACROSS = 3


def convergence(
    shape: Annotated[str, Argument(metavar="SHAPE", help=_SHAPES_HELP)],
    study: Annotated[Literal["rates", "coverage", "pointwise"], Option(help=_STUDY_HELP)] = "rates",
    sizes: Annotated[
        str | None, Option(metavar="LIST", help="Numbers of points, such as 1e4,1e5,1e6.")
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, metavar="N", help="Samples of each size; 5 if not given.")
    ] = None,
    k: Annotated[int, Option("-k", min=1, metavar="K", help="How many eigenvalues to compare.")] = 10,
    noise: Annotated[
        float, Option(min=0, metavar="SPACINGS", help="Gaussian noise to add, in the coverage study.")
    ] = 0,
    method: Annotated[
        Literal["auto", "cells", "graph"], Option(help="How the coverage study finds each spectrum.")
    ] = "auto",
    kernel: Kernel = "indicator",
    device: Device = "auto",
    json: Json = False,
    plot: Plot = None,
) -> None:
    """Measure the error on shapes whose spectrum is known."""
    if plot:
        check_output(plot, PLOT_SUFFIXES)
    from .. import manifolds

    given = {"sizes": None if sizes is None else _read_sizes(sizes), "seeds": seeds}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if study == "coverage":
        settings |= {"noise": noise, "method": method}
    elif noise or method != "auto":
        raise CommandError("--noise and --method belong to --study coverage. Add that, or leave them out.")
    if study == "pointwise":
        if shape != "square" or settings or kernel != "indicator":
            raise CommandError(
                "--study pointwise needs the shape square, and takes no --sizes, --seeds or --kernel."
            )
        _report_pointwise(manifolds.study_pointwise(k=k, device=device), json, plot)
        return
    names = list(manifolds.SHAPES) if shape == "all" else [shape]
    settings |= {"k": k, "kernel": kernel, "device": device}
    if study == "rates":
        _report_rates(_run_on_each(manifolds.study_convergence, names, settings), json, plot)
    else:
        _report_coverage(_run_on_each(manifolds.study_coverage, names, settings), json, plot)


def _read_sizes(text: str) -> list[int]:
    try:
        return [round(float(size)) for size in text.split(",")]
    except (ValueError, OverflowError):
        raise CommandError(
            f"--sizes must be numbers between commas, such as 1e4,1e5, not {text!r}."
        ) from None


def _run_on_each(run: Callable[..., Any], names: list[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    with progress_bars() as show:

        def run_on(name: str) -> Any:
            return run(name, verbose=lambda report: show(report._replace(stage=name)), **settings)

        return {name: run_on(name) for name in names}


def _panels(figure: Any, names: list[str]) -> list[Any]:
    from matplotlib.ticker import NullFormatter

    across = min(len(names), _PANELS_ACROSS)
    grid = figure.subplots(math.ceil(len(names) / across), across, squeeze=False)
    for axes, name in zip(grid.flat, names, strict=True):
        axes.set(title=name, xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):  # the default labels are TeX, which these figures do not read
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    return list(grid.flat)


def _figure_size(panels: int) -> tuple[float, float]:
    return (6, 5) if panels == 1 else (9.5, 8.5)


def _mark_radii(axes: Any, radii: Any) -> None:
    axes.set_xticks(radii, [f"{radius:.2g}" for radius in radii])
    axes.set_xticks([], minor=True)


def _report_rates(studies: Mapping[str, "Convergence"], json: bool, plot: Path | None) -> None:
    if json:
        print_json({name: asdict(study) for name, study in studies.items()})
    else:
        sizes = next(iter(studies.values())).sizes
        print("Mean error over the seeds, and its slope against the radius. The proven slope is 1.")
        print_table(
            ["shape", "error", "laplacian", *(f"n={n:,}" for n in sizes), "slope", "spread"],
            (
                [
                    *(name, rate.quantity, rate.laplacian),
                    *(f"{error:#.3g}" for error in rate.errors.mean(axis=1)),
                    *(f"{rate.slope:.2f}", "-" if math.isnan(rate.spread) else f"{rate.spread:.2f}"),
                ]
                for name, study in studies.items()
                for rate in study.rates
            ),
        )
    if plot:
        with figure_file(plot, *_figure_size(len(studies)), dpi=90) as figure:
            for axes, study in zip(_panels(figure, list(studies)), studies.values(), strict=True):
                _draw_rates(axes, study)
            figure.supxlabel("radius ε", size="medium")
            figure.supylabel("error: mean and range over the seeds", size="medium")
            figure.legend(
                *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2 + (len(studies) > 1)
            )


def _draw_rates(axes: Any, study: "Convergence") -> None:
    for rate in study.rates:
        colour, means = "C0" if rate.quantity == "eigenvalue" else "C1", rate.errors.mean(axis=1)
        style, label = "o-" if rate.laplacian == "normalized" else "s--", f"{rate.quantity}, {rate.laplacian}"
        axes.plot(study.radii, means, style, color=colour, markersize=4, label=label)
        axes.fill_between(
            study.radii, rate.errors.min(axis=1), rate.errors.max(axis=1), color=colour, alpha=0.15, lw=0
        )
    start = study.rates[0].errors[0].mean()
    axes.plot(study.radii, start * study.radii / study.radii[0], "k:", label="proven rate, O(ε)")
    _mark_radii(axes, study.radii)


def _report_coverage(studies: Mapping[str, "Coverage"], json: bool, plot: Path | None) -> None:
    import numpy as np

    from ..manifolds import Coverage

    rows = dict(studies) | ({"all": Coverage.pooled(list(studies.values()))} if len(studies) > 1 else {})
    if json:
        summaries = {
            name: {"covered": row.covered, "overstatement": row.overstatement, "worst": row.worst}
            for name, row in rows.items()
        }
        print_json(summaries | {name: summaries[name] | asdict(study) for name, study in studies.items()})
    else:
        print_table(
            ["shape", "covered", "estimate/error", "worst error/estimate", "median error at each size"],
            (
                [
                    *(name, f"{row.covered:.1%}", f"{row.overstatement:.1f}", f"{row.worst:.1f}"),
                    " ".join(f"{error:7.3%}" for error in np.median(row.errors, axis=(1, 2))),
                ]
                for name, row in rows.items()
            ),
        )
    if plot:
        with figure_file(plot, *_figure_size(len(studies)), dpi=90) as figure:
            for axes, study in zip(_panels(figure, list(studies)), studies.values(), strict=True):
                for errors, estimates in zip(study.errors, study.estimates, strict=True):
                    axes.plot(errors.ravel(), estimates.ravel(), ".", markersize=3, alpha=0.6)
                axes.axline((0.1, 0.1), (0.2, 0.2), color="black", linestyle=":")
            figure.supxlabel("true relative error, with a colour for each size", size="medium")
            figure.supylabel("estimated error: covers it above the line", size="medium")


def _report_pointwise(study: "Pointwise", json: bool, plot: Path | None) -> None:
    columns = {
        "L1 error": study.l1_errors,
        "L2 error": study.l2_errors,
        "eigenvalue error": study.eigenvalue_errors,
    }
    if json:
        print_json(asdict(study))
    else:
        rows = zip(study.radii, *columns.values(), strict=True)
        print_table(["radius", *columns], ([f"{value:.4f}" for value in row] for row in rows))
        print(f"Proposition G.1 gives {study.l1_limit:.4f} as the limit of the L1 error.")
    if plot:
        with figure_file(plot, 6, 4, dpi=90) as figure:
            (axes,) = _panels(figure, ["On the square, the spectrum converges and L F does not"])
            for label, errors in columns.items():
                axes.plot(study.radii, errors, "o-", label=label)
            axes.axhline(study.l1_limit, color="black", linestyle=":", label="proven limit of the L1 error")
            axes.set(xlabel="radius ε", ylabel="error")
            _mark_radii(axes, study.radii)
            axes.legend()
