"""The timeline's `follow` option: a follower in a background thread."""

import threading
from contextlib import suppress

from loghandlers.following.trace import POLL_SECONDS, Follower
from loghandlers.fs.processes import digest
from loghandlers.store.locking.flock import Flock
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.writer import Writer


class Following:
    def __init__(self, source: str, writer: Writer, options: StoreOptions) -> None:
        self._follower = Follower(source, writer)
        self._join_timeout = options.lock_timeout + 1
        lock_paths = LogPaths(LogPaths(writer.path).hidden(f"follow-{digest(source)}"))
        self._lock = Flock(lock_paths, lock_paths.folder, options.permissions)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="loghandlers", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        with suppress(RuntimeError):  # never started, or this is that thread
            self._thread.join(self._join_timeout)  # a signal handler may hold what the thread waits for

    def _run(self) -> None:
        try:
            # Try once more after the stop, so that the last process to close copies the last events.
            while not self._take_follower_lock():
                if self._stop.is_set():
                    return
                self._stop.wait(POLL_SECONDS)
            while True:
                try:
                    self._follower.follow(self._stop)
                    return
                except Exception as error:
                    cause = getattr(error, "cause", error)
                    self._follower.reporter.warn_once(f"it is not followed for now: {cause}")
                if self._stop.wait(POLL_SECONDS):
                    return
        finally:
            self._lock.close()

    def _take_follower_lock(self) -> bool:
        """Try to become the one follower. The lock only saves work: the checkpoint prevents duplicates."""
        try:
            return self._lock.try_acquire()
        except OSError:
            return True
