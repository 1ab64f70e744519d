"""Tells the listener beforehand when an exact search will be long."""

import time

from ..approximate.search import can_approximate
from ..errors import IfOffered, Message, Option
from ..neighbors.choosing import exact_cost
from ..neighbors.rule import THINNING, RadiusRule
from ..neighbors.search import Search
from ..neighbors.tiles import TileSearch
from ..progress import Reporter
from ..radius.local import local_radii

_LONG_SECONDS = 60
_FEW_TERMS = 2e11  # of distances, which even one slow core sums in well under a minute


def forecast_search(search: Search, rule: RadiusRule, reporter: Reporter, offers_recall: bool) -> None:
    """Times the same search among every 16th point, and scales that by the pairs that each must meet."""
    n, dim = search.points.shape
    # Ranks would have to agree on every step of this.
    if not (reporter.is_heard and search.backend.group.is_alone):
        return
    if (pairs := n * exact_cost(search, rule)) * dim < _FEW_TERMS:
        return
    thinned = type(search)(search.backend, search.points[search.backend.xp.arange(0, n, THINNING)])
    growth = pairs / (len(thinned.points) * max(exact_cost(thinned, rule), pairs / n / THINNING))
    # The first run may include compiling.
    if all((seconds := growth * _seconds(thinned, rule)) > _LONG_SECONDS for _ in range(2)):
        duration = f"{seconds / 3600:.1f} hours" if seconds > 7200 else f"{seconds / 60:.0f} min"
        advice = IfOffered(" ", Option("recall", 0.95), " is usually far faster, and finds 95% of the edges.")
        reporter.update(
            0,
            Message(
                f"The exact search will take about {duration}.",
                advice if offers_recall and can_approximate(search) else "",
            ),
        )


def _seconds(search: Search, rule: RadiusRule) -> float:
    start = time.perf_counter()
    with Reporter().stage("unheard"):
        squared_radii, found = local_radii(search, search.points, rule)
        if found is None:
            search.counts(search.points, squared_radii)
            if isinstance(search, TileSearch) and not rule.is_uniform:  # their edges take two passes
                search.counts(search.points, squared_radii)
        search.backend.synchronize()
    return time.perf_counter() - start
