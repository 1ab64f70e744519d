"""The command's reading of a million points, beside its library alone: `python -m benchmarks.reading`."""

import gzip
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import meshio
import numpy as np
import plyfile
import pyarrow as pa
import pypcd4
import scipy.io
from pyarrow import csv, parquet

from lapeig_gpu.cli.console import print_table
from lapeig_gpu.cli.reading import ReadOptions, load_dataset

_ROWS = 1_000_000
_PLY_HEADER = f"ply\nformat binary_little_endian 1.0\nelement vertex {_ROWS}\n"
_PLY_HEADER += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"


def _matrix(table: pa.Table) -> np.ndarray:
    return np.stack([column.to_numpy() for column in table.columns[:3]]).T


def _read_csv(path: Path) -> np.ndarray:
    return _matrix(csv.read_csv(path))


def _read_xyz(path: Path) -> np.ndarray:
    unnamed = csv.ReadOptions(autogenerate_column_names=True)
    return _matrix(csv.read_csv(path, unnamed, csv.ParseOptions(delimiter=" ")))


def _read_ply(path: Path) -> np.ndarray:
    vertices = plyfile.PlyData.read(path)["vertex"]
    return np.stack([vertices[axis] for axis in "xyz"], axis=1)


LIBRARIES: dict[str, Callable[[Path], Any]] = {
    "labelled.csv": _read_csv,
    "labelled.csv.gz": _read_csv,
    "points.xyz": _read_xyz,
    "aligned.xyz": np.loadtxt,
    "labelled.parquet": lambda path: _matrix(parquet.read_table(path)),
    "points.mtx": scipy.io.mmread,
    "points.obj": meshio.read,
    "points.off": partial(np.loadtxt, skiprows=2),
    "binary.ply": _read_ply,
    "binary.pcd": lambda path: pypcd4.PointCloud.from_path(path).numpy(),
    "points.npy": np.load,
    "points.mat": scipy.io.loadmat,
}


def _write_files(folder: Path) -> None:
    points = (100 * np.random.default_rng(0).random((_ROWS, 3))).round(6)
    labels = {"id": np.arange(_ROWS), "label": np.resize(["B", "T"], _ROWS)}
    table = pa.table(dict(zip("abc", points.T, strict=True)) | labels)
    csv.write_csv(table, folder / "labelled.csv")
    parquet.write_table(table, folder / "labelled.parquet")
    np.savetxt(folder / "points.xyz", points, "%.6f")
    np.savetxt(folder / "aligned.xyz", points, "%12.6f")
    np.savetxt(folder / "points.obj", points, "v %.6f %.6f %.6f")
    np.savetxt(folder / "points.off", points, "%.6f", header=f"OFF\n{_ROWS} 0 0", comments="")
    pypcd4.PointCloud.from_xyz_points(points.astype("f4")).save(folder / "binary.pcd", pypcd4.Encoding.BINARY)
    np.save(folder / "points.npy", points)
    scipy.io.savemat(folder / "points.mat", {"points": points})
    scipy.io.mmwrite(folder / "points.mtx", points)
    (folder / "labelled.csv.gz").write_bytes(gzip.compress((folder / "labelled.csv").read_bytes(), 1))
    (folder / "binary.ply").write_bytes(_PLY_HEADER.encode() + points.astype("<f4").tobytes())


def _timings(path: Path) -> tuple[str, ...]:
    """The best of several runs, taken in turns."""
    readers = partial(LIBRARIES[path.name], path), partial(load_dataset, path, ReadOptions())
    runs: list[list[float]] = []
    while len(runs) < 3 or np.sum(runs) < 3:
        runs.append([timeit.timeit(read, number=1) for read in readers])
    alone, ours = np.min(runs, axis=0)
    return path.name, f"{1e3 * alone:.1f}", f"{1e3 * ours:.1f}", f"{ours / alone:.2f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_files(Path(folder))
        rows = [_timings(Path(folder, name)) for name in LIBRARIES]
    print_table(("file", "library (ms)", "lapeig (ms)", "ratio"), rows)


if __name__ == "__main__":
    main()
