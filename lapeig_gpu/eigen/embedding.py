"""From a graph to the columns of the embedding: null vectors, solved vectors, order and signs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.blocks import column_maxima
from ..backends.records import Array
from ..errors import Message, Option
from ..laplacian.null_space import NullSpace, component_waves
from ..laplacian.operator import Affinity
from ..multigrid.hierarchy import Level
from ..options import Options
from ..progress import Reporter
from .eigenpairs import Eigenpairs, lowest_eigenpairs


class Solution(NamedTuple):
    """In the graph's order."""

    pairs: Eigenpairs
    labels: Array
    sizes: np.ndarray  # of the components, descending


def solve(
    affinity: Affinity, options: Options, seed: int, tiebreak: Callable[[], Array], reporter: Reporter
) -> Solution:
    """`tiebreak` gives a key for each node. Of two equal components, the one with the least key is first."""
    graph, backend, xp = affinity.graph, affinity.graph.backend, affinity.graph.backend.xp
    # A precomputed row may be empty. It is a component, whose mass only has to be positive.
    degrees = affinity.degrees
    mass = xp.where(degrees > 0, degrees, degrees.mean()) if options.normalized else xp.ones(graph.n)
    level = Level(graph, mass)
    null_space = level.null_space
    ranking = _rank_components(backend, null_space, tiebreak)
    labels = xp.asarray(np.argsort(ranking).astype(np.int32))[null_space.labels]

    def lowest(count: int) -> Eigenpairs:
        if count > graph.n - null_space.count:
            raise ValueError(
                Message(
                    Option("n_components", options.n_components),
                    " is more than the graph's non-zero eigenvalues: its "
                    f"{graph.n:,} points fall into {null_space.count:,} components or more. Ask for fewer.",
                )
            )
        return lowest_eigenpairs(level, count, options.tol, options.max_iter, seed, reporter)

    wanted = options.n_components
    if options.drop_null_space:
        return Solution(_without_zeros(lowest, wanted), labels, null_space.sizes[ranking])
    n_waves = min(wanted, null_space.count - 1)
    pairs = lowest(wanted - n_waves) if wanted > n_waves else None
    if n_waves:
        waves = xp.asarray(component_waves(backend.to_host(null_space.masses)[ranking], n_waves))[labels]
        pairs = _after_waves(backend, waves, pairs)
    assert pairs is not None
    return Solution(pairs, labels, null_space.sizes[ranking])


def _rank_components(backend: Backend, null_space: NullSpace, tiebreak: Callable[[], Array]) -> np.ndarray:
    least_keys = np.full(null_space.count, np.inf)
    if null_space.count > 1:
        np.minimum.at(least_keys, backend.to_host(null_space.labels), backend.to_host(tiebreak()))
    return np.lexsort((least_keys, -null_space.sizes))


def _without_zeros(lowest: Callable[[int], Eigenpairs], wanted: int) -> Eigenpairs:
    """A nearly disconnected graph has zeros beyond its components, which only a solve reveals."""
    pairs = lowest(wanted)
    while (zeros := int(np.sum(pairs.values == 0))) + wanted > len(pairs.values):
        pairs = lowest(zeros + wanted)
    kept = slice(zeros, zeros + wanted)
    return pairs._replace(
        values=pairs.values[kept], vectors=pairs.vectors[:, kept], residuals=pairs.residuals[kept]
    )


def _after_waves(backend: Backend, waves: Array, pairs: Eigenpairs | None) -> Eigenpairs:
    zeros = np.zeros(waves.shape[1])  # the product takes differences, so these residuals are exactly 0
    if pairs is None:
        return Eigenpairs(zeros, waves, zeros, 0, 0.0)
    return pairs._replace(
        values=np.concatenate([zeros, pairs.values]),
        vectors=backend.xp.hstack([waves, pairs.vectors]),
        residuals=np.concatenate([zeros, pairs.residuals]),
    )


def with_signs(backend: Backend, vectors: Array, dtype: Any) -> Array:
    """Makes each column's first entry of at least half its largest magnitude positive."""
    xp, (n, count) = backend.xp, vectors.shape
    magnitudes = abs(vectors)
    is_large = magnitudes >= column_maxima(backend, magnitudes) / 2
    del magnitudes
    firsts = n - column_maxima(backend, is_large * xp.arange(n, 0, -1, dtype=np.int32)[:, None])
    return (vectors * xp.sign(vectors[firsts, xp.arange(count)])).astype(dtype, copy=False)
