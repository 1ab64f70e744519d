"""CSV, TSV and XYZ files. Every cell stays text here, so that ids and labels come through unchanged."""

import codecs
import csv
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import CommandError
from .layout import Layout, find_layout
from .model import ReadOptions, Table, position_names, to_arrow, to_numpy
from .numbers import matches

_HEAD_LINES, _LEAST_HEAD_LINES, _HEAD_CHARACTERS = 400, 30, 1 << 16
_NO_SEPARATOR = "\x1f"


def read_delimited(path: Path, options: ReadOptions) -> Table:
    try:
        encoding = codecs.lookup(options.encoding).name
    except LookupError:
        raise CommandError(
            f"--encoding {options.encoding} is unknown. Try utf-8, cp1252 or utf-16."
        ) from None
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        lines = _first_lines(path, codec)
        layout = find_layout(lines, options)
        cells = _read_cells(path, codec, layout, lines)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise CommandError(f"Cannot read {path} as a table ({error}). Look for an unclosed quote.") from None
    except UnicodeError:
        raise CommandError(
            f"{path} is not {encoding} text. Save it as UTF-8, or give --encoding: "
            "cp1252 for most Windows programs, utf-16 for Excel's Unicode Text."
        ) from None

    cells, empty_rows = _without_empty_rows(
        cells.rename_columns(layout.names or position_names(layout.width))
    )
    is_unnamed = layout.width > 1 and not (layout.names and layout.names[-1])
    if is_unnamed and all(_are_blank(part).all() for part in (cells[-1][:1], cells[-1])):
        cells = cells.remove_column(layout.width - 1)  # each line ends in a separator
    skipped = {"line(s) above the table": layout.title_rows, "empty row(s)": empty_rows}
    return Table(
        cells,
        has_header=layout.names is not None,
        is_cloud=path.suffix.lower() == ".xyz",
        decimal_mark=layout.decimal_mark,
        notes=[f"skipped {count:,} {what}" for what, count in skipped.items() if count],
    )


def _first_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    characters = 0
    with path.open(encoding=encoding) as file:
        for line in islice(file, _HEAD_LINES):
            lines.append(line.rstrip("\n"))
            characters += len(line)
            if characters > _HEAD_CHARACTERS and len(lines) >= _LEAST_HEAD_LINES:
                break
    return lines


def _ragged(text: str, found: int, width: int) -> CommandError:
    return CommandError(
        f"The row {text[:80]!r} has {found} field(s), and the others have {width}. "
        "Correct or delete it, or give --separator if the columns are divided wrongly."
    )


def _read_cells(path: Path, encoding: str, layout: Layout, lines: list[str]) -> pa.Table:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(f" \t{layout.separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    def read(separator: str, width: int) -> pa.Table:
        names = position_names(width)
        block = max(1 << 20, 64 * max(map(len, lines)))
        quoted = separator != _NO_SEPARATOR
        with pa.OSFile(str(path)) as file:
            return pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    skip_rows=layout.first_line, column_names=names, encoding=encoding, block_size=block
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=quoted and '"',
                    newlines_in_values=quoted,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )

    if layout.separator == " " and not any('"' in line for line in lines[layout.first_line :]):
        return _split_on_spaces(read(_NO_SEPARATOR, 1)[0], layout.width)
    try:
        cells = read(layout.separator, layout.width)
    except pa.ArrowInvalid:
        if ragged:
            raise _ragged(ragged[0].text, ragged[0].actual_columns, layout.width) from None
        raise
    _check_quotes(cells, layout.separator)
    return cells


def _check_quotes(cells: pa.Table, separator: str) -> None:
    """A stray quote swallows the rows up to the next one, and Arrow does not object."""
    for column in cells.columns:
        if not any(b"\n" in chunk.buffers()[-1].to_pybytes() for chunk in column.chunks):
            continue
        text = pc.ascii_rtrim(column, "\r\n")
        breaks, separators = (to_numpy(pc.count_substring(text, mark)) for mark in ("\n", separator))
        holds_rows = (breaks > 0) & (separators == breaks * (cells.num_columns - 1))
        for row in np.flatnonzero(holds_rows & matches(text, rf"[{separator}]-?\d|\d[{separator}]\S"))[:1]:
            raise CommandError(f'Data row {row + 1:,} opens a quote (") that runs into later rows. Close it.')


def _split_on_spaces(lines: pa.ChunkedArray, width: int) -> pa.Table:
    """Arrow's reader takes one separator a field, and aligned columns have runs of them."""
    lines = pc.ascii_trim_whitespace(lines)
    lines = lines.filter(pc.binary_length(lines).cast(pa.bool_()))
    fields = pc.ascii_split_whitespace(lines)
    widths = to_numpy(pc.list_value_length(fields))
    for row in np.flatnonzero(widths != width)[:1]:
        raise _ragged(lines[row].as_py(), widths[row], width)
    places = to_arrow(np.arange(width))
    return pa.table([pc.list_element(fields, place) for place in places], names=position_names(width))


def _are_blank(column: pa.ChunkedArray) -> np.ndarray:
    return to_numpy(pc.binary_length(pc.ascii_trim_whitespace(column))) == 0


def _without_empty_rows(cells: pa.Table) -> tuple[pa.Table, int]:
    """Spreadsheets save an empty row as a line of separators."""
    empty = np.ones(len(cells), bool)
    for column in cells.columns:
        empty &= _are_blank(column)
        if not empty.any():
            return cells, 0
    return cells.take(to_arrow(np.flatnonzero(~empty))), int(empty.sum())
