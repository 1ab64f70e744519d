"""Each node's own radius, where its neighbours may be on other ranks.

More points can only shrink a radius. So a rank first applies the rule among its own, which bounds the
radii, and then looks at the points of others within those bounds.
"""

from ..backends.records import Array, Csr
from ..neighbors.rule import RadiusRule
from ..neighbors.search import Search
from ..neighbors.tiles import TileSearch
from ..radius.local import local_radii, narrowed
from .borders import border_rows, border_tiles, trade_tiles
from .edges import ring, side_by_side


def node_radii(search: Search, rule: RadiusRule) -> tuple[Array, Csr | None]:
    """The squared radii, and the numbers of the nodes within them where those were found on the way."""
    backend, points = search.backend, search.points
    squared_radii, found = local_radii(search, points, rule)
    if backend.group.is_alone or rule.is_uniform:
        return squared_radii, found
    if isinstance(search, TileSearch):
        return _settle_borders(search, squared_radii, rule), None
    assert found is not None
    for other, first in ring(search):
        if other is search:
            found = found._replace(indices=found.indices + first)
        else:
            pairs = side_by_side(backend, [(found, 0), (other.within(points, squared_radii), first)])
            squared_radii, found = narrowed(backend, pairs, rule)
    return squared_radii, found


def _settle_borders(search: TileSearch, bounds: Array, rule: RadiusRule) -> Array:
    borders = border_tiles(search, bounds)
    wider = trade_tiles(search, borders)[0]
    if len(rows := border_rows(search.backend, borders, len(bounds))):
        bounds[rows] = local_radii(wider, search.points[rows], rule)[0]
    return bounds
