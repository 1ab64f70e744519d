"""Text tables, parsed by Arrow. Only coordinates become numbers, so that ids and labels stay as written."""

import codecs
import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import CommandError
from .columns import choose_coordinates
from .layout import Layout, find_layout
from .model import ReadOptions, Table, position_names, to_arrow, to_numpy
from .numbers import MISSING_WORDS, is_text, matches
from .sources import arrow_reader, check_count, format_suffix, is_gzipped, open_bytes

_LEAST_HEAD_LINES, _MOST_HEAD_LINES, _HEAD_CHARACTERS = 30, 400, 1 << 15
_PTS_NAMES = {4: "x y z intensity", 6: "x y z red green blue", 7: "x y z intensity red green blue"}


def read_delimited(path: Path, options: ReadOptions) -> Table:
    try:
        return _TextFile(path, options).read()
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        if not isinstance(error, UnicodeError) and "UTF8" not in str(error):
            raise CommandError(f'Cannot divide {path} into rows. Look for an unclosed quote (").') from None
        raise CommandError(
            f"{path} is not {options.encoding} text. Save it as UTF-8, or give --encoding: "
            "cp1252 for most Windows programs, utf-16 for Excel's Unicode Text."
        ) from None


class _TextFile:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        try:
            file = io.TextIOWrapper(open_bytes(path), options.encoding)  # type: ignore[type-var]
        except LookupError:
            raise CommandError(f"--encoding {options.encoding} is unknown. Try cp1252 or utf-16.") from None
        with file:
            lines = file.readlines(_HEAD_CHARACTERS)
            lines += islice(file, max(_LEAST_HEAD_LINES - len(lines), 0))
        self._lines = [line.rstrip("\n").removeprefix("\ufeff") for line in lines[:_MOST_HEAD_LINES]]
        self._path, self._options, self._is_pts = path, options, format_suffix(path) == ".pts"
        self._layout: Layout = find_layout(self._lines, options)
        self._ragged: list[Any] = []

    def read(self) -> Table:
        layout, cells = self._layout, None
        head = "\n".join(self._lines[layout.first_line :]) + "\n"
        has_bare_spaces = layout.separator == " " and '"' not in head
        is_aligned = has_bare_spaces and bool(re.search(r"(?m)^ | $|  |\t", head))
        # The first lines suggest which columns to parse as numbers. If that fails, the text shows why.
        with suppress(pa.ArrowInvalid, CommandError):
            text = _single_spaced(head.encode()) if is_aligned else head.encode()
            start = self._as_table(self._parse(arrow_reader(text), 0))
            numbers = choose_coordinates(start, self._options)
            cells = self._parse(self._open(is_aligned), layout.first_line, numbers)
        # Among numbers, an empty row looks like a row of missing values.
        if cells is None or _empty_rows(cells).any():
            cells = self._read_as_text(has_bare_spaces)
        _check_quotes(cells, layout.separator)
        table = self._as_table(cells)
        if layout.stated_rows is not None:
            check_count(len(table.columns), layout.stated_rows, "rows")
        elif self._is_pts and self._lines[0].strip().isdecimal():
            check_count(len(table.columns), int(self._lines[0]) + sum(int(row.text) for row in self._ragged))
        return table

    def _open(self, is_aligned: bool) -> Any:
        file = pa.input_stream(str(self._path), "gzip" if is_gzipped(self._path) else None)
        if codecs.lookup(self._options.encoding).name != "utf-8":
            file = arrow_reader(file.read().decode(self._options.encoding).encode())
        return arrow_reader(_single_spaced(file.read_buffer())) if is_aligned else file

    def _parse(self, file: Any, skipped: int, numbers: Collection[int] = (), **parsing: Any) -> pa.Table:
        names = position_names(self._layout.width)
        types = dict.fromkeys(names, pa.string()) | {names[place]: pa.float64() for place in numbers}
        # Only the reading as text has `parsing`. It calls back into Python, in the order of the rows.
        block = max(1 << 20, 64 * max(map(len, self._lines)))
        return pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(
                skip_rows=skipped, column_names=names, block_size=block, use_threads=not parsing
            ),
            pyarrow.csv.ParseOptions(delimiter=self._layout.separator, **parsing),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=MISSING_WORDS, decimal_point=self._layout.decimal_mark
            ),
        )

    def _read_as_text(self, is_aligned: bool) -> pa.Table:
        def on_ragged(row: Any) -> str:
            if row.text.strip(f" \t{self._layout.separator}"):
                self._ragged.append(row)
                # In a PTS file, each further scan starts with its count too.
                return "skip" if self._is_pts and row.text.isdecimal() else "error"
            return "skip"

        file, skipped = self._open(is_aligned), self._layout.first_line
        try:
            return self._parse(file, skipped, invalid_row_handler=on_ragged, newlines_in_values=True)
        except pa.ArrowInvalid:
            if not self._ragged:
                raise
            row = self._ragged[-1]
            raise CommandError(
                f"The row {row.text[:80]!r} has {row.actual_columns} field(s), and the others have "
                f"{row.expected_columns}. Correct or delete it, or give --separator if that was misjudged."
            ) from None

    def _as_table(self, cells: pa.Table) -> Table:
        names, width = self._layout.names, self._layout.width
        if self._is_pts and not names and width in _PTS_NAMES:
            names = _PTS_NAMES[width].split()
        if n_empty := np.count_nonzero(empty := _empty_rows(cells)):
            cells = cells.take(to_arrow(np.flatnonzero(~empty)))
        cells = cells.rename_columns(names or position_names(width))
        if width > 1 and not (names and names[-1]) and _empty_rows(cells.select([width - 1])).all():
            cells = cells.remove_column(width - 1)  # each line ends in a separator
        skipped = {"line(s) above the table": self._layout.title_rows, "empty row(s)": n_empty}
        return Table(
            cells,
            has_header=names is not None,
            is_cloud=format_suffix(self._path) in (".xyz", ".pts"),
            decimal_mark=self._layout.decimal_mark,
            notes=[f"skipped {count:,} {what}" for what, count in skipped.items() if count],
        )


def _single_spaced(text: Any) -> np.ndarray:
    """Arrow takes one separator between fields, and aligned columns have runs of spaces and tabs."""
    codes = np.frombuffer(text, np.uint8)
    is_blank = (codes == ord(" ")) | (codes == ord("\t"))
    codes = codes[~is_blank | np.r_[False, codes[:-1] > ord(" ")]]  # a blank stays only after a field
    codes[codes == ord("\t")] = ord(" ")
    ends_line = (codes == ord(" ")) & np.r_[codes[1:] < ord(" "), True]
    return codes[~ends_line] if ends_line.any() else codes


def _empty_rows(cells: pa.Table) -> np.ndarray:
    """Spreadsheets save an empty row as a line of separators."""
    empty = np.full(len(cells), all(column.null_count or is_text(column) for column in cells.columns))
    for column in cells.columns:
        if not empty.any():
            break
        filling = pc.binary_length(pc.ascii_trim_whitespace(column)) if is_text(column) else column.is_valid()
        empty &= to_numpy(filling) == 0
    return empty


def _check_quotes(cells: pa.Table, separator: str) -> None:
    """A stray quote swallows the rows up to the next one, and Arrow does not object."""
    for column in filter(is_text, cells.columns):
        if not any(b"\n" in chunk.buffers()[-1].to_pybytes() for chunk in column.chunks if len(chunk)):
            continue
        text = pc.ascii_rtrim(column, "\r\n")
        breaks, separators = (to_numpy(pc.count_substring(text, mark)) for mark in ("\n", separator))
        holds_rows = (breaks > 0) & (separators == breaks * (cells.num_columns - 1))
        for row in np.flatnonzero(holds_rows & matches(text, rf"[{separator}]-?\d|\d[{separator}]\S"))[:1]:
            raise CommandError(f'Data row {row + 1:,} opens a quote (") that runs into later rows. Close it.')
