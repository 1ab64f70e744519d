"""Finds a text table's separator, header and decimal mark from its first lines."""

import csv
import math
import re
from collections.abc import Iterable
from itertools import chain, pairwise
from statistics import mode
from typing import NamedTuple

from ..errors import CommandError
from .model import ReadOptions
from .names import axis_places, is_label_name
from .numbers import DRESSED_NUMBER, MISSING, number_pattern

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}  # the first wins a tie

_is_plain_number = re.compile(number_pattern(".,")).match
_is_dressed_number = re.compile(DRESSED_NUMBER).match
_is_missing = re.compile(MISSING).match
_may_be_thousands = re.compile(r"[-+−]?[1-9]\d?\d?,\d\d\d$").match
# As NumPy and CloudCompare write it before the names. "#DIV/0!" is a cell.
_COMMENT_MARK = re.compile(r"^\s*(#+\s+|#(?=[a-z]|[A-Z]\w*[,;|\s])|//\s*)")
_TYPICAL_ROWS = 20
_LONG_SERIES = 8  # numbers that do not rise by chance


class Layout(NamedTuple):
    separator: str
    width: int
    names: list[str] | None
    first_line: int  # of the data, from 0
    title_rows: int
    stated_rows: int | None  # from a line between the header and the data
    decimal_mark: str


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str


def _is_number(cell: str) -> bool:
    return bool(_is_plain_number(cell) or _is_dressed_number(cell))


class _Split:
    """The rows that are not empty, as one separator divides them, and the columns that hold numbers."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.separator, self.rows, line = separator, [], 0
        bare = (_COMMENT_MARK.sub("", text) for text in lines)
        bare = (" ".join(text.split()) if separator == " " else text for text in bare)
        reader = csv.reader((f"{text}\n" for text in bare), delimiter=separator)
        for cells in reader:
            if any(map(str.strip, cells)):
                self.rows.append(_Row(line, cells, lines[line]))
            line = reader.line_num  # a quoted cell can span several lines
        # The last rows come first, so that a tie goes to the table and not to its title.
        last = [
            row for row in self.rows[::-1][:_TYPICAL_ROWS] if any(_is_number(c.strip()) for c in row.cells)
        ]
        self.width = mode([len(row.cells) for row in last] or [0])
        self.body = [row for row in last if len(row.cells) == self.width]
        filled = (_filled(cells) for cells in zip(*(row.cells for row in self.body), strict=True))
        self.numeric = [p for p, cells in enumerate(filled) if 2 * sum(map(_is_number, cells)) > len(cells)]

    def values(self, cells: list[str]) -> list[str]:
        """The cells of a row that should be numbers and are not missing."""
        return _filled(cells[place] for place in self.numeric if place < len(cells))

    def count_numbers(self, row: _Row) -> int:
        """0 for a title, and for a row with text where numbers should be."""
        values = self.values(row.cells)
        return len(values) if all(map(_is_number, values)) and not self.is_title(row) else 0

    def is_title(self, row: _Row) -> bool:
        """Numbers in a row of the wrong length are damage, which must be reported and not skipped."""
        if _COMMENT_MARK.match(row.text):
            return len(row.cells) != self.width or 0 in self.numeric
        if len(row.cells) != self.width:
            return len(values := self.values(row.cells)) < 2 or not all(map(_is_number, values))
        is_padded = self.width > 1 and not any(row.cells[1:])  # as a spreadsheet saves a title
        return is_padded and not all(map(_is_number, _filled(row.cells)))

    def as_names(self, row: _Row) -> list[str]:
        """A name for each column, or none if the row cannot be the header."""
        names = row.cells
        if len(names) == self.width + 1 and not names[-1]:
            names = names[:-1]
        elif len(names) == self.width - 1 > 1 and not any(other.cells[-1].strip() for other in self.body):
            names = [*names, ""]
        elif len(names) == self.width - 1 > 1 and (0 not in self.numeric or row.text.startswith('"')):
            names = ["", *names]  # R gives its row names no heading
        is_padded = self.width > 1 and not any(names[1:])
        return names if len(names) == self.width and self.values(names) and not is_padded else []


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if not _is_missing(cell)]


def _is_series(cells: list[str]) -> bool:
    """Whether numbers rise as years, wavelengths or 0, 1, 2 do."""
    if len(cells) < 2 or not all(map(_is_plain_number, cells)):
        return False
    steps = [b - a for a, b in pairwise(float(cell.replace(",", ".").replace("−", "-")) for cell in cells)]
    is_regular = all(map(str.isdecimal, cells)) or (len(steps) > 1 and math.isclose(min(steps), max(steps)))
    return min(steps) > 0 and (is_regular or len(cells) >= _LONG_SERIES)


def _choose_split(lines: list[str]) -> _Split:
    """The separator that gives the most columns of numbers."""
    text, spaced = "".join(lines), _Split(lines, " ")
    splits = [_Split(lines, mark) for mark in SEPARATORS.values() if mark in text and mark != " "]
    splits = [s for s in splits if s.numeric and s.width > 1 and 2 * len(s.body) > len(spaced.body)]
    # Spaces also occur within labels, so they compete only where they leave nothing but numbers.
    if spaced.body and all(_is_plain_number(cell) and cell[-1] != "," for cell in spaced.body[0].cells):
        splits.insert(sum(split.separator != "," for split in splits), spaced)
    return max(splits, key=lambda split: len(split.numeric), default=spaced)


def _find_header(split: _Split, first: int, header: bool | None) -> int | None:
    """The header's place among the rows, given the place of the first full row of numbers."""
    candidates = {p: names for p, row in enumerate(split.rows[: first + 1]) if (names := split.as_names(row))}
    # Of several rows of words, the header has names that we know, or else more different ones than a row of
    # units or of groups, or else lies below the titles.
    merits = [
        (bool(axis_places(names) or any(map(is_label_name, names))), len(set(values)), place)
        for place, names in candidates.items()
        if len(values := split.values(names)) >= len(split.numeric) - (not names[0].strip())
        and not any(map(_is_number, values))
    ]
    if merits:
        return max(merits)[-1]
    for place, names in candidates.items():
        row, values = split.rows[place], split.values(names)
        others = [other.cells for other in split.body if other is not row]
        has_words = not all(map(_is_number, values))
        is_lone_series = _is_series(values) and not any(_is_series(split.values(cells)) for cells in others)
        names_an_id = any(map(is_label_name, names)) and not any(map(is_label_name, chain(*others)))
        if header or (names_an_id and (has_words or _is_series(values))) or (is_lone_series and not names[0]):
            return place
        if is_lone_series or names_an_id or (has_words and not split.is_title(row)):
            raise CommandError(
                f"Line {row.line + 1} ({row.text[:60]}) could be column names or data. "
                "Give --header or --no-header."
            )
    return None


def _decimal_mark(split: _Split) -> str:
    cells = [cell for row in split.rows for cell in split.values(row.cells) if _is_plain_number(cell)]
    with_comma = [cell for cell in cells if "," in cell]
    is_clear = not all(map(_may_be_thousands, with_comma))
    return "," if is_clear and len(with_comma) > sum("." in cell for cell in cells) else "."


def find_layout(lines: list[str], options: ReadOptions) -> Layout:
    split = _Split(lines, SEPARATORS[options.separator]) if options.separator else _choose_split(lines)
    rows, stated_rows = split.rows, None
    counts = [split.count_numbers(row) for row in rows]
    if not any(counts):
        raise CommandError(
            "The file's first lines hold no column of numbers. Check it, or give --separator or --encoding."
        )
    first = counts.index(max(counts))
    header = None if options.header is False else _find_header(split, first, options.header)
    names, start = (None, 0) if header is None else (split.as_names(rows[header]), header + 1)
    while start < first and split.is_title(row := rows[start]):
        if names and row.text.strip().isdecimal():
            stated_rows = int(row.text)
        elif names and not _COMMENT_MARK.match(row.text):
            break
        start += 1
    titles = start - bool(names) - (stated_rows is not None)
    first_line = rows[start].line if start < len(rows) else len(lines)
    decimal_mark = {"point": ".", "comma": ","}.get(options.decimal or "") or _decimal_mark(split)
    return Layout(split.separator, split.width, names, first_line, titles, stated_rows, decimal_mark)
