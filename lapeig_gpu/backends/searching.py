"""What a device provides to the neighbour searches, besides its kernels."""

from abc import ABC, abstractmethod

from .records import Array


class Searching(ABC):
    batch_entries: int  # candidate pairs that a search holds at once
    tile_cost: float  # of measuring a pair exactly in a tile, relative to filtering it
    scattered_cost: (
        float  # of a pair for one of a few queries that walk the boxes alone, relative to a tile's
    )
    few_queries: int  # up to here, tiles of queries would not keep the device busy
    unfiltered_terms: int  # of all distances, up to which measuring them costs less than the filter's calls
    dense_points: int  # up to here, a whole matrix of rough distances is the fastest search
    filter_rows: int  # queries filtered at once
    filter_dtype: type  # the precision of `filter_pairs`
    sparse_entries: int  # bounds that the sparse search holds at once
    sparse_rows: int  # the least queries that those are for
    sparse_span: int  # points in a work item of `finish_bounds`

    def as_floats(self, packed: Array) -> Array | None:
        """Runs of 32 float64 values, each as 32 floats and their 32 remainders, if the kernels want those."""
        return None

    @abstractmethod
    def halve_runs(self, points: Array, order: Array, run: int) -> Array:
        """Rearrange each aligned run of `order` so that its first `run / 2` points are lowest on an axis.

        `order` may be overwritten.
        """

    @abstractmethod
    def filter_pairs(
        self, queries: Array, points: Array, limits: Array, point_limits: Array | None, capacity: int
    ) -> Array | None:
        """`query << 32 | point` for the pairs whose rough squared distance is within either one's limit.

        Takes float32 rows with entries under 2**14. Returns None if there are more than `capacity`.
        """

    @abstractmethod
    def faiss_knn(self, queries: Array, points: Array, k: int) -> tuple[Array, Array]:
        """FAISS's squared distances and indices of the k nearest points, nearest first."""
