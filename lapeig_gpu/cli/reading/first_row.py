"""Whether a first row of numbers resembles those below it. Rows are lists of cells, as they were written."""

import numpy as np

_LONG_SERIES = 8  # numbers that are not in order by chance
_LEAST_ROWS = 8  # that show what a row is like
_FAR = 2  # times the extent of the other rows


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


@np.errstate(all="ignore")
def series_strength(cells: list[str]) -> int:
    """1 if numbers rise or fall as years, wavelengths or 0, 1, 2 do, 2 if they do so evenly, and else 0."""
    steps = np.diff([*map(_number, cells)])
    if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
        return 0
    if len(steps) > 1 and np.allclose(steps, steps[0], atol=0):
        return 2
    return int(len(cells) >= _LONG_SERIES or (steps[0] > 0 and "".join(cells).isdecimal()))


@np.errstate(all="ignore")
def is_far(rows: list[list[str]]) -> bool:
    """Whether the first lies far outside the box around the others, as a whole or in most columns."""
    if len(rows) <= _LEAST_ROWS:
        return False
    values = np.array([[*map(_number, row)] for row in rows])
    values[np.isinf(values)] = np.nan
    least, most = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    gaps, extents = np.nan_to_num([np.maximum(least - values[0], values[0] - most).clip(0), most - least])
    is_outside = (gaps > _FAR * extents)[extents > 0]
    return bool(
        np.hypot.reduce(gaps) > _FAR * np.hypot.reduce(extents) or 2 * is_outside.sum() > len(is_outside)
    )


def _is_rounder(rows: list[list[str]]) -> bool:
    """Whether the first has different numbers, as names are, with under half the decimals of any other."""

    def decimals(row: list[str]) -> int:
        """To 12 digits, since 0.30000000000000004 was meant as 0.3."""
        numbers = (np.format_float_positional(_number(cell), 12, fractional=False) for cell in row)
        return sum(len(number.partition(".")[2].rstrip("0")) for number in numbers)

    first, *others = rows
    if (
        len(others) < _LEAST_ROWS
        or not 2 < len(first) == len(set(first))
        or np.isnan([*map(_number, first)]).any()
    ):
        return False
    limit = 2 * decimals(first) + 1
    return all(decimals(row) > limit for row in others)


def is_unlike(rows: list[list[str]]) -> bool:
    return is_far(rows) or _is_rounder(rows)
