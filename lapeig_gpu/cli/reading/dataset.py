"""A file's coordinates, checked, with the columns that travel beside them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...distributed.group import ALONE, Group
from ..errors import CommandError
from .columns import WIDEST_SCAN, check_array, choose_coordinates
from .formats import read_file
from .model import Array, ReadOptions, Table, display_names, position_names, table_of, to_arrow, to_numpy
from .names import abridged, axis_places, parse_columns
from .numbers import as_floats, holds_numbers, is_text, matches, read_numbers

_SWAMPING_SPREAD = 10  # times the median standard deviation of the other columns
_SUMMARY_ROW = r"(?i)^\s*((grand |sub)?totals?|sum|mean|average):?\s*$"
_GROUPED_NUMBER = r"[-+−]?\d+([.,'’\s]\d{3})*([.,]\d+)?"
_INSPECTED_ROWS = 10_000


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
    key: str | None = None  # the name of the array in its file
    group: Group = ALONE  # the ranks that each have consecutive rows of the file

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
        notes = [f"array {self.key}", *self.notes] if self.key else self.notes
        facts = {"points": "; ".join([f"{self.group.sum(self.points.shape[0]):,}", *notes])}
        facts["coordinates"] = abridged(self.coordinate_names) or "none: the input is the graph"
        if others := [name for name in display_names(self.passed) if name not in self.coordinate_names]:
            facts["other columns"] = abridged(others, 20)
        return facts

    def json_fields(self) -> dict[str, Any]:
        skipped: Any = [] if self.complete_rows is None else _incomplete_rows(self.group, self.complete_rows)
        return {
            "n_samples": self.group.sum(self.points.shape[0]),
            "n_features_in": self.points.shape[1],
            "feature_names_in": self.coordinate_names,
            "skipped_rows": skipped,
        }


def load_dataset(path: Path, options: ReadOptions, are_affinities: bool = False) -> Dataset:
    source = read_file(path, options)
    if (rows := len(source.columns) if isinstance(source, Table) else source.matrix.shape[0]) < 2:
        raise CommandError(f"{path} holds {rows} point(s), and a graph needs at least 2.")
    if are_affinities:
        return _from_weights(source, options)
    return cleaned(with_coordinates(source, options), options, source)


def with_coordinates(source: Table | Array, options: ReadOptions) -> Dataset:
    return _from_table(source, options) if isinstance(source, Table) else _from_array(source, options)


def cleaned(dataset: Dataset, options: ReadOptions, source: Table | Array) -> Dataset:
    """Without missing values, and in units that were checked or standardized."""
    if not isinstance(dataset.points, np.ndarray):
        if options.standardize or options.skip_missing:
            raise CommandError("--standardize and --skip-missing need a dense array, and this one is sparse.")
        return dataset
    dataset = _without_missing(dataset, options.skip_missing)
    if options.standardize:
        points = _standardized(dataset.group, dataset.points)
        return replace(dataset, points=points, notes=[*dataset.notes, "standardized"])
    if options.standardize is None and isinstance(source, Table) and not source.is_cloud:
        _check_units(dataset.group, dataset.points, dataset.coordinate_names)
    return dataset


def _from_weights(source: Table | Array, options: ReadOptions) -> Dataset:
    if options.columns or options.standardize or options.skip_missing:
        raise CommandError(
            "--affinity precomputed takes a whole square matrix, "
            "without --columns, --standardize or --skip-missing."
        )
    if isinstance(source, Array):
        return Dataset(source.matrix, [], table_of(source.labels), [], key=source.key)
    columns, names = source.columns, source.columns.column_names
    labels = [place for place, name in enumerate(names) if name in source.index_names]
    labels = labels or [0] * (len(names) == len(columns) + 1)
    places = [place for place in range(len(names)) if place not in labels]
    if len(places) != len(columns):
        raise CommandError(
            "--affinity precomputed takes a square table, whose first column may name the rows. This one "
            f"has {len(columns):,} rows and {len(names):,} columns. Save a list of edges as Matrix Market."
        )
    headings = [names[place].strip() for place in places]
    row_names = [str(name).strip() for name in columns[labels[0]].to_pylist()] if labels else headings
    if row_names != headings and sorted(row_names) == sorted(headings):
        raise CommandError("The table's rows and columns are in different orders. Sort both alike.")
    return Dataset(_stack(source, places, options), [], columns.select(labels), source.notes)


def _from_array(array: Array, options: ReadOptions) -> Dataset:
    matrix, labels = array.matrix, dict(array.labels)
    names, is_dense = position_names(matrix.shape[1], array.column_prefix), isinstance(matrix, np.ndarray)
    if options.columns:
        chosen = parse_columns(options.columns, names)
        if is_dense and len(names) <= WIDEST_SCAN:
            labels |= {name: matrix[:, place] for place, name in enumerate(names) if place not in chosen}
        matrix, names = matrix[:, chosen], [names[place] for place in chosen]
    elif is_dense and names:
        check_array(matrix[:1000])
    positions = matrix if is_dense and len(names) in (2, 3) else None
    return Dataset(matrix, names, table_of(labels), [], positions, key=array.key)


def _from_table(table: Table, options: ReadOptions) -> Dataset:
    columns, names = table.columns, display_names(table.columns)
    chosen, axes = choose_coordinates(table, options), axis_places(names) if table.is_cloud else []
    is_stacked = table.positions is not None and chosen == axes
    points: Any = table.positions if is_stacked else _stack(table, chosen, options)
    _check_last_row(columns)
    positions = points if len(chosen) in (2, 3) else None
    if axes and axes != chosen:
        positions = _stack(table, axes, options)
    if table.is_cloud and not table.has_header and len(chosen) <= 3:
        for place, axis in zip(chosen, "xyz", strict=False):
            names[place] = axis
        columns = columns.rename_columns(names)
    for place, values in zip(chosen, points.T, strict=True):
        if table.is_cloud and is_text(columns[place]):  # whichever way the text was parsed
            columns = columns.set_column(place, names[place], pa.chunked_array([to_arrow(values)]))
    passed = columns if table.is_cloud else columns.select(sorted(set(range(len(names))) - set(chosen)))
    names = [names[place] for place in chosen]
    return Dataset(points, names, passed, table.notes, positions, table.faces, table.decimal_mark)


def _stack(table: Table, places: list[int], options: ReadOptions) -> np.ndarray:
    """These columns as a matrix of numbers."""
    is_single = all(table.columns[place].type == pa.float32() for place in places)
    matrix = np.empty((len(places), len(table.columns)), np.float32 if is_single else np.float64)
    for values, place in zip(matrix, places, strict=True):
        if holds_numbers((column := table.columns[place]).type):
            to_numpy(as_floats(column), out=values)
            continue
        values[:], text_rows, _ = read_numbers(column, table.decimal_mark, options.decimal is not None)
        if len(text_rows):
            name, cell = display_names(table.columns)[place], str(column[text_rows[0]].as_py())
            remedy = "Correct the file, or leave the column out with --columns."
            if not options.decimal and re.fullmatch(_GROUPED_NUMBER, cell.strip()):
                remedy = "Say which mark is decimal, with --decimal point or --decimal comma."
            raise CommandError(
                f"Column {name!r} holds {cell[:60]!r} in data row {text_rows[0] + 1:,}, which is not a plain "
                f"number ({len(text_rows):,} such cell(s) in all). {remedy}"
            )
    return matrix.T


def _check_last_row(columns: pa.Table) -> None:
    for column in filter(is_text, columns.columns):
        mark = column[-1].as_py() or ""
        if re.match(_SUMMARY_ROW, mark) and matches(column, _SUMMARY_ROW).sum() == 1:
            raise CommandError(
                f"The last row is marked {mark!r}, so it seems to sum up the others. "
                "Delete it, or rename it if it is a point."
            )


def _incomplete_rows(group: Group, complete: np.ndarray) -> np.ndarray:
    """Their numbers in the whole file."""
    return np.concatenate(group.share(group.starts(len(complete))[group.rank] + np.flatnonzero(~complete)))


def _without_missing(dataset: Dataset, skip: bool) -> Dataset:
    group, points = dataset.group, dataset.points
    with np.errstate(all="ignore"):  # the quickest pass, though it may overflow
        if all(group.share(points.dtype.kind != "f" or np.isfinite((flat := points.ravel("K")) @ flat))):
            return dataset
    complete = (finite := np.isfinite(points)).all(axis=1)
    if not len(incomplete := _incomplete_rows(group, complete)):
        return dataset
    count, first, total = len(incomplete), incomplete[0], group.sum(len(complete))
    places = np.flatnonzero(np.any(group.share(~finite.all(axis=0)), axis=0))
    lacking = abridged([dataset.coordinate_names[place] for place in places])
    if total - count < 2:
        raise CommandError(f"Nearly every row lacks a value in {lacking}. Choose others with --columns.")
    if not skip:
        raise CommandError(
            f"{count:,} of {total:,} rows have a missing or infinite value in {lacking}; "
            f"the first is data row {first + 1:,}. "
            "Fill them in, or give --skip-missing to leave them out of the graph."
        )
    notes = [*dataset.notes, f"left out {count:,} row(s) with missing values"]
    return replace(dataset, points=points[complete], complete_rows=complete, notes=notes)


def _means(group: Group, values: np.ndarray) -> np.ndarray:
    return group.sum(values.sum(axis=0, dtype=np.float64)) / group.sum(len(values))


def _spreads(group: Group, points: np.ndarray) -> np.ndarray:
    """Standard deviations, and exactly 0 for a constant column."""
    shifted = np.subtract(points, np.concatenate(group.share(points[:1]))[0], dtype=np.float64)
    peak = group.max(max(shifted.max(initial=0), -shifted.min(initial=0))) or 1.0
    shifted /= peak  # or the squares of extreme values would overflow
    shifted -= _means(group, shifted)
    return peak * np.sqrt(group.sum(np.einsum("ij,ij->j", shifted, shifted)) / group.sum(len(points)))


def _standardized(group: Group, points: np.ndarray) -> np.ndarray:
    spreads = _spreads(group, points)
    return (points - _means(group, points)) / np.where(spreads > 0, spreads, np.inf)


def _check_units(group: Group, points: np.ndarray, names: list[str]) -> None:
    if len(axis_places(names)) == len(names):
        return
    spreads = _spreads(group, points[:: 1 + group.sum(len(points)) // _INSPECTED_ROWS])
    widest = int(spreads.argmax())
    others = np.delete(spreads, widest)
    if others.any() and (ratio := spreads[widest] / np.median(others[others > 0])) > _SWAMPING_SPREAD:
        raise CommandError(
            f"Column {names[widest]!r} varies {ratio:,.0f} times as much as the others typically do, so it "
            "would swamp them. Give --standardize to weigh all alike, "
            "or --no-standardize to keep their units."
        )
