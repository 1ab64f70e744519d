"""All pairs of nearby blocks, as a matrix product."""

from ..backends import csr
from ..backends.records import Array, Csr
from .filtered import FilterSearch

_MUTUAL_DIM = 16  # from here, half the products save more than sorting the mirrored edges costs


class BruteSearch(FilterSearch):
    name = "brute"

    @property
    def rough_dtype(self) -> type:
        return self.backend.filter_dtype

    def propose(
        self, queries: Array, points: Array, limits: Array, point_limits: Array | None, capacity: int
    ) -> Array | None:
        return self.backend.filter_pairs(queries, points, limits, point_limits, capacity)

    def within(self, queries: Array, radii: Array) -> Csr:
        backend, xp, (n, dim) = self.backend, self.backend.xp, queries.shape
        if queries is not self.points or dim < _MUTUAL_DIM or n <= backend.filter_rows:
            return super().within(queries, radii)
        # Each pair of batches is filtered once, and the earlier finds the later one's edges for it.
        entries = []
        for batch in self._batches(queries, radii, mutual=True):
            own, (_, columns, distances, size, _) = self._edges(batch), batch.candidates
            later = xp.flatnonzero((columns >= batch.first + size) & (distances <= radii[columns]))
            entries.append((batch.first + csr.rows_of(backend, own), own.indices, own.data))
            mirrored_columns = batch.first + csr.rows_of(backend, batch.candidates)[later]
            entries.append((columns[later], mirrored_columns, distances[later]))
        rows, columns, distances = (xp.concatenate(parts) for parts in zip(*entries, strict=True))
        del entries
        return csr.from_entries(backend, rows, columns, distances, (n, n))
