"""Reads the kernels' source and declarations, and checks launch arguments against them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE = Path(__file__).parents[2]
# Inside the package in a wheel, and beside it in a checkout.
KERNEL_FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"
BLOCK_THREADS = 128

_DTYPES = {"int": "i4", "u32": "u4", "i64": "i8", "u64": "u8", "float": "f4", "double": "f8"}
_FLOAT_NAMES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    is_pointer: bool
    fields: tuple["Parameter", ...]  # of a record


@dataclass(frozen=True)
class Declaration:
    name: str
    file: str
    threads: int  # for each work item
    parameters: tuple[Parameter, ...]


@cache
def source_of(file: str) -> str:
    """A file with its headers written out, since CuPy's cache would not notice a changed header."""
    seen: set[str] = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (KERNEL_FOLDER / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return re.sub(r'#include "(.+)"', lambda match: expand(match[1]), text)

    return expand(file)


def _parameters(texts: list[str], source: str) -> tuple[Parameter, ...]:
    parameters = []
    for text in filter(str.strip, texts):
        *_, type_name, name = text.replace("*", " ").split()
        record = re.search(rf"struct {type_name} {{(.*?)}};", source, re.DOTALL)
        fields = _parameters(record[1].split(";"), source) if record else ()
        parameters.append(Parameter(name, type_name, "*" in text, fields))
    return tuple(parameters)


@cache
def declarations() -> dict[str, Declaration]:
    found = {}
    for path in sorted(KERNEL_FOLDER.glob("*.cu")):
        source = source_of(path.name)
        for threads, name, parameters in re.findall(
            r"^KERNEL\((\d+)\) (\w+)\((.*?)\) {", source, re.M | re.DOTALL
        ):
            found[name] = Declaration(
                name, path.name, int(threads), _parameters(parameters.split(","), source)
            )
    return found


class Binding:
    """A launch's arguments as NumPy scalars and one-element records, and the macros that they fix."""

    def __init__(self, declaration: Declaration, arguments: tuple[Any, ...], address_of: Any) -> None:
        self._kernel, self._address_of = declaration.name, address_of
        self._macros: dict[str, str] = {}
        pairs = zip(declaration.parameters, arguments, strict=True)
        self.values = tuple(self._convert(parameter, argument) for parameter, argument in pairs)
        self.options = tuple(f"-D{name}={value}" for name, value in sorted(self._macros.items()))

    def _convert(self, parameter: Parameter, argument: Any) -> Any:
        if parameter.is_pointer:
            return np.uint64(self._address(parameter, argument))
        if parameter.fields:
            pairs = zip(parameter.fields, argument, strict=True)
            words = [self._address(field, value) if field.is_pointer else value for field, value in pairs]
            return np.array(words, np.uint64).view(_record_dtype(len(words)))
        if parameter.type == "Constant":
            self._macros[parameter.name.upper()] = str(int(argument))
            return np.int32(argument)
        return np.float64(argument) if parameter.type == "double" else np.int64(argument)

    def _address(self, parameter: Parameter, array: Any) -> int:
        if array is None:
            return 0
        if parameter.type in _DTYPES:
            matches = array.dtype == _DTYPES[parameter.type]
        else:
            given = _FLOAT_NAMES.get(array.dtype)
            matches = given is not None and self._macros.setdefault(parameter.type.upper(), given) == given
        if not (matches and array.flags.c_contiguous):
            layout = "contiguous" if array.flags.c_contiguous else "strided"
            raise TypeError(
                f"{self._kernel}: {parameter.name} takes {parameter.type}, not {layout} {array.dtype}"
            )
        return self._address_of(array)


@cache
def _record_dtype(words: int) -> np.dtype:
    return np.dtype([(f"word{index}", np.uint64) for index in range(words)])
