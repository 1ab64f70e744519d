"""`lapeig spectrum`"""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from . import options as shared
from .console import print_json, print_summary, print_table, progress_bars
from .errors import CommandError, say
from .figures import PLOT_SUFFIXES
from .files import check_output
from .options import number_or_word
from .summary import public_fields, solver_facts

if TYPE_CHECKING:
    from .reading import Dataset

_DEFAULT_SAMPLES = 100_000
_LEAST_AREA_SEEN = 0.92  # creases and sampling alone lose a few per cent
_LOST_AREA_MARGIN = 1.5
_BYTES_A_SAMPLE = 400  # to draw it; the graph's size is checked later


def spectrum(
    file: shared.InputFile,
    k: Annotated[
        int, Option("-k", min=1, metavar="K", help="The number of eigenvalues after the zero.")
    ] = 10,
    samples: Annotated[
        int | None,
        Option(
            min=2, metavar="N", help=f"Points to draw from a mesh's faces, {_DEFAULT_SAMPLES:,} if not given."
        ),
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
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Estimate Laplace-Beltrami eigenvalues of a mesh or a scan."""
    start = time.perf_counter()
    if plot:
        check_output(plot, PLOT_SUFFIXES, source=file)
    from ..spectrum import laplace_beltrami
    from .reading import ReadOptions, load_dataset

    dataset = load_dataset(
        file, ReadOptions(columns, standardize, skip_missing, key, separator, decimal, header, encoding)
    )
    points, facts, dim = dataset.points, dataset.facts(), number_or_word(intrinsic_dim)
    area = 0.0
    if dataset.faces is not None:
        points, area = _sample_surface(dataset, samples or _DEFAULT_SAMPLES, random_state)
        facts["points"] = f"{len(points):,} drawn from {len(dataset.faces):,} triangles of area {area:.5g}"
        dim = 2 if dim == "auto" else dim
    elif samples:
        raise CommandError(f"--samples draws points from a mesh's faces, and {file} has none. Leave it out.")

    with progress_bars() as listener:
        result = laplace_beltrami(
            points,
            k,
            radius=number_or_word(radius),
            intrinsic_dim=dim,
            kernel=kernel,
            device=device,
            random_state=random_state,
            verbose=listener,
        )

    if area and result.intrinsic_dim == 2 and result.volume < _LEAST_AREA_SEEN * area:
        # By Weyl's law, eigenvalues rise as the area falls.
        lost = 1 - result.volume / area
        result = replace(result, errors=result.errors + _LOST_AREA_MARGIN * lost * result.eigenvalues)
        say(
            f"Warning: The graph accounts for only {1 - lost:.0%} of the mesh's area, so its radius reaches "
            "across thin walls or gaps. The errors are widened for that. Raise --samples, or lower --radius."
        )
    facts |= {
        "radius": f"{result.radius:.6g}",
        "dimension": f"{result.intrinsic_dim}",
        "volume": f"{result.volume:.5g}",
        "degrees": f"mean {result.n_edges / result.n_used:.4g} over the {result.n_used:,} points used",
    } | solver_facts(result)
    if plot:
        from .plots import plot_spectrum

        plot_spectrum(plot, file.name, points, result)
        facts["plot"] = str(plot)
    print_summary(facts | {"time": f"{time.perf_counter() - start:.2f} s"})
    if json:
        sampled = {"n_samples": points.shape[0], "outliers": dataset.rows_in_file(result.outliers)}
        print_json(
            public_fields(result, without=("eigenvectors", "masses")) | dataset.json_fields() | sampled
        )
    else:
        pairs = enumerate(zip(result.eigenvalues, result.errors, strict=True), 1)
        print_table(
            ("index", "eigenvalue", "error"),
            ((f"{i}", f"{v:#.5g}".rstrip("."), f"{float(f'{e:.2g}'):g}") for i, (v, e) in pairs),
        )


def _sample_surface(dataset: "Dataset", count: int, seed: int) -> tuple[Any, float]:
    """Points spread evenly by area, and that area. Vertices alone leave flat faces bare."""
    from trimesh import Trimesh
    from trimesh.sample import sample_surface

    from ..backends import NumpyBackend

    if dataset.points.shape[1] != 3 or dataset.complete_rows is not None:
        raise CommandError(
            "A mesh is sampled in 3 coordinates, which every vertex must have. Check --columns."
        )
    if count > (most := NumpyBackend().free_bytes() // _BYTES_A_SAMPLE):
        raise CommandError(f"--samples {count:,} does not fit in memory. Ask for at most {most:,}.")
    mesh = Trimesh(dataset.points, dataset.faces, process=False)
    if not mesh.area > 0:
        raise CommandError("The mesh's faces have no area. Export its vertices alone, as a point cloud.")
    return sample_surface(mesh, count, seed=seed)[0], float(mesh.area)
