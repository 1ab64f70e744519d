"""`lapeig spectrum`"""

import time
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from . import options as shared
from .console import print_json, print_summary, print_table, progress_bars
from .errors import CommandError
from .figures import PLOT_SUFFIXES
from .files import check_output
from .options import number_or_word
from .summary import public_fields, solver_facts

if TYPE_CHECKING:
    from ..result import Spectrum

_DEFAULT_SAMPLES = 100_000


def spectrum(
    file: shared.InputFile,
    k: Annotated[
        int, Option("-k", min=1, metavar="K", help="The number of eigenvalues after the zero.")
    ] = 10,
    output: shared.Output = None,
    method: Annotated[
        Literal["auto", "mesh", "cells", "graph"],
        Option(help="Finite elements on the faces, Voronoi cells of points, or their neighbourhood graph."),
    ] = "auto",
    samples: Annotated[
        int | None, Option(min=2, metavar="N", help="Use N points drawn from a mesh, in place of its faces.")
    ] = None,
    json: shared.Json = False,
    plot: shared.Plot = None,
    columns: shared.Columns = None,
    standardize: shared.Standardize = None,
    skip_missing: shared.SkipMissing = False,
    radius: shared.Radius = "auto",
    intrinsic_dim: shared.IntrinsicDim = "auto",
    kernel: shared.Kernel = "indicator",
    device: shared.Device = "auto",
    random_state: shared.RandomState = 0,
    key: shared.Key = None,
    transpose: shared.Transpose = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    skip_lines: shared.SkipLines = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Estimate Laplace-Beltrami eigenvalues of a mesh or a scan."""
    start = time.perf_counter()
    from ..spectrum import laplace_beltrami
    from .reading import ReadOptions, load_dataset, missing_values_named
    from .sampling import allow_for_lost_area, sample_surface
    from .writing import WRITERS, check_format, write_spectrum

    for path, suffixes in ((output, WRITERS), (plot, PLOT_SUFFIXES)):
        if path:
            check_output(path, suffixes, source=file)
    reading = ReadOptions(
        columns, standardize, skip_missing, key, separator, decimal, header, encoding, transpose, skip_lines
    )
    dataset = load_dataset(file, reading)
    facts, dim, reach = dataset.facts(), number_or_word(intrinsic_dim), number_or_word(radius)
    if samples and method == "mesh":
        raise CommandError("--samples asks for bare points, and --method mesh for faces. Leave out one.")
    if samples and dataset.faces is None:
        raise CommandError(f"--samples draws points from a mesh's faces, and {file} has none. Leave it out.")
    faces, area = dataset.mesh_faces() if method == "mesh" or dataset.faces is not None else None, 0.0
    asks_for_points = samples or reach != "auto" or kernel != "indicator" or dim not in ("auto", 2)
    if faces is not None and method != "mesh" and (asks_for_points or method != "auto"):
        with missing_values_named(dataset):
            dataset, area = sample_surface(dataset, samples or _DEFAULT_SAMPLES, random_state)
        facts["points"] = f"{len(dataset.points):,} drawn from {len(faces):,} triangles of area {area:.5g}"
        faces, dim = None, 2 if dim == "auto" else dim
    if output:
        check_format(output, dataset)

    with missing_values_named(dataset), progress_bars() as listener:
        result = laplace_beltrami(
            dataset.points,
            k,
            faces=faces,
            method=method,
            radius=reach,
            intrinsic_dim=dim,
            kernel=kernel,
            device=device,
            random_state=random_state,
            verbose=listener,
        )

    result = allow_for_lost_area(result, area) if area else result
    facts |= _method_facts(result) | solver_facts(result)
    if output:
        facts["output"] = write_spectrum(output, dataset, result)
    if plot:
        from .plots import plot_spectrum

        plot_spectrum(plot, file.name, dataset.points, result)
        facts["plot"] = str(plot)
    print_summary(facts | {"time": f"{time.perf_counter() - start:.2f} s"})
    if json:
        outliers = {"outliers": dataset.rows_in_file(result.outliers)}
        print_json(public_fields(result, ("eigenvectors", "masses")) | dataset.json_fields() | outliers)
    else:
        pairs = enumerate(zip(result.eigenvalues, result.errors, strict=True), 1)
        print_table(
            ("index", "eigenvalue", "error"),
            ((f"{i}", f"{v:#.5g}".rstrip("."), f"{float(f'{e:.2g}'):g}") for i, (v, e) in pairs),
        )


def _method_facts(result: "Spectrum") -> dict[str, str]:
    facts = {"method": result.method} | ({} if result.radius is None else {"radius": f"{result.radius:.6g}"})
    used = "vertices after refinement" if result.method == "mesh" else "points used"
    return facts | {
        "dimension": f"{result.intrinsic_dim}",
        "volume": f"{result.volume:.5g}",
        "degrees": f"mean {result.n_edges / result.n_used:.4g} over the {result.n_used:,} {used}",
    }
