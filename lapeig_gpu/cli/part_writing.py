"""One output that the ranks write together. It replaces an earlier one whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ..distributed.group import Group
from .errors import CommandError
from .files import atomic_output, cannot_write, check_output, discarding, partial_path
from .reading import Dataset
from .writing import WRITERS, Results, left_out_of_npy

_PART_NAME = re.compile(r"lapeig-part-\d+\.parquet")


def check_shared_output(path: Path, source: Path) -> None:
    """Like `check_output`, but a folder may be replaced if it has nothing but an earlier output's parts."""
    if not (path.is_dir() and path.suffix.lower() == ".parquet"):
        return check_output(path, WRITERS, source=source)
    if source.resolve().is_relative_to(path.resolve()):
        raise cannot_write(path, "it holds the input")
    if not all(_PART_NAME.fullmatch(entry.name) for entry in path.iterdir()):
        raise cannot_write(path, "it is a folder with other files in it")
    if not all(os.access(folder, os.W_OK) for folder in (path, path.resolve().parent)):
        raise cannot_write(path, "it is read-only")


def write_part(path: Path, dataset: Dataset, embedding: np.ndarray) -> str:
    """Returns the summary's line."""
    write = _write_npy_part if path.suffix.lower() == ".npy" else _write_parquet_part
    try:
        remarks = write(path, dataset, Results(dataset.on_all_rows(embedding), {}))
    except OSError as error:
        raise cannot_write(path, error.strerror or str(error)) from None
    return "; ".join([str(path), *remarks])


def _agree_on_draft(group: Group, draft: Path | None) -> Path:
    if not (shared := Path(str(group.agree(draft)))).exists():
        raise CommandError(f"The ranks do not all see {shared.parent}. Write to a folder that they share.")
    return shared


def _write_npy_part(path: Path, dataset: Dataset, results: Results) -> list[str]:
    group, vectors = dataset.group, np.ascontiguousarray(results.vectors)
    starts, draft, header_bytes = group.starts(len(vectors)), None, 0
    with ExitStack() as stack:
        if not group.rank:
            whole, shape = stack.enter_context(atomic_output(path)), (int(starts[-1]), vectors.shape[1])
            header = np.lib.format.header_data_from_array_1_0(vectors) | {"shape": shape}
            np.lib.format.write_array_header_1_0(whole, header)
            whole.flush()
            draft, header_bytes = Path(whole.name), whole.tell()
        offset = group.agree(header_bytes) + int(starts[group.rank]) * vectors.shape[1] * vectors.itemsize
        with _agree_on_draft(group, draft).open("r+b") as file:
            file.seek(offset)
            file.write(vectors.data)
            file.flush()
            os.fsync(file.fileno())
        group.wait()
    return left_out_of_npy(dataset, results)


def _write_parquet_part(path: Path, dataset: Dataset, results: Results) -> list[str]:
    """One Parquet file has only one writer, so the output is a folder of them."""
    group = dataset.group
    with ExitStack() as stack:
        draft = _agree_on_draft(group, None if group.rank else stack.enter_context(_atomic_folder(path)))
        with (draft / f"lapeig-part-{group.rank:05}.parquet").open("xb") as file:
            WRITERS[".parquet"](file, dataset, results)
            file.flush()
            os.fsync(file.fileno())
        group.wait()
    return [f"a folder of {group.size} parts"]


@contextmanager
def _atomic_folder(path: Path) -> Iterator[Path]:
    target = path.resolve()
    draft, earlier = partial_path(target), partial_path(target)

    def clean_up() -> None:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        _remove(draft)
        _remove(earlier)

    with discarding(clean_up):
        draft.mkdir()
        yield draft
        if target.exists():
            target.rename(earlier)
        draft.rename(target)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
