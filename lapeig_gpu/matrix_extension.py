"""Places new points in a precomputed graph, from their affinities to the fitted points."""

from typing import Any, NoReturn

import numpy as np

from .backends import Backend, csr
from .backends.records import Array, Csr
from .extension import Averages, listed, means_of, sampling_noise, weighted_sums
from .graph.definition import MatrixDefinition
from .graph.precomputed import read_affinities
from .near_rows import RowsByKey, pull_of

_PROJECTIONS = 7  # which stand for a row when rows are compared
_NEAR = 1e-5  # of a row's size. Under a wide kernel, all the rows are much alike
_ROUNDING = 1e-12
_MISSING_LOOPS = 3  # a divisor over so many times the missing weight is at most a third too small


class MatrixExtension:
    def __init__(self, backend: Backend, definition: MatrixDefinition) -> None:
        """The definition's arrays are on the backend's device."""
        self._backend, self._scale, n = backend, definition.density_scale, definition.n_features
        weights = Csr(definition.indptr, definition.indices, definition.data, n, n)
        _, heaviest, total = backend.summarize(weights.data)
        self._noise = sampling_noise(len(weights.data) / n, n)
        # With no diagonal, a fitted row lacks the one heavy weight that a new row beside it would have.
        if not backend.summarize(weights.indices == csr.rows_of(backend, weights)).total:
            self._noise = max(self._noise, _MISSING_LOOPS * heaviest * n / total)
        self._directions = backend.to_device(
            np.random.default_rng(0).normal(size=(n, _PROJECTIONS)) / heaviest
        )
        self._projections = self._project(weights)
        self._rows = RowsByKey(backend, self._projections[:, 0].copy())
        backend.synchronize()  # before a thread on another stream can use them

    def _sums(self, weights: Csr, values: Array, scale: Array | None) -> Array:
        links = listed(self._backend, weights)
        return weighted_sums(
            self._backend, links, lambda nodes: values if nodes is None else values[nodes], scale
        )

    def _project(self, weights: Csr) -> Array:
        return self._sums(weights, self._directions, None)[:, 1:]

    def average(self, data: Any, embedding: Array) -> Averages:
        backend, weights = self._backend, read_affinities(self._backend, data)
        sums, projections = self._sums(weights, embedding, self._scale), self._project(weights)
        ones = backend.xp.ones(_PROJECTIONS)

        def pulls_of(partners: Array) -> Array:
            fitted = self._projections[partners]
            with np.errstate(over="ignore"):
                gaps = (projections - fitted) ** 2 @ ones / (fitted**2 @ ones + 1e-300)
            return pull_of(backend, backend.xp.minimum(gaps, 1), _NEAR**2, _ROUNDING**2)

        near_sums = self._rows.near_sums(projections[:, 0].copy(), pulls_of, embedding)
        return Averages(means_of(backend, sums), sums[:, 0], near_sums, self._noise)

    def interpolate(self, data: Any, columns: Array) -> NoReturn:
        raise ValueError("interpolate needs distances, which affinity='precomputed' lacks. Fit on points.")
