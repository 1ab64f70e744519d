"""What the library raises, besides ValueError for bad input, and the messages that errors carry."""

from dataclasses import dataclass
from typing import Any, Self


class DeviceError(RuntimeError):
    """The CUDA device that was asked for cannot be used."""


class GraphTooLargeError(MemoryError, ValueError):
    """The job does not fit in the device's memory."""


class ConvergenceError(RuntimeError):
    """The eigensolver stopped short of `tol`. Carries the best pairs it had, as host arrays."""

    def __init__(self, message: str, eigenvalues: Any = None, embedding: Any = None) -> None:
        super().__init__(message)
        self.eigenvalues = eigenvalues
        self.embedding = embedding


class DisconnectedGraphWarning(UserWarning):
    """The graph has several components, so the first eigenvalues are zero."""


@dataclass(frozen=True)
class Option:
    """A mention of an option, or with a value, of a setting. `spec` formats a number."""

    name: str
    value: str | float | None = None
    spec: str = ""

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        shown = repr(self.value) if isinstance(self.value, str) else format(self.value, self.spec)
        return f"{self.name}={shown}"


INPUT = Option("X")


class Message(str):
    """Text that keeps its mentions of options as data, so that the command can spell them as flags.

    It is the string that a Python caller reads, and so suits any exception or warning:

        raise ValueError(Message(Option("radius", 0), " joins no two rows of ", INPUT, "."))
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


class IfOffered(Message):
    """A part of a message that a command leaves out if it lacks an option that the part mentions."""


class PythonOnly(Message):
    """A part of a message that every command leaves out."""
