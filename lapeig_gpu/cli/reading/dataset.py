"""A file's coordinates with the columns that travel beside them, from a table, a matrix or a scan."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...distributed.group import ALONE, Group
from ..errors import CommandError
from .columns import WIDEST_SCAN, check_matrix, choose_coordinates
from .names import abridged, axis_places, parse_columns
from .numbers import is_text, matches, read_numbers
from .sources import ReadOptions
from .tables import display_names, position_names, table_of, to_arrow

_SUMMARY_ROW = r"(?i)^\s*((grand |sub)?totals?|sum|mean|average):?\s*$"
_GROUPED_NUMBER = r"\s*[-+−]?\d+([.,'’\s]\d{3})*([.,]\d+)?\s*"
_COMPONENTS = {
    ("colors", 3): ["red", "green", "blue"],
    ("colors", 4): ["red", "green", "blue", "alpha"],
    ("normals", 3): ["nx", "ny", "nz"],
}


@dataclass(frozen=True)
class Dataset:
    points: Any  # what the graph is built on: the complete rows, standardized if that was asked for
    coordinate_names: list[str]
    passed: pa.Table  # the columns for the output, with every row of the file
    positions: np.ndarray | None = None  # of every row, in the file's units, if it has two or three axes
    faces: np.ndarray | None = None
    shows_positions: bool = False  # as x, y and z before `passed`, in an output that is a table
    notes: list[str] = field(default_factory=list)
    decimal_mark: str = "."  # of the text in `passed`
    may_mix_units: bool = False  # as a table's columns may, unlike those of a scan or a matrix
    complete_rows: np.ndarray | None = None  # None if all are
    key: str | None = None  # the name of the array in its file
    unused_cells: str | None = None  # those of a mesh that counts as its points, as "solid cells"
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

    def rows_in_file(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.complete_rows is None else np.flatnonzero(self.complete_rows)[numbers]

    def skipped_rows(self) -> np.ndarray:
        """Their numbers in the whole file."""
        if self.complete_rows is None:
            return np.empty(0, int)
        first = self.group.starts(len(self.complete_rows))[self.group.rank]
        return np.concatenate(self.group.share(first + np.flatnonzero(~self.complete_rows)))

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
        return {
            "n_samples": self.group.sum(self.points.shape[0]),
            "n_features_in": self.points.shape[1],
            "feature_names_in": self.coordinate_names,
            "skipped_rows": self.skipped_rows(),
        }


def from_matrix(matrix: Any, labels: dict[str, Any], options: ReadOptions, prefix: str = "column") -> Dataset:
    """`matrix` is dense or sparse."""
    if options.are_weights:
        return Dataset(matrix, [], table_of(labels))
    names, is_dense = position_names(matrix.shape[1], prefix), isinstance(matrix, np.ndarray)
    if options.columns:
        chosen = parse_columns(options.columns, names)
        if is_dense and len(names) <= WIDEST_SCAN:
            labels = labels | {name: matrix[:, p] for p, name in enumerate(names) if p not in chosen}
        matrix, names = matrix[:, chosen], [names[place] for place in chosen]
    elif is_dense and len(names) > 1:
        check_matrix(matrix)
    return Dataset(matrix, names, table_of(labels), matrix if is_dense and len(names) in (2, 3) else None)


def from_scan(
    points: np.ndarray, attributes: dict[str, Any], options: ReadOptions, faces: Any = None
) -> Dataset:
    """An attribute with several values for each point gives a column for each."""
    fields: dict[str, np.ndarray] = {}
    for name, values in attributes.items():
        parts = values.reshape(len(values), np.prod(values.shape[1:], dtype=int)).T
        names = _COMPONENTS.get((name.lower(), len(parts))) or position_names(len(parts), name)
        fields = fields | dict(zip(names if len(parts) != 1 else [name], parts, strict=True)) | fields
    if options.columns or options.are_weights:
        axes = dict(zip("xyz", points.T, strict=True))
        return replace(from_table(table_of(axes | fields | axes), options, is_scan=True), faces=faces)
    return Dataset(points, list("xyz"), table_of(fields), points, faces, shows_positions=True)


def from_table(table: pa.Table, options: ReadOptions, is_scan: bool = False, mark: str = ".") -> Dataset:
    """Without a header, the names are empty. `mark` is the decimal mark of the cells that are text."""
    chosen, names = choose_coordinates(table, options, is_scan, mark), display_names(table)
    points = _stack(table, chosen, options, mark)
    _check_last_row(table)
    if not any(table.column_names):
        axis_names = dict(zip(chosen, "xyz", strict=False)) if is_scan and len(chosen) <= 3 else {}
        table = table.rename_columns(names := [axis_names.get(p, name) for p, name in enumerate(names)])
    coordinate_names = [] if options.are_weights else [names[place] for place in chosen]
    positions = points if len(coordinate_names) in (2, 3) else None
    if not is_scan:
        others = table.select(sorted(set(range(len(names))) - set(chosen)))
        return Dataset(points, coordinate_names, others, positions, decimal_mark=mark, may_mix_units=True)
    if (axes := axis_places(names)) and axes != chosen:
        positions = _stack(table, axes, options, mark)
    for place, values in zip(chosen, points.T, strict=True):
        if is_text(table[place]):  # the output has numbers, whichever way the text was parsed
            table = table.set_column(place, names[place], pa.chunked_array([to_arrow(values)]))
    return Dataset(points, coordinate_names, table, positions, decimal_mark=mark)


def _stack(table: pa.Table, places: list[int], options: ReadOptions, mark: str) -> np.ndarray:
    """These columns as a matrix of numbers. Thousands marks are safe only once the user gave --decimal."""
    is_single = all(table[place].type == pa.float32() for place in places)
    matrix = np.empty((len(places), len(table)), np.float32 if is_single else np.float64)
    for values, place in zip(matrix, places, strict=True):
        if len(rows := read_numbers(table[place], mark, options.decimal is not None, values)[1]):
            cell = str(table[place][rows[0]].as_py())
            remedy = "Correct the file, or leave the column out with --columns."
            if not options.decimal and re.fullmatch(_GROUPED_NUMBER, cell):
                remedy = "Say which mark is decimal, with --decimal point or --decimal comma."
            raise CommandError(
                f"Column {display_names(table)[place]!r} holds {cell[:60]!r} in data row {rows[0] + 1:,}, "
                f"which is not a plain number ({len(rows):,} such cell(s) in all). {remedy}"
            )
    return matrix.T


def _check_last_row(table: pa.Table) -> None:
    for column in filter(is_text, table.columns):
        if matches(column[-1:], _SUMMARY_ROW).any() and matches(column, _SUMMARY_ROW).sum() == 1:
            raise CommandError(
                f"The last row is marked {column[-1].as_py()!r}, so it seems to sum up the others. "
                "Delete it, or rename it if it is a point."
            )
