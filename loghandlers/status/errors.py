"""Finds the exception that ends a process, and the spans in which it was raised."""

import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from types import FrameType

_LONGEST_TEXT = 2000
_LONGEST_CHAIN = 10
_RECENT = 10_000_000  # microseconds
_child_frames: dict[int, FrameType] = {}  # by pid, the frame in which `multiprocessing` runs this child


class _ExitStatus(Exception):
    """Stands for an exception that `multiprocessing` has printed and dropped."""


class Unwinding:
    """The last exception that has left a span. Only its text is kept: its frames may hold much memory."""

    def __init__(self) -> None:
        self.spans: list[str] = []  # those that it has left so far, from the outermost in
        self.time = 0  # when it left the first
        self._text = ""
        self._start = 0  # of the outermost

    def add(self, error: BaseException, name: str, start: int) -> None:
        """Note that `error` has left a span."""
        if not (start <= self._start and self._led_to(error)):
            self.spans, self.time = [], time.time_ns() // 1000
        self.spans = [name, *self.spans]
        self._text, self._start = describe(error), start

    def explain(self, error: BaseException) -> tuple[str, bool]:
        """Describe the error that ends a process, and say whether it came out of `spans`."""
        if isinstance(error, _ExitStatus):
            is_recent = time.time_ns() // 1000 - self.time < _RECENT
            return f"exit status {error}" + f", after {self._text}" * is_recent, is_recent
        return describe(error), self._led_to(error)

    def _led_to(self, error: BaseException) -> bool:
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


def watch_child() -> None:
    """In a child of `multiprocessing`, keep the frame that will hold its exit status."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_name == "_bootstrap" and "exitcode" in frame.f_code.co_varnames):
        frame = frame.f_back
    if frame:
        _child_frames[os.getpid()] = frame


def uncaught() -> BaseException | None:
    """In an exit hook, return the exception that ends the process.

    Python keeps it in `sys.last_value`. A child of `multiprocessing` runs its hooks while it is under way,
    but from Python 3.12.4 on only afterwards, when no more than the exit status is left.
    """
    if frame := _child_frames.get(os.getpid()):
        error = sys.exception()  # which may also be one that the parent was handling when it forked
        if error and error.__traceback__ and error.__traceback__.tb_frame is frame:
            return failure(error)
        return _ExitStatus(status) if (status := frame.f_locals.get("exitcode")) else None
    is_interactive = hasattr(sys, "ps1")  # where an exception ends nothing
    return None if is_interactive else getattr(sys, "last_value", None)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
