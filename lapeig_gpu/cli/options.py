"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

Device = Annotated[str, Option(metavar="auto|cpu|cuda[:N]", help="cuda never falls back to the CPU.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object on stdout.")]
Output = Annotated[
    Path | None,
    Option("-o", "--output", metavar="OUT", help="Write a CSV, TSV, Parquet, NPY, NPZ, PLY or h5ad file."),
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw the result into a PNG, PDF or SVG file.")]
Kernel = Annotated[Literal["indicator", "gaussian"], Option(help="The weight of an edge within the radius.")]
RandomState = Annotated[int, Option(min=0, metavar="SEED", help="The same seed gives the same result.")]
Radius = Annotated[str, Option(metavar="R|auto|paper", help="Join points that are at most this far apart.")]
IntrinsicDim = Annotated[str, Option(metavar="M|auto", help="The dimension of the manifold.")]

InputFile = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="CSV, TSV, TXT, Parquet, NPY, NPZ, MAT, MTX, h5ad, XYZ, PTS, PCD, LAS, LAZ, PLY, OBJ, OFF, STL "
        "or VTK, perhaps gzipped.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(metavar="LIST", help="The coordinates, by name or by position from 1: x,y,z or PC1:PC50 or 2:4."),
]
Standardize = Annotated[
    bool | None,
    Option("--standardize/--no-standardize", help="Scale each coordinate to variance 1, or keep its units."),
]
SkipMissing = Annotated[
    bool, Option("--skip-missing", help="Leave rows with a missing coordinate out of the graph.")
]
Key = Annotated[str | None, Option(metavar="NAME", help="The array to read from an NPZ, MAT or h5ad file.")]
Transpose = Annotated[
    bool | None, Option("--transpose/--no-transpose", help="Whether an array has a column for each point.")
]
Separator = Annotated[
    Literal["comma", "semicolon", "tab", "pipe", "space"] | None,
    Option(help="What divides the columns of a text file. Detected if not given."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option(help="The decimal mark of a text file. The other mark may then group thousands."),
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether a text file's first row names its columns."),
]
SkipLines = Annotated[int | None, Option(min=0, metavar="N", help="Ignore the first N lines of a text file.")]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The encoding of a text file, such as cp1252 or utf-16.")
]


def number_or_word(text: str) -> Any:
    """For options such as --radius that take both. The library checks the value."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text.lower()
