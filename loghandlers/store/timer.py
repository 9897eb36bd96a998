"""A delayed call, from a thread that exists only while the call is pending.

It is a bare thread. Starting a `threading.Thread` waits on a lock that a signal handler may have interrupted,
and under gevent such a thread ends with a traceback in a forked child.
"""

import _thread
import os
import time
from collections.abc import Callable
from contextlib import suppress


class Timer:
    def __init__(self, action: Callable[[], None]) -> None:
        self.is_set = False
        self._action = action
        self._pending: list[_thread.LockType] = []  # Releasing one cancels its call.
        self._due = 0.0
        self._pid = os.getpid()

    def set(self, seconds: float) -> bool:
        """Call the action in `seconds`, unless it is due sooner. Return False if no thread can start."""
        due = time.monotonic() + seconds
        if self.is_set and self._due <= due:
            return True
        self.cancel()
        lock = _thread.allocate_lock()
        lock.acquire()
        self._pending.append(lock)
        try:
            self._due, self.is_set = due, True
            _thread.start_new_thread(self._wait_and_call, (lock, min(seconds, _thread.TIMEOUT_MAX)))
        except BaseException as error:
            self.is_set = False
            if isinstance(error, RuntimeError):  # No threads are left, or the interpreter is ending.
                return False
            raise
        return True

    def cancel(self) -> None:
        with suppress(IndexError):
            self._pending.pop().release()
        self.is_set = False  # This comes last: a timer that another thread sets meanwhile is then set twice.

    def _wait_and_call(self, lock: _thread.LockType, seconds: float) -> None:
        is_cancelled = lock.acquire(timeout=seconds)
        if not is_cancelled and os.getpid() == self._pid:  # gevent's threads live on in a forked child.
            self.is_set = False  # This comes first, so that work added from now on sets the timer again.
            self._action()
