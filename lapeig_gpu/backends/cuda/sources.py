"""Reads the kernels' source, and their declarations from it."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
# Inside the package in a wheel, and beside it in a checkout.
KERNEL_FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    is_pointer: bool
    fields: tuple["Parameter", ...]  # of a record
    floats: int  # of a small array that is passed by value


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


@cache
def default_macros(file: str) -> dict[str, str]:
    """What each macro is when the launcher leaves it out. A file's own definition comes before a header's."""
    return dict(reversed(re.findall(r"^#define (\w+) (\w+)(?: +//.*)?$", source_of(file), re.M)))


def _parameters(texts: list[str], source: str) -> tuple[Parameter, ...]:
    parameters = []
    for text in filter(str.strip, texts):
        *_, type_name, name = text.replace("*", " ").split()
        record = re.search(rf"struct {type_name} {{(.*?)}};", source, re.DOTALL)
        fields = _parameters(record[1].split(";"), source) if record else ()
        floats = re.fullmatch(r"Floats<(\d+)>", type_name)
        parameters.append(Parameter(name, type_name, "*" in text, fields, int(floats[1]) if floats else 0))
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
