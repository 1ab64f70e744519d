"""A command that `mpiexec` or `srun` has started several times over."""

import io
import os
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from importlib.util import find_spec
from typing import Any

from .errors import CommandError, plain_errors

_ALONE = "LAPEIG_ALONE"
_RUN_ALONE = f"If each is meant to do a job of its own, set {_ALONE}=1."
# Of Open MPI, MPICH and Intel MPI, MVAPICH, and srun. A batch script's own SLURM_NTASKS launches nothing.
_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("PMIX_RANK", "PALS_RANKID")  # of launchers that give no count
_PATIENCE_SECONDS = 5
# MPI's start holds Python's lock, so only another process can speak meanwhile. It ends with its stdin.
_REMINDER = """import os, sys, threading
threading.Timer(float(sys.argv[1]), lambda: print(sys.argv[2], file=sys.stderr, flush=True)).start()
sys.stdin.read()
os._exit(0)"""


def _launched_count() -> int | None:
    """How many processes were started with this one, or None if only MPI can tell."""
    if os.environ.get(_ALONE) == "1":
        return 1
    count = next((int(value) for name in _COUNTS if (value := os.environ.get(name, "")).isdigit()), None)
    return count or (None if any(name in os.environ for name in _RANKS) else 1)


@contextmanager
def _saying_if_slow(message: str) -> Iterator[None]:
    command = [sys.executable, "-I", "-S", "-c", _REMINDER, str(_PATIENCE_SECONDS), message]
    # In a session of its own, Ctrl-C does not reach it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as reminder:
        try:
            yield
        finally:
            reminder.kill()


def _start_mpi(count: int | None) -> Any:
    """The communicator, once every process has come this far."""
    from ..distributed.agreement import open_group

    others = f"the other {count - 1:,} process(es)" if count else "the other processes"
    with _saying_if_slow(
        f"Waiting for {others} that mpiexec or srun started to run lapeig too, and share this job. "
        f"If they will not, stop this one, and run it again with {_ALONE}=1."
    ):
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError):
            raise CommandError(
                "Several processes can share a job only through an MPI library, and mpi4py can load none. "
                f"Load the cluster's MPI module, or run: pip install mpich. {_RUN_ALONE}"
            ) from None
        open_group(MPI.COMM_WORLD)  # some libraries wait only here
    return MPI.COMM_WORLD


def launched_world() -> Any:
    """The communicator of all the processes, or None if this is the only one."""
    if (count := _launched_count()) == 1:
        return None
    if find_spec("mpi4py") is None:
        raise CommandError(
            "Several processes can share a job only through mpi4py. "
            f'In the lapeig_gpu folder, run: pip install ".[mpi]". {_RUN_ALONE}'
        )
    world = sys.modules["mpi4py.MPI"].COMM_WORLD if "mpi4py.MPI" in sys.modules else _start_mpi(count)
    is_later_rank = any(os.environ.get(name, "0") != "0" for name in _RANKS)
    if world.size == 1 and (count or is_later_rank):
        raise CommandError(
            "Several processes were started, but MPI joins none of them. Use the mpiexec of the MPI "
            f"library that mpi4py loads, or give srun its --mpi option. {_RUN_ALONE}"
        )
    return world if world.size > 1 else None


@contextmanager
def command_context(name: str, parameters: Collection[str]) -> Iterator[None]:
    """`plain_errors`. Among ranks, an error on one ends all, and the first speaks for them."""
    with plain_errors(parameters):
        comm = None if name == "info" else launched_world()
    if comm is None:
        with plain_errors(parameters):
            yield
        return
    from ..distributed.agreement import open_group

    with ExitStack() as stack:
        if comm.rank:
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(io.StringIO()))
        with plain_errors(parameters), (group := open_group(comm)).job():
            if name != "embed":
                raise CommandError(f"Only embed is distributed across ranks. Run {name} in one process.")
            if group.share(sys.argv[1:]).count(sys.argv[1:]) < group.size:
                raise CommandError(f"The ranks were given different commands. {_RUN_ALONE}")
            yield
