"""`lapeig embed`"""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from . import options as shared
from .console import print_json, print_summary, progress_bars
from .errors import CommandError
from .figures import PLOT_SUFFIXES
from .files import check_output
from .launcher import launched_world
from .options import number_or_word
from .summary import numbers_in_a_line, public_fields, solver_facts

if TYPE_CHECKING:
    from ..distributed.group import Group
    from ..result import Eigenmap
    from .reading import Dataset, ReadOptions

_PER_POINT_FIELDS = ("embedding", "degrees", "component_labels")


def embed(
    file: shared.InputFile,
    n_components: Annotated[
        int, Option("-k", "--n-components", min=1, metavar="K", help="The number of eigenvectors.")
    ] = 2,
    output: shared.Output = None,
    json: shared.Json = False,
    plot: shared.Plot = None,
    columns: shared.Columns = None,
    standardize: shared.Standardize = None,
    skip_missing: shared.SkipMissing = False,
    method: Annotated[
        Literal["auto", "graph", "mesh"], Option(help="graph embeds a mesh's vertices as bare points.")
    ] = "auto",
    radius: shared.Radius = "auto",
    min_neighbors: Annotated[
        str, Option(metavar="N|auto", help="Widen a point's radius until it has this many neighbours.")
    ] = "auto",
    max_neighbors: Annotated[
        str, Option(metavar="N|auto|none", help="Narrow a point's radius to this many neighbours.")
    ] = "auto",
    kernel: Annotated[
        Literal["auto", "indicator", "gaussian"],
        Option(help="An edge's weight. auto is soft where points are scarce, else the indicator."),
    ] = "auto",
    laplacian: Annotated[
        Literal["normalized", "unnormalized"], Option(help="normalized weighs each point by its degree.")
    ] = "normalized",
    alpha: Annotated[float, Option(metavar="0..1", help="1 removes the effect of uneven sampling.")] = 0.0,
    intrinsic_dim: shared.IntrinsicDim = "auto",
    metric: Annotated[
        Literal["euclidean", "cosine"], Option(help="cosine scales each row to length 1 first.")
    ] = "euclidean",
    affinity: Annotated[
        Literal["radius", "precomputed", "cosine"],
        Option(help="precomputed: FILE is the matrix of weights. cosine joins all pairs of rows."),
    ] = "radius",
    drop_null_space: Annotated[
        bool, Option("--drop-null-space", help="Skip the vectors that only tell components apart.")
    ] = False,
    search: Annotated[
        Literal["auto", "tiles", "faiss", "brute"], Option(help="How to find neighbours. All give one graph.")
    ] = "auto",
    recall: Annotated[
        float, Option(metavar="0..1", help="Below 1, find only this share of the edges, in far less time.")
    ] = 1.0,
    device: shared.Device = "auto",
    tol: Annotated[float, Option(metavar="ERROR", help="The relative error of the eigenvalues.")] = 1e-6,
    max_iter: Annotated[int, Option(min=1, metavar="N", help="The solver's limit on iterations.")] = 500,
    random_state: shared.RandomState = 0,
    key: shared.Key = None,
    transpose: shared.Transpose = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    skip_lines: shared.SkipLines = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Embed the points, vertices or rows of a file."""
    start = time.perf_counter()
    if not (output or json or plot):
        raise CommandError("Say where the embedding should go: -o OUT, --json or --plot FILE.")
    from ..pipeline import laplacian_eigenmaps
    from .annotating import H5AD, write_h5ad
    from .part_writing import write_part
    from .ranks import help_to_fit, own_part
    from .reading import ReadOptions, missing_values_named
    from .writing import write_embedding

    reading = ReadOptions(
        columns, standardize, skip_missing, key, separator, decimal, header, encoding, transpose, skip_lines
    )
    graph_options: dict[str, Any] = {
        "radius": number_or_word(radius),
        "min_neighbors": number_or_word(min_neighbors),
        "max_neighbors": None if max_neighbors.lower() == "none" else number_or_word(max_neighbors),
        "kernel": kernel,
        "alpha": alpha,
        "intrinsic_dim": number_or_word(intrinsic_dim),
        "metric": metric,
        "affinity": affinity,
        "search": search,
        "recall": recall,
    }
    solver_options: dict[str, Any] = {
        "n_components": n_components,
        "laplacian": laplacian,
        "drop_null_space": drop_null_space,
        "tol": tol,
        "max_iter": max_iter,
        "random_state": random_state,
    }
    options: dict[str, Any] = graph_options | solver_options | {"device": device}
    if (comm := launched_world()) and affinity != "radius":
        raise CommandError(f"--affinity {affinity} is not distributed across ranks. Run it in one process.")
    part = own_part(comm, file, reading, output, plot) if comm else None
    if comm and comm.rank and not part:
        return help_to_fit(comm, options)
    dataset = part or _load(file, reading, output, plot, affinity)
    faces, remark = _choose_faces(dataset, method, graph_options, laplacian)
    if comm and faces is not None:
        raise CommandError("A mesh is not distributed across ranks. Run one process, or give --method graph.")
    with missing_values_named(dataset), progress_bars() as listener:
        result = laplacian_eigenmaps(dataset.points, faces=faces, verbose=listener, comm=comm, **options)

    facts = dataset.facts() | ({"method": remark} if remark else {})
    facts |= _graph_facts(result, dataset.group) if faces is None else _mesh_facts(result)
    facts |= solver_facts(result) | ({"ranks": str(comm.size)} if comm else {})
    if output and output.suffix.lower() == H5AD:
        parameters = {"use_rep": dataset.key, "columns": columns, "standardize": bool(standardize)}
        parameters |= graph_options | solver_options
        facts["output"] = write_h5ad(output, file, dataset, result, parameters)
    elif output:
        facts["output"] = (write_part if part else write_embedding)(output, dataset, result.embedding)
    if plot:
        from .plots import plot_embedding

        plot_embedding(plot, file.name, dataset, result)
        facts["plot"] = str(plot)
    facts["time"] = (
        f"{time.perf_counter() - start:.2f} s, of which the fit took {sum(result.seconds.values()):.2f} s"
    )
    print_summary(facts)
    if json:
        fields = public_fields(result, _PER_POINT_FIELDS if output else ())
        fields |= {"kernel": result.kernel, "recall": result.recall}
        print_json(fields | dataset.json_fields())


def _load(
    file: Path, reading: "ReadOptions", output: Path | None, plot: Path | None, affinity: str
) -> "Dataset":
    """The whole file, with the checks that the outputs can be written."""
    from .annotating import H5AD, check_source
    from .reading import load_dataset
    from .writing import WRITERS, check_format

    # An h5ad file keeps all that it had, so it alone may replace the input.
    if annotates := output is not None and output.suffix.lower() == H5AD:
        check_source(file)
    for path, suffixes in ((output, [*WRITERS, H5AD]), (plot, PLOT_SUFFIXES)):
        if path:
            check_output(path, suffixes, source=None if annotates else file)
    dataset = load_dataset(file, replace(reading, are_weights=affinity == "precomputed"))
    if output and not annotates:
        check_format(output, dataset)
    return dataset


def _choose_faces(dataset: "Dataset", method: str, graph: dict[str, Any], laplacian: str) -> tuple[Any, str]:
    """The faces to embed by, or None for a graph, and for a mesh file what the summary says of that."""
    from ..mesh.eigenmap import options_for_points
    from ..options import GraphOptions, SolverOptions
    from .reading.names import axis_places

    if method != "mesh" and dataset.faces is None:
        return None, ""
    names = dataset.coordinate_names
    causes = options_for_points(GraphOptions(**graph), SolverOptions(laplacian=laplacian))
    causes += ["columns"] * (len(axis_places(names)) < max(len(names), 2))
    causes += ["skip_missing"] * (dataset.complete_rows is not None)
    if method == "graph" or (method == "auto" and causes):
        cause = "method" if method == "graph" else causes[0].replace("_", "-")
        return None, f"graph of the bare vertices, as --{cause} asks"
    faces = dataset.mesh_faces()
    return faces, f"mesh of {len(faces):,} triangles"


def _mesh_facts(result: "Eigenmap") -> dict[str, str]:
    return {"area": f"{result.degrees.sum():.5g}", "eigenvalues": numbers_in_a_line(result.eigenvalues)}


def _graph_facts(result: "Eigenmap", group: "Group") -> dict[str, str]:
    facts, degrees = {}, result.degrees
    if result.radius is not None:
        moved = {"widened": result.n_widened, "narrowed": result.n_narrowed}
        remarks = [f"{how} for {count:,} points" for how, count in moved.items() if count]
        facts = {
            "radius": "; ".join([f"{result.radius:.6g}", *remarks]) if result.radius else "each point's own",
            "dimension": f"{result.intrinsic_dim}",
            "kernel": f"{result.kernel}",
        }
    least, greatest = group.min(degrees.min(initial=math.inf)), group.max(degrees.max(initial=0))
    mean = group.sum(degrees.sum()) / group.sum(len(degrees))
    facts["degrees"] = f"{least:.4g} to {greatest:.4g}, mean {mean:.4g}; {result.n_edges:,} edges"
    if result.recall < 1:
        facts["recall"] = f"{result.recall:.4f} of the exact graph's edges, as measured on a sample"
    facts["eigenvalues"] = numbers_in_a_line(result.eigenvalues)
    if result.manifold_eigenvalues is not None:
        facts["in manifold units"] = numbers_in_a_line(result.manifold_eigenvalues)
    return facts
