"""Checks emulated launches for races, and for reads outside their arrays or of unset memory.

Each launch runs twice: in a random order of warps and lanes, and then watched by shadow.cpp. The two must
give the same bits. That costs about three times as much as the plain emulation.
"""

import ctypes
import re
import subprocess
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

from . import kernels
from .arrays import POISON
from .compiler import compiled

IS_SUPPORTED = bool(__cpu_features__.get("FMA3") and __cpu_features__.get("F16C"))
_FLAGS = (
    "-DCHECKED -g1 -nodefaultlibs -fno-exceptions -fno-gnu-unique -Wl,-Bsymbolic"
    " -mf16c -mfma -ffp-contract=fast -fexpensive-optimizations"  # a GPU fuses what it may
    " -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 --param=tsan-distinguish-volatile=1"
    " -fsanitize=alignment,bounds,signed-integer-overflow,shift-exponent,integer-divide-by-zero"
    " -fsanitize-undefined-trap-on-error"
)
_KINDS = (
    "race between warps",
    "race between lanes",
    "outside its arrays",
    "unset memory",
    "unset shared memory",
)
_ORDER = "depends on the order"
_HARMLESS = {
    "choose_roots": {"race between warps"},  # any of them sets `pending` to 1
    "filter_pairs": {_ORDER},  # its keys are sorted afterwards
    "link_components": {_ORDER},  # only the roots are fixed
    "component_roots": {_ORDER},
}
_LAST_PARAMETER = 64  # bytes, at most. The launcher lays the parameters out one after another


@cache
def _shadow():
    source = Path(__file__).with_name("shadow.cpp").read_text()
    return ctypes.CDLL(compiled(source, ["-O2", f"-DPOISON={POISON}u"]), ctypes.RTLD_GLOBAL)


@cache
def _library(code, options):
    _shadow()  # which defines the hooks that the library calls
    return kernels.Library(code, [*_FLAGS.split(), *options], ("-lm", "-lc", "-lgcc"))


def _watch(parameters, arrays):
    ranges = parameters + [(each.ctypes.data, each.ctypes.data + each.nbytes) for each in arrays]
    bounds = np.array(ranges, np.uint64)
    _shadow().shadow_begin(ctypes.c_void_p(bounds.ctypes.data), len(bounds), len(parameters))


def _read(name, kind):
    return kind.in_dll(_shadow(), f"shadow_{name}")


def _source_lines(library, address):
    command = ["addr2line", "--inlines", "--exe", library.path, hex(address)]
    places, lines = subprocess.run(command, capture_output=True, text=True).stdout, library.code.splitlines()
    return " <- ".join(lines[int(line) - 1].strip() for line in re.findall(r"kernel:(\d+)", places))


class RaceChecker:
    """It also counts loads from global memory, which stand for time where a launch is bound by one thread."""

    def __init__(self):
        self.longest = Counter()  # for each kernel that ran, the most loads of one thread in one launch
        self.loads = Counter()  # by kernel and dtype
        self._random = np.random.default_rng(0)

    def run(self, code, options, name, blocks, threads, pointers, arrays):
        library, before = _library(code, options), [each.tobytes() for each in arrays]
        _watch([], [])
        library.run(name, blocks, threads, pointers, self._random)
        shuffled = [each.tobytes() for each in arrays]
        for array, old, new in zip(arrays, before, shuffled, strict=True):
            if old != new:
                ctypes.memmove(array.ctypes.data, old, len(old))

        table = ctypes.addressof(pointers)
        parameters = [(table, table + ctypes.sizeof(pointers)), (pointers[0], pointers[-1] + _LAST_PARAMETER)]
        _watch(parameters, arrays)
        library.run(name, blocks, threads, pointers)

        found = _read("findings", ctypes.c_uint64 * 2 * _read("count", ctypes.c_int).value)
        harmless = _HARMLESS.get(name, ())
        faults = [
            f"{_KINDS[kind]} at {_source_lines(library, at)}"
            for kind, at in found
            if _KINDS[kind] not in harmless
        ]
        if _ORDER not in harmless and shuffled != [each.tobytes() for each in arrays]:
            faults.append(_ORDER)
        assert not faults, f"{name}: {'; '.join(faults)}"

        self.longest[name] = max(self.longest[name], _read("most_loads", ctypes.c_uint64).value)
        loads = _read("loads", ctypes.c_uint64 * (len(parameters) + len(arrays)))[len(parameters) :]
        for array, count in zip(arrays, loads, strict=True):
            self.loads[name, array.dtype.name] += count


@contextmanager
def checking_races():
    with mock.patch.object(kernels, "checker", RaceChecker()) as checker:
        yield checker
