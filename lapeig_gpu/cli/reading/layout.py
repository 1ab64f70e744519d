"""Finds a text table's separator, header and decimal mark from its first lines."""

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

_is_plain_number = re.compile(number_pattern(".,")).match
_is_dressed_number = re.compile(DRESSED_NUMBER).match
_is_missing = re.compile(MISSING).match
_may_be_thousands = re.compile(r"[-+−]?[1-9]\d?\d?,\d\d\d$").match
_COMMENT_MARK = re.compile(
    r"^\s*(#+\s+|#(?=[a-z]|[A-Z]\w*[,;|\s])|//\s*)"
)  # as NumPy and CloudCompare write names
_TYPICAL_ROWS = 20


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
    is_comment: bool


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
                self.rows.append(_Row(line, cells, bool(_COMMENT_MARK.match(lines[line]))))
            line = reader.line_num  # a quoted cell can span several lines
        # The last rows come first, so that a tie goes to the table and not to its title.
        last = [[cell.strip() for cell in row.cells] for row in self.rows[: -_TYPICAL_ROWS - 1 : -1]]
        widths = Counter(len(cells) for cells in last if any(map(_is_number, cells)))
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.body = [cells for cells in last if len(cells) == self.width and any(map(_is_number, cells))]
        filled = [[cell for cell in cells if not _is_missing(cell)] for cells in zip(*self.body, strict=True)]
        self.numeric = [p for p, cells in enumerate(filled) if 2 * sum(map(_is_number, cells)) > len(cells)]

    def values(self, cells: list[str]) -> list[str]:
        """The cells of a row that should be numbers and are not missing."""
        values = (cells[place].strip() for place in self.numeric if place < len(cells))
        return [value for value in values if not _is_missing(value)]

    def is_data(self, row: _Row) -> bool:
        """True for a row of the wrong length too, which must be reported and not skipped as a title."""
        values, is_full = self.values(row.cells), len(row.cells) == self.width
        return len(values) > (not is_full) and all(map(_is_number, values)) and not self.is_title(row)

    def is_title(self, row: _Row) -> bool:
        """A spreadsheet pads its title with separators."""
        if row.is_comment:
            return len(row.cells) != self.width or 0 in self.numeric
        return not any(row.cells[1:]) and self.width > 1 and not _is_number(row.cells[0].strip())

    def as_names(self, row: _Row) -> list[str]:
        """A name for each column, or none if the row cannot be the header."""
        names = row.cells
        if len(names) == self.width + 1 and not names[-1]:
            names = names[:-1]
        elif len(names) == self.width - 1 > 1:
            ends_in_separator = not any(cells[-1] for cells in self.body)
            names = [*names, ""] if ends_in_separator else ["", *names]  # R gives row names no heading
            if not (ends_in_separator or 0 not in self.numeric or _count_up([c[0] for c in self.body[::-1]])):
                return []
        is_padded_title = self.width > 1 and not any(names[1:])
        return names if len(names) == self.width and self.values(names) and not is_padded_title else []


def _count_up(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(float(a) < float(b) for a, b in pairwise(cells))


def _choose_split(lines: list[str]) -> _Split:
    """The separator that gives the most columns of numbers."""
    text, spaced = "".join(lines), _Split(lines, " ")
    splits = [_Split(lines, mark) for mark in SEPARATORS.values() if mark in text and mark != " "]
    splits = [s for s in splits if s.numeric and s.width > 1 and 2 * len(s.body) > len(spaced.body)]
    # Spaces also occur within labels, so they compete only where they leave nothing but numbers.
    if spaced.body and all(_is_plain_number(cell) and cell[-1] != "," for cell in spaced.body[0]):
        splits.insert(sum(split.separator != "," for split in splits), spaced)
    return max(splits, key=lambda split: len(split.numeric), default=spaced)


def _find_header(split: _Split, first: int, header: bool | None) -> int | None:
    """The header's place among the rows, given the place of the first row of numbers."""
    candidates = {p: names for p, row in enumerate(split.rows[: first + 1]) if (names := split.as_names(row))}
    if worded := [p for p, names in candidates.items() if not any(map(_is_number, split.values(names)))]:
        # The lowest row with a different name for each column. Units and groups of columns repeat.
        return max(worded, key=lambda place: (len(set(split.values(candidates[place]))), place))
    for place, names in candidates.items():
        # The names may be numbers, such as years, wavelengths or 0, 1, 2.
        others = [
            cells for cells in split.body if cells != [cell.strip() for cell in split.rows[place].cells]
        ]
        counts = len(split.values(names)) > 1 and _count_up(split.values(names))
        counts_alone = counts and not any(_count_up(split.values(cells)) for cells in others)
        names_an_id = any(map(is_label_name, names)) and not any(is_label_name(c) for o in others for c in o)
        if header or (names_an_id and (counts or place < first)) or (counts_alone and not names[0].strip()):
            return place
        if counts_alone or names_an_id or (place < first and not split.rows[place].is_comment):
            raise CommandError(
                f"Line {split.rows[place].line + 1} ({', '.join(names)[:60]}) could be column names or data. "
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
    rows, names, stated_rows = split.rows, None, None
    first = next((place for place, row in enumerate(rows) if split.is_data(row)), None)
    if first is None:
        raise CommandError(
            "The file's first lines hold no column of numbers. Check it, or give --separator or --encoding."
        )
    header = None if options.header is False else _find_header(split, first, options.header)
    if header is None:
        fitting = (
            p for p in range(first) if len(rows[p].cells) == split.width and not split.is_title(rows[p])
        )
        start = titles = next(fitting, first)
    else:
        titles, start, names = header, header + 1, split.as_names(rows[header])
        if start < first and len(rows[start].cells) == 1 < split.width and rows[start].cells[0].isdecimal():
            start, stated_rows = start + 1, int(rows[start].cells[0])
    first_line = rows[start].line if start < len(rows) else len(lines)
    decimal_mark = {"point": ".", "comma": ","}.get(options.decimal or "") or _decimal_mark(split)
    return Layout(split.separator, split.width, names, first_line, titles, stated_rows, decimal_mark)
