"""Runs each contestant in a process of its own, so that its memory is its own and it can be stopped."""

import importlib.util
import multiprocessing
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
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
SPECIAL_PEERS = {
    "transform": Contestant("scikit-learn Nyström", "cpu_peers", "nystroem"),
    "smooth": Contestant("SciPy cg", "cpu_peers", "scipy_cg"),
}
# On the same graph, this stands for scikit-learn's arpack too, which is shift-invert in a worse order.
SHIFT_INVERT = Contestant("SciPy shift-invert", "cpu_peers", "scipy_shift_invert")
CPU_PEERS = [
    Contestant("SciPy eigsh", "cpu_peers", "scipy_eigsh"),
    SHIFT_INVERT,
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
    Contestant("cuML radius graph", "gpu_peers", "cuml_radius_graph", needs="cuml"),
    Contestant("cuML, 10-NN", "gpu_peers", "cuml_embedding", needs="cuml", own_graph=True),
]


def _child(pipe: Connection, contestant: Contestant, trial: Trial) -> None:
    warnings.simplefilter("ignore")
    try:
        function = getattr(import_module(f"{__package__}.{contestant.module}"), contestant.function)
        record = function(*contestant.arguments, replace(trial, notify=pipe.send))
        pipe.send({"peak_bytes": peak_host_bytes()} | record)
    except Exception as error:
        pipe.send({"skipped": f"{type(error).__name__}: {error}"[:200]})


def _run(
    contestant: Contestant,
    case: Case,
    device: str,
    reference: dict[str, Any],
    cap: float,
    folder: Path | None = None,
) -> dict[str, Any]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["lapeig_gpu.pipeline"])
    pipe, child_end = context.Pipe(duplex=False)
    trial = Trial(case, device, reference, cap=cap, folder=folder)
    process = context.Process(target=_child, args=(child_end, contestant, trial))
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


def _peers_for(case: Case, on_gpu: bool, reference: dict[str, Any]) -> list[Contestant]:
    """The likely winners come first, so that the others can be stopped early."""
    if case.interface in SPECIAL_PEERS:
        return [] if on_gpu else [SPECIAL_PEERS[case.interface]]
    peers = [
        peer
        for peer in (GPU_PEERS if on_gpu else CPU_PEERS)
        if not (peer.own_graph and case.interface == "precomputed")
    ]
    # Factors stay sparse only on a curve or a thin surface, and pay off where Lanczos needs many steps.
    is_thin = reference["edges"] < 30 * case.n
    factors_win = reference["dim"] == 1 or (reference["dim"] == 2 and (is_thin or case.k > 100))
    return sorted(peers, key=lambda peer: not (factors_win and peer is SHIFT_INVERT))


class PeerRunner:
    """Runs the peers of one case after another, and repeats no work that two cases share."""

    def __init__(self, device: str, cap: float, folder: Path) -> None:
        self._device, self._cap, self._folder = device, cap, folder
        self._on_own_graph: dict[tuple[Any, ...], dict[str, Any]] = {}

    def run(self, case: Case, reference: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """A peer is stopped at the cap, or soon after the time of a rival that has finished."""
        caps = dict.fromkeys((False, True), self._cap * case.patience)
        for peer in _peers_for(case, self._device != "cpu", reference):
            # Our radius, kernel and interface do not reach a peer that builds its own graph.
            problem = peer.name, case.cloud, case.n, case.dtype, case.k, case.options.get("laplacian")
            record = self._on_own_graph.get(problem) or self._run_peer(
                peer, case, reference, caps[peer.own_graph]
            )
            if peer.own_graph:
                self._on_own_graph[problem] = record
            if is_accurate(record):
                caps[peer.own_graph] = min(caps[peer.own_graph], 1.1 * record["seconds"] + 1)
            yield {"contestant": peer.name, "own_graph": peer.own_graph} | record

    def _run_peer(
        self, peer: Contestant, case: Case, reference: dict[str, Any], cap: float
    ) -> dict[str, Any]:
        most_edges = psutil.virtual_memory().available / _PEER_BYTES if self._device == "cpu" else _GPU_EDGES
        if not importlib.util.find_spec(peer.needs):
            return {"skipped": f"{peer.needs} is not installed"}
        if not peer.own_graph and reference["edges"] > most_edges:
            return {"skipped": f"{reference['edges']:.1e} edges do not fit as CSR"}
        return _run(peer, case, self._device, reference, cap, self._folder)
