"""Chooses the coordinates from a sample of the rows, and stops to ask wherever there is doubt."""

from typing import NoReturn

import numpy as np
import pyarrow as pa

from ..errors import CommandError
from . import names as naming
from .names import abridged, axis_places, columns_option, is_named
from .numbers import is_numeric, is_text, is_whole, matches, read_numbers
from .sources import ReadOptions
from .tables import display_names

Columns = dict[int, np.ndarray]  # by their places in the table

_SAMPLE_RUNS, _RUN_ROWS = 10, 100
_LEAST_COUNT = 5  # rows that make a run of integers more than chance
WIDEST_SCAN = 12


def sample_runs(n_rows: int) -> list[range]:
    """Runs of rows from the start to the end of a table."""
    if n_rows <= _SAMPLE_RUNS * _RUN_ROWS:
        return [range(n_rows)]
    starts = np.linspace(0, n_rows - _RUN_ROWS, _SAMPLE_RUNS, dtype=int)
    return [range(start, start + _RUN_ROWS) for start in starts]


def choose_coordinates(table: pa.Table, options: ReadOptions, is_scan: bool, decimal_mark: str) -> list[int]:
    """The places of the coordinates. The table may hold all the rows or only some."""
    names = [name.strip() for name in table.column_names]
    if options.columns:
        return naming.parse_columns(options.columns, display_names(table))
    if options.are_weights:
        return _square(table, names)
    if (axes := axis_places(names)) and is_scan:
        return axes
    if not (numbers := unlabelled_numbers(table, options, decimal_mark)):
        listed = abridged(display_names(table), 30)
        raise CommandError(f"No column but ids and labels holds numbers. Give --columns, from {listed}.")
    if is_scan:
        return _first_three(numbers, names)
    colours = _named_colours(numbers, names)
    if axes:
        others = [p for p in numbers if p not in axes + colours and not is_named(names[p], naming.ATTRIBUTE)]
        return _ask(others, axes, names) if others else axes
    doubtful = {place for place in _unlike_the_rest(numbers) if not naming.UNIT.search(names[place])}
    doubtful |= set(colours if any(names) else _unnamed_colours(numbers))
    doubtful |= {p for p in numbers if naming.is_doubtful(names[p], is_whole(numbers[p]))}
    if doubtful and len(colours) < len(numbers):  # colours alone are points in a colour space
        _ask(sorted(doubtful), [place for place in numbers if place not in doubtful], names)
    return list(numbers)


def unlabelled_numbers(table: pa.Table, options: ReadOptions, decimal_mark: str = ".") -> Columns:
    """A sample of the columns of numbers, apart from an index, ids and labels."""
    sample = pa.concat_tables(table.slice(run.start, len(run)) for run in sample_runs(len(table)))
    names, numbers, index = table.column_names, {}, _pandas_index(table)
    first = naming.count_index(names)
    for place, (name, column) in enumerate(zip(names, sample.combine_chunks().columns, strict=True)):
        if place >= first and name not in index and is_numeric(column):
            values, _ = read_numbers(column, decimal_mark, options.decimal is not None)
            if not (is_whole(values) and (is_named(name, naming.LABEL) or _is_padded(column))):
                numbers[place] = values
    return numbers


def check_matrix(matrix: np.ndarray) -> None:
    """Asks about a bare array that seems to hold more than coordinates."""
    rows, width = matrix[: _SAMPLE_RUNS * _RUN_ROWS], matrix.shape[1]
    places = range(width) if width <= WIDEST_SCAN else (0, width - 1)
    columns = {place: rows[:, place].astype(np.float64) for place in places}
    counters = [place for place in (0, width - 1) if _counts_rows(columns[place])]
    if doubtful := sorted({*counters, *_unnamed_colours(columns)}):
        _ask(doubtful, [place for place in range(width) if place not in doubtful], [""] * width)


def _pandas_index(table: pa.Table) -> list[str]:
    return (table.schema.pandas_metadata or {}).get("index_columns", [])


def _square(table: pa.Table, names: list[str]) -> list[int]:
    """The columns of a table of weights: all but the one that names the rows."""
    labels = [place for place, name in enumerate(names) if name in _pandas_index(table)]
    labels = labels or [0] * (len(names) == len(table) + 1)
    places = [place for place in range(len(names)) if place not in labels]
    if len(places) != len(table):
        raise CommandError(
            "--affinity precomputed takes a square table, whose first column may name the rows. This one "
            f"has {len(table):,} rows and {len(names):,} columns. Save a list of edges as Matrix Market."
        )
    headings = [names[place] for place in places]
    row_names = [str(name).strip() for name in table[labels[0]].to_pylist()] if labels else headings
    if row_names != headings and sorted(row_names) == sorted(headings):
        raise CommandError("The table's rows and columns are in different orders. Sort both alike.")
    return places


def _is_padded(column: pa.ChunkedArray) -> bool:
    """Like 007, and without repeats."""
    return is_text(column) and len(column.unique()) == len(column) and any(matches(column, r"^\s*0\d+\s*$"))


def _counts_rows(values: np.ndarray) -> bool:
    start = values[:_RUN_ROWS]
    return len(start) >= _LEAST_COUNT and is_whole(start) and bool((np.diff(start) == 1).all())


def _fits_a_colour(values: np.ndarray) -> bool:
    return not (values < 0).any() and not (values > (255 if is_whole(values) else 1)).any()


def _named_colours(columns: Columns, names: list[str]) -> list[int]:
    """Red, green and blue together, as whole numbers or from 0 to 1, unlike the bands of a spectrum."""
    named = [place for place in columns if is_named(names[place], naming.COLOUR)]
    places = [place for place in named if is_whole(columns[place]) or _fits_a_colour(columns[place])]
    return places if {names[place][0].lower() for place in places} >= set("rgb") else []


def _unnamed_colours(columns: Columns) -> list[int]:
    """All after the first three, if those look like a position and three of the others like a colour."""
    fits = [_fits_a_colour(values) for values in columns.values()] if 6 <= len(columns) <= WIDEST_SCAN else []
    return list(columns)[3:] if not all(fits[:3]) and sum(fits[3:]) >= 3 else []


def _unlike_the_rest(columns: Columns) -> list[int]:
    """Whole numbers beside fractions, or an id among counts. A constant column changes no distance."""
    varying = {p: values for p, values in columns.items() if np.fmin.reduce(values) < np.fmax.reduce(values)}
    for is_suspect in (is_whole, lambda v: len(np.unique(v)) == len(v), lambda v: (np.diff(v) > 0).all()):
        suspects = [place for place, values in varying.items() if is_suspect(values)]
        if len(suspects) < len(varying):
            break
    return suspects


def _first_three(columns: Columns, names: list[str]) -> list[int]:
    """The position in a scan whose columns have no names. Some programs put an id before it."""
    places, whole = list(columns), [is_whole(values) for values in columns.values()]
    if whole[:4] == [True, False, False, False] or (len(places) > 1 and _counts_rows(columns[places[0]])):
        # Whole numbers after x and y are likelier an intensity or a class than z.
        after = places[1:3] if whole[1:4:2] == [False, True] else places[1:4]
        if_id, if_x = columns_option(after, names), columns_option(places[:3], names)
        raise CommandError(
            f"Column {places[0] + 1} could be an id or x. Give {if_id} if it is an id, or {if_x} if it is x."
        )
    return places[:3]


def _ask(doubtful: list[int], certain: list[int], names: list[str]) -> NoReturn:
    def listed(places: list[int]) -> str:
        return abridged([repr(names[place]) if names[place] else str(place + 1) for place in places])

    possible = [p for p in doubtful if not is_named(names[p], f"{naming.LABEL}|{naming.INTENSITY}")]
    readings = [f"{columns_option(certain, names)} leaves {listed(doubtful)} out"] if certain else []
    if possible:
        readings.append(f"{columns_option(sorted(certain + possible), names)} takes {listed(possible)}")
    raise CommandError(
        f"Column{'s' * (len(doubtful) > 1)} {listed(doubtful)} could hold ids, labels, colours or "
        f"measurements. Name the coordinates: {', and '.join(readings) or 'give --columns'}."
    )
