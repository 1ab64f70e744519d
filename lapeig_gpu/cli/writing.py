"""Eigenvectors as a file, beside the columns that pass through."""

import csv
import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .errors import CommandError
from .files import atomic_output
from .reading import Dataset
from .reading.names import abridged, axis_places
from .reading.numbers import NUMBER, is_numeric, is_text, is_whole, matches, read_numbers
from .reading.tables import display_names, to_arrow, to_numpy

if TYPE_CHECKING:
    from ..result import Spectrum

# A sign alone, as in "-" or "+/+", computes nothing.
_FORMULA = r"(?s)^\s*(=.|[-+@].*[A-Za-z0-9])"
_PLY_TYPES = {"u1": "uchar", "i1": "char", "u2": "ushort", "i2": "short", "u4": "uint", "i4": "int"}
_PLY_TYPES |= {"f4": "float", "f8": "double"}


class Results(NamedTuple):
    """What a command adds to the input's columns."""

    vectors: np.ndarray
    arrays: dict[str, np.ndarray]  # by their names in an NPZ file
    masses: np.ndarray | None = None

    def columns(self) -> dict[str, np.ndarray]:
        columns = {f"eigenvector_{number}": column for number, column in enumerate(self.vectors.T, 1)}
        return columns if self.masses is None else columns | {"mass": self.masses}


# A writer returns remarks for the summary.
Writer = Callable[[BinaryIO, Dataset, Results], list[str]]


def _unique(names: list[str], taken: list[str]) -> list[str]:
    """Repeats get a suffix, so that no column hides another."""
    seen = dict.fromkeys(taken)
    for name in names:
        while name in seen:
            name += "_input"
        seen[name] = None
    return list(seen)[len(taken) :]


def _input_columns(dataset: Dataset) -> pa.Table:
    if not dataset.shows_positions or dataset.positions is None:
        return dataset.passed
    columns = [*map(to_arrow, dataset.positions.T), *dataset.passed.columns]
    return pa.table(columns, names=[*"xyz", *dataset.passed.column_names])


def _joined(columns: list[pa.ChunkedArray], names: list[str], results: Results) -> pa.Table:
    added = results.columns()
    has_gaps = np.isnan(results.vectors[:, 0]).any()
    arrays = [pa.array(each, from_pandas=True) if has_gaps else to_arrow(each) for each in added.values()]
    return pa.table([*columns, *arrays], names=[*_unique(names, [*added]), *added])


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_coded = pa.types.is_dictionary(column.type)
    column = column.cast(column.type.value_type) if is_coded else column
    return column.cast(pa.string()) if column.type in (pa.binary(), pa.string_view()) else column


def _as_inert_text(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    """Puts an apostrophe before the cells that a spreadsheet would run as formulas, and counts them."""
    if not is_text(column) or not len(column) or not (risky := matches(column, _FORMULA)).any():
        return column, 0
    risky &= ~matches(pc.utf8_trim_whitespace(column), NUMBER.format(marks=".,"))
    if not risky.any():
        return column, 0
    return pc.if_else(to_arrow(risky), pc.utf8_replace_slice(column, 0, 0, "'"), column), int(risky.sum())


def _write_csv(file: BinaryIO, dataset: Dataset, results: Results, separator: str = ",") -> list[str]:
    given = _input_columns(dataset)
    inert = [_as_inert_text(_decoded(column)) for column in given.columns]
    names = ["'" * bool(re.match(_FORMULA, name)) + name for name in given.column_names]
    table = _joined([column for column, _ in inert], names, results)
    header = io.StringIO()
    csv.writer(header, delimiter=separator).writerow(table.column_names)
    file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    # Arrow quotes all text or none, and ids look more like the input's without.
    needs_quotes = any(matches(c, f'["\r\n{separator}]').any() for c in filter(is_text, table.columns))
    style = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    pyarrow.csv.write_csv(table, file, options)
    escaped = sum(count for _, count in inert)
    return [f"{escaped:,} cell(s) that a spreadsheet would run as formulas start with an added '"] * bool(
        escaped
    )


def _write_tsv(file: BinaryIO, dataset: Dataset, results: Results) -> list[str]:
    return _write_csv(file, dataset, results, "\t")


def _write_parquet(file: BinaryIO, dataset: Dataset, results: Results) -> list[str]:
    from pyarrow.parquet import write_table

    given = _input_columns(dataset)
    write_table(_joined(given.columns, display_names(given), results), file)
    return []


def _without(names: list[str]) -> list[str]:
    return [f"this format has no place for {abridged(names)}"] if names else []


def _write_npy(file: BinaryIO, dataset: Dataset, results: Results) -> list[str]:
    np.save(file, results.vectors)
    return left_out_of_npy(dataset, results)


def left_out_of_npy(dataset: Dataset, results: Results) -> list[str]:
    others = [name for name in display_names(dataset.passed) if name not in dataset.coordinate_names]
    return _without(others + ["mass"] * (results.masses is not None))


def _unpickled(column: pa.ChunkedArray) -> np.ndarray:
    column = _decoded(column)
    values = column.to_numpy()
    # NumPy would turn integers with gaps into floats, which rounds long ids.
    if values.dtype == object or (column.null_count and pa.types.is_integer(column.type)):
        return column.cast(pa.large_string()).fill_null("").to_numpy().astype(str)
    return values


def _write_npz(file: BinaryIO, dataset: Dataset, results: Results) -> list[str]:
    given = _input_columns(dataset)
    names = [*results.arrays, *_unique(display_names(given), [*results.arrays])]
    arrays = [*results.arrays.values(), *map(_unpickled, given.columns)]
    # np.savez would take a column named "file" for its own argument.
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in zip(names, arrays, strict=True):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
    return []


def _ply_property(column: pa.ChunkedArray, decimal_mark: str) -> np.ndarray | None:
    """The column in one of PLY's types, or None if that would change it."""
    if pa.types.is_primitive(column.type) and not (column.null_count or pa.types.is_temporal(column.type)):
        values = to_numpy(column)
        if values.dtype.str[1:] in _PLY_TYPES:
            return values
        column = pa.chunked_array([to_arrow(values.astype(np.float64))])
    values, text_rows = read_numbers(column, decimal_mark)
    if len(text_rows) or not is_numeric(column) or (is_text(column) and matches(column, r"^\s*0\d").any()):
        return None
    least, most = values.min(), values.max()
    if not is_whole(values):
        return values
    if np.fmax.reduce(abs(values)) >= 2**53:
        return None
    return values.astype("u1" if 0 <= least <= most < 256 else "i4" if max(-least, most) < 2**31 else "f8")


def _write_ply(file: BinaryIO, dataset: Dataset, results: Results) -> list[str]:
    """trimesh writes vertices as float32, which would merge neighbours in map coordinates."""
    if dataset.positions is None:
        raise CommandError(
            "PLY output needs points with 2 or 3 coordinates. Write CSV, Parquet or NPZ instead."
        )
    positions = dataset.positions.astype("f4" if dataset.positions.dtype == np.float32 else "f8")
    fields = dict(zip("xyz", np.pad(positions, ((0, 0), (0, 3 - positions.shape[1]))).T, strict=True))
    added, names = results.columns(), display_names(dataset.passed)
    axes = axis_places(names) if axis_places(dataset.coordinate_names) or dataset.faces is not None else []
    others = [place for place in range(len(names)) if place not in axes]
    plain_names = _unique([re.sub(r"[^!-~]+", "_", names[place]) for place in others], [*fields, *added])
    left_out = []
    for place, name in zip(others, plain_names, strict=True):
        if (values := _ply_property(dataset.passed[place], dataset.decimal_mark)) is None:
            left_out.append(names[place])
        else:
            fields[name] = values
    fields |= {name: values.astype("f8" if name == "mass" else "f4") for name, values in added.items()}

    types = {name: values.dtype.str[1:] for name, values in fields.items()}
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(positions)}"]
    header += [f"property {_PLY_TYPES[kind]} {name}" for name, kind in types.items()]
    records = [np.rec.fromarrays(list(fields.values()), [(name, f"<{kind}") for name, kind in types.items()])]
    if (faces := dataset.faces) is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        records.append(np.rec.fromarrays([np.full(len(faces), 3), *faces.T], "u1,<i4,<i4,<i4"))
    file.write("\n".join([*header, "end_header\n"]).encode())
    file.writelines(each.tobytes() for each in records)
    return _without(left_out)


WRITERS: dict[str, Writer] = {
    ".csv": _write_csv,
    ".tsv": _write_tsv,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".ply": _write_ply,
}


def check_format(path: Path, dataset: Dataset) -> None:
    """Writes two rows to memory, so that a format that cannot hold the data fails before the work."""
    positions = None if dataset.positions is None else dataset.positions[:2]
    start = replace(dataset, passed=dataset.passed[:2], positions=positions, faces=None)
    try:
        WRITERS[path.suffix.lower()](io.BytesIO(), start, Results(np.zeros((2, 1)), {}))
    except pa.ArrowException as error:
        raise CommandError(
            f"{path} cannot hold one of the columns ({error}). Write Parquet instead."
        ) from None


def write_embedding(path: Path, dataset: Dataset, embedding: np.ndarray) -> str:
    vectors = dataset.on_all_rows(embedding)
    return _write(path, dataset, Results(vectors, {"embedding": vectors}))


def write_spectrum(path: Path, dataset: Dataset, spectrum: "Spectrum") -> str:
    vectors, masses = dataset.on_all_rows(spectrum.eigenvectors), dataset.on_all_rows(spectrum.masses)
    arrays = {"eigenvalues": spectrum.eigenvalues, "errors": spectrum.errors}
    return _write(
        path, dataset, Results(vectors, arrays | {"eigenvectors": vectors, "masses": masses}, masses)
    )


def _write(path: Path, dataset: Dataset, results: Results) -> str:
    """Returns the summary's line."""
    with atomic_output(path) as file:
        return "; ".join([str(path), *WRITERS[path.suffix.lower()](file, dataset, results)])
