"""Output files: checked before the work starts, and replaced whole or not at all."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import CommandError

_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def cannot_write(path: Path, reason: str | None) -> CommandError:
    return CommandError(f"Cannot write {path}: {reason}. Choose another path.")


def check_output(path: Path, suffixes: Collection[str], *, source: Path | None = None) -> None:
    """Fails unless `path` has one of the suffixes, can be written, and is not the `source` file."""
    if path.suffix.lower() not in suffixes:
        raise CommandError(
            f"The name {path} must end in one of {', '.join(suffixes)}, which sets its format."
        )
    if path.exists():
        if source is not None and source.exists() and path.samefile(source):
            raise cannot_write(path, "it is the input file")
        if not (path.is_file() and os.access(path, os.W_OK)):
            raise cannot_write(path, "it is read-only" if path.is_file() else "it is not a plain file")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except FileNotFoundError:
        raise cannot_write(path, "its folder does not exist") from None
    except OSError as error:
        raise cannot_write(path, error.strerror) from None


def partial_path(target: Path) -> Path:
    """A new, hidden name beside it."""
    return target.with_name(f".lapeig-{os.urandom(6).hex()}.partial")


@contextmanager
def if_terminated(clean_up: Callable[[], None]) -> Iterator[None]:
    """SIGTERM and SIGHUP end a process without running `finally`. Within the block, they call this first."""

    def terminate(number: int, _frame: object) -> None:
        # An exception instead could be lost in a library's callback, or wait for ranks that are gone.
        try:
            clean_up()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            os._exit(128 + number)  # a container's first process outlives the signal

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = [each for each in _TERMINATIONS if may_handle and signal.getsignal(each) == signal.SIG_DFL]
    try:
        for number in numbers:
            signal.signal(number, terminate)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def discarding(clean_up: Callable[[], None]) -> Iterator[None]:
    """Calls this however the block ends."""
    with if_terminated(clean_up):
        try:
            yield
        finally:
            clean_up()


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    target = path.resolve()
    partial = partial_path(target)
    try:
        with discarding(lambda: partial.unlink(missing_ok=True)):
            with partial.open("x+b") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise cannot_write(path, error.strerror or str(error)) from None
