"""Which cells of a column are numbers, missing values or text."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .model import to_arrow, to_numpy

MISSING_WORDS = (
    "",
    "NA",
    "N/A",
    "#N/A",
    "<NA>",
    "NaN",
    "-nan",
    "NULL",
    "None",
    "missing",
    "-",
    "--",
    "?",
    ".",
)
# These patterns suit both Python's re and Arrow's RE2.
MISSING = f"(?i)^({'|'.join(map(re.escape, MISSING_WORDS))})$"
_NUMBER = r"(?i)^[-+−]?((\d+[{0}]?\d*|[{0}]\d+)(e[-+]?\d+)?|inf(inity)?)$"
# A number with digit groups, the other decimal mark, a currency, a bound or a unit.
DRESSED_NUMBER = (
    "(?i)^[<>(~]?[-+−]?[$€£]? ?[-+]?\\d[\\d .,'’\u00a0\u202f]*([ed][-+]?\\d+)?"
    "([ \u00a0]?[%$€£)°]| [a-zµ°]{1,3})?-?$"
)
_DOTTED_DATE = r"^\d{1,4}\.\d\d?\.\d\d(\d\d)?$"


class Numbers(NamedTuple):
    values: np.ndarray  # NaN for missing values and for text
    text_rows: np.ndarray
    is_numeric: bool  # meant as numbers, though some cells may not be


def number_pattern(decimal_marks: str) -> str:
    return _NUMBER.format(decimal_marks)


def matches(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(column, pattern)
    return to_numpy(found.fill_null(False) if found.null_count else found)


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_whole(values: np.ndarray) -> bool:
    """Missing values aside."""
    return not (np.floor(values) < values).any()


def as_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column if column.type == pa.float32() else column.cast(pa.float64(), safe=False)


def read_numbers(column: pa.ChunkedArray, decimal_mark: str = ".", grouped: bool = False) -> Numbers:
    """`grouped` allows marks between thousands, which is safe only when the user gave the decimal mark."""
    if holds_numbers(column.type):
        values = to_numpy(as_floats(column))
        return Numbers(values, np.empty(0, int), not np.isnan(values).all())
    if not is_text(column):
        return Numbers(np.full(len(column), np.nan), np.arange(len(column)), False)
    with suppress(pa.ArrowInvalid):  # most columns are plain
        if decimal_mark == ".":
            return read_numbers(column.cast(pa.float64()))
    cells = pc.utf8_trim_whitespace(column)
    if grouped:
        group_mark = f"[{'.' if decimal_mark == ',' else ','} '’\u00a0\u202f]"
        in_groups = matches(cells, rf"^[-+−]?[1-9]\d?\d?({group_mark}\d\d\d)+([{decimal_mark}]\d*)?$")
        cells = pc.if_else(to_arrow(in_groups), pc.replace_substring_regex(cells, group_mark, ""), cells)
    is_number = matches(cells, number_pattern(decimal_mark))
    number_rows, other_rows = np.flatnonzero(is_number), np.flatnonzero(~is_number)
    written, others = cells.take(to_arrow(number_rows)), cells.take(to_arrow(other_rows))
    values = np.full(len(cells), np.nan)
    plain = pc.replace_substring(pc.replace_substring(written, ",", "."), "−", "-")
    values[number_rows] = to_numpy(plain.cast(pa.float64()))

    text_rows = other_rows[~(matches(others, MISSING) | to_numpy(others.is_null()))]
    meant = len(number_rows) + int((matches(others, DRESSED_NUMBER) & ~matches(others, _DOTTED_DATE)).sum())
    is_mostly_numbers = 2 * meant >= max(len(number_rows) + len(text_rows), 1)
    # Measurements among many repeats of a word such as "n.d." are still measurements.
    has_placeholders = not is_whole(values) and len(cells.take(to_arrow(text_rows)).unique()) <= 2
    return Numbers(values, text_rows, is_mostly_numbers or has_placeholders)
