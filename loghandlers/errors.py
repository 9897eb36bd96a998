"""What can go wrong, and how the user hears of it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class LogFileError(ValueError):
    """A file cannot be read as a log. `path`, `line` or `byte`, and `cause` say where and why."""

    __module__ = "loghandlers"

    def __init__(
        self, cause: str, path: str | None = None, line: int | None = None, byte: int | None = None
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path
        self.line = line
        self.byte = byte

    def __str__(self) -> str:
        place = [self.path] if self.path else []
        if self.line is not None:
            place.append(f"line {self.line}")
        elif self.byte is not None:
            place.append(f"byte {self.byte}")
        return f"{', '.join(place)}: {self.cause}" if place else self.cause


class RecordRefused(Exception):
    """One record is past a limit. The text names the limit, and never varies with the record."""


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Name `path` in any LogFileError from a format, which knows no paths."""
    try:
        yield
    except LogFileError as error:
        error.path = error.path or path
        raise


class Reporter:
    """Says each cause of trouble once, on stderr: `logging` and `warnings` may lead back to us."""

    _MOST_CAUSES = 100  # causes that vary with the data must not flood stderr or memory

    def __init__(self, subject: str = "") -> None:
        self._prefix = f"loghandlers: {subject}: " if subject else "loghandlers: "
        self._said: set[object] = set()

    def say(self, text: str, cause: object = None) -> None:
        """Print `text`, unless its `cause` (by default the text itself) was said before."""
        cause = cause or text
        if cause in self._said or len(self._said) >= self._MOST_CAUSES:
            return
        self._said.add(cause)
        line = f"{self._prefix}{text}\n"
        try:
            sys.stderr.write(line)
            sys.stderr.flush()
        except Exception:  # closed, missing, or interrupted by the signal handler that we run in
            with suppress(OSError):
                os.write(2, line.encode(errors="backslashreplace"))
