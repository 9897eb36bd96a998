"""Waiting for a lock, with one timeout for all of a process's threads."""

import os
import random
import time
from collections.abc import Callable
from threading import get_ident

_QUICK_TRIES = 10  # A running holder is done sooner than the shortest sleep.
_YIELDS = 20 if hasattr(os, "sched_yield") else 0  # A holder that is not running may need this very core.
_FIRST_PAUSE = 50e-6
_jitter = random.SystemRandom()  # It leaves the program's seeded generator alone, and differs after a fork.


class Waits:
    """Counts the time spent waiting. It counts against each call under way, whichever thread waited."""

    def __init__(self, *, local: bool) -> None:
        self.total = 0.0  # The seconds spent waiting so far.
        self._queued: dict[int, float] = {}  # For each waiting thread, `total` when its call began.
        self._local = local

    def join_queue(self) -> None:
        """Say that this thread's call waits for other threads."""
        self._queued[get_ident()] = self.total

    def leave_queue(self) -> None:
        self._queued.pop(get_ident(), None)

    def poll(self, try_acquire: Callable[[], bool], timeout: float, total_at_start: float) -> bool:
        """Try until the lock comes, or a call has waited for `timeout`. A blocking `flock` has no limit."""
        for _ in range(_QUICK_TRIES if self._local and timeout else 0):
            if try_acquire():
                return True
        began = time.monotonic() - self.total
        pause, longest = _FIRST_PAUSE, 0.004 if self._local else 0.02
        limit = min(self._queued.copy().values(), default=total_at_start) + timeout
        yields = _YIELDS if self._local else 0
        while self.total < limit:
            if yields:
                yields -= 1
                os.sched_yield()
            else:
                time.sleep(min(pause, limit - self.total))
                pause = min(pause * 2, longest * _jitter.uniform(0.5, 1))
            self.total = time.monotonic() - began
            if try_acquire():
                return True
        return False
