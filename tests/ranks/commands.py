"""Cases like those of cases.py, for the command. The ranks share their working folder."""

import errno
import json
import shlex
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from typer.testing import CliRunner

from lapeig_gpu.cli.app import app
from lapeig_gpu.cli.reading import formats

from .cases import slab


def _invoke(command, **environment):
    return CliRunner().invoke(app, shlex.split(command), env=environment, catch_exceptions=False)


def _together(comm, command):
    comm.Barrier()
    result = _invoke(command)
    comm.Barrier()
    return result


def _in_parts(comm, command):
    with mock.patch.object(formats, "read_file", side_effect=AssertionError("a rank read the whole file")):
        return _together(comm, command)


def _table(n=1500):
    X = slab(n, 3).astype(float)
    X[[3, n - 2], [0, 2]] = np.nan
    names = [f"cell {row}" for row in range(n)]
    return pa.table({"cell_id": np.arange(n), "name": names, "a": X[:, 0], "b": 100 * X[:, 1], "c": X[:, 2]})


def _write_inputs():
    X, table = slab(1200), _table()
    np.save("scan.npy", X)
    np.save("fortran.npy", np.asfortranarray(X.astype(">f8")))
    np.save("records.npy", np.rec.fromarrays([*X.T, np.arange(len(X))], names="x,y,id"))
    np.savetxt("scan.xyz", slab(600, 3))
    pq.write_table(table, "cells.parquet", row_group_size=400)
    vectors = pa.array([None] * 450 + X[450:].tolist(), pa.list_(pa.float32()))  # none on the first rank
    pq.write_table(pa.table({"label": np.arange(len(X)) % 3, "vector": vectors}), "vectors.parquet")
    plain = pa.table({"x": X[:, 0], "y": X[:, 1], "year": 2020 + np.arange(len(X)) // 500})
    pq.write_to_dataset(plain, "years", partition_cols=["year"])


def _split_output(path):
    """The eigenvectors, and any other columns."""
    if path.endswith(".npy"):
        return np.load(path), None
    table = pq.read_table(path)
    added = [name for name in table.column_names if name.startswith("eigenvector")]
    return np.column_stack([table[name].to_numpy() for name in added]), table.drop_columns(added).to_pydict()


def command_matches_one_process(comm, device):
    comm.rank or _write_inputs()
    jobs = [
        (_in_parts, "scan.npy", "npy"),
        (_in_parts, "fortran.npy -k 3", "npy"),
        (_in_parts, "records.npy", "parquet"),
        (_in_parts, "cells.parquet --standardize --skip-missing --columns a,b,c -k 1", "parquet"),
        (_in_parts, "vectors.parquet --skip-missing", "parquet"),
        (_in_parts, "years", "parquet"),
        (_together, "scan.xyz", "npy"),
    ]
    outcomes = []
    for run, arguments, suffix in jobs:  # each replaces the output of the one before
        command = f"embed {arguments} --device {device} --json -o"
        result = run(comm, f"{command} out.{suffix}")
        if not (comm.rank or result.exit_code):
            alone = _invoke(f"{command} alone.{suffix}", LAPEIG_ALONE="1")
            outcomes.append((result, alone, *map(_split_output, (f"out.{suffix}", f"alone.{suffix}"))))
        assert not result.exit_code, (arguments, result.stderr)
        assert not (comm.rank and result.output)

    for result, alone, (vectors, others), (expected_vectors, expected_others) in outcomes:
        fields, expected = json.loads(result.stdout), json.loads(alone.stdout)
        for name in ("n_edges", "n_samples", "skipped_rows", "feature_names_in"):
            assert fields[name] == expected[name], name
        np.testing.assert_allclose(vectors, expected_vectors, atol=0.03)
        assert others == expected_others and vectors.dtype == expected_vectors.dtype
        same = ("points", "coordinates", "other columns", "degrees")
        lines = [
            [line for line in each.stderr.splitlines() if line.startswith(same)] for each in (result, alone)
        ]
        assert lines[0] == lines[1]
    assert not list(Path().glob(".lapeig-*"))


def command_errors(comm, device):
    if not comm.rank:
        np.save("good.npy", slab(300))
        Path("short.npy").write_bytes(Path("good.npy").read_bytes()[:-9])
        pq.write_table(_table(), "gaps.parquet")
        Path("mine.parquet").mkdir()
        Path("mine.parquet", "notes.txt").write_text("mine")
        for name in ("kept.npy", "kept.parquet"):
            Path(name).write_text("earlier")
        Path("part.off").write_text("OFF\n4 2 0\n0 0 0\n1 0 0\n0 1 0\n1 1 1\n3 0 1 2\n3 1 2 3\n")
    causes = {
        "embed gaps.parquet --columns a,c -o x.npy": "2 of 1,500 rows have a missing or infinite value",
        "embed gaps.parquet --columns a:c --skip-missing -o x.npy": "would swamp them",
        "embed short.npy -o x.npy": "Cannot read short.npy",
        "embed absent.parquet -o x.npy": "does not exist",
        "embed good.npy -o good.npy": "it is the input file",
        "embed good.npy -o mine.parquet": "a folder with other files",
        "embed good.npy --affinity precomputed -o x.npy": "not distributed",
        "embed part.off -o x.npy": "--method graph",
        "spectrum good.npy": "Only embed is distributed",
    }
    results = [(_together(comm, command), cause) for command, cause in causes.items()]
    full_disk = mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device"))
    for name in ("kept.npy", "kept.parquet"):
        with full_disk if comm.rank == comm.size - 1 else nullcontext():
            results.append((_together(comm, f"embed good.npy --device {device} -o {name}"), "No space left"))

    for result, cause in results:
        assert result.exit_code == 1 and (cause in result.stderr) == (comm.rank == 0), (cause, result.stderr)
    assert Path("kept.npy").read_text() == Path("kept.parquet").read_text() == "earlier"
    assert Path("mine.parquet", "notes.txt").exists() and not [*Path().glob(".lapeig-*"), *Path().glob("x.*")]


CASES = {case.__name__: case for case in (command_matches_one_process, command_errors)}
