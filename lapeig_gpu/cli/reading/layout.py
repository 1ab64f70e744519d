"""Finds a text table's separator, decimal mark and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from ..errors import CommandError
from .model import ReadOptions
from .names import is_label_name
from .numbers import DRESSED_NUMBER, MISSING, number_pattern

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}  # the first wins a tie

_is_plain_number = re.compile(number_pattern(".,")).match
_is_dressed_number = re.compile(DRESSED_NUMBER).match
_is_missing = re.compile(MISSING).match
_may_be_thousands = re.compile(r"[-+−]?[1-9]\d?\d?,\d\d\d$").match
_joins_numbers = re.compile(r"\d[,;|\t][-+]?\d").search
_COMMENT_MARK = re.compile(r"^\s*(#+\s+|#(?=[a-z]|[A-Z]\w*$)|//\s*)")


class Layout(NamedTuple):
    separator: str
    width: int
    names: list[str] | None
    first_line: int  # of the data, from 0
    title_rows: int
    decimal_mark: str


class _Row(NamedTuple):
    line: int
    next_line: int  # a quoted cell can span several
    cells: list[str]


def _is_number(cell: str) -> bool:
    return bool(_is_plain_number(cell) or _is_dressed_number(cell))


def _present(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if not _is_missing(cell)]


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = _present(cells)
    return 2 * sum(map(_is_number, present)) > len(present)


def _rows(lines: list[str], separator: str) -> Iterator[_Row]:
    if separator == " ":
        for number, line in enumerate(lines):
            spaced = csv.reader([line.replace("\t", " ").strip()], delimiter=" ", skipinitialspace=True)
            yield _Row(number, number + 1, next(spaced))
        return
    reader, start = csv.reader((f"{line}\n" for line in lines), delimiter=separator), 0
    for cells in reader:
        yield _Row(start, start := reader.line_num, cells)


class _Split:
    """The rows that are not empty, as one separator divides them."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.separator, self._lines = separator, lines
        self.rows = [row for row in _rows(lines, separator) if any(map(str.strip, row.cells))]
        trimmed = ([cell.strip() for cell in row.cells] for row in self.rows)
        with_numbers = [cells for cells in trimmed if any(map(_is_number, cells))]
        # Counted from the end, so that a tie goes to the table and not to its title.
        widths = Counter(map(len, reversed(with_numbers)))
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.body = [cells for cells in with_numbers if len(cells) == self.width]
        columns = list(zip(*self.body, strict=True))
        self.numeric = [place for place, cells in enumerate(columns) if _mostly_numbers(cells)]
        self.plain_count = sum(all(map(_is_plain_number, _present(columns[p][1:]))) for p in self.numeric)

    def merit(self) -> tuple[bool, int, int]:
        """The wrong separator leaves numbers joined by the right one."""
        is_clean = not any(_joins_numbers(cell) and not _is_number(cell) for cell in self.body[-1])
        return is_clean, len(self.numeric), self.plain_count

    def numeric_cells(self, cells: list[str]) -> list[str]:
        return [cells[place].strip() for place in self.numeric if place < len(cells)]

    def holds_numbers(self, row: _Row) -> bool:
        """True for a row of the wrong length too, which must be reported and not skipped as a title."""
        cells = _present(self.numeric_cells(row.cells))
        if len(row.cells) != self.width and (len(cells) < 2 or _COMMENT_MARK.match(self._lines[row.line])):
            return False
        return bool(cells) and all(map(_is_number, cells))

    def is_title(self, row: _Row) -> bool:
        """A spreadsheet pads its title with separators."""
        return len(row.cells) != self.width or (self.width > 1 and not any(row.cells[1:]))

    def as_names(self, row: _Row) -> list[str]:
        """A name for each column, or none if the row cannot be the header."""
        line = self._lines[row.line]
        names = row.cells
        if _COMMENT_MARK.match(line):  # as NumPy and CloudCompare write it
            names = next(_rows([_COMMENT_MARK.sub("", line)], self.separator)).cells
        if len(names) == self.width + 1 and not names[-1]:
            names = names[:-1]
        elif len(names) == self.width - 1 and not any(cells[-1] for cells in self.body):
            names = [*names, ""]
        elif len(names) == self.width - 1 > 1 and (0 not in self.numeric or line.startswith('"')):
            names = ["", *names]  # R gives its row names no heading
        is_named = bool(_present(self.numeric_cells(names)))
        return names if is_named and not self.is_title(row._replace(cells=names)) else []

    def doubt(self, names: list[str]) -> int:
        """0 for plain names, 1 for what may be units, 2 for what may be a damaged row of data."""
        cells = self.numeric_cells(names)
        if any(map(_is_number, cells)):
            return 2
        return int(len(set(cells)) < max(len(cells), 2))


def _choose_split(lines: list[str]) -> _Split:
    text = "".join(lines)
    splits = [_Split(lines, mark) for mark in SEPARATORS.values() if mark in text and mark != " "]
    spaced = _Split(lines, " ")
    best = max((each for each in splits if each.width > 1 and each.numeric), key=_Split.merit, default=spaced)
    # Spaces also occur within labels, so they divide columns only where they leave no text.
    to_beat = best.plain_count - (best.separator == ",")
    return spaced if spaced.width == spaced.plain_count > max(to_beat, 1) else best


def _unclear_header(row: _Row) -> CommandError:
    shown = ", ".join(row.cells[:5]) + (", ..." if len(row.cells) > 5 else "")
    return CommandError(
        f"Line {row.line + 1} ({shown}) could be column names or data. Give --header or --no-header."
    )


def _counts_upward(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(float(a) < float(b) for a, b in pairwise(cells))


def _has_numbers_for_names(split: _Split, row: _Row) -> bool:
    """Whether a first row of numbers, such as years, wavelengths or 0, 1, 2, is the header."""
    others = split.body[1:]
    cells = _present(split.numeric_cells(row.cells))
    counts = len(cells) > 1 and _counts_upward(cells)
    counts_alone = counts and not any(_counts_upward(split.numeric_cells(other)) for other in others)
    names_an_id = any(map(is_label_name, row.cells)) and not any(map(is_label_name, chain(*others)))
    if (counts and names_an_id) or (counts_alone and not row.cells[0].strip()):
        return True
    if counts_alone or names_an_id:
        raise _unclear_header(row)
    return False


def _find_header(split: _Split, first: int, header: bool | None) -> int | None:
    """The header's place among the rows, given the place of the first row of numbers."""
    candidates = {p: names for p, row in enumerate(split.rows[:first]) if (names := split.as_names(row))}
    if not candidates:
        row = split.rows[first]
        is_header = split.as_names(row) and (header or _has_numbers_for_names(split, row))
        return first if is_header else None
    place = min(candidates, key=lambda p: (split.doubt(candidates[p]), -p if len(split.numeric) > 1 else p))
    numbers = sum(map(_is_number, split.numeric_cells(candidates[place])))
    if not header and 2 * numbers >= len(split.numeric) and not any(map(is_label_name, candidates[place])):
        raise _unclear_header(split.rows[place])
    return place


def _decimal_mark(split: _Split) -> str:
    cells = [cell for row in split.body for cell in split.numeric_cells(row) if _is_plain_number(cell)]
    with_comma = [cell for cell in cells if "," in cell]
    is_clear = not all(map(_may_be_thousands, with_comma))
    return "," if is_clear and len(with_comma) > sum("." in cell for cell in cells) else "."


def find_layout(lines: list[str], options: ReadOptions) -> Layout:
    split = _Split(lines, SEPARATORS[options.separator]) if options.separator else _choose_split(lines)
    first = next((place for place, row in enumerate(split.rows) if split.holds_numbers(row)), None)
    if first is None:
        raise CommandError(
            "The file's first lines hold no column of numbers. Check it, or give --separator or --encoding."
        )
    header = None if options.header is False else _find_header(split, first, options.header)
    if header is None:
        titles = next((place for place in range(first) if not split.is_title(split.rows[place])), first)
        names, first_line = None, split.rows[titles].line
    else:
        titles, names, first_line = header, split.as_names(split.rows[header]), split.rows[header].next_line
    decimal_mark = {"point": ".", "comma": ",", None: _decimal_mark(split)}[options.decimal]
    return Layout(split.separator, split.width, names, first_line, titles, decimal_mark)
