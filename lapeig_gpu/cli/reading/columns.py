"""Decides which columns are coordinates, and stops to ask wherever one could be something else."""

from typing import NoReturn

import numpy as np

from ..errors import CommandError
from . import names as naming
from .model import Table, display_names
from .numbers import Numbers, is_text, is_whole, matches

_LEAST_COUNT = 5  # rows that make a run of integers more than chance
_LONG_INTEGER = 1e14
_WIDEST_CLOUD = 12


def counts_rows(values: np.ndarray) -> bool:
    if len(values) < _LEAST_COUNT or values[0] % 1 or values[-1] - values[0] != len(values) - 1:
        return False
    return bool((np.diff(values) == 1).all())


def _is_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values)


def _fits_a_colour(values: np.ndarray) -> bool:
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(least >= 0 and (most <= 1 or (most <= 255 and is_whole(values))))


def unnamed_colours(columns: dict[int, np.ndarray]) -> list[int]:
    """Three or more columns in the range of a colour, after three that are not."""
    places = list(columns)
    if not 6 <= len(places) <= _WIDEST_CLOUD or all(_fits_a_colour(columns[p]) for p in places[:3]):
        return []
    colours = [place for place in places[3:] if _fits_a_colour(columns[place])]
    return colours if len(colours) >= 3 else []


def ask(doubtful: list[int], reason: str, candidates: list[int], names: list[str], by_name: bool) -> NoReturn:
    listed = naming.abridged([repr(names[p]) if by_name else str(p + 1) for p in doubtful])
    subject, them = (f"Columns {listed}", "them") if len(doubtful) > 1 else (f"Column {listed}", "it")
    choices = [f"{naming.columns_option(candidates, names, by_name)} takes {them}"]
    if others := [place for place in candidates if place not in doubtful]:
        choices.insert(0, f"{naming.columns_option(others, names, by_name)} leaves {them} out")
    raise CommandError(f"{subject} {reason}. Name the coordinates: {', and '.join(choices)}.")


class ColumnChoice:
    def __init__(self, table: Table, numbers: list[Numbers]) -> None:
        self._table, self._numbers, self._names = table, numbers, display_names(table.columns)
        self._values = {place: each.values for place, each in enumerate(numbers) if each.is_numeric}
        self._whole = {place for place, values in self._values.items() if is_whole(values)}

    def coordinates(self) -> list[int]:
        axes = naming.axis_places(self._names)
        if axes and self._table.is_cloud:
            return axes
        if self._table.is_cloud:
            return self._cloud_axes()
        colours = naming.colour_places(self._names)
        candidates = [p for p in self._values if p in axes or not (p in colours or self._is_label(p))]
        if not self._values:
            raise CommandError(
                f"No column holds numbers. The columns are {naming.abridged(self._names, 30)}."
            )
        if not candidates:
            self._ask(list(self._values), "could be ids, labels or colours", list(self._values))
        if axes:
            extras = [
                p for p in candidates if p not in axes and not naming.is_point_attribute(self._names[p])
            ]
            self._ask(extras, "may describe the points and not place them", candidates)
            return axes
        self._ask_about_doubts(candidates)
        return candidates

    def _ask(self, doubtful: list[int], reason: str, candidates: list[int]) -> None:
        if doubtful:
            ask(doubtful, reason, candidates, self._names, self._table.has_header)

    def _cloud_axes(self) -> list[int]:
        places = list(self._values)
        while len(places) > 3 and self._is_label(places[0]):
            del places[0]
        if len(places) > 3 and places[0] in self._whole and not self._whole.intersection(places[1:4]):
            raise CommandError(
                f"Column {places[0] + 1} could be x or an id. Name the coordinates: "
                + " or ".join(naming.columns_option(p, self._names, False) for p in (places[1:4], places[:3]))
                + "."
            )
        if len(places) > 1 and counts_rows(self._values[places[0]]):
            self._ask(places[:1], "could be a row number", places[:3])
        return places[:3]

    def _is_label(self, place: int) -> bool:
        """Only where there is no doubt."""
        values, column = self._values[place], self._table.columns[place]
        if place not in self._whole:
            return False
        if naming.is_label_name(self._names[place]):
            return True
        if naming.has_unit(self._names[place]):
            return False
        if counts_rows(values) or (place == 0 and not self._table.columns.column_names[0].strip()):
            return True
        is_long = np.fmin.reduce(abs(values)) >= _LONG_INTEGER and not (
            matches(column, "[.,eE]").any() if is_text(column) else column.type in ("float", "double")
        )
        return bool(is_long or (self._is_padded(place) and _is_distinct(values)))

    def _is_padded(self, place: int) -> bool:
        column = self._table.columns[place]
        return is_text(column) and bool(matches(column, r"^\s*0\d").any())

    def _ask_about_doubts(self, candidates: list[int]) -> None:
        names, values = self._names, self._values
        if not self._table.has_header:
            self._ask(unnamed_colours({p: values[p] for p in candidates}), "could be a colour", candidates)
        doubtful = {
            place
            for place in candidates
            if naming.is_doubtful_name(names[place], place in self._whole) or names[place].lower() == "y"
        }
        # A constant column changes no distance, and one with unreadable cells gets its own message.
        varying = [
            place
            for place in candidates
            if np.fmin.reduce(values[place]) < np.fmax.reduce(values[place])
            and not len(self._numbers[place].text_rows)
        ]
        whole = [place for place in varying if place in self._whole and not naming.has_unit(names[place])]
        if self._whole.issuperset(varying):
            # Counts, pixels and lattices: here an id stands out by never repeating.
            distinct = [place for place in whole if _is_distinct(values[place])]
            ascending = [place for place in distinct if (np.diff(values[place]) > 0).all()]
            whole = (distinct if len(distinct) < len(varying) else ascending) + list(
                filter(self._is_padded, whole)
            )
        self._ask(sorted(doubtful.union(whole)), "could hold ids, labels or measurements", candidates)
