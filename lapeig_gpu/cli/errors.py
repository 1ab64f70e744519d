"""Failures and warnings, as one message each."""

import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ..errors import INPUT, ConvergenceError, DeviceError, IfOffered, Message, Option, PythonOnly

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class CommandError(Exception):
    """A fault in the user's files or options. Its message names the cause and the remedy."""


def printable(text: str) -> str:
    """Control characters from a file would otherwise steer the terminal."""
    return _CONTROLS.sub(" ", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _flag(name: str) -> str:
    return "-k" if name in ("k", "n_components") else "--" + name.replace("_", "-")


def _spell(part: str | Option, flags: Collection[str]) -> str:
    if part == INPUT:
        return "the input"
    if isinstance(part, Option):
        if _flag(part.name) not in flags:
            return str(part)
        has_value = part.value is not None and part.value is not True
        return _flag(part.name) + (f" {part.value:{part.spec}}" if has_value else "")
    if not isinstance(part, Message):
        return part
    needed = {_flag(each.name) for each in part.parts if isinstance(each, Option) and each != INPUT}
    if isinstance(part, PythonOnly) or (isinstance(part, IfOffered) and not needed.issubset(flags)):
        return ""
    return "".join(_spell(each, flags) for each in part.parts)


def in_command_terms(problem: Exception | str, parameters: Collection[str]) -> str:
    """The message of an error or a warning, for a command with these parameters."""
    message = problem.args[0] if isinstance(problem, Exception) and problem.args else problem
    if not isinstance(message, Message):
        return str(problem)
    text = _spell(message, {_flag(name) for name in parameters})
    return text[0].upper() + text[1:] if message.parts[0] == INPUT else text


@contextmanager
def plain_errors(parameters: Collection[str]) -> Iterator[None]:
    """Prints warnings as single lines, and turns a failure into a message and exit status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(
            f"Warning: {in_command_terms(message, parameters)}"
        )
        try:
            yield
            return
        except BrokenPipeError:
            raise  # Typer ends quietly when the reader of stdout has gone
        except (CommandError, OSError, ConvergenceError, ValueError, DeviceError, ImportError) as error:
            message = in_command_terms(error, parameters)
        except MemoryError:
            message = "The machine ran out of memory. Use fewer points, fewer components or a smaller radius."
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            message = (
                f"Unexpected {type(error).__name__}: {error}. "
                "Run it again with PYTHONDEVMODE=1 to see where, and report that."
            )
    say(f"Error: {message}")
    raise SystemExit(1)
