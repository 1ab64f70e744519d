"""Smoothed aggregation: one coarser Laplacian from a CSR one."""

import numpy as np

from ..backends import csr
from ..backends.records import Array, Csr, Jacobi, RootStep
from ..distributed.halo import with_ghosts
from ..laplacian.operator import CsrLaplacian
from .coarsening import Coarsening

_STRENGTH = 0.2  # of the heaviest edge in the row
_DAMPING = 1.25
_FILL_LIMIT = 8  # products an edge, past which smoothing would fill the coarse graph
_ROUNDS_A_CHECK = 3  # since asking whether all nodes are decided makes the host wait for the card
# A step between two aggregates costs more energy than the slope that it stands for, so a correction that
# is constant on each falls short.
_OVERCORRECTION = 1.5
_NODE_BITS = (1 << 31) - 1  # of a key


class SmoothedAggregation(Coarsening):
    def __init__(self, laplacian: CsrLaplacian) -> None:
        backend, weights, self._laplacian = laplacian.backend, laplacian.weights, laplacian
        aggregates, count = standard_aggregation(laplacian)
        tentative = csr.indicator(backend, aggregates, backend.group.sum(count))
        membership, self._member_halo = with_ghosts(backend, tentative, count)
        self._members = csr.transpose(backend, membership)

        smoothed = _sparse_smoothing(laplacian, tentative)
        is_smooth, numbered = smoothed is not None, tentative if smoothed is None else smoothed
        prolongation, self._coarse_halo = with_ghosts(backend, numbered, count)
        restriction = csr.transpose(backend, prolongation) if is_smooth else self._members

        # The coarse weights are the entries of -P'L P.
        image = backend.multiply_sparse(
            csr.with_diagonal(backend, weights, None, -1 * laplacian.diagonal),
            laplacian.halo.extend_rows(numbered),
        )
        coarse_weights = self._coarse_halo.fold_rows(backend.multiply_sparse(restriction, image))
        self.coarse = CsrLaplacian(backend, *with_ghosts(backend, coarse_weights, count))
        if not is_smooth:
            restriction = restriction._replace(data=restriction.data * _OVERCORRECTION)
        self.prolongation, self.restriction = (
            csr.Product(backend, prolongation),
            csr.Product(backend, restriction),
        )

    def sum_members(self, values: Array) -> Array:
        members = self._members
        sums = csr.row_sums(self._laplacian.backend, members.indptr, values, members.indices)
        return self._member_halo.fold(sums)

    def restrict(self, jacobi: Jacobi, rhs: Array, scratch: Array, out: Array) -> Array:
        laplacian, backend = self._laplacian, self._laplacian.backend
        residual = laplacian.product.relax(jacobi, laplacian.halo.extend_panel(rhs), None, scratch)
        if backend.group.is_alone:
            return self.restriction(residual, out)
        with_ghost_rows = backend.empty((self.restriction.n_rows, out.shape[1]), out.dtype)
        out[:] = self._coarse_halo.fold(self.restriction(residual, with_ghost_rows))
        return out

    def prolong(self, jacobi: Jacobi, correction: Array, rhs: Array, scratch: Array) -> Array:
        # The first sweep's result, steps * rhs, is cheaper to redo than to keep.
        self.prolongation(
            self._coarse_halo.extend_panel(correction), scratch, base=rhs, base_factors=jacobi.steps
        )
        return self._laplacian.product.relax(jacobi, rhs, self._laplacian.halo.extend_panel(scratch), rhs)


def _sparse_smoothing(laplacian: CsrLaplacian, tentative: Csr) -> Csr | None:
    """The smoothed prolongation, unless that would fill the coarse graph."""
    backend, weights = laplacian.backend, laplacian.weights
    if _is_sparse_enough(laplacian, prolongation := _smoothed(laplacian, tentative)):
        return prolongation
    # An anisotropic graph must not go unsmoothed: its coarse levels would be so stiff along the strong edges
    # that the solver started without those modes. It is the weak edges that cause its fill.
    is_strong = weights.data >= _STRENGTH * laplacian.heaviest[csr.rows_of(backend, weights)]
    if backend.summarize_all(is_strong).least:
        return None
    strong = CsrLaplacian(backend, csr.select(backend, weights, is_strong), laplacian.halo)
    prolongation = _smoothed(strong, tentative)
    return prolongation if _is_sparse_enough(laplacian, prolongation) else None


def _smoothed(laplacian: CsrLaplacian, tentative: Csr) -> Csr:
    """P = (I - damping J⁻¹L) T, where T is constant on each aggregate."""
    steps = _DAMPING / (laplacian.jacobi_diagonal + np.finfo(float).tiny)
    smoother = csr.with_diagonal(laplacian.backend, laplacian.weights, steps, 1 - steps * laplacian.diagonal)
    return laplacian.backend.multiply_sparse(smoother, laplacian.halo.extend_rows(tentative))


def _is_sparse_enough(laplacian: CsrLaplacian, prolongation: Csr) -> bool:
    backend = laplacian.backend
    terms = backend.summarize_all(csr.row_lengths(prolongation) * csr.row_lengths(laplacian.weights))
    return terms.total <= _FILL_LIMIT * backend.group.sum(len(laplacian.weights.data))


def standard_aggregation(laplacian: CsrLaplacian) -> tuple[Array, int]:
    """Each node's aggregate, or -1 where it has no edge, and the number of aggregates.

    Roots are chosen so that none is within two strong edges of another, and each node joins one that is.
    Among ranks, an aggregate belongs to its root's. Each counts its own, and they are numbered among all.
    """
    backend, xp, n = laplacian.backend, laplacian.backend.xp, laplacian.n
    group, halo, weights = backend.group, laplacian.halo, laplacian.weights
    keys, spread = xp.empty((2, n), np.int64)

    def step(kind: RootStep, source: Array, target: Array, pending: Array | None = None) -> None:
        source = source if kind == RootStep.FIRST_KEYS else halo.extend(source)
        backend.launch(
            "choose_roots", n, weights, laplacian.heaviest, _STRENGTH, int(kind), source, target, pending
        )

    step(RootStep.FIRST_KEYS, keys, keys)
    if halo.first:
        keys[:] = xp.where(keys > 0, keys + halo.first, 0)
    is_open = True
    while is_open:
        pending = xp.zeros(1, np.int32)
        for round_ in range(1, _ROUNDS_A_CHECK + 1):
            step(RootStep.SPREAD, keys, spread)
            step(RootStep.DECIDE, spread, keys, pending if round_ == _ROUNDS_A_CHECK else None)
        is_open = bool(group.max(backend.to_host(pending))[0])
    roots_so_far = xp.cumsum(keys > 0, dtype=np.int64)
    count = int(roots_so_far[-1])
    if not group.is_alone:  # a member cannot look up a root on another rank, so the key brings its number
        numbers = roots_so_far + int(group.starts(count)[group.rank] - 1)
        keys[:] = xp.where(keys > 0, keys & ~_NODE_BITS | numbers, 0)
    step(RootStep.JOIN, keys, spread)
    step(RootStep.JOIN, spread, keys)
    if not group.is_alone:
        return xp.where(keys > 0, keys & _NODE_BITS, -1).astype(np.int32), count
    aggregates = xp.empty(n, np.int32)
    backend.launch("number_aggregates", n, keys, roots_so_far, aggregates)
    return aggregates, count
