"""Chooses the coordinates from a sample of the rows, and stops to ask wherever there is doubt."""

from typing import NoReturn

import numpy as np
import pyarrow as pa

from ..errors import CommandError
from . import names as naming
from .model import ReadOptions, Table, display_names
from .numbers import is_text, is_whole, matches, read_numbers

Columns = dict[int, np.ndarray]  # by their places in the table

_SAMPLE_RUNS, _RUN_ROWS = 10, 100
_LEAST_COUNT = 5  # rows that make a run of integers more than chance
_WRITTEN_AS_ID = r"^\s*(0\d+|\d{15,})\s*$"
_LONG_INTEGER = 1e14
WIDEST_SCAN = 12


def sample_runs(n_rows: int) -> list[range]:
    """Runs of rows from the start to the end of a table."""
    if n_rows <= _SAMPLE_RUNS * _RUN_ROWS:
        return [range(n_rows)]
    starts = np.linspace(0, n_rows - _RUN_ROWS, _SAMPLE_RUNS, dtype=int)
    return [range(start, start + _RUN_ROWS) for start in starts]


def sample_rows(columns: pa.Table) -> pa.Table:
    runs = sample_runs(len(columns))
    return pa.concat_tables(columns.slice(run.start, len(run)) for run in runs).combine_chunks()


def choose_coordinates(table: Table, options: ReadOptions) -> list[int]:
    """The places of the coordinates. The table may hold all the rows or only some."""
    names = display_names(table.columns)
    if options.columns:
        return naming.parse_columns(options.columns, names)
    axes = naming.axis_places(names)
    if axes and table.is_cloud:
        return axes
    numbers, labels = numbers_and_labels(table, options)
    if not numbers:
        listed = naming.abridged(names, 30)
        raise CommandError(
            f"Only ids or labels hold numbers. Name any coordinates with --columns, from {listed}."
            if labels
            else f"No column holds numbers. The columns are {listed}."
        )
    shown = names if table.has_header else [""] * len(names)
    if table.is_cloud:
        return _first_three(numbers, shown)
    colours = _named_colours(numbers, names)
    if axes:
        known = [*axes, *colours, *(p for p in numbers if naming.is_named(names[p], naming.POINT_ATTRIBUTE))]
        if others := [place for place in numbers if place not in known]:
            _ask(others, "may describe the points and not place them", axes, shown)
        return axes
    doubtful = {*_unlike_the_rest(numbers, names), *(colours if table.has_header else _scan_extras(numbers))}
    doubtful |= {place for place, values in numbers.items() if _has_doubtful_name(names[place], values)}
    if 0 < len(doubtful) < len(numbers) or (doubtful and not colours):
        certain = [place for place in numbers if place not in doubtful]
        _ask(sorted(doubtful), "could hold ids, labels, colours or measurements", certain, shown)
    return list(numbers)


def numbers_and_labels(table: Table, options: ReadOptions) -> tuple[Columns, list[int]]:
    """A sample of the columns of numbers, apart from those that are ids or labels beyond doubt."""
    sample, numbers, labels = sample_rows(table.columns), {}, []
    for place, (name, column) in enumerate(zip(sample.column_names, sample.columns, strict=True)):
        values, _, is_numeric = read_numbers(column, table.decimal_mark, options.decimal is not None)
        if not is_numeric:
            continue
        is_index = place == 0 and not name.strip()  # as pandas and R write it
        is_label = is_whole(values) and (is_index or naming.is_label_name(name) or _is_id(column, values))
        if is_label or name in table.index_names:
            labels.append(place)
        else:
            numbers[place] = values
    return numbers, labels


def check_array(rows: np.ndarray) -> None:
    """Asks about a bare array that seems to hold more than coordinates. `rows` are its first."""
    columns = dict(enumerate(rows.T.astype(np.float64))) if rows.shape[1] <= WIDEST_SCAN else {}
    counters = [place for place in (0, rows.shape[1] - 1) if _counts_rows(rows[:, place].astype(np.float64))]
    if rows.shape[1] > 1 and (doubtful := sorted({*counters, *_scan_extras(columns)})):
        certain = [place for place in range(rows.shape[1]) if place not in doubtful]
        _ask(doubtful, "could hold row numbers, colours or measurements", certain, [""] * rows.shape[1])


def _is_id(column: pa.ChunkedArray, values: np.ndarray) -> bool:
    """Padded or very long whole numbers that never repeat."""
    if is_text(column):
        return bool(matches(column, _WRITTEN_AS_ID).any()) and len(column.unique()) == len(column)
    return pa.types.is_integer(column.type) and np.nanmin(abs(values)) >= _LONG_INTEGER


def _counts_rows(values: np.ndarray) -> bool:
    start = values[:_RUN_ROWS]
    return len(start) >= _LEAST_COUNT and is_whole(start) and bool((np.diff(start) == 1).all())


def _fits_a_colour(values: np.ndarray) -> bool:
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(least >= 0 and (most <= 1 or (most <= 255 and is_whole(values))))


def _named_colours(columns: Columns, names: list[str]) -> list[int]:
    """Red, green and blue together, as whole numbers or from 0 to 1, unlike the bands of a spectrum."""
    named = [place for place in columns if naming.is_named(names[place], naming.COLOUR)]
    places = [place for place in named if is_whole(columns[place]) or _fits_a_colour(columns[place])]
    return places if {names[place][0].lower() for place in places} >= set("rgb") else []


def _scan_extras(columns: Columns) -> list[int]:
    """All after the first three, if those look like a position and three of the others like a colour."""
    fits = [_fits_a_colour(values) for values in columns.values()] if len(columns) <= WIDEST_SCAN else []
    return list(columns)[3:] if not all(fits[:3]) and sum(fits[3:]) >= 3 else []


def _has_doubtful_name(name: str, values: np.ndarray) -> bool:
    if naming.is_named(name, naming.DOUBTFUL_IF_WHOLE if is_whole(values) else naming.LABEL):
        return True
    return naming.is_named(name, naming.DOUBTFUL)


def _unlike_the_rest(columns: Columns, names: list[str]) -> list[int]:
    """Whole numbers beside fractions, or an id among counts. A constant column changes no distance."""
    varying = {p: values for p, values in columns.items() if np.fmin.reduce(values) < np.fmax.reduce(values)}
    whole = [place for place, values in varying.items() if is_whole(values)]
    if len(whole) == len(varying):
        distinct = [place for place in whole if len(np.unique(varying[place])) == len(varying[place])]
        whole = distinct if distinct != whole else [p for p in whole if (np.diff(varying[p]) > 0).all()]
    return [place for place in whole if not naming.has_unit(names[place])]


def _first_three(columns: Columns, names: list[str]) -> list[int]:
    """The position in a scan whose columns have no names. Some programs put an id before it."""
    places, values = list(columns), list(columns.values())
    before_fractions = len(places) > 3 and is_whole(values[0]) and not any(map(is_whole, values[1:4]))
    if before_fractions or (len(places) > 1 and _counts_rows(values[0])):
        # Whole numbers after x and y are likelier an intensity or a class than z.
        after = [p for p in places[1:4] if p in places[:3] or not is_whole(columns[p]) or is_whole(values[1])]
        after_option, first_option = (naming.columns_option(each, names) for each in (after, places[:3]))
        raise CommandError(
            f"Column {places[0] + 1} could be an id or x. "
            f"Give {after_option} if it is an id, or {first_option} if it is x."
        )
    return places[:3]


def _ask(doubtful: list[int], reason: str, certain: list[int], names: list[str]) -> NoReturn:
    def listed(places: list[int]) -> str:
        return naming.abridged([repr(names[place]) if names[place] else str(place + 1) for place in places])

    never = f"{naming.LABEL}|{naming.INTENSITY}"
    possible = [place for place in doubtful if not naming.is_named(names[place], never)]
    readings = [f"{naming.columns_option(certain, names)} leaves {listed(doubtful)} out"] if certain else []
    if possible:
        readings += [
            f"{naming.columns_option([*sorted(certain + possible)], names)} takes {listed(possible)}"
        ]
    raise CommandError(
        f"Column{'s' * (len(doubtful) > 1)} {listed(doubtful)} {reason}. "
        f"Name the coordinates: {', and '.join(readings) or 'give --columns'}."
    )
