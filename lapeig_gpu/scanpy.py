"""Diffusion maps for AnnData objects, in the form that scanpy's pseudotime and plots read."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.metrics.pairwise import paired_cosine_distances, paired_euclidean_distances

from .inputs import to_host
from .options import RandomState, SolverOptions, check_count
from .pipeline import neighborhood_graph
from .progress import Listener

_TOL = 1e-10  # pseudotime is made of the vectors, which are good to about its root
_NEIGHBORS = 15  # as in scanpy, which counts the cell itself
_MEASURED_ENTRIES = 1 << 22  # coordinates at a time
_PAIRED_DISTANCES = {"euclidean": paired_euclidean_distances, "cosine": paired_cosine_distances}


def diffmap(
    adata: Any,
    n_comps: int = 15,
    *,
    neighbors_key: str | None = None,
    use_rep: str | None = None,
    n_neighbors: int | None = None,
    device: str = "auto",
    random_state: RandomState = 0,
    verbose: bool | Listener = False,
    copy: bool = False,
    **graph_options: Any,
) -> Any:
    """Fill `obsm["X_diffmap"]` and `uns["diffmap_evals"]`, as `scanpy.tl.diffmap` does.

    It takes the graph that `scanpy.pp.neighbors` left. Where there is none, it joins each cell to
    its 14 nearest, and stores that graph where scanpy would.

    Parameters
    ----------
    adata : AnnData
    n_comps : int
        Columns to compute. As in scanpy, the first is the steady state, which carries no information.
    neighbors_key : str, optional
        The entry of `uns` that names the graph, if not "neighbors".
    use_rep : str, optional
        For a new graph: "X" or a key of `obsm`. By default "X_pca" if there is one, and otherwise "X".
    n_neighbors : int, optional
        For a new graph: a cell and its nearest, 15 by default.
    device, random_state, verbose
        As in `laplacian_eigenmaps`.
    copy : bool
        Return a filled copy, and leave `adata` as it is.
    **graph_options
        For a new graph: those of `neighborhood_graph`, such as `metric` or `recall`.

    Returns
    -------
    AnnData or None

    Examples
    --------
    >>> from anndata import AnnData
    >>> cells = AnnData(np.random.default_rng(0).normal(size=(300, 8)))
    >>> diffmap(cells, 5)
    >>> cells.obsm["X_diffmap"].shape
    (300, 5)
    """
    if not hasattr(adata, "obsp"):
        raise ValueError(
            f"diffmap takes an AnnData object, not {type(adata).__name__}. Use laplacian_eigenmaps."
        )
    n_comps = check_count("n_comps", n_comps)
    if n_comps < 3:
        raise ValueError(f"n_comps must be at least 3, since it counts the steady state, not {n_comps}.")
    job = {"device": device, "random_state": random_state, "verbose": verbose}
    own_options = {"use_rep": use_rep, "n_neighbors": n_neighbors}
    given = [*graph_options, *(name for name, value in own_options.items() if value is not None)]
    key = neighbors_key or "neighbors"
    prefix = "" if key == "neighbors" else f"{key}_"
    entry: dict[str, Any] = {f"{name}_key": prefix + name for name in ("connectivities", "distances")}
    entry |= adata.uns.get(key, {})

    new_matrices, place = {}, entry["connectivities_key"]
    if place in adata.obsp and given:
        raise ValueError(
            f"{given[0]} shapes a new graph, but adata has one in obsp[{place!r}]. "
            "Leave the option out, or name another neighbors_key."
        )
    if place in adata.obsp:
        weights = adata.obsp[place]
    elif prefix and not given:
        raise ValueError(
            f"adata has no graph for neighbors_key={key!r}, only {sorted(adata.obsp)} in obsp. "
            "Check the name, or give use_rep to build one."
        )
    else:
        weights, distances, entry["params"] = _new_graph(adata, use_rep, n_neighbors, graph_options | job)
        new_matrices = {place: weights, entry["distances_key"]: distances}
    vectors, values = _transition_pairs(scipy.sparse.csr_matrix(weights), n_comps, job)

    # Nothing is written until all has succeeded.
    adata = adata.copy() if copy else adata
    adata.obsp.update(new_matrices)
    adata.uns[key], adata.uns["diffmap_evals"], adata.obsm["X_diffmap"] = entry, values, vectors
    return adata if copy else None


def _transition_pairs(weights: Any, count: int, job: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The top unit eigenvectors of the symmetric transition matrix, with the density divided out."""
    # A subset of the cells often leaves some with no neighbour. As in scanpy, those get zeros.
    joined = np.flatnonzero(abs(weights).sum(axis=1))
    if len(joined) < 2:
        raise ValueError("The graph joins no two cells. Run scanpy.pp.neighbors again on these cells.")
    graph = neighborhood_graph(weights[joined][:, joined], affinity="precomputed", alpha=1, **job)
    solver = SolverOptions(n_components=max(min(count, len(joined) - 1) - 1, 1), tol=_TOL)
    result = graph._eigenmap(solver, warns=False)  # scanpy expects components
    roots, vectors = (
        np.sqrt(result.degrees)[:, None],
        np.zeros((weights.shape[0], 1 + solver.n_components), np.float32),
    )
    vectors[joined] = np.hstack([roots, roots * result.embedding]) / np.linalg.norm(roots)
    return vectors, (1 - np.append(0, result.eigenvalues)).astype(np.float32)


def _new_graph(
    adata: Any, use_rep: str | None, n_neighbors: int | None, options: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """Its weights, the lengths of its edges, and the parameters that scanpy's tools look up."""
    use_rep = use_rep or ("X_pca" if "X_pca" in adata.obsm else "X")
    points = adata.X if use_rep == "X" else adata.obsm.get(use_rep)
    if points is None:
        raise ValueError(f"adata has no {use_rep!r}. Set use_rep to 'X' or one of {sorted(adata.obsm)}.")
    points = points.to_memory() if hasattr(points, "to_memory") else to_host(points)  # from a file, or a card
    points = points.tocsr() if scipy.sparse.issparse(points) else np.asarray(points)
    if n_neighbors is not None:
        n_neighbors = 1 + check_count("n_neighbors - 1", n_neighbors - 1)
    if n_neighbors or not {"affinity", "max_neighbors"} & options.keys():
        # Once the density is divided out, soft weights would let loosely tied cells take whole columns.
        options = {"radius": 0, "min_neighbors": (n_neighbors or _NEIGHBORS) - 1} | options
    weights = neighborhood_graph(points, **options).affinity_matrix().astype(np.float32)
    weights -= scipy.sparse.diags(weights.diagonal())  # scanpy has no self-loops

    distances, metric = weights.copy(), options.get("metric", "euclidean")
    rows = np.repeat(np.arange(adata.n_obs), np.diff(weights.indptr))
    step = max(1, _MEASURED_ENTRIES * adata.n_obs // points.size)
    for pairs in (slice(first, first + step) for first in range(0, weights.nnz, step)):
        distances.data[pairs] = _PAIRED_DISTANCES[metric](points[rows[pairs]], points[weights.indices[pairs]])
    parameters = {"method": "lapeig", "metric": metric, "use_rep": use_rep}
    return weights, distances, parameters | {"n_neighbors": n_neighbors or _NEIGHBORS}
