"""Starts MPI ranks, which never outlive their time limit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_SECONDS = 900  # a first run compiles the kernels


def run_ranks(count, *arguments, cwd):
    """Of this Python, with one thread each."""
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not mpiexec:
        pytest.skip("no mpiexec")
    command = [mpiexec, "-n", str(count), sys.executable, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=cwd, env=environment, text=True, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=_SECONDS)
        except BaseException:
            process.terminate()  # which mpiexec passes on to the ranks
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
