"""Finds the exception that ends a process, and the spans in which it was raised."""

import sys
import time
from collections.abc import Iterator
from itertools import islice

_LONGEST_TEXT = 2000
_LONGEST_CHAIN = 10


class Unwinding:
    """The last exception that has left a span. Only its text is kept: its frames may hold much memory."""

    def __init__(self) -> None:
        self.spans: list[str] = []  # those that it has left so far, from the outermost in
        self.time = 0  # when it left the first
        self._text = ""
        self._start = 0  # of the outermost

    def add(self, error: BaseException, name: str, start: int) -> None:
        """Note that `error` has left a span."""
        if not (start <= self._start and self.led_to(error)):
            self.spans, self.time = [], time.time_ns() // 1000
        self.spans = [name, *self.spans]
        self._text, self._start = describe(error), start

    def led_to(self, error: BaseException) -> bool:
        """Whether it is `error`, or one of that one's causes."""
        return self._text in map(describe, islice(_chain(error), _LONGEST_CHAIN))


def describe(error: BaseException) -> str:
    try:
        message = str(error)[:_LONGEST_TEXT]
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def failure(error: BaseException | None) -> BaseException | None:
    """What an exception means for a run. `sys.exit(0)` is no failure; another status stands for its cause."""
    if isinstance(error, SystemExit):
        return (error.__context__ or error) if error.code else None
    return error


def uncaught() -> BaseException | None:
    """In an exit hook, the exception that ends the process.

    Python keeps it in `sys.last_value`. A child of `multiprocessing` runs its hooks while it is under way.
    """
    is_interactive = hasattr(sys, "ps1")  # where an exception ends nothing
    return failure(sys.exception() or (None if is_interactive else getattr(sys, "last_value", None)))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
