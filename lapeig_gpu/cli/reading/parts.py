"""One rank's consecutive rows of an NPY or Parquet file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ...distributed.group import Group
from ..errors import CommandError
from .arrays import from_array
from .cleaning import cleaned
from .columns import sample_runs
from .dataset import Dataset
from .parquet import from_arrow, open_folder
from .sources import ReadOptions, format_suffix, is_gzipped

SUFFIXES = (".npy", ".parquet")

_Rows: TypeAlias = np.ndarray | pa.Table


class _File(NamedTuple):
    n_rows: int
    read: Callable[[range], _Rows]


def can_read_parts(path: Path, options: ReadOptions) -> bool:
    others = [options.key, options.separator, options.decimal, options.header, options.skip_lines]
    others.append(options.transpose or None)
    return format_suffix(path) in SUFFIXES and not is_gzipped(path) and all(each is None for each in others)


def _open_npy(path: Path) -> _File:
    array = np.lib.format.open_memmap(path, "r")
    if not array.ndim:
        raise ValueError("it has no rows")
    return _File(len(array), lambda rows: np.asarray(array[rows.start : rows.stop]))


def _open_parquet(path: Path) -> _File:
    from pyarrow import dataset

    stored = open_folder(path) if path.is_dir() else dataset.dataset(str(path), format="parquet")
    row_groups = [each for fragment in stored.get_fragments() for each in fragment.split_by_row_group()]
    starts = np.cumsum([0, *(each.row_groups[0].num_rows for each in row_groups)]).tolist()

    def read(rows: range) -> pa.Table:
        """In batches, since one row group may hold the whole file."""
        kept = []
        for row_group, first, stop in zip(row_groups, starts, starts[1:], strict=False):
            for batch in (
                row_group.to_batches(stored.schema) if rows.start < stop and first < rows.stop else ()
            ):
                if (low := max(rows.start, first)) < (high := min(rows.stop, first + len(batch))):
                    kept.append(batch[low - first : high - first])
                first += len(batch)
        return pa.Table.from_batches(kept, stored.schema)

    return _File(starts[-1], read)


def _joined(parts: list[_Rows]) -> _Rows:
    return pa.concat_tables(parts) if isinstance(parts[0], pa.Table) else np.concatenate(parts)


def _as_dataset(rows: _Rows, options: ReadOptions) -> Dataset:
    return from_arrow(rows, options) if isinstance(rows, pa.Table) else from_array(rows, options, {})


def load_part(group: Group, path: Path, options: ReadOptions) -> Dataset | None:
    """None on all ranks if one cannot read its part, or there are too few rows. `load_dataset` says why."""
    try:
        file = _open_npy(path) if format_suffix(path) == ".npy" else _open_parquet(path)
        own = range(*(file.n_rows * rank // group.size for rank in (group.rank, group.rank + 1)))
        rows, n_rows = file.read(own), file.n_rows
    except MemoryError:
        raise
    except Exception:
        n_rows = 0
    if group.min(n_rows) < 2:
        return None

    # The rows that one process would inspect decide the columns for all.
    sampled = np.array(
        [row - own.start for run in sample_runs(n_rows) for row in run if row in own], np.int64
    )
    sample = _joined(group.share(rows.take(sampled) if isinstance(rows, pa.Table) else rows[sampled]))
    model = _as_dataset(sample, options)
    # With the sample after them, even a rank's few or empty rows give every column its type.
    named = replace(options, columns=model.coordinate_names)
    try:
        part = _as_dataset(_joined([rows, sample]), named)
    except CommandError as error:
        raise CommandError(f"After row {own.start:,} of {path}: {error}") from None
    part = replace(part, points=part.points[: len(own)], passed=part.passed[: len(own)], positions=None)
    return cleaned(replace(part, group=group, may_mix_units=model.may_mix_units), options)
