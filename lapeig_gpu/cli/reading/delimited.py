"""Text tables, parsed by Arrow. Only coordinates become numbers, so that ids and labels stay as written."""

import codecs
import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import CommandError
from .columns import choose_coordinates
from .dataset import Dataset, from_table
from .layout import Layout, find_layout
from .numbers import MISSING_WORDS, is_text, matches
from .sources import ReadOptions, arrow_reader, check_count, format_suffix, is_gzipped, open_bytes
from .tables import position_names, to_arrow, to_numpy

_LEAST_HEAD_LINES, _MOST_HEAD_LINES, _HEAD_CHARACTERS = 30, 400, 1 << 15
_PTS_NAMES = {4: "x y z intensity", 6: "x y z red green blue", 7: "x y z intensity red green blue"}


def read_delimited(path: Path, options: ReadOptions) -> Dataset:
    try:
        return _read(path, options)
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        if not isinstance(error, UnicodeError) and "UTF8" not in str(error):
            raise CommandError(f'Cannot divide {path} into rows. Look for an unclosed quote (").') from None
        raise CommandError(
            f"{path} is not {options.encoding} text. Save it as UTF-8, or give --encoding: "
            "cp1252 for most Windows programs, utf-16 for Excel's Unicode Text."
        ) from None


def _read(path: Path, options: ReadOptions) -> Dataset:
    layout, suffix = find_layout(_first_lines(path, options), options), format_suffix(path)
    names, start = layout.find_start(options.header)
    mark = {"point": ".", "comma": ","}.get(options.decimal or "") or layout.decimal_mark()
    is_scan, titles = suffix in (".xyz", ".pts"), sum(line < start for line in layout.rows) - any(names)
    if suffix == ".pts" and not any(names):
        names = _PTS_NAMES.get(layout.width, "").split() or names
    # Scanners state the number of rows on the line before them. Under no header, it may be a title.
    start += layout.is_count(start)
    is_counted = layout.is_count(start - 1) and (any(names) or suffix == ".pts")
    counts = [int(layout.lines[start - 1])] if is_counted else []

    head = ("\n".join(layout.lines[start:]) + "\n").encode()
    has_bare_spaces = layout.separator == " " and b'"' not in head
    is_aligned = has_bare_spaces and bool(re.search(rb"(?m)^ | $|  |\t", head))
    cells = None
    # The first lines suggest which columns Arrow can parse as numbers. If that fails, the text shows why.
    with suppress(pa.ArrowInvalid, CommandError):
        sample = _parse(_single_spaced(head) if is_aligned else arrow_reader(head), layout, 0)
        numbers = choose_coordinates(sample.rename_columns(names), options, is_scan, mark)
        cells = _parse(_open(path, options, is_aligned), layout, start, numbers, mark)
    if cells is None or _empty_rows(cells).any():  # among numbers, these could also be missing values
        cells = _parse_as_text(_open(path, options, has_bare_spaces), layout, start, counts)
    if (empty := _empty_rows(cells)).any():
        cells = cells.take(to_arrow(np.flatnonzero(~empty)))
    _check_quotes(cells, layout.separator)
    if counts:
        check_count(len(cells), sum(counts), "rows")
    cells = cells.rename_columns(names)
    if not names[-1] and _empty_rows(cells.select([layout.width - 1])).all():
        cells = cells.remove_column(layout.width - 1)  # each line ends in a separator
    skipped = {"line(s) above the table": titles, "empty row(s)": np.count_nonzero(empty)}
    notes = [f"skipped {count:,} {what}" for what, count in skipped.items() if count]
    return replace(from_table(cells, options, is_scan, mark), notes=notes)


def _first_lines(path: Path, options: ReadOptions) -> list[str]:
    """Those of --skip-lines come back empty, so that the others keep their numbers."""
    try:
        file = io.TextIOWrapper(open_bytes(path), options.encoding)  # type: ignore[type-var]
    except LookupError:
        raise CommandError(f"--encoding {options.encoding} is unknown. Try cp1252 or utf-16.") from None
    with file:
        skipped = ["" for _ in islice(file, options.skip_lines or 0)]
        lines = [*islice(file, _LEAST_HEAD_LINES), *file.readlines(_HEAD_CHARACTERS)][:_MOST_HEAD_LINES]
    return skipped + [line.rstrip("\n").removeprefix("\ufeff") for line in lines]


def _open(path: Path, options: ReadOptions, is_aligned: bool) -> pa.NativeFile:
    file = pa.input_stream(str(path), "gzip" if is_gzipped(path) else None)
    if codecs.lookup(options.encoding).name != "utf-8":
        file = arrow_reader(file.read().decode(options.encoding).encode())
    return _single_spaced(file.read_buffer()) if is_aligned else file


def _single_spaced(text: Any) -> pa.NativeFile:
    """Arrow takes one separator between fields, and aligned columns have runs of spaces and tabs."""
    codes = np.frombuffer(text, np.uint8)
    is_kept = (codes != ord(" ")) & (codes != ord("\t"))
    is_kept[1:] |= codes[:-1] > ord(" ")  # a blank stays only after a field
    codes = codes[is_kept]
    codes[codes == ord("\t")] = ord(" ")
    ends_line = codes == ord(" ")
    ends_line[:-1] &= codes[1:] < ord(" ")
    return arrow_reader(codes[~ends_line] if ends_line.any() else codes)


def _parse(
    file: pa.NativeFile,
    layout: Layout,
    start: int,
    numbers: Collection[int] = (),
    mark: str = ".",
    **how: Any,
) -> pa.Table:
    names, block = position_names(layout.width), max(1 << 20, 64 * max(map(len, layout.lines)))
    types = {name: pa.float64() if place in numbers else pa.string() for place, name in enumerate(names)}
    return pyarrow.csv.read_csv(
        file,
        # `how` calls back into Python, in the order of the rows.
        pyarrow.csv.ReadOptions(skip_rows=start, column_names=names, block_size=block, use_threads=not how),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, **how),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=MISSING_WORDS, decimal_point=mark),
    )


def _parse_as_text(file: pa.NativeFile, layout: Layout, start: int, counts: list[int]) -> pa.Table:
    """Adds to `counts` those that start the further scans of a file."""
    damaged = []

    def on_ragged(row: Any) -> str:
        if counts and row.text.strip().isdecimal():
            counts.append(int(row.text))
        elif row.text.strip(f" \t{layout.separator}"):
            damaged.append(row)
        return "error" if damaged else "skip"

    try:
        return _parse(file, layout, start, invalid_row_handler=on_ragged, newlines_in_values=True)
    except pa.ArrowInvalid:
        if not damaged:
            raise
        raise CommandError(
            f"The row {damaged[0].text[:80]!r} has {damaged[0].actual_columns} field(s), and the others have "
            f"{layout.width}. Correct or delete it, or give --separator if that was misjudged."
        ) from None


def _empty_rows(cells: pa.Table) -> np.ndarray:
    """Spreadsheets save an empty row as a line of separators."""
    empty = np.full(len(cells), all(column.null_count or is_text(column) for column in cells.columns))
    for column in cells.columns:
        if empty.any():
            empty &= matches(column, r"^\s*$") if is_text(column) else to_numpy(column.is_null())
    return empty


def _check_quotes(cells: pa.Table, separator: str) -> None:
    """A stray quote swallows the rows up to the next one, and Arrow does not object."""
    for column in filter(is_text, cells.columns):
        if any(b"\n" in chunk.buffers()[-1].to_pybytes() for chunk in column.chunks if len(chunk)):
            separators = to_numpy(pc.count_substring(column, separator))
            holds_a_row = (separators >= cells.num_columns - 1) & matches(column, r"\n")
            for row in np.flatnonzero(holds_a_row)[:1]:
                raise CommandError(
                    f'Data row {row + 1:,} opens a quote (") that runs into later rows. Close it.'
                )
