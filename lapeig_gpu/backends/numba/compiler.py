"""How the Numba twins are compiled. A kernel takes a range of work items, then its CUDA twin's arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import njit
from numba.core import event

from .kernel_cache import KernelCache


class Kernel(NamedTuple):
    function: Callable[..., None]
    grain: int  # work items that are worth handing to another thread


KERNELS: dict[str, Kernel] = {}

# Nothing here allocates. Without Numba's runtime, threads do not contend on reference counts.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: Callable[..., Any]) -> Any:
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return njit(**options)(function)


def kernel(grain: int, **options: Any) -> Callable[[Callable[..., None]], None]:
    def register(function: Callable[..., None]) -> None:
        dispatcher = njit(nogil=True, **_OPTIONS, **options)(function)
        dispatcher._cache = KernelCache(function)
        KERNELS[function.__name__] = Kernel(dispatcher, grain)

    return register


def on_first_compile(notify: Callable[[], None]) -> Any:
    """A context in which `notify` is called once, if a kernel is missing from the cache."""
    pending = [notify]

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            while pending:
                pending.pop()()

        def on_end(self, _: Any) -> None:
            """Only the start of the wait needs a word."""

    return event.install_listener("numba:compile", Listener())
