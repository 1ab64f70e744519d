"""Failures and warnings, as one message each."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import ConvergenceError, DeviceError

_KEYWORDS = "radius|kernel|laplacian|alpha|metric|affinity|search|device|tol"
_SNAKE_KEYWORDS = (
    "n_components|min_neighbors|max_neighbors|intrinsic_dim|drop_null_space|max_iter|random_state"
)
_SETTING = re.compile(rf"\b({_KEYWORDS}|{_SNAKE_KEYWORDS})=(?:True|'([^']*)'|(?=\S))")
_MENTION = re.compile(rf"\b({_SNAKE_KEYWORDS})\b|^({_KEYWORDS})(?= must| corrects)")
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class CommandError(Exception):
    """A fault in the user's files or options. Its message names the cause and the remedy."""


def printable(text: str) -> str:
    """Control characters from a file would otherwise steer the terminal."""
    return _CONTROLS.sub(" ", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def in_command_terms(message: str) -> str:
    """The library's message, with its keyword arguments spelled as options."""
    message = _SETTING.sub(
        lambda m: _flag(m[1]) + ("" if m[0].endswith("True") else f" {m[2] or ''}"), message
    )
    message = _MENTION.sub(lambda m: _flag(m[0]), message)
    return re.sub(r"\bX\b", "the input", re.sub(r"^X\b", "The input", message))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Prints warnings as single lines, and turns an expected failure into a message and exit status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {in_command_terms(str(message))}")
        try:
            yield
            return
        except BrokenPipeError:
            raise  # Typer ends quietly when the reader of stdout has gone
        except (CommandError, OSError) as error:
            message = str(error)
        except ConvergenceError as error:
            message = in_command_terms(str(error).partition(" The best pairs")[0])
        except (ValueError, DeviceError, ImportError) as error:
            message = in_command_terms(str(error))
        except MemoryError:
            message = "The machine ran out of memory. Use fewer points, fewer components or a smaller radius."
    say(f"Error: {message}")
    raise SystemExit(1)
