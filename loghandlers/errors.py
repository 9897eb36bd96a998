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

    # Causes that vary with the data must neither flood stderr nor crowd out trouble of another kind.
    _MOST_OF_A_KIND = 20

    def __init__(self, subject: str = "") -> None:
        self._prefix = f"loghandlers: {subject}: " if subject else "loghandlers: "
        self._said: dict[str, set[object]] = {}  # by kind: the function that speaks

    def say(self, text: str, cause: object = None) -> None:
        """Print `text`, unless its `cause` (by default the text itself) was said before."""
        cause = cause or text
        said = self._said.setdefault(sys._getframe(1).f_code.co_qualname, set())
        if cause in said or len(said) >= self._MOST_OF_A_KIND:
            return
        said.add(cause)
        last = " (no more of this kind will be said)" if len(said) == self._MOST_OF_A_KIND else ""
        line = f"{self._prefix}{text}{last}\n"
        try:
            sys.stderr.write(line)
            sys.stderr.flush()
        except Exception:  # closed, missing, or interrupted by the signal handler that we run in
            with suppress(OSError):
                os.write(2, line.encode(errors="backslashreplace"))
