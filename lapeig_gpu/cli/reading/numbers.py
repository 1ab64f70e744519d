"""Which cells of a column are numbers, missing values or text."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .tables import to_arrow, to_numpy

MISSING_WORDS = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "-nan", "NULL", "None", "missing", "--", *"-?."]
# These patterns suit both Python's re and Arrow's RE2.
MISSING = rf"(?i)^\s*({'|'.join(map(re.escape, MISSING_WORDS))})\s*$"
NUMBER = r"(?i)^\s*[-+−]?((\d+\.?|\d*[{marks}]\d+)(e[-+]?\d+)?|inf(inity)?)\s*$"
# Also with digit groups, a currency, a bound or a unit. To take these for labels would lose a feature.
NUMBER_LIKE = NUMBER.format(marks=".,") + (
    "|^\\s*[<>(~]?[-+−]?[$€£]? ?[-+]?\\d[\\d .,'’\u00a0\u202f]*([ed][-+]?\\d+)?"
    "([ \u00a0]?[%$€£)°]| [a-zµ°]{1,3})?-?\\s*$"
)
_DOTTED_DATE = r"^\s*\d{1,4}\.\d\d?\.\d\d(\d\d)?\s*$"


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


def _cast_if_plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Most columns of numbers need no patterns, which take far longer."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64()) if is_text(column) else column
    return column


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Whether half the cells are meant as numbers, or half the different ones, since "n.d." can be many."""
    if not is_text(column := _cast_if_plain(column)):
        return holds_numbers(column.type) and not np.isnan(read_numbers(column)[0]).all()
    for cells in (column.drop_null(), pa.chunked_array([column.unique().drop_null()])):
        meant = np.count_nonzero(matches(cells, NUMBER_LIKE) & ~matches(cells, _DOTTED_DATE))
        if meant and 2 * meant >= np.count_nonzero(~matches(cells, MISSING)):
            return True
    return False


def read_numbers(
    column: pa.ChunkedArray, decimal_mark: str = ".", grouped: bool = False, out: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The values, with NaN for all else, and the rows that hold text. `grouped` allows thousands marks."""
    column = _cast_if_plain(column) if decimal_mark == "." else column
    if holds_numbers(column.type):
        floats = column if column.type == pa.float32() else column.cast(pa.float64(), safe=False)
        return to_numpy(floats, out), np.empty(0, int)
    values = np.empty(len(column)) if out is None else out
    values[:] = np.nan
    if not is_text(column):
        return values, np.arange(len(column))
    cells = pc.utf8_trim_whitespace(column)
    if grouped:
        group_mark = f"[{'.' if decimal_mark == ',' else ','} '’\u00a0\u202f]"
        in_groups = matches(cells, rf"^[-+−]?[1-9]\d?\d?({group_mark}\d\d\d)+([{decimal_mark}]\d*)?$")
        cells = pc.if_else(to_arrow(in_groups), pc.replace_substring_regex(cells, group_mark, ""), cells)
    is_number = matches(cells, NUMBER.format(marks=decimal_mark))
    written = cells.take(to_arrow(np.flatnonzero(is_number)))
    plain = pc.replace_substring(pc.replace_substring(written, ",", "."), "−", "-")
    values[is_number] = to_numpy(plain.cast(pa.float64()))
    return values, np.flatnonzero(~(is_number | matches(cells, MISSING) | to_numpy(cells.is_null())))
