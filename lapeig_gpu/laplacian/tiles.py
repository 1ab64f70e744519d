"""The Laplacian as pairs of 32-point tiles, which takes about a bit for each pair of nearby points."""

import numpy as np

from ..backends.records import INDICATOR, Array, TileGraph
from ..distributed.borders import with_ghost_tiles
from ..distributed.edges import joined_edges
from ..graph.weight_function import WeightFunction
from ..neighbors.search import weigh
from ..neighbors.tiles import TileSearch, pair_tiles
from .operator import Affinity, CsrLaplacian, Laplacian, density_scale, product_of, rescale


class TileLaplacian(Laplacian):
    """Of the weights scale_i K_ij scale_j. The scale holds multiplicities and the density correction."""

    def __init__(
        self,
        search: TileSearch,
        squared_radii: Array,
        weight_function: WeightFunction,
        alpha: float,
        mask_bytes: int,
        multiplicities: Array | None = None,
    ) -> None:
        backend = self.backend = search.backend
        self.n, self.weight_function = len(squared_radii), weight_function
        self._search, self._squared_radii = search, squared_radii
        wider, self.halo = with_ghost_tiles(search, squared_radii)
        columns = wider.row_tiles(wider.points, self.halo.extend(squared_radii))
        del wider
        tiles, weighting = columns._replace(n=self.n), weight_function.on(backend)
        is_indicator = weight_function.kind == INDICATOR
        pairs, self.neighbour_counts = pair_tiles(
            backend, tiles, columns, weighting, is_indicator, mask_bytes
        )
        counts = backend.summarize_all(self.neighbour_counts)
        self.mean_neighbours = counts.total / backend.group.sum(self.n)

        def row_sums(scale: Array | None, as_ones: bool = False) -> Array:
            if is_indicator and scale is None:
                return self.neighbour_counts.astype(np.float64)
            sums, scale = backend.xp.empty(self.n), self.halo.extend(scale)
            backend.launch(
                "sum_tile_rows", len(pairs.cut_stop), tiles, pairs, weighting, scale, int(as_ones), sums
            )
            return sums

        plain_degrees = row_sums(multiplicities)
        correction = density_scale(backend, plain_degrees, alpha)
        scale = product_of(multiplicities, correction)
        scaled_sums = plain_degrees if correction is None else row_sums(scale)
        self.graph = TileGraph(
            tiles, pairs, weighting, self.halo.extend(scale), scaled_sums, int(counts.greatest)
        )
        if not is_indicator:
            least, greatest, _ = backend.summarize_all(squared_radii)
            self.graph = self.graph._replace(has_one_radius=least == greatest)

        # The degree, self-loop included, suits Jacobi. But many identical rows make a far heavier self-loop.
        self.diagonal, self.jacobi_diagonal = scaled_sums - 1, scaled_sums
        if scale is not None:
            least, greatest, _ = backend.summarize_all(scale)
            self.graph = self.graph._replace(scale_spread=greatest / least)
            self.diagonal = backend.xp.maximum(scaled_sums - scale, 0) * scale
            self.jacobi_diagonal = backend.xp.minimum(scale * scaled_sums, 2 * self.diagonal)

        self._degrees = product_of(correction, scaled_sums), plain_degrees, correction, multiplicities
        self._n_edges = round(counts.total)
        if multiplicities is not None:
            neighbours = plain_degrees if is_indicator else row_sums(multiplicities, as_ones=True)
            self._n_edges = round(backend.summarize_all(neighbours * multiplicities).total)

    def affinity(self) -> Affinity:
        return Affinity(self, *self._degrees, self._n_edges)

    def apply(self, x: Array, out: Array) -> Array:
        return self.backend.apply_tiles(self.graph, self.halo.extend_panel(x), out)

    def apply_to_direction(self, w: Array, out: Array) -> Array:
        self.backend.apply_tiles_to_direction(self.graph, extended := self.halo.extend_panel(w), out)
        if extended is not w and self.backend.rounds_directions:
            w[:] = extended[: self.n]
        return out

    def as_csr(self) -> CsrLaplacian:
        backend, radii, scale = self.backend, self._squared_radii, self.graph.scale
        edges, halo = joined_edges(self._search, radii)
        weights = weigh(backend, edges, radii, halo.extend(radii), self.graph.weighting)
        scale = scale if scale is None else halo.extend(scale[: self.n])
        return CsrLaplacian(backend, rescale(backend, weights, scale), halo)

    def shrink(self) -> None:
        """Without masks, each product measures the pairs again."""
        pairs = self.graph.pairs._replace(masks=self.backend.xp.empty(0, np.uint32), stored=0)
        self.graph = self.graph._replace(pairs=pairs)
