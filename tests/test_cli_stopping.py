"""However a command ends or waits, it says why in one line, and leaves no partial file."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lapeig_gpu.cli import writing

from .ranks.launch import ROOT, run_ranks
from .test_cli_commands import in_empty_folder, refusal, ring  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_empty_folder")

WRITE_AND_SIGNAL = """
import signal, sys
from pathlib import Path
from lapeig_gpu.cli import files, part_writing
signal.signal({number}, signal.{before})
with {writer}(Path("out")):
    signal.raise_signal({number})
"""


def python(*arguments, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
@pytest.mark.parametrize(
    ("name", "before", "writer"),
    [
        ("SIGTERM", "SIG_DFL", "files.atomic_output"),
        ("SIGHUP", "SIG_DFL", "part_writing._atomic_folder"),
        ("SIGHUP", "SIG_IGN", "files.atomic_output"),  # as under nohup
    ],
)
def test_a_signal_leaves_the_earlier_file_and_nothing_else(name, before, writer):
    Path("out").write_text("earlier")
    number = getattr(signal, name).value
    ended = python("-c", WRITE_AND_SIGNAL.format(number=number, before=before, writer=writer))
    expected = (-number, "earlier") if before == "SIG_DFL" else (0, "")
    assert (ended.returncode, Path("out").read_text()) == expected
    assert (ended.stderr, [*Path().iterdir()]) == ("", [Path("out")])


def test_any_error_of_a_library_is_one_line(monkeypatch):
    def fail_on_disk(file, *_):
        if hasattr(file, "name"):
            file.write(b"half")
            raise RuntimeError("no such encoding")

    np.save("ring.npy", ring())
    monkeypatch.setitem(writing.WRITERS, ".csv", fail_on_disk)
    assert "RuntimeError: no such encoding" in refusal("embed ring.npy -o out.csv")


def test_mpi4py_without_a_library():
    pytest.importorskip("mpi4py")
    launched = {"SLURM_STEP_NUM_TASKS": "2", "MPI4PY_LIBMPI": str(Path("absent.so").resolve())}
    ended = python("-m", "lapeig_gpu", "embed", "ring.npy", "--json", **launched)
    assert ended.returncode == 1 and ended.stderr.count("\n") == 1
    assert "mpi4py can load none" in ended.stderr and "LAPEIG_ALONE=1" in ended.stderr


# The second rank joins only once the first has said that it waits.
LATE_RANK = """
import os, time
from pathlib import Path
from lapeig_gpu.cli import launcher
if os.environ.get("PMI_RANK", os.environ.get("PMIX_RANK")) == "0":
    os.dup2(os.open("said", os.O_WRONLY), 2)
    launcher._PATIENCE_SECONDS = 0.1
else:
    while not Path("said").read_text().endswith("\\n"):
        time.sleep(0.05)
assert launcher.launched_world().size == 2
"""


def test_a_lone_process_says_what_it_waits_for():
    Path("said").touch()
    assert run_ranks(2, "-c", LATE_RANK, cwd=Path()).returncode == 0
    said = Path("said").read_text()
    assert said.startswith("Waiting for the other 1 process") and "LAPEIG_ALONE=1" in said
