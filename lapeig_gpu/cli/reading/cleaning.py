"""Missing values, and columns in different units."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ...distributed.group import Group
from ..errors import CommandError
from .dataset import Dataset
from .names import abridged, axis_places
from .sources import ReadOptions

_SWAMPING_SPREAD = 10  # times the median standard deviation of the other columns
_INSPECTED_ROWS = 10_000


def cleaned(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Looks for missing values only where it needs to. Else see `missing_values_named`."""
    is_asked = options.standardize or options.skip_missing
    if options.are_weights or not isinstance(dataset.points, np.ndarray):
        if is_asked:
            raise CommandError("--standardize and --skip-missing suit neither weights nor a sparse matrix.")
        return dataset
    group, checks_units = dataset.group, dataset.may_mix_units and options.standardize is None
    if is_asked or checks_units or not group.is_alone:
        dataset = _without_missing(dataset, options.skip_missing)
    if options.standardize:
        spreads = _spreads(group, dataset.points)
        points = (dataset.points - _means(group, dataset.points)) / np.where(spreads > 0, spreads, np.inf)
        return replace(dataset, points=points, notes=[*dataset.notes, "standardized"])
    if checks_units and len(axis_places(names := dataset.coordinate_names)) < len(names):
        _check_units(group, dataset.points, names)
    return dataset


@contextmanager
def missing_values_named(dataset: Dataset) -> Iterator[None]:
    """The library looks for them anyway. If it refuses the points, this says so in the file's terms."""
    try:
        yield
    except (ValueError, CommandError):
        if dataset.group.is_alone and dataset.coordinate_names and isinstance(dataset.points, np.ndarray):
            _without_missing(dataset, skip=False)
        raise


def _without_missing(dataset: Dataset, skip: bool) -> Dataset:
    group, finite = dataset.group, np.isfinite(dataset.points)
    if all(group.share(finite.all())):
        return dataset
    complete = finite.all(axis=1)
    kept = replace(dataset, points=dataset.points[complete], complete_rows=complete)
    skipped, total = kept.skipped_rows(), group.sum(len(complete))
    places = np.flatnonzero(np.any(group.share(~finite.all(axis=0)), axis=0))
    lacking = abridged([dataset.coordinate_names[place] for place in places])
    if total - len(skipped) < 2:
        raise CommandError(f"Nearly every row lacks a value in {lacking}. Choose others with --columns.")
    if not skip:
        raise CommandError(
            f"{len(skipped):,} of {total:,} rows have a missing or infinite value in {lacking}; "
            f"the first is data row {skipped[0] + 1:,}. "
            "Fill them in, or give --skip-missing to leave them out of the graph."
        )
    return replace(kept, notes=[*dataset.notes, f"left out {len(skipped):,} row(s) with missing values"])


def _means(group: Group, values: np.ndarray) -> np.ndarray:
    return group.sum(values.sum(axis=0, dtype=np.float64)) / group.sum(len(values))


def _spreads(group: Group, points: np.ndarray) -> np.ndarray:
    """Standard deviations, and exactly 0 for a constant column."""
    shifted = np.subtract(points, np.concatenate(group.share(points[:1]))[0], dtype=np.float64)
    peak = group.max(max(shifted.max(initial=0), -shifted.min(initial=0))) or 1.0
    shifted /= peak  # or the squares of extreme values would overflow
    shifted -= _means(group, shifted)
    return peak * np.sqrt(group.sum(np.einsum("ij,ij->j", shifted, shifted)) / group.sum(len(points)))


def _check_units(group: Group, points: np.ndarray, names: list[str]) -> None:
    spreads = _spreads(group, points[:: 1 + group.sum(len(points)) // _INSPECTED_ROWS])
    others = np.delete(spreads, widest := int(spreads.argmax()))
    if others.any() and (ratio := spreads[widest] / np.median(others[others > 0])) > _SWAMPING_SPREAD:
        raise CommandError(
            f"Column {names[widest]!r} varies {ratio:,.0f} times as much as the others typically do, so it "
            "would swamp them. Give --standardize to weigh all alike, or --no-standardize to keep the units."
        )
