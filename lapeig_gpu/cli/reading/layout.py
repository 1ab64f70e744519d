"""Finds a text table's separator, header and decimal mark from its first lines."""

import csv
import re
from collections.abc import Callable, Iterable
from statistics import mode

from ..errors import CommandError
from .first_row import is_far, is_unlike, series_strength
from .names import KNOWN, LABEL, count_index, is_named
from .numbers import MISSING, NUMBER, NUMBER_LIKE
from .sources import ReadOptions

_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "space": " ", "comma": ","}
_TYPICAL_ROWS = 20

_is_number = re.compile(NUMBER.format(marks=".,")).match
_is_number_like = re.compile(NUMBER_LIKE).match
_is_missing = re.compile(MISSING).match
_may_be_thousands = re.compile(r"[-+−]?[1-9]\d?\d?,\d\d\d$").match
_COMMENT_MARK = re.compile(r"^\s*(#+\s+|#(?=[A-Za-z])|//\s*)")  # NumPy and CloudCompare put it before names


class Layout:
    """The first lines as one separator divides them. The last of them show what a row of data is like."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.lines, self.separator = lines, separator
        self.rows: dict[int, list[str]] = {}  # those that are not empty, by their line from 0
        bare = (_COMMENT_MARK.sub("", text) for text in lines)
        bare = (" ".join(text.split()) if separator == " " else text for text in bare)
        reader, line = csv.reader((f"{text}\n" for text in bare), delimiter=separator), 0
        for cells in reader:
            if any(map(str.strip, cells)):
                self.rows[line] = cells
            line = reader.line_num  # a quoted cell can span several lines
        # Backwards, so that a tie goes to the table and not to its title.
        last = [row for row in [*self.rows.values()][::-1][:_TYPICAL_ROWS] if any(map(_is_number_like, row))]
        self.width = mode([len(row) for row in last] or [0])
        self.typical = [row for row in last if len(row) == self.width]
        columns = enumerate(map(_filled, zip(*self.typical, strict=True)))
        self.numeric = [place for place, cells in columns if 2 * _count_numbers(cells) > len(cells)]

    def find_start(self, header: bool | None) -> tuple[list[str], int]:
        """The names of the columns, which are empty without a header, and the line where the data start."""
        lines = [line for line in self.rows if not self._is_title(line)]
        counts = [_count_numbers(self.values(self.rows[line])) for line in lines]
        if not any(counts):
            raise CommandError(
                "The first lines hold no column of numbers. Check them, or give --skip-lines or --separator."
            )
        fullest = lines[counts.index(max(counts))]
        worded = [line for line in self.rows if line < fullest and self._is_worded(self._names(line))]
        if worded and header is not False:
            line = max(reversed(worded), key=self._merit_as_header)
        elif self._is_header(lines[0]) if header is None else header:
            line = lines[0]
        else:
            return [""] * self.width, lines[0]
        if len(names := self._names(line)) != self.width:
            raise CommandError(f"Line {line + 1} does not name {self.width} columns. Give --skip-lines.")
        later = (each for each in self.rows if each > line and not self._is_comment(each))
        start = next(later, len(self.lines))
        first = next(later, start) if self.is_count(start) else start
        if header is None and self._first_row_passes(is_far, first):
            raise CommandError(
                f"Line {first + 1} ({self.lines[first][:60]}) lies far from the rows below it, as a total or "
                "a second header would. Delete it, or give --header if it is a point."
            )
        return names, start

    def decimal_mark(self) -> str:
        cells = [row[p].strip() for row in self.rows.values() if len(row) == self.width for p in self.numeric]
        with_comma = [cell for cell in cells if "," in cell and _is_number(cell)]
        is_clear = not all(map(_may_be_thousands, with_comma))
        return "," if is_clear and len(with_comma) > sum("." in cell for cell in cells) else "."

    def is_count(self, line: int) -> bool:
        return self.width > 1 and line in self.rows and self.lines[line].strip().isdecimal()

    def values(self, row: list[str]) -> list[str]:
        """The cells that should be numbers and are not missing."""
        return _filled(row[place] for place in self.numeric if place < len(row))

    def _is_comment(self, line: int) -> bool:
        row = self.rows[line]
        starts_with_label = len(row) == self.width and 0 not in self.numeric and _count_numbers(row)
        return bool(re.match(r"\s*(#+\s|//)", self.lines[line])) and not starts_with_label

    def _is_title(self, line: int) -> bool:
        """Numbers in a row of the wrong length are damage, which must be reported and not skipped."""
        row = self._names(line)
        if self._is_comment(line) or self.is_count(line):
            return True
        if len(row) != self.width:
            return not min(len(row), 2) <= len(values := self.values(row)) == _count_numbers(values)
        is_padded = self.width > 1 and not "".join(row[1:]).strip()  # as a spreadsheet saves a title
        return is_padded and not (_is_missing(row[0]) or _is_number_like(row[0]))

    def _names(self, line: int) -> list[str]:
        names, is_quoted = self.rows[line], self.lines[line].startswith('"')
        if len(names) == self.width - 1 > 1 and not any(row[-1].strip() for row in self.typical):
            return [*names, ""]  # only the data end in a separator
        if len(names) == self.width - 1 > 1 and (is_quoted or 0 not in self.numeric):
            return ["", *names]  # R gives its row names no heading
        return names[:-1] if len(names) > self.width and not names[-1] else names

    def _is_worded(self, names: list[str]) -> bool:
        """Whether a word stands over each column of numbers, except perhaps an index."""
        if len(names) != self.width:
            return False
        cells = [cell for place in self.numeric if (cell := names[place].strip())]
        words = [cell for cell in _filled(cells) if not _is_number_like(cell)]
        # Among other words, "Na" is sodium and "inf" is inflation.
        named = [cell for cell in cells if cell in words or (cell.isalpha() and 2 * len(words) > len(cells))]
        return bool(words) and len(named) == len(cells) >= len(self.numeric) - count_index(names)

    def _merit_as_header(self, line: int) -> tuple[bool, int]:
        """Unlike a title or a row of units, a header has names that we know, or more different ones."""
        names = self._names(line)
        return any(is_named(name, KNOWN) for name in names), len(set(self.values(names)))

    def _is_header(self, line: int) -> bool:
        """For a first row with numbers. Only a series beside an index, from pandas, is beyond doubt."""
        row = self._names(line)
        values, others = self.values(row), [other for other in self.typical if other is not self.rows[line]]
        counts_columns = len(values) > 2 and values == [str(number) for number in range(len(values))]
        if not row[0] and (counts_columns or _stands_out(series_strength, values, map(self.values, others))):
            return True
        if (
            counts_columns
            or _count_numbers(values) < len(values)
            or _stands_out(series_strength, values, map(self.values, others))
            or _stands_out(_names_an_id, row, others)
            or _stands_out(lambda cells: not cells[0].strip(), row, others)
            or self._first_row_passes(is_unlike, line)
        ):
            raise CommandError(
                f"Line {line + 1} ({self.lines[line][:60]}) could be column names or data. "
                f"Give --header or --no-header, or --skip-lines {line + 1} if it is a title."
            )
        return False

    def _first_row_passes(self, test: Callable[[list[list[str]]], bool], line: int) -> bool:
        """`test` gets the cells that should be numbers, from this line on."""
        rows = [row for each, row in self.rows.items() if each >= line and len(row) == self.width]
        has_cells = len(self.rows.get(line, ())) == self.width
        return has_cells and test([[row[place].strip() for place in self.numeric] for row in rows])


def _stands_out(test: Callable[[list[str]], int], row: list[str], others: Iterable[list[str]]) -> bool:
    return test(row) > max(map(test, others), default=0)


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in cells if not _is_missing(cell)]


def _count_numbers(cells: list[str]) -> int:
    return sum(map(bool, map(_is_number_like, cells)))


def _names_an_id(row: list[str]) -> bool:
    return any(is_named(cell, LABEL) for cell in row)


def find_layout(lines: list[str], options: ReadOptions) -> Layout:
    """With the separator that gives the most columns of numbers. The first wins a tie."""
    if options.separator:
        return Layout(lines, _SEPARATORS[options.separator])
    text, spaced = "".join(lines), Layout(lines, " ")
    # Spaces also occur within labels, so they compete only where they leave nothing but numbers.
    marks = "\t;| ," if spaced.typical and all(map(_is_number, spaced.typical[0])) else "\t;|,"
    with_comma = [cell for row in spaced.typical for cell in spaced.values(row) if "," in cell]
    if sum(map(bool, map(_is_number, with_comma))) > len(spaced.typical):
        marks = "\t;| "  # they divide numbers with decimal commas
    layouts = [spaced if mark == " " else Layout(lines, mark) for mark in marks if mark in text]
    layouts = [e for e in layouts if e.numeric and e.width > 1 and 2 * len(e.typical) > len(spaced.typical)]
    return max(layouts, key=lambda layout: len(layout.numeric), default=spaced)
