"""What a caller states about the files that it reads, and the guesses that readers make about the rest."""

import copy
from collections import Counter
from collections.abc import Iterable
from typing import IO, Any, Literal

from loghandlers.errors import MAX_COLUMNS, LogFileError
from loghandlers.formats.encoding import require_text
from loghandlers.report import Reporter

Guess = Literal["title", "comment", "header", "repeat", "tail"]


class ReadOptions:
    """The `encoding` and `columns` of one call. It reports each kind of guess once for each log."""

    def __init__(
        self, encoding: str | None = None, columns: Iterable[str] | None = None, recorded: str | None = None
    ) -> None:
        self.recorded = recorded  # the encoding that the log's state file has, if its note has another
        self.encoding = None if encoding is None else _checked_encoding(encoding)
        self.columns = () if columns is None else _checked_columns(columns)
        self._log = ""
        self.guesses: set[Guess] = set()  # made since `for_log`
        self._reporters: dict[Guess, Reporter] = {}

    def for_log(self, log: str) -> "ReadOptions":
        """Return the same options, with their guesses reported under the name `log`."""
        options = copy.copy(self)
        options._log, options.guesses = log, set()
        return options

    def stated(self) -> dict[str, Any]:
        """Return the arguments that rebuild these options, as JSON values."""
        options = {"encoding": self.encoding, "columns": list(self.columns), "recorded": self.recorded}
        return {name: value for name, value in options.items() if value}

    def encoding_of(self, stream: IO[bytes], noted: str = "utf-8") -> str:
        """Return the encoding of one of the log's files, unless that has a byte-order mark.

        `noted` is the encoding of the log's writers. If the state file has recorded another, then some of
        the files were saved in it, and only their bytes can show which.
        """
        if self.encoding or not self.recorded:
            return self.encoding or noted
        return "utf-8" if _is_utf8(stream) else noted if self.recorded == "utf-8" else self.recorded

    def report(self, kind: Guess, text: str) -> None:
        self.guesses.add(kind)
        reporter = self._reporters.setdefault(kind, Reporter())
        reporter.warn_once(f"{self._log}: {text}" if self._log else text, cause=(self._log, kind))


def _is_utf8(stream: IO[bytes]) -> bool:
    stream.seek(0)
    try:
        require_text(iter(lambda: stream.read(1 << 20), b""), "utf-8")
    except LogFileError:
        return False
    stream.seek(0)
    return b"\0" not in stream.read(4)  # UTF-16 of plain letters is valid UTF-8


def _checked_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise ValueError(f'encoding={encoding!r} is not a text encoding; use one such as "cp1251"') from None
    except TypeError:
        raise TypeError(f'encoding must be a name such as "cp1251", not {encoding!r}') from None
    return encoding


def _checked_columns(columns: Iterable[str]) -> tuple[str, ...]:
    names = tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else (None,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'columns must be a list of names such as ["step", "loss"], not {columns!r}')
    if not 0 < len(names) <= MAX_COLUMNS:
        raise ValueError(f"columns must have from 1 to {MAX_COLUMNS:,} names")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"columns has the name {repeated[0]!r} more than once")
    return tuple(map(str, names))
