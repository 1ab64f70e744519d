"""Range search from FAISS's k-nearest-neighbour search, since it has none on the GPU."""

import numpy as np

from ..backends.records import Array
from .filtered import FilterSearch

_FIRST_K = 128
_LARGEST_K = 2048  # FAISS's limit on the GPU


class FaissSearch(FilterSearch):
    name = "faiss"
    rough_dtype = np.float32

    def propose(
        self, queries: Array, points: Array, limits: Array, point_limits: Array | None, capacity: int
    ) -> Array | None:
        """Rows whose k-th neighbour is still in range go again: with the largest k, then slice by slice."""
        assert point_limits is None
        xp = self.backend.xp
        found: list[Array] = []
        rows = xp.arange(len(queries), dtype=np.int64)
        rounds = [(_FIRST_K, len(points)), (_LARGEST_K, len(points)), (_LARGEST_K, _LARGEST_K)]
        for k, span in rounds:
            saturated = [rows[:0]]
            step = max(1, self.backend.batch_entries // k)
            for batch in (rows[first : first + step] for first in range(0, len(rows), step)):
                for offset in range(0, len(points), span):
                    part = points[offset : offset + span]
                    distances, columns = self.backend.faiss_knn(queries[batch], part, min(k, len(part)))
                    hits = distances <= limits[batch, None]
                    if k < len(part):
                        saturated.append(batch[hits[:, -1]])
                        hits &= ~hits[:, -1:]
                    found.append((batch[:, None] << 32 | columns + offset)[hits])
                    capacity -= len(found[-1])
                    if capacity < 0:
                        return None
            rows = xp.concatenate(saturated)
        return xp.concatenate(found)
