"""What `embed` does differently among ranks."""

from pathlib import Path
from typing import Any

import numpy as np

from ..distributed.agreement import open_group
from ..pipeline import laplacian_eigenmaps
from .errors import say
from .part_writing import check_shared_output
from .reading import Dataset, ReadOptions
from .reading.parts import SUFFIXES, can_read_parts, load_part


def own_part(
    comm: Any, file: Path, reading: ReadOptions, output: Path | None, plot: Path | None
) -> Dataset | None:
    """This rank's rows. None if the first rank must read and write for all."""
    if output and not plot and output.suffix.lower() in SUFFIXES and can_read_parts(file, reading):
        group = open_group(comm)
        if (part := load_part(group, file, reading)) and not group.rank:
            check_shared_output(output, file)
        return part
    say(
        "The first rank reads and writes for all. Each takes its own part only between NPY and Parquet files."
    )
    return None


def help_to_fit(comm: Any, options: dict[str, Any]) -> None:
    """For a rank that has no rows of its own."""
    laplacian_eigenmaps(np.empty(0), comm=comm, **options)
