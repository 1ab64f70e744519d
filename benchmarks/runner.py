"""Runs each contestant in a process of its own, so that its memory is its own and it can be stopped."""

import importlib.util
import multiprocessing
import warnings
from collections.abc import Iterator
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil

from .cases import Case
from .trial import ACCURACY, Trial, peak_host_bytes

_UNTIMED_SECONDS = 600
_PEER_BYTES = 40  # an edge, at the least
_GPU_EDGES = 2**31  # the GPU peers index with 32 bits


class Contestant(NamedTuple):
    name: str
    module: str
    function: str
    arguments: tuple[Any, ...] = ()
    needs: str = "numpy"
    own_graph: bool = False


REFERENCE, OURS = Contestant("reference", "ours", "reference"), Contestant("lapeig", "ours", "lapeig")
NYSTROEM = Contestant("scikit-learn Nyström", "cpu_peers", "nystroem")
CPU_PEERS = [
    Contestant("SciPy eigsh", "cpu_peers", "scipy_eigsh"),
    Contestant("scikit-learn arpack", "cpu_peers", "scikit_learn", ("arpack", False)),
    Contestant("scikit-learn amg", "cpu_peers", "scikit_learn", ("amg", False), "pyamg"),
    Contestant("scikit-learn arpack, 10-NN", "cpu_peers", "scikit_learn", ("arpack", True), own_graph=True),
    Contestant(
        "scikit-learn amg, 10-NN", "cpu_peers", "scikit_learn", ("amg", True), "pyamg", own_graph=True
    ),
]
GPU_PEERS = [
    Contestant("RAFT Lanczos", "gpu_peers", "raft_lanczos", needs="pylibraft"),
    Contestant("CuPy eigsh", "gpu_peers", "cupy_eigsh"),
    Contestant("CuPy lobpcg", "gpu_peers", "cupy_lobpcg"),
    Contestant("FAISS search", "gpu_peers", "faiss_search", needs="faiss"),
    Contestant("cuML, 10-NN", "gpu_peers", "cuml_embedding", needs="cuml", own_graph=True),
]


def _child(
    pipe: Connection, contestant: Contestant, case: Case, device: str, reference: dict[str, Any]
) -> None:
    warnings.simplefilter("ignore")
    try:
        function = getattr(import_module(f"{__package__}.{contestant.module}"), contestant.function)
        record = function(*contestant.arguments, Trial(case, device, reference, pipe.send))
        pipe.send({"peak_bytes": peak_host_bytes()} | record)
    except Exception as error:
        pipe.send({"skipped": f"{type(error).__name__}: {error}"[:200]})


def _run(
    contestant: Contestant, case: Case, device: str, reference: dict[str, Any], cap: float
) -> dict[str, Any]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["lapeig_gpu.pipeline"])
    pipe, child_end = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(child_end, contestant, case, device, reference))
    process.start()
    child_end.close()
    message: Any = None
    try:
        while not isinstance(message, dict):
            if not pipe.poll(_UNTIMED_SECONDS if message is None else max(0, cap - message)):
                return (
                    {"skipped": "its untimed steps took too long"} if message is None else {"stopped_at": cap}
                )
            message = pipe.recv()
    except EOFError:
        return {"skipped": "its process died, most likely out of memory"}
    finally:
        process.kill()
        process.join()
    return message


def time_compilation(case: Case, device: str) -> dict[str, Any]:
    return _run(Contestant("compilation", "ours", "compilation"), case, device, {}, _UNTIMED_SECONDS)


def is_accurate(record: dict[str, Any]) -> bool:
    return "seconds" in record and record.get("error", 0) <= ACCURACY and not record.get("partial")


def run_ours(case: Case, device: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our record, and the reference that the peers are judged against. That is empty if we failed."""
    reference = _run(REFERENCE, case, device, {}, _UNTIMED_SECONDS)
    if "edges" not in reference:
        return {"contestant": OURS.name} | reference, {}
    ours = _run(OURS, case, device, reference, _UNTIMED_SECONDS)
    return {"contestant": OURS.name, "edges": reference["edges"]} | ours, reference


def run_peers(case: Case, device: str, reference: dict[str, Any], cap: float) -> Iterator[dict[str, Any]]:
    """A peer is stopped at `cap`, or well after a rival has finished."""
    on_gpu, caps = device != "cpu", {False: cap, True: cap}
    peers = GPU_PEERS if on_gpu else CPU_PEERS
    if case.interface == "transform":
        peers = [] if on_gpu else [NYSTROEM]
    most_edges = _GPU_EDGES if on_gpu else psutil.virtual_memory().available / _PEER_BYTES
    for peer in peers:
        if peer.own_graph and case.interface == "precomputed":
            continue
        if not importlib.util.find_spec(peer.needs):
            record: dict[str, Any] = {"skipped": f"{peer.needs} is not installed"}
        elif not peer.own_graph and reference["edges"] > most_edges:
            record = {"skipped": f"{reference['edges']:.1e} edges do not fit as CSR"}
        else:
            record = _run(peer, case, device, reference, caps[peer.own_graph])
        if is_accurate(record):
            caps[peer.own_graph] = min(caps[peer.own_graph], 1.25 * record["seconds"] + 1)
        yield {"contestant": peer.name, "own_graph": peer.own_graph} | record
