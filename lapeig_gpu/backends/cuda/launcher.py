"""Starts kernels at little cost to the host, which is what bounds a fit of under a million points.

Each kernel gets a generated function that lists its arguments' words without a loop. Types are checked,
and the kernel compiled, once for each combination of dtypes and constants. After that a launch fills
one buffer, and hands CuPy pointers into it that were made beforehand.
"""

import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from .sources import Declaration, Parameter, declarations, default_macros

BLOCK_THREADS = 128
Compiler = Callable[[str, str, tuple[str, ...]], Any]  # from a file, a name and options to a cupy.RawKernel
Signature = tuple[Any, ...]  # the dtypes and constants of a launch
Pointer = Callable[[int], Any]  # from the address of a parameter's bytes to what CuPy passes on unchanged

_C_TYPES = {"i4": "int", "u4": "u32", "i8": "i64", "u8": "u64", "f4": "float", "f8": "double", "b1": "bool"}
# Types that follow the arrays given, and what each may stand for.
_GENERIC_TYPES = {
    "Real": ("float", "double"),
    "Value": ("float", "double"),
    "Number": ("float", "double", "int", "i64", "bool"),
}


def _format_code(parameter: Parameter) -> str:
    if parameter.floats:
        return f"{4 * parameter.floats}s"
    if parameter.is_pointer:
        return "Q"
    return {"double": "d", "Constant": "i4x"}.get(parameter.type, "q")  # each takes eight bytes


@cache
def _unpacker(name: str) -> Callable[..., tuple[Signature, tuple[Any, ...]]]:
    """A function from a kernel's arguments to their signature and their words. For a kernel that takes
    `i64 count, Value* out`, it returns `(a1.dtype,), (a0, a1.data.ptr)`, allowing for None.
    """
    parameters, signature, words = declarations()[name].parameters, "", ""
    lines = [
        "def unpack(arguments):",
        "".join(f"a{index}, " for index in range(len(parameters))) + "= arguments",
    ]
    for index, parameter in enumerate(parameters):
        variables = {f"a{index}_{field.name}": field for field in parameter.fields}
        if variables:
            lines.append(f"{', '.join(variables)} = a{index}")
        typed = set()  # in a record, the first array of each type stands for the others
        for variable, word in (variables or {f"a{index}": parameter}).items():
            if word.is_pointer:
                words += f"0 if {variable} is None else {variable}.data.ptr, "
                if word.type not in typed:  # None would compare equal to float64
                    signature += f"0 if {variable} is None else {variable}.dtype, "
                    typed.add(word.type)
            else:
                signature += f"{variable}, " if word.type == "Constant" else ""
                words += f"{variable}.tobytes(), " if word.floats else f"{variable}, "
    namespace: dict[str, Any] = {}
    exec("\n    ".join([*lines, f"return ({signature}), ({words})"]), namespace)
    return namespace["unpack"]


def _flattened(declaration: Declaration, arguments: tuple[Any, ...]) -> Iterator[tuple[Parameter, Any]]:
    for parameter, argument in zip(declaration.parameters, arguments, strict=True):
        yield from zip(
            parameter.fields or [parameter], argument if parameter.fields else [argument], strict=True
        )


def _compiler_options(declaration: Declaration, arguments: tuple[Any, ...]) -> tuple[str, ...]:
    """Checks the arguments against the declaration, and returns the macros that they fix."""
    macros: dict[str, str] = {}
    for parameter, argument in _flattened(declaration, arguments):
        if parameter.type == "Constant":
            macros[parameter.name.upper()] = str(int(argument))
        elif parameter.floats:
            if (argument.dtype, argument.size) != (np.float32, parameter.floats):
                raise TypeError(f"{declaration.name}: {parameter.name} takes {parameter.type}")
        elif parameter.is_pointer and argument is not None:
            given, wanted = _C_TYPES.get(argument.dtype.str[1:], ""), parameter.type
            if given in _GENERIC_TYPES.get(wanted, ()):
                wanted = macros.setdefault(wanted.upper(), given)
            if given != wanted or not argument.flags.c_contiguous:
                layout = "contiguous" if argument.flags.c_contiguous else "strided"
                fault = f"takes {parameter.type}, not {layout} {argument.dtype}"
                raise TypeError(f"{declaration.name}: {parameter.name} {fault}")
    # Leaving the defaults out lets a file's kernels share one compilation.
    defaults = default_macros(declaration.file)
    return tuple(f"-D{name}={value}" for name, value in sorted(macros.items()) if defaults.get(name) != value)


class _PreparedKernel:
    """One compiled kernel and the buffer for its parameters, which belongs to one thread."""

    def __init__(self, declaration: Declaration, signature: Signature, kernel: Any, pointer: Pointer) -> None:
        formats = ["".join(map(_format_code, each.fields or [each])) for each in declaration.parameters]
        self.signature, self.kernel, self.threads = signature, kernel, declaration.threads
        self.pack = struct.Struct("=" + "".join(formats)).pack
        *offsets, size = accumulate((struct.calcsize("=" + each) for each in formats), initial=0)
        buffer = np.zeros(size, np.uint8)
        self.buffer = buffer.data
        self.parameters = tuple(pointer(buffer.ctypes.data + offset) for offset in offsets)


class Launcher(threading.local):
    def __init__(self, compile_kernel: Compiler, pointer: Pointer) -> None:
        self._compile, self._pointer = compile_kernel, pointer
        self._prepared: defaultdict[str, list[_PreparedKernel]] = defaultdict(list)

    def launch(self, name: str, arguments: tuple[Any, ...]) -> None:
        """On the current GPU and stream. The first argument counts the work items."""
        if not arguments[0]:
            return
        signature, words = _unpacker(name)(arguments)
        for prepared in self._prepared[name]:  # a kernel has few, and comparing is faster than hashing
            if prepared.signature == signature:
                break
        else:
            declaration = declarations()[name]
            kernel = self._compile(declaration.file, name, _compiler_options(declaration, arguments))
            prepared = _PreparedKernel(declaration, signature, kernel, self._pointer)
            self._prepared[name].append(prepared)
        prepared.buffer[:] = prepared.pack(*words)
        blocks = (arguments[0] * prepared.threads + BLOCK_THREADS - 1) // BLOCK_THREADS
        prepared.kernel((blocks,), (BLOCK_THREADS,), prepared.parameters)
