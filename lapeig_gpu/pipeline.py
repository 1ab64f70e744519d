"""Points, affinities or a mesh in, and a graph or its eigenmap out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .backends import Backend, select_backend
from .distributed.agreement import check_devices, check_same, common_rows, open_group, refuse
from .eigen.eigenpairs import solver_bytes
from .errors import Option
from .graph.from_cosines import graph_of_cosines
from .graph.from_matrix import graph_of_matrix
from .graph.from_points import graph_of_points
from .graph.near_copies import merge_near_copies
from .graph.nodes import find_nodes
from .inputs import Origin, move, to_numeric
from .mesh.eigenmap import mesh_eigenmap
from .neighborhood import NeighborhoodGraph, check_column_count
from .options import (
    GraphOptions,
    RandomState,
    SolverOptions,
    check_device,
    check_together,
    check_verbose,
    draw_seed,
)
from .progress import Listener, Reporter
from .result import Eigenmap

_USUAL_COMPONENTS = 10  # that a graph leaves room for, where it cannot know


def neighborhood_graph(
    X: Any,
    radius: float | str = "auto",
    *,
    min_neighbors: int | str = "auto",
    max_neighbors: int | str | None = "auto",
    kernel: str | Callable[[Any], Any] = "auto",
    alpha: float = 0.0,
    intrinsic_dim: int | str = "auto",
    metric: str = "euclidean",
    affinity: str = "radius",
    search: str = "auto",
    recall: float = 1.0,
    device: str = "auto",
    random_state: RandomState = 0,
    verbose: bool | Listener = False,
    comm: Any = None,
) -> NeighborhoodGraph:
    """Build the neighbourhood graph of the rows of X, which is exact unless `recall` is below 1.

    Parameters
    ----------
    X : array, table, tensor or sparse matrix of shape (n, d)
        On the host or on a GPU. It is never modified.
    radius : float, "auto" or "paper"
        Points this close are joined. "auto" works in any units; "paper" is
        (log n / n) ** (1 / (m + 2)) on the raw coordinates.
    min_neighbors, max_neighbors : int or "auto"
        Widen or narrow a point's own radius to this many distinct neighbours. "auto" sets them
        with radius="auto" and leaves them out otherwise. max_neighbors may be None.
    kernel : "auto", "indicator", "gaussian" or callable
        An edge's weight as a function of distance / radius on [0, 1]. "auto" is the indicator where
        a radius is given or points are plentiful, and otherwise soft weights on each point's own scale.
    alpha : float
        From 0 to 1. At 1, the sampling density drops out of the normalized problem.
    intrinsic_dim : int or "auto"
        The manifold's dimension m.
    metric : "euclidean" or "cosine"
        "cosine" is Euclidean distance between rows scaled to unit length.
    affinity : "radius", "precomputed" or "cosine"
        With "precomputed", X is the symmetric weight matrix itself. "cosine" joins all pairs of
        non-negative rows by their cosine, without ever forming that matrix.
    search : "auto", "tiles", "faiss" or "brute"
        All give the same graph.
    recall : float
        The least share of the exact graph's edges to find. Below 1, many points in high dimension are
        searched in about linear time. The result has the share that was measured.
    device : "auto", "cpu", "cuda" or "cuda:N"
        "cuda" never falls back to the CPU.
    random_state : int, NumPy generator or None
        Seeds the sample that chooses the radius, an approximate search, and the eigensolver's start.
    verbose : bool or callable
        Print progress to stderr, or pass each `Progress` to the callable.
    comm : mpi4py communicator, optional
        Every rank of it makes this call with whichever rows it has, and gets the results of those rows.

    Returns
    -------
    NeighborhoodGraph

    Examples
    --------
    >>> graph = neighborhood_graph(np.arange(4.0)[:, None], radius=1)
    >>> graph.degrees
    array([2., 3., 3., 2.])
    >>> graph.laplacian @ np.array([0.0, 1, 2, 3])
    array([-1.,  0.,  0.,  1.])
    """
    with _job(X, device, comm) as backend:
        options = GraphOptions(
            radius=radius,
            min_neighbors=min_neighbors,
            max_neighbors=max_neighbors,
            kernel=kernel,
            alpha=alpha,
            intrinsic_dim=intrinsic_dim,
            metric=metric,
            affinity=affinity,
            search=search,
            recall=recall,
        )
        return _build(backend, X, options, None, random_state, verbose)


def laplacian_eigenmaps(
    X: Any,
    n_components: int = 2,
    *,
    faces: Any = None,
    radius: float | str = "auto",
    min_neighbors: int | str = "auto",
    max_neighbors: int | str | None = "auto",
    kernel: str | Callable[[Any], Any] = "auto",
    laplacian: str = "normalized",
    alpha: float = 0.0,
    intrinsic_dim: int | str = "auto",
    metric: str = "euclidean",
    affinity: str = "radius",
    drop_null_space: bool = False,
    search: str = "auto",
    recall: float = 1.0,
    device: str = "auto",
    tol: float = 1e-6,
    max_iter: int = 500,
    random_state: RandomState = 0,
    verbose: bool | Listener = False,
    comm: Any = None,
) -> Eigenmap:
    """Embed the rows of X with the lowest eigenvectors of their neighbourhood graph's Laplacian.

    This is `neighborhood_graph(X, ...).eigenmap(n_components, ...)` in one call, unless X is a mesh.

    Parameters
    ----------
    X : array, table, tensor or sparse matrix of shape (n, d)
        On the host or on a GPU. It is never modified.
    n_components : int
        Eigenvectors to return, not counting the constant one.
    faces : integer array of shape (m, 3), or a list of polygons, optional
        Makes the rows of X the vertices of a mesh. Finite elements then take the graph's place, and the
        result has the surface's Laplace-Beltrami eigenpairs. The graph's options do not apply.
    laplacian, drop_null_space, tol, max_iter
        As in `NeighborhoodGraph.eigenmap`.
    radius, min_neighbors, max_neighbors, kernel, alpha, intrinsic_dim, metric, affinity, search, recall
        As in `neighborhood_graph`, like `device`, `random_state`, `verbose` and `comm`.

    Returns
    -------
    Eigenmap

    Examples
    --------
    >>> X = np.random.default_rng(0).random((2000, 2)) * [3, 1]
    >>> result = laplacian_eigenmaps(X, 1)
    >>> bool(abs(np.corrcoef(result.embedding[:, 0], X[:, 0])[0, 1]) > 0.98)
    True
    """
    # One job around both, so that the card's memory is handed back only once the graph is gone.
    with _job(X, device, comm) as backend:
        graph_options = GraphOptions(
            radius=radius,
            min_neighbors=min_neighbors,
            max_neighbors=max_neighbors,
            kernel=kernel,
            alpha=alpha,
            intrinsic_dim=intrinsic_dim,
            metric=metric,
            affinity=affinity,
            search=search,
            recall=recall,
        )
        solver_options = SolverOptions(
            n_components=n_components,
            laplacian=laplacian,
            drop_null_space=drop_null_space,
            tol=tol,
            max_iter=max_iter,
        )
        check_together(graph_options, solver_options)
        if faces is not None:
            if not backend.group.is_alone:
                refuse("A mesh, with ", Option("faces"), ",")
            check_verbose(verbose)
            seed, reporter = draw_seed(random_state), Reporter(verbose)
            return mesh_eigenmap(backend, X, faces, graph_options, solver_options, seed, reporter)
        return _build(backend, X, graph_options, n_components, random_state, verbose)._eigenmap(
            solver_options
        )


@contextmanager
def _job(X: Any, device: str, comm: Any) -> Iterator[Backend]:
    """An error inside is raised on every rank."""
    with (group := open_group(comm)).job():
        check_device(device)
        backend = select_backend(device, Origin.of(X).cuda_index, group)
        check_devices(backend)
        with backend.activate():
            yield backend


def _build(
    backend: Backend,
    X: Any,
    options: GraphOptions,
    n_components: int | None,
    random_state: RandomState,
    verbose: bool | Listener,
) -> NeighborhoodGraph:
    """Given `n_components`, it refuses early what the solver would refuse later."""
    check_verbose(verbose)
    group, origin = backend.group, Origin.of(X)
    check_same(group, vars(options))
    if not group.is_alone and options.affinity != "radius":
        refuse(Option("affinity", options.affinity))
    if not group.is_alone and options.recall < 1:
        refuse(Option("recall", options.recall), remedy="Leave it at 1, or run it in one process.")
    verbose = verbose if callable(verbose) or not group.rank else False  # the first rank prints for all
    seed, reporter = group.agree(draw_seed(random_state)), Reporter(verbose)
    data, n_rows = common_rows(group, to_numeric(X, origin.backend), origin.backend)
    if n_components:
        check_column_count(n_components, n_rows, n_rows)
    backend.make_room(solver_bytes(backend, data.shape[0], n_components or _USUAL_COMPONENTS, 4))
    data = move(data, origin.backend, backend)
    if options.affinity == "precomputed":
        built = graph_of_matrix(backend, data, options.alpha, reporter)
    elif options.affinity == "cosine":
        built = graph_of_cosines(backend, data, options.alpha, reporter)
    else:
        with reporter.stage("order"):
            nodes = find_nodes(backend, data, options)
            del data
            if options.radius == "auto":  # a given radius asks for the graph of the points as given
                nodes = merge_near_copies(nodes, options)
        backend, n = nodes.search.backend, nodes.rows.n_nodes
        count = min(n_components or _USUAL_COMPONENTS, nodes.rows.total_nodes)
        reserved = solver_bytes(backend, n, count, np.dtype(backend.vector_dtype).itemsize)
        backend.require(reserved, f"{count} vectors and their solver")
        built = graph_of_points(nodes, options, reserved, seed, reporter)
    return NeighborhoodGraph(built, options, origin, seed, verbose, reporter.seconds)
