"""`lapeig info`"""

import platform
from importlib import metadata

from .. import __version__
from ..errors import DeviceError
from .console import format_facts, print_json
from .errors import in_command_terms
from .options import Json

_LIBRARIES = (
    *("numpy", "scipy", "numba", "scikit-learn", "cupy-cuda12x", "cupy-cuda13x"),
    *("faiss-gpu", "faiss-cpu", "pyarrow", "meshio", "plyfile", "trimesh", "matplotlib"),
    *("laspy", "pypcd4", "pymatreader", "anndata", "vtk"),
)


def _versions() -> dict[str, str]:
    found = {name: each.version for name in _LIBRARIES for each in metadata.distributions(name=name)}
    return {"python": platform.python_version(), "lapeig-gpu": __version__} | found


def _unavailable(error: Exception) -> str:
    return "unavailable: " + in_command_terms(error, ("device", "search"))


def _devices() -> dict[str, str]:
    from ..backends import NumpyBackend
    from ..backends.cuda.device import describe_devices

    devices = {"cpu": f"{platform.machine()}, {NumpyBackend().free_bytes() / 1e9:.1f} GB free"}
    try:
        return devices | {f"cuda:{index}": card for index, card in enumerate(describe_devices())}
    except DeviceError as error:
        return devices | {"cuda": _unavailable(error)}


def _faiss() -> str:
    from ..backends.faiss_library import load_faiss

    try:
        faiss = load_faiss(on_gpu=False)
    except ImportError as error:
        return _unavailable(error)
    if hasattr(faiss, "StandardGpuResources"):
        return "has CPU and GPU code"
    return "has CPU code only; --search faiss on a card needs the faiss-gpu extra"


def info(json: Json = False) -> None:
    """Show devices, versions, and why CUDA or FAISS is unavailable."""
    from ..backends import select_backend

    devices, default, faiss, versions = _devices(), select_backend("auto").name, _faiss(), _versions()
    if json:
        print_json({"devices": devices, "default_device": default, "faiss": faiss, "versions": versions})
    else:
        print(format_facts(devices | {"default device": default, "faiss": faiss} | versions))
