"""Which cells of a column are numbers, missing values or text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .model import to_arrow, to_numpy

# These patterns suit both Python's re and Arrow's RE2.
MISSING = r"(?i)^(|na|n/a|#n/a|<na>|[-+]?nan|null|none|missing|--?|\?|\.)$"
_NUMBER = r"(?i)^[-+−]?((\d+[{0}]?\d*|[{0}]\d+)(e[-+]?\d+)?|inf(inity)?)$"
# A number with digit groups, the other decimal mark, a currency, a bound or a unit.
DRESSED_NUMBER = (
    "(?i)^[<>(~]?[-+−]?[$€£]? ?[-+]?\\d[\\d .,'’\u00a0\u202f]*([ed][-+]?\\d+)?"
    "([ \u00a0]?[%$€£)°]| [a-zµ°]{1,3})?-?$"
)
DOTTED_DATE = r"^\d{1,4}\.\d\d?\.\d\d(\d\d)?$"
_PROBE_ROWS, _SAMPLE_ROWS = 64, 2000


def number_pattern(decimal_marks: str) -> str:
    return _NUMBER.format(decimal_marks)


class Numbers(NamedTuple):
    values: np.ndarray  # NaN for missing values and for text
    text_rows: np.ndarray
    is_numeric: bool  # meant as numbers, though some cells may not be


def matches(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(column, pattern)
    return to_numpy(found.fill_null(False) if found.null_count else found)


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def read_numbers(column: pa.ChunkedArray, decimal_mark: str = ".", grouped: bool = False) -> Numbers:
    """`grouped` allows marks between thousands, which is safe only when the user gave the decimal mark."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        values = to_numpy(column if kind == pa.float32() else column.cast(pa.float64(), safe=False))
        return Numbers(values, np.empty(0, int), not np.isnan(values).all())
    if not is_text(column):
        return _no_numbers(len(column))
    try:
        _cast(column[:_PROBE_ROWS], decimal_mark)  # failing on a whole column of text is slow
        return read_numbers(_cast(column, decimal_mark))
    except pa.ArrowInvalid:
        return _read_cells(pc.utf8_trim_whitespace(column), decimal_mark, grouped)


def read_numbers_if_any(column: pa.ChunkedArray, decimal_mark: str, grouped: bool) -> Numbers:
    """Like read_numbers, but a long column of labels is known by a sample from all its length."""
    if is_text(column) and len(column) > _SAMPLE_ROWS:
        rows = np.random.default_rng(0).integers(len(column), size=_SAMPLE_ROWS)
        sample = read_numbers(column.take(to_arrow(rows)), decimal_mark, grouped)
        if len(sample.text_rows) and np.isnan(sample.values).all() and not sample.is_numeric:
            return _no_numbers(len(column))
    return read_numbers(column, decimal_mark, grouped)


def _no_numbers(count: int) -> Numbers:
    return Numbers(np.broadcast_to(np.nan, count), np.arange(count), False)


def _cast(column: pa.ChunkedArray, decimal_mark: str) -> pa.ChunkedArray:
    if decimal_mark == ",":
        column = pa.chunked_array(map(_with_marks_swapped, column.chunks), column.type)
    return column.cast(pa.float64())


def _with_marks_swapped(cells: pa.Array) -> pa.Array:
    """Exchanges commas and points in one pass over the bytes, so that a stray point still fails to cast."""
    validity, offsets, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b",.", b".,")))
    return pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, swapped], offset=cells.offset)


def _read_cells(cells: pa.ChunkedArray, decimal_mark: str, grouped: bool) -> Numbers:
    if grouped:
        group_mark = f"[{'.' if decimal_mark == ',' else ','} '’\u00a0\u202f]"
        in_groups = matches(cells, rf"^[-+−]?[1-9]\d?\d?({group_mark}\d\d\d)+([{decimal_mark}]\d*)?$")
        cells = pc.if_else(to_arrow(in_groups), pc.replace_substring_regex(cells, group_mark, ""), cells)
    is_number = matches(cells, number_pattern(decimal_mark))
    number_rows, other_rows = np.flatnonzero(is_number), np.flatnonzero(~is_number)
    written = cells.take(to_arrow(number_rows)) if len(other_rows) else cells
    plain = pc.replace_substring(pc.replace_substring(written, ",", "."), "−", "-")
    values = np.full(len(cells), np.nan)
    if len(number_rows):
        values[number_rows] = to_numpy(plain.cast(pa.float64()))
    if not len(other_rows):
        return Numbers(values, other_rows, True)

    others = cells.take(to_arrow(other_rows))
    text_rows = other_rows[~(matches(others, MISSING) | to_numpy(others.is_null()))]
    if not len(text_rows):
        return Numbers(values, text_rows, len(number_rows) > 0)
    dressed = int(matches(others, DRESSED_NUMBER).sum())
    dressed -= int(matches(others, DOTTED_DATE).sum()) if dressed else 0
    mostly_numbers = len(number_rows) + dressed >= len(text_rows) - dressed
    # Measurements among many repeats of a word such as "n.d." are still measurements.
    has_fractions = not is_whole(values)
    with_placeholders = has_fractions and len(cells.take(to_arrow(text_rows)).unique()) <= 2
    return Numbers(values, text_rows, mostly_numbers or with_placeholders)


def is_whole(values: np.ndarray) -> bool:
    """Missing values aside. The first rows usually settle it."""
    return not any((np.floor(part) < part).any() for part in (values[:_PROBE_ROWS], values))
