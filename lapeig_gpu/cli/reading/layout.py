"""Finds a text table's separator, decimal mark and header from its first lines."""

import csv
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from ..errors import CommandError
from .model import ReadOptions
from .names import is_label_name
from .numbers import DRESSED_NUMBER, MISSING, number_pattern

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}  # the first wins a tie

_is_number = re.compile(f"(?:{number_pattern('.,')[4:]})|(?:{DRESSED_NUMBER[4:]})", re.IGNORECASE).match
_is_plain_number = re.compile(number_pattern(".,")).match
_is_missing = re.compile(MISSING).match
_may_be_thousands = re.compile(r"[-+−]?[1-9]\d?\d?,\d\d\d$").match
_COMMENT_MARK = re.compile(r"^\s*(#+|//)\s*(?=\w)")


class Layout(NamedTuple):
    separator: str
    width: int
    names: list[str] | None
    first_row: int  # the line that the data start on, from 0
    title_lines: int
    decimal_mark: str


class _Split:
    """The lines that are not empty, as one separator divides them."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.separator = separator
        rows = {number: self.cells(line) for number, line in enumerate(lines)}
        self.rows = {number: row for number, row in rows.items() if any(cell.strip() for cell in row)}
        with_numbers = [row for row in self.rows.values() if any(_is_number(c.strip()) for c in row)]
        # Counted from the end, so that a tie goes to the table and not to its title.
        widths = Counter(map(len, reversed(with_numbers or list(self.rows.values()))))
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.body = [[cell.strip() for cell in row] for row in with_numbers if len(row) == self.width]
        columns = list(zip(*self.body, strict=True))
        self.numeric = [place for place, cells in enumerate(columns) if _mostly_numbers(cells)]
        self.plain_count = sum(all(map(_is_plain_number, _present(columns[p][1:]))) for p in self.numeric)

    def cells(self, line: str) -> list[str]:
        spaced = self.separator == " "
        line = line.replace("\t", " ").strip() if spaced else line
        return next(csv.reader([line], delimiter=self.separator, skipinitialspace=spaced))

    def numeric_cells(self, row: list[str]) -> list[str]:
        return [row[place].strip() for place in self.numeric if place < len(row)]

    def is_data(self, row: list[str]) -> bool:
        """True for damaged rows too, which must be reported and not skipped as a title."""
        cells = self.numeric_cells(row)
        if len(row) == 1 < self.width:
            return False
        if len(row) != self.width:
            return len(cells) > 1 and all(map(_is_number, cells)) and not _COMMENT_MARK.match(row[0])
        if row[0].strip() and not any(cell.strip() for cell in row[1:]) and self.width > 1:
            return bool(_is_number(row[0].strip()))  # a spreadsheet pads its title with separators
        return all(map(_is_number, _present(cells)))


def _present(cells: list[str] | tuple[str, ...]) -> list[str]:
    return [cell for cell in cells if not _is_missing(cell)]


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    present = _present(cells)
    return 2 * sum(1 for cell in present if _is_number(cell)) > len(present)


def _choose_split(lines: list[str]) -> _Split:
    text = "".join(lines)
    splits = [_Split(lines, mark) for mark in SEPARATORS.values() if mark in text and mark != " "]
    splits = [split for split in splits if split.width > 1 and split.numeric]
    spaced = _Split(lines, " ")
    best = max(splits, key=lambda split: (split.plain_count, len(split.numeric)), default=spaced)
    # Spaces also occur within labels, so they divide columns only where they leave no text.
    return spaced if spaced.width == spaced.plain_count > best.plain_count else best


def _counts_upward(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))


def _has_numbers_for_names(split: _Split, line: int, header: bool | None) -> bool:
    """Whether a first row of numbers, such as years, wavelengths or 0, 1, 2, is the header."""
    row = split.rows[line]
    if header is not None or len(row) != split.width:
        return bool(header)
    if any(is_label_name(row[place]) and row[place] != split.body[-1][place] for place in range(len(row))):
        return all(not is_label_name(cell) for other in split.body[1:] for cell in other)
    cells = _present(split.numeric_cells(row))
    if len(cells) < 2 or not _counts_upward(cells):
        return False
    if any(_counts_upward(split.numeric_cells(other)) for other in split.body[1:]):
        return False
    if not row[0].strip():
        return True
    raise _unclear_header(line, row)


def _unclear_header(line: int, row: list[str]) -> CommandError:
    shown = ", ".join(row[:5]) + (", ..." if len(row) > 5 else "")
    return CommandError(
        f"Line {line + 1} ({shown}) could be column names or data. Say which with --header or --no-header."
    )


def _header_names(split: _Split, lines: list[str], line: int, header: bool | None) -> list[str] | None:
    """The names on the line above the data, or None if it is a title."""
    names = split.cells(_COMMENT_MARK.sub("", lines[line]))
    if len(names) == split.width + 1 and not names[-1]:
        return names[:-1]
    if len(names) == split.width - 1 and not any(row[-1] for row in split.body):
        return [*names, ""]
    if len(names) == split.width - 1 > 1 and (0 not in split.numeric or lines[line].startswith('"')):
        return ["", *names]  # R gives its row names no heading
    if len(names) != split.width or (split.width > 1 and not any(names[1:])):
        return None
    cells = split.numeric_cells(names)
    if header is None and 2 * sum(1 for cell in cells if _is_number(cell)) >= len(cells):
        if not any(map(is_label_name, names)):
            raise _unclear_header(line, names)
    return names


def _decimal_mark(split: _Split) -> str:
    cells = [cell for row in split.body for cell in split.numeric_cells(row) if _is_plain_number(cell)]
    with_comma = [cell for cell in cells if "," in cell]
    is_clear = not all(map(_may_be_thousands, with_comma))
    return "," if is_clear and len(with_comma) > sum("." in cell for cell in cells) else "."


def find_layout(lines: list[str], options: ReadOptions) -> Layout:
    split = _Split(lines, SEPARATORS[options.separator]) if options.separator else _choose_split(lines)
    start = next((line for line, row in split.rows.items() if split.is_data(row)), None)
    if start is None or not split.numeric:
        raise CommandError(
            "The file's first lines hold no column of numbers. If they should, check --separator and --encoding."
        )
    above = [line for line in split.rows if line < start]
    names = None
    if options.header is False:
        if above and len(row := split.rows[above[-1]]) == split.width and any(row[1:]):
            start = above.pop()
    elif above and (names := _header_names(split, lines, above[-1], options.header)):
        above.pop()
    elif _has_numbers_for_names(split, start, options.header):
        names, start = split.rows[start], start + 1
    decimal_mark = {"point": ".", "comma": ",", None: _decimal_mark(split)}[options.decimal]
    return Layout(split.separator, split.width, names, start, len(above), decimal_mark)
