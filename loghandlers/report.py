"""Warnings on stderr, once for each cause."""

import os
import sys
from contextlib import suppress


class Reporter:
    """Prints warnings to stderr directly, since `logging` and `warnings` may lead back to a handler."""

    # Causes that vary with the data must neither flood stderr nor crowd out other warnings.
    _MOST_OF_A_KIND = 20

    def __init__(self, subject: str = "") -> None:
        self._prefix = f"loghandlers: {subject}: " if subject else "loghandlers: "
        self._warned: dict[object, set[object]] = {}  # the causes that each calling line has warned of

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_warned": {}}  # a cause may be an object that cannot be pickled

    def warn_once(self, text: str, cause: object = None) -> None:
        """Print `text`, unless its `cause` (by default the text itself) was printed before."""
        cause = cause or text
        caller = sys._getframe(1)
        warned = self._warned.setdefault((caller.f_code.co_filename, caller.f_lineno), set())
        if cause in warned or len(warned) >= self._MOST_OF_A_KIND:
            return
        warned.add(cause)
        last = " (no more of this kind will be printed)" if len(warned) == self._MOST_OF_A_KIND else ""
        line = visible(f"{self._prefix}{text}{last}") + "\n"
        try:
            sys.stderr.write(line)
            sys.stderr.flush()
        except Exception:  # closed, missing, or interrupted by the signal handler that we run in
            with suppress(OSError):
                os.write(2, line.encode(errors="backslashreplace"))


def visible(text: str) -> str:
    """Show control codes as text, such as `\\x1b`. A file's name or a key may hold any."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
