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

    def __init__(self, timeout: float, *, local: bool) -> None:
        self.total = 0.0  # The seconds spent waiting so far.
        self.has_timed_out = False  # While this is set, a stopped holder costs later calls no wait.
        self._timeout = self._allowed = timeout
        self._is_usual = True
        self._total_at_start = 0.0  # The value of `total` when the current write began.
        self._queued: dict[
            int, float
        ] = {}  # For each waiting thread, the value of `total` when its call began.
        self._local = local

    @property
    def allowed(self) -> float:
        """The seconds that the current write may wait."""
        return 0.0 if self.has_timed_out and self._is_usual else self._allowed

    def join_queue(self) -> None:
        """Say that this thread's call waits for other threads."""
        self._queued[get_ident()] = self.total

    def leave_queue(self) -> None:
        self._queued.pop(get_ident(), None)

    def begin(self, timeout: float | None) -> None:
        """Begin a write, which may wait for `timeout` seconds, or by default for `lock_timeout`."""
        self._total_at_start, self._is_usual = self.total, timeout is None
        self._allowed = self._timeout if timeout is None else timeout

    def succeed(self) -> None:
        self.has_timed_out = False

    def fail(self) -> None:
        self.has_timed_out |= self._is_usual

    def poll(self, try_acquire: Callable[[], bool]) -> bool:
        """Try until the lock comes, or time is up. A blocking `flock` would take no timeout."""
        for _ in range(_QUICK_TRIES if self._local and self.allowed else 0):
            if try_acquire():
                return True
        began = time.monotonic() - self.total
        pause, longest = _FIRST_PAUSE, 0.004 if self._local else 0.02
        limit = min(self._queued.copy().values(), default=self._total_at_start) + self.allowed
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
