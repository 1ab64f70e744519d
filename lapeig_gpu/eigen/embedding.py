"""From a level to the columns of the embedding: null vectors, solved vectors, order and signs."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..backends.panels import leading_signs
from ..backends.records import PANEL_WIDTH, Array
from ..errors import ConvergenceError, IfOffered, Message, Option, PythonOnly
from ..graph.rows import Rows
from ..laplacian.null_space import component_waves
from ..multigrid.hierarchy import Level
from ..options import SolverOptions
from ..progress import Reporter
from .eigenpairs import Eigenpairs, lowest_eigenpairs

# A column's sign is that of its first entry with this share of the largest magnitude. Points come first
# by their position in space. Nodes without one have only their row numbers, which may decide only a tie.
_LEADING_SHARE, _TIED_SHARE = 0.5, 1 - 1e-4


class Components(NamedTuple):
    """Numbered from the largest."""

    labels: np.ndarray | None  # of the nodes, unless there is only one component
    sizes: np.ndarray  # in rows
    masses: np.ndarray


class Embedding(NamedTuple):
    vectors: Array  # a row for each input row
    values: np.ndarray
    residuals: np.ndarray
    iterations: int
    error: float
    components: Components

    def shortfall(self, tol: float, values: np.ndarray, vectors: np.ndarray) -> ConvergenceError:
        """For a solve that missed `tol`. It carries these best pairs, in the caller's units."""
        message = Message(
            f"The eigenvalues are good to about {self.error:.1e} after {self.iterations} iterations",
            IfOffered(", short of ", Option("tol", tol, "g")),
            ".",
            IfOffered(" Raise ", Option("max_iter"), " or ", Option("tol"), "."),
            PythonOnly(" The best pairs so far are on this exception, as `eigenvalues` and `embedding`."),
        )
        return ConvergenceError(message, values, vectors)


def embed(
    level: Level,
    rows: Rows,
    options: SolverOptions,
    dtype: Any,
    seed: int,
    reporter: Reporter,
    tie: float = 0,
) -> Embedding:
    """Returns its best even where `error` exceeds `options.tol`. With `tie`, as in `lowest_eigenpairs`,
    there may be more columns than were asked for.
    """
    backend, wanted, components = level.backend, options.n_components, rank_components(level, rows)

    def lowest(count: int) -> Eigenpairs:
        if count > level.size - len(components.sizes):
            raise ValueError(
                Message(
                    Option("n_components", wanted),
                    f" is more than the graph's non-zero eigenvalues: its {level.size:,} points fall into "
                    f"{len(components.sizes):,} components or more. Ask for fewer.",
                )
            )
        return lowest_eigenpairs(level, count, options.tol, options.max_iter, seed, reporter, tie)

    n_waves = 0 if options.drop_null_space else min(wanted, len(components.sizes) - 1)
    pairs = lowest(wanted - n_waves) if wanted > n_waves else None
    if pairs and options.drop_null_space:
        # A nearly disconnected graph has zeros beyond its components, which only a solve reveals.
        while (zeros := int(np.sum(pairs.values == 0))) + wanted > len(pairs.values):
            pairs = lowest(zeros + wanted)
        pairs = pairs.part(slice(zeros, None if tie else zeros + wanted))

    vectors = backend.xp.empty((rows.count, n_waves + len(pairs.values) if pairs else wanted), dtype)
    share = _TIED_SHARE if rows.ranks is None else _LEADING_SHARE
    for panel, places, factors in chain(
        _wave_panels(level, components, n_waves), _solved_panels(pairs, n_waves)
    ):
        rows.write(panel, places, factors * leading_signs(backend, panel, rows.ranks, share), vectors)

    exact = np.zeros(n_waves)  # the product takes differences, so these residuals are exactly 0 too
    if pairs is None:
        return Embedding(vectors, exact, exact, 0, 0.0, components)
    values, residuals = np.append(exact, pairs.values), np.append(exact, pairs.residuals)
    return Embedding(vectors, values, residuals, pairs.iterations, pairs.error, components)


def rank_components(level: Level, rows: Rows) -> Components:
    """Of two components of one size, the one with the least-ranked node is first."""
    to_host, labels, masses = level.backend.to_host, level.null_space.labels, level.null_space.masses
    if labels is None:
        return Components(None, np.array([rows.total]), masses)
    sizes = rows.count_labels(labels, len(masses))
    least_ranks = np.full(len(sizes), level.size, np.int32)
    np.minimum.at(
        least_ranks, labels, np.arange(level.n, dtype=np.int32) if rows.ranks is None else to_host(rows.ranks)
    )
    ranking = np.lexsort((level.backend.group.min(least_ranks), -sizes))
    return Components(np.argsort(ranking).astype(np.int32)[labels], sizes[ranking], masses[ranking])


def _wave_panels(
    level: Level, components: Components, count: int
) -> Iterator[tuple[Array, np.ndarray, np.ndarray]]:
    """Each panel of null vectors, its columns' places in the embedding or -1, and their factors."""
    if not count:
        return
    assert components.labels is not None
    waves, labels = component_waves(components.masses, count), level.backend.to_device(components.labels)
    for first in range(0, count, PANEL_WIDTH):
        places = np.arange(first, first + PANEL_WIDTH)
        table = level.backend.to_device(waves[:, np.minimum(places, count - 1)])
        yield table[labels], np.where(places < count, places, -1), np.ones(PANEL_WIDTH)


def _solved_panels(pairs: Eigenpairs | None, first: int) -> Iterator[tuple[Array, np.ndarray, np.ndarray]]:
    """Likewise for the solver's block, whose vectors go to the places from `first` on."""
    if pairs is None:
        return
    panels, _, width = pairs.block.shape
    places, factors = np.full((panels, width), -1), np.ones((panels, width))
    places.flat[pairs.columns], factors.flat[pairs.columns] = (
        first + np.arange(len(pairs.columns)),
        pairs.factors,
    )
    for index in np.flatnonzero(places.max(axis=1) >= 0).tolist():
        yield pairs.block[index], places[index], factors[index]
