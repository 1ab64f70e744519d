"""A file's coordinates, checked, with the columns that travel beside them."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import CommandError
from .columns import ColumnChoice, ask, counts_rows, unnamed_colours
from .formats import read_file
from .model import Array, ReadOptions, Table, display_names, position_names, to_arrow
from .names import abridged, axis_places, parse_columns
from .numbers import Numbers, is_text, matches, read_numbers, read_numbers_if_any

_SWAMPING_SPREAD = 10  # times the median standard deviation of the other columns
_SUMMARY_ROW = r"(?i)^\s*((grand |sub)?totals?|sum|mean|average):?\s*$"
_WIDEST_INSPECTED_ARRAY = 12


@dataclass(frozen=True)
class Dataset:
    points: Any  # what the graph is built on: the complete rows, standardized if that was asked for
    coordinate_names: list[str]
    passed: pa.Table  # the columns for the output, with every row of the file
    notes: list[str]
    positions: np.ndarray | None = None  # of every row, in the file's units, if it has two or three axes
    faces: np.ndarray | None = None
    decimal_mark: str = "."  # of the text in `passed`
    complete_rows: np.ndarray | None = None  # None if all are

    def on_all_rows(self, values: np.ndarray) -> np.ndarray:
        """Values at the points, with NaN in the rows that were skipped."""
        if self.complete_rows is None:
            return values
        spread = np.full((len(self.complete_rows), *values.shape[1:]), np.nan, values.dtype)
        spread[self.complete_rows] = values
        return spread

    def at_points(self, values: np.ndarray) -> np.ndarray:
        return values if self.complete_rows is None else values[self.complete_rows]

    def rows_in_file(self, point_numbers: np.ndarray) -> np.ndarray:
        if self.complete_rows is None:
            return point_numbers
        return np.flatnonzero(self.complete_rows)[point_numbers]

    def mesh_faces(self) -> np.ndarray:
        """For a command that needs the whole mesh."""
        if self.faces is None:
            raise CommandError("--method mesh needs faces, and this file has none. Leave it out.")
        if self.complete_rows is not None:
            raise CommandError("A mesh needs every coordinate of every vertex. Fill in the missing ones.")
        return self.faces

    def facts(self) -> dict[str, str]:
        facts = {"points": "; ".join([f"{self.points.shape[0]:,}", *self.notes])}
        facts["coordinates"] = abridged(self.coordinate_names) or "none: the input is the graph"
        if others := [name for name in display_names(self.passed) if name not in self.coordinate_names]:
            facts["other columns"] = abridged(others, 20)
        return facts

    def json_fields(self) -> dict[str, Any]:
        skipped: Any = [] if self.complete_rows is None else np.flatnonzero(~self.complete_rows)
        return {
            "n_samples": self.points.shape[0],
            "n_features_in": self.points.shape[1],
            "feature_names_in": self.coordinate_names,
            "skipped_rows": skipped,
        }


def load_dataset(path: Path, options: ReadOptions, are_affinities: bool = False) -> Dataset:
    source = read_file(path, options)
    if are_affinities:
        if isinstance(source, Table) or options.columns or options.standardize or options.skip_missing:
            raise CommandError(
                "--affinity precomputed takes a whole square matrix from an NPY, NPZ or h5ad file, "
                "without --columns, --standardize or --skip-missing."
            )
        return Dataset(source.matrix, [], _labels_of(source), source.notes)
    if (rows := len(source.columns) if isinstance(source, Table) else source.matrix.shape[0]) < 2:
        raise CommandError(f"{path} holds {rows} point(s), and a graph needs at least 2.")
    dataset = _from_table(source, options) if isinstance(source, Table) else _from_array(source, options)
    if not isinstance(dataset.points, np.ndarray):
        if options.standardize or options.skip_missing:
            raise CommandError("--standardize and --skip-missing need a dense array, and this one is sparse.")
        return dataset
    dataset = _without_missing(dataset, options.skip_missing)
    if options.standardize:
        return replace(dataset, points=_standardized(dataset.points), notes=[*dataset.notes, "standardized"])
    if options.standardize is None and isinstance(source, Table) and not source.is_cloud:
        _check_units(dataset.points, dataset.coordinate_names)
    return dataset


def _labels_of(array: Array) -> pa.Table:
    return pa.table({k: to_arrow(v) if isinstance(v, np.ndarray) else v for k, v in array.labels.items()})


def _from_array(array: Array, options: ReadOptions) -> Dataset:
    matrix, labels = array.matrix, dict(array.labels)
    names, is_dense = position_names(matrix.shape[1]), isinstance(matrix, np.ndarray)
    places = list(range(len(names)))
    if options.columns:
        chosen = parse_columns(options.columns, names)
        if is_dense and len(names) <= _WIDEST_INSPECTED_ARRAY:
            labels |= {names[place]: matrix[:, place] for place in places if place not in chosen}
        matrix, names = (matrix if is_dense else matrix.tocsr())[:, chosen], [names[p] for p in chosen]
    elif is_dense and len(names) > 1:
        if counters := [p for p in (0, len(names) - 1) if counts_rows(matrix[:, p].astype(np.float64))]:
            ask(counters, "could be a row number", places, names, by_name=False)
        if colours := unnamed_colours({place: matrix[:, place] for place in places}):
            ask(colours, "could be a colour", places, names, by_name=False)
    positions = matrix if is_dense and len(names) in (2, 3) else None
    return Dataset(matrix, names, _labels_of(replace(array, labels=labels)), array.notes, positions)


def _from_table(table: Table, options: ReadOptions) -> Dataset:
    columns, names = table.columns, display_names(table.columns)
    axes = axis_places(names) if table.is_cloud else []
    chosen = parse_columns(options.columns, names) if options.columns else axes
    wanted = sorted({*chosen, *axes}) if chosen else range(len(names))
    reader = read_numbers if chosen else read_numbers_if_any
    read = partial(reader, decimal_mark=table.decimal_mark, grouped=options.decimal is not None)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        numbers = dict(zip(wanted, pool.map(read, (columns[place] for place in wanted)), strict=True))
    chosen = chosen or ColumnChoice(table, list(numbers.values())).coordinates()
    for place in chosen:
        _check_cells(names[place], columns[place], numbers[place])
    _check_last_row(columns)

    def stacked(places: list[int]) -> np.ndarray:
        return np.stack([numbers[place].values for place in places]).T

    points = stacked(chosen)
    positions = stacked(axes) if axes and axes != chosen else points if len(chosen) in (2, 3) else None
    if table.is_cloud and not table.has_header and len(chosen) <= 3:
        for place, axis in zip(chosen, "xyz", strict=False):
            names[place] = axis
        columns = columns.rename_columns(names)
    passed = columns if table.is_cloud else columns.select(sorted(set(range(len(names))) - set(chosen)))
    names = [names[place] for place in chosen]
    return Dataset(points, names, passed, table.notes, positions, table.faces, table.decimal_mark)


def _check_cells(name: str, column: pa.ChunkedArray, numbers: Numbers) -> None:
    if not len(numbers.text_rows):
        return
    row = int(numbers.text_rows[0])
    cell = str(column[row].as_py())
    remedy = "Correct the file, or leave the column out with --columns."
    if (
        numbers.is_numeric
        and any(mark in cell for mark in ".,'’ \u00a0\u202f")
        and cell.strip()[-1].isdigit()
    ):
        remedy = "If its marks group digits, give --decimal point or --decimal comma. If not, correct it."
    raise CommandError(
        f"Column {name!r} holds {cell[:60]!r} in data row {row + 1:,}, which is not a plain number "
        f"({len(numbers.text_rows):,} such cell(s) in all). {remedy}"
    )


def _check_last_row(columns: pa.Table) -> None:
    for column in filter(is_text, columns.columns):
        mark = column[-1].as_py() or ""
        if re.match(_SUMMARY_ROW, mark) and matches(column, _SUMMARY_ROW).sum() == 1:
            raise CommandError(
                f"The last row is marked {mark!r}, so it seems to sum up the others. "
                "Delete it, or rename it if it is a point."
            )


def _without_missing(dataset: Dataset, skip: bool) -> Dataset:
    finite = np.isfinite(dataset.points)
    if finite.all():
        return dataset
    complete = finite.all(axis=1)
    count, first = int((~complete).sum()), int(complete.argmin())
    lacking = abridged([dataset.coordinate_names[place] for place in np.flatnonzero(~finite.all(axis=0))])
    if complete.sum() < 2:
        raise CommandError(f"Nearly every row lacks a value in {lacking}. Choose others with --columns.")
    if not skip:
        raise CommandError(
            f"{count:,} of {len(complete):,} rows have a missing or infinite value in {lacking}; "
            f"the first is data row {first + 1:,}. "
            "Fill them in, or give --skip-missing to leave them out of the graph."
        )
    notes = [*dataset.notes, f"left out {count:,} row(s) with missing values"]
    return replace(dataset, points=dataset.points[complete], complete_rows=complete, notes=notes)


def _spreads(points: np.ndarray) -> np.ndarray:
    """Standard deviations, and exactly 0 for a constant column."""
    shifted = np.subtract(points, points[0], dtype=np.float64)
    peak = max(shifted.max(), -shifted.min()) or 1.0
    shifted /= peak  # or the squares of extreme values would overflow
    shifted -= shifted.mean(axis=0)
    return peak * np.sqrt(np.einsum("ij,ij->j", shifted, shifted) / len(points))


def _standardized(points: np.ndarray) -> np.ndarray:
    spreads = _spreads(points)
    return (points - points.mean(axis=0, dtype=np.float64)) / np.where(spreads > 0, spreads, np.inf)


def _check_units(points: np.ndarray, names: list[str]) -> None:
    if len(axis_places(names)) == len(names):
        return
    spreads = _spreads(points)
    widest = int(spreads.argmax())
    others = np.delete(spreads, widest)
    if others.any() and (ratio := spreads[widest] / np.median(others[others > 0])) > _SWAMPING_SPREAD:
        raise CommandError(
            f"Column {names[widest]!r} varies {ratio:,.0f} times as much as the others typically do, so it "
            "would swamp them. Give --standardize to weigh all alike, "
            "or --no-standardize to keep their units."
        )
