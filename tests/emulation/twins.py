"""Counts the calls of a large job in little time. Every CUDA call is made and charged, but kernels do not
run: their CPU twins supply the results.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from lapeig_gpu.backends.cuda.device import CupyBackend
from lapeig_gpu.backends.numba.backend import NumbaBackend

from . import kernels
from .arrays import DeviceArray, wrap

# Their kernels exist on CUDA alone, so the CPU stands in for the whole primitive.
_PRIMITIVES = (
    "apply_tiles",
    "apply_tiles_to_direction",
    "halve_runs",
    "filter_pairs",
    "multiply_sparse",
    "advance_panel",
)
_WITHOUT_TWINS = "split_doubles", "sum_segments"  # no twin reads what they write


def _converted(value, convert):
    if isinstance(value, tuple):
        return value._make(_converted(each, convert) for each in value)
    return convert(value) if isinstance(value, DeviceArray | np.ndarray) else value


def _on_host(value):
    return _converted(value, lambda array: getattr(array, "host", array))


@contextmanager
def run_by_twins():
    cpu, inside = NumbaBackend(), []

    def stand_in(name):
        real = getattr(CupyBackend, name)

        def call(backend, *arguments):
            if name == "launch" and arguments[0] in _WITHOUT_TWINS:
                return real(backend, *arguments)
            if name == "launch" and arguments[0] == "summarize":
                with mock.patch.object(kernels, "is_running", True):
                    return real(backend, *arguments)
            inside.append(name)
            real(backend, *arguments)
            inside.pop()
            return None if inside else _converted(getattr(cpu, name)(*map(_on_host, arguments)), wrap)

        return call

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(kernels, "is_running", False))
        stack.enter_context(mock.patch.object(CupyBackend, "long_row_split", 1))
        for name in ("launch", *_PRIMITIVES):
            stack.enter_context(mock.patch.object(CupyBackend, name, stand_in(name)))
        yield
