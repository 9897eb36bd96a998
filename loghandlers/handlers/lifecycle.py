"""Resets handlers in a forked child, and closes them at exit."""

import atexit
import os
import weakref
from functools import cache
from typing import Protocol

from loghandlers.handlers import spawn
from loghandlers.status import errors, tracker
from loghandlers.store import writer


class Handler(Protocol):
    _status: tracker.Tracker

    def _after_fork(self) -> None: ...
    def _at_exit(self) -> None: ...


# `logging` forgets a handler that a later dictConfig has closed, though it may go on writing.
_handlers: weakref.WeakSet[Handler] = weakref.WeakSet()


def register(handler: Handler) -> None:
    _handlers.add(handler)
    errors.watch_child()
    _hook_into_multiprocessing()
    spawn.offer_to_children()


def _before_fork() -> None:
    for handler in list(_handlers):
        handler._status.announce()


def _after_fork() -> None:
    writer.forget_threads()
    for handler in list(_handlers):
        handler._after_fork()


def _at_exit() -> None:
    if (error := errors.uncaught()) is not None:
        tracker.fail_closed_handlers(error)
    for handler in list(_handlers):
        handler._status.end(error)
        handler._at_exit()


@cache
def _hook_into_multiprocessing() -> None:
    """Close handlers when a child of `multiprocessing` exits. It runs no atexit hooks, only finalizers."""
    from multiprocessing import util  # with the first handler: a program that only reads is spared it

    def hook(_: object = None) -> None:
        errors.watch_child()
        util.Finalize(None, _at_exit, exitpriority=-100)

    hook()
    util.register_after_fork(_at_exit, hook)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
atexit.register(_at_exit)
