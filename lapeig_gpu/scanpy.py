"""Diffusion maps for AnnData objects, in the form that scanpy's pseudotime and plots read."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.metrics.pairwise import paired_cosine_distances, paired_euclidean_distances

from .inputs import to_host
from .options import RandomState, check_count
from .pipeline import laplacian_eigenmaps, neighborhood_graph
from .progress import Listener

_TOL = 1e-10  # pseudotime is made of the vectors, which are good to about its root
# scanpy's 15 neighbours count the cell itself. Once the density is divided out, soft weights would let a few
# loosely tied cells take whole columns.
_NEW_GRAPH = {"radius": 0, "min_neighbors": 14}
_MEASURED_ENTRIES = 1 << 22  # coordinates at a time
_PAIRED_DISTANCES = {"euclidean": paired_euclidean_distances, "cosine": paired_cosine_distances}


def diffmap(
    adata: Any,
    n_comps: int = 15,
    *,
    neighbors_key: str | None = None,
    use_rep: str | None = None,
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
    device, random_state, verbose
        As in `laplacian_eigenmaps`.
    copy : bool
        Return a filled copy, and leave `adata` as it is.
    **graph_options
        For a new graph: those of `neighborhood_graph`, such as `metric`, `min_neighbors` or `recall`.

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
    check_count("n_comps", n_comps)
    if n_comps < 3:
        raise ValueError(f"n_comps must be at least 3, since it counts the steady state, not {n_comps}.")
    key, job = (
        neighbors_key or "neighbors",
        {"device": device, "random_state": random_state, "verbose": verbose},
    )
    prefix = "" if key == "neighbors" else f"{key}_"
    entry: dict[str, Any] = {
        "connectivities_key": f"{prefix}connectivities",
        "distances_key": f"{prefix}distances",
    }
    entry |= adata.uns.get(key, {})

    new_matrices = {}
    if entry["connectivities_key"] in adata.obsp:
        if given := [*graph_options, *["use_rep"] * (use_rep is not None)]:
            raise ValueError(
                f"{given[0]} shapes a new graph, but adata has one in obsp[{entry['connectivities_key']!r}]. "
                "Leave the option out, or name another neighbors_key."
            )
        weights = adata.obsp[entry["connectivities_key"]]
    else:
        weights, distances, entry["params"] = _new_graph(adata, use_rep, _NEW_GRAPH | graph_options | job)
        new_matrices = {entry["connectivities_key"]: weights, entry["distances_key"]: distances}
    vectors, values = _transition_pairs(weights, min(n_comps, adata.n_obs - 1), job)

    # Nothing is written until all has succeeded.
    adata = adata.copy() if copy else adata
    adata.obsp.update(new_matrices)
    adata.uns[key], adata.uns["diffmap_evals"], adata.obsm["X_diffmap"] = entry, values, vectors
    return adata if copy else None


def _transition_pairs(weights: Any, count: int, job: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The top unit eigenvectors of the symmetric transition matrix, with the density divided out."""
    result = laplacian_eigenmaps(weights, max(count - 1, 1), affinity="precomputed", alpha=1, tol=_TOL, **job)
    degrees = to_host(result.degrees)
    roots = np.sqrt(np.where(degrees > 0, degrees, degrees.mean()))[
        :, None
    ]  # as the solver weighs a lone cell
    vectors = np.hstack([roots, roots * to_host(result.embedding)]) / np.linalg.norm(roots)
    return vectors.astype(np.float32), (1 - np.append(0, result.eigenvalues)).astype(np.float32)


def _new_graph(adata: Any, use_rep: str | None, options: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Its weights, the lengths of its edges, and the parameters that scanpy's tools look up."""
    use_rep = use_rep or ("X_pca" if "X_pca" in adata.obsm else "X")
    points = adata.X if use_rep == "X" else adata.obsm.get(use_rep)
    if points is None:
        raise ValueError(f"adata has no {use_rep!r}. Set use_rep to 'X' or one of {sorted(adata.obsm)}.")
    points = points.to_memory() if hasattr(points, "to_memory") else to_host(points)  # from a file, or a card
    points = points.tocsr() if scipy.sparse.issparse(points) else np.asarray(points)
    weights = neighborhood_graph(points, **options).affinity_matrix()
    weights = (weights - scipy.sparse.diags(weights.diagonal())).astype(
        np.float32
    )  # scanpy has no self-loops

    distances, metric = weights.copy(), options.get("metric", "euclidean")
    rows = np.repeat(np.arange(adata.n_obs), np.diff(weights.indptr))
    step = max(1, _MEASURED_ENTRIES * adata.n_obs // points.size)
    for pairs in (slice(first, first + step) for first in range(0, weights.nnz, step)):
        distances.data[pairs] = _PAIRED_DISTANCES[metric](points[rows[pairs]], points[weights.indices[pairs]])
    n_neighbors = int(np.median(np.diff(weights.indptr))) + 1  # scanpy counts the cell itself
    return (
        weights,
        distances,
        {"n_neighbors": n_neighbors, "method": "lapeig", "metric": metric, "use_rep": use_rep},
    )
