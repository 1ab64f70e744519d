"""python -m tests.ranks FOLDER DEVICE:CASE ...: runs the cases in FOLDER, and lists the failures there."""

import json
import os
import sys
import time
import traceback
import warnings
from contextlib import nullcontext
from pathlib import Path

from mpi4py import MPI

from lapeig_gpu import DisconnectedGraphWarning

from ..emulation.install import emulated_cuda
from . import cases, commands

CASES = cases.CASES | commands.CASES


def main(folder, *names):
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("ignore", DisconnectedGraphWarning)
    os.chdir(folder)
    comm, failures = MPI.COMM_WORLD, {}
    for name in names:
        device, case = name.split(":")
        start, failures[name] = time.perf_counter(), ""
        try:
            with emulated_cuda() if device == "emulated" else nullcontext():
                CASES[case](comm, "cpu" if device == "cpu" else "cuda")
        except Exception:
            failures[name] = traceback.format_exc()
        print(
            f"Rank {comm.rank}, {name}: {time.perf_counter() - start:.1f} s\n{failures[name]}",
            end="",
            flush=True,
        )
    Path(f"{comm.rank}.json").write_text(json.dumps(failures))


main(*sys.argv[1:])
