"""Laplace-Beltrami eigenpairs of a point cloud or a mesh: checks the options, and runs one method."""

import warnings
from collections.abc import Callable
from typing import Any

from ..backends import Backend, select_backend
from ..errors import Message, Option
from ..graph.near_copies import merge_near_copies
from ..graph.nodes import find_nodes
from ..inputs import Origin, check_shape, move, to_numeric
from ..options import GraphOptions, RandomState, check_count, check_device, check_verbose, draw_seed
from ..progress import Listener, Reporter
from ..result import Spectrum  # version 0.1.0's pickles look for it in this module
from .estimate import Estimate
from .meshes import mesh_estimate
from .points import points_estimate

METHODS = ("auto", "graph", "cells", "mesh")


def laplace_beltrami(
    X: Any,
    k: int = 10,
    *,
    faces: Any = None,
    method: str = "auto",
    radius: float | str = "auto",
    intrinsic_dim: int | str = "auto",
    kernel: str | Callable[[Any], Any] = "indicator",
    device: str = "auto",
    random_state: RandomState = 0,
    verbose: bool | Listener = False,
) -> Spectrum:
    """The lowest Laplace-Beltrami eigenpairs of a point cloud or a mesh, with error bars.

    The density of the points does not matter. Repeated or nearly repeated points count once, and stray ones
    are left out with a warning. An open edge has Neumann conditions.

    Parameters
    ----------
    X : array of shape (n, d)
        The points, or a mesh's vertices.
    k : int
        The number of eigenvalues after the constant's zero.
    faces : array or list of lists, optional
        The rows of X at each face's corners.
    method : {"auto", "cells", "graph", "mesh"}
        Voronoi cells suit clean curves and surfaces, the paper's graph noisy points and any dimension, and
        finite elements a mesh. "auto" measures the points' dimension and noise.
    radius : "auto", "paper" or float
        Of the graph. Giving it, or another kernel, selects that method.
    intrinsic_dim : "auto" or int
    kernel : "indicator", "gaussian" or callable
    device, random_state, verbose
        As in `laplacian_eigenmaps`.

    Returns
    -------
    Spectrum

    Examples
    --------
    >>> from lapeig_gpu.manifolds import SHAPES
    >>> spectrum = laplace_beltrami(SHAPES["sphere"].sample(3000), 4, device="cpu")
    >>> spectrum.method, spectrum.eigenvalues.round(1).tolist()
    ('cells', [2.0, 2.0, 2.0, 6.0])
    """
    k = check_count("k", k)
    if isinstance(radius, int | float) and radius <= 0:
        raise ValueError(
            Message(Option("radius"), f" must be 'auto', 'paper' or a positive number, not {radius!r}.")
        )
    options = GraphOptions(radius=radius, intrinsic_dim=intrinsic_dim, kernel=kernel, alpha=1)
    method = _resolve_method(method, faces is not None, options)
    check_device(device)
    check_verbose(verbose)
    origin, seed, reporter = Origin.of(X), draw_seed(random_state), Reporter(verbose)
    data = to_numeric(X, origin.backend)
    check_shape(data.shape, least_rows=1)
    backend = select_backend(device, origin.cuda_index)
    with backend.activate():
        data = move(data, origin.backend, backend)
        if method == "mesh":
            estimate = mesh_estimate(backend, data, faces, k, seed, reporter)
        else:
            nodes = merge_near_copies(find_nodes(backend, data, options, drops_strays=True), options)
            estimate = points_estimate(nodes, method, options, k, seed, reporter)
        spectrum = _as_spectrum(estimate, origin, backend)
    for doubt in estimate.doubts:
        warnings.warn(doubt, stacklevel=2)
    return spectrum


def _resolve_method(method: Any, has_faces: bool, options: GraphOptions) -> str:
    """Leaves "auto" only where the points must decide."""
    if not (isinstance(method, str) and method in METHODS):
        choices = ", ".join(map(repr, METHODS))
        raise ValueError(Message(Option("method"), f" must be one of {choices}, not {method!r}."))
    chosen = Option("method", method)
    if method == "mesh" and not has_faces:
        remedy: tuple[str | Option, ...] = "Give them, or use ", Option("method", "auto"), "."
        raise ValueError(Message(chosen, " needs a mesh's ", Option("faces"), ". ", *remedy))
    if method in ("graph", "cells") and has_faces:
        remedy = "Leave out ", Option("faces"), ", or use ", Option("method", "mesh"), "."
        raise ValueError(Message(chosen, " works on bare points. ", *remedy))
    if has_faces and options.intrinsic_dim not in ("auto", 2):
        raise ValueError(Message("A mesh has dimension 2. Leave out ", Option("intrinsic_dim"), "."))
    for name in ("radius", "kernel"):
        if name in options.given():
            if has_faces or method == "cells":
                other = Option("faces") if has_faces else chosen
                cause = Option(name), " shapes the graph of bare points, so it cannot go with ", other
                raise ValueError(Message(*cause, ". Leave out one of them."))
            return "graph"
    return "mesh" if has_faces else method


def _as_spectrum(estimate: Estimate, origin: Origin, backend: Backend) -> Spectrum:
    fields = estimate._asdict()
    del fields["doubts"]
    for name in ("eigenvectors", "masses"):
        fields[name] = origin.restore(fields[name], backend)
    return Spectrum(**fields, n_outliers=len(estimate.outliers), device=backend.name)
