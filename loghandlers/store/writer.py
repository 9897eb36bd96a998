"""Step 1 of a write: batch the entry or let one thread in at a time, and spill what the log does not take."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from threading import get_ident
from typing import TypeVar

from loghandlers.formats.base import Entry, Format
from loghandlers.store.backlog.buffer import Backlog
from loghandlers.store.backlog.own import MOST_SECONDS, close_inherited
from loghandlers.store.cleanup import Cleaner
from loghandlers.store.locking.lockset import LockTimeout
from loghandlers.store.options import Stats, StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.shared_file import SharedFile
from loghandlers.store.timer import Timer
from loghandlers.store.widening import WriteDeferred

T = TypeVar("T")

_REENTRANT_SECONDS = 0.1  # A signal handler's record is replayed after this long, if no other write comes.
_RETRY_SECONDS = 1.0
_LAST_WAIT_SECONDS = 0.25  # `close` waits this long for a lock that has already timed out.
_COSTLY_FAILURE_SECONDS = 0.1
_NOTICEABLE_SECONDS, _NOTICEABLE_SHARE = 2.0, 0.1  # Of a program's time, spent on writes to a network mount.

# The threads that are inside any writer. A record from one of them comes from a signal handler or `__del__`.
_writing: set[int] = set()


def forget_threads() -> None:
    """Reset the module in a forked child, whose new threads may get the ids of its parent's."""
    _writing.clear()
    close_inherited()


def _as_writer(step: Callable[[], None]) -> None:
    """Run a step that takes locks, unless this is a signal handler whose interrupted call has them."""
    thread = get_ident()
    if thread not in _writing:
        try:
            _writing.add(thread)
            step()
        finally:
            _writing.discard(thread)


class Writer:
    """Writes the entries of all of a process's threads to one log, in order.

    An entry that is not yet in the log is in the backlog: in this process's batch file or, if no disk takes
    it, in memory. It gets there by `flush_interval`, or after a failed write, which is called a spill.
    """

    def __init__(self, path: str, format: Format, options: StoreOptions, stats: Stats) -> None:
        paths = LogPaths.for_writing(path, options.lock_folder)
        self._log = log = SharedFile(paths, format, options, stats)
        self.path = paths.data
        self.lock_file = log.locks.file_of
        self._options = options
        self._backlog = Backlog(log)
        self._cleaner = Cleaner(paths, format, options, _as_writer)
        self._interval = min(options.flush_interval, MOST_SECONDS)
        self._mutex = threading.Lock()
        self._flush_timer = Timer(self.flush)
        self._age_timer = Timer(self._rotate_if_old)
        self._is_used = False  # Whether it has written since the last `close`.
        self._cleaned_after = -1  # The count of rotations at the last cleanup.
        self._paused_until = 0.0
        self._is_timed = paths.folder.is_shared and not options.flush_interval
        self._started, self._spent = time.monotonic(), 0.0

    @property
    def pending(self) -> int:
        return self._backlog.pending

    def write(self, entry: Entry, at_once: bool) -> None:
        """Store the entry: in the log if `at_once`, and else in the batch, for `flush_interval`."""
        thread = get_ident()
        if thread in _writing:  # The interrupted call holds the locks, and may never continue.
            self._backlog.keep_without_waiting(entry)
            self._flush_timer.set(self._interval or _REENTRANT_SECONDS)
            return
        try:
            _writing.add(thread)
            entries = [entry]
            if not at_once and (is_full := self._backlog.write_ahead(entry)) is not None:
                if self._flush_timer.is_set or self._flush_timer.set(self._interval):
                    if is_full:
                        self._flush_without_waiting()
                    return
                entries = []  # No thread can start, so this call writes the batch.
            if self._mutex.locked():
                self._wait_for_mutex(self._store, entries)
            else:
                with self._mutex:
                    self._store(entries)
        finally:
            _writing.discard(thread)

    def flush(self) -> None:
        """Try now to write everything that waits."""
        if self._backlog.is_waiting:
            self._with_mutex(self._store_waiting, None)

    def run(self, work: Callable[[SharedFile], object]) -> None:
        """Call `work` with the log locked and its spills replayed. Unlike the other methods, this raises."""
        self._with_mutex(self._run, work)

    def close(self, *, publish: bool = False) -> None:
        """Write what waits, warn of what is left, and close the files. Writing may continue afterwards.

        With `publish`, also rotate the open file, as a timeline does.
        """
        self._with_mutex(self._close, publish)

    def _store(self, entries: list[Entry], may_defer: bool = True, timeout: float | None = None) -> None:
        """Write what waits and the entries to the log, or else spill them. Stored ones leave the list."""
        log, began = self._log, time.monotonic()
        self._is_used = True
        waited = log.locks.waits.total
        try:
            if began < self._paused_until and may_defer:
                raise WriteDeferred(self._paused_until - began)
            log.append(entries, self._backlog, may_defer, timeout)
        except Exception as error:
            self._spill(entries, error, cost=time.monotonic() - began - (log.locks.waits.total - waited))
            return
        if self._is_timed:
            self._count_time(began)
        if log.rotations_tried != self._cleaned_after or self._options.max_age:
            self._after_write()

    def _spill(self, entries: list[Entry], error: Exception, cost: float) -> None:
        """Keep the entries in the backlog, and try again soon, whether or not another record comes."""
        if isinstance(error, WriteDeferred):
            pause = error.seconds
        else:
            self._backlog.explain(error)
            # Widening a large file on a full disk, say, must not be repeated for each record.
            pause = 5 * cost if cost > _COSTLY_FAILURE_SECONDS else 0.0
        self._paused_until = time.monotonic() + pause
        self._backlog.spill(entries)
        if self._backlog.is_waiting:
            self._flush_timer.set(pause or _RETRY_SECONDS)

    def _store_waiting(self, timeout: float | None) -> None:
        self._store([], may_defer=False, timeout=timeout)

    def _flush_without_waiting(self) -> None:
        """Write a full batch if the lock is free. If it is not, the batch grows until the timer comes."""
        if not self._mutex.locked():
            with self._mutex:
                try:
                    self._log.append([], self._backlog, timeout=0.0)
                except LockTimeout:
                    return
                except Exception as error:
                    self._spill([], error, cost=0.0)
                    return
                self._is_used = True
                self._after_write()

    def _with_mutex(self, step: Callable[[T], None], argument: T) -> None:
        _as_writer(lambda: self._wait_for_mutex(step, argument))

    def _wait_for_mutex(self, step: Callable[[T], None], argument: T) -> None:
        """Run the step after the other threads. Their time waiting for the lock is part of its timeout."""
        if self._mutex.locked() and sys.is_finalizing():  # A daemon thread has it, and will never run.
            for entry in argument if isinstance(argument, list) else []:
                self._backlog.keep_without_waiting(entry)
            return
        waits = self._log.locks.waits
        try:
            waits.join_queue()
            with self._mutex:
                step(argument)
        finally:
            waits.leave_queue()

    def _count_time(self, began: float) -> None:
        """Suggest `flush_interval` once writes to a network mount take a noticeable share of the time."""
        now = time.monotonic()
        self._spent += now - began
        share = self._spent / (now - self._started)
        if self._spent > _NOTICEABLE_SECONDS and share > _NOTICEABLE_SHARE:
            self._is_timed = False
            self._log.reporter.warn_once(
                f"writes to this network mount have taken {share:.0%} of the time since the first record. "
                "Set flush_interval=1 to write in batches, which also survive a kill",
                cause="slow mount",
            )

    def _run(self, work: Callable[[SharedFile], object]) -> None:
        with self._log.locked():
            self._is_used = True
            if self._backlog.is_due():
                self._backlog.replay()
            work(self._log)
        self._after_write()

    def _after_write(self) -> None:
        """Do the work that a write leaves for after the lock's release."""
        log, max_age = self._log, self._options.max_age
        if log.rotations_tried != self._cleaned_after:
            is_first, self._cleaned_after = self._cleaned_after < 0, log.rotations_tried
            if is_first or self._options.compresses_or_prunes:
                self._cleaner.start()
        # Another writer may begin a file, and die before it is old.
        if max_age and not self._age_timer.is_set:
            self._age_timer.set(max(max_age - log.age, 0.01))

    def _rotate_if_old(self) -> None:
        def rotate(log: SharedFile) -> None:
            if log.age >= max_age and not log.rotate():
                self._age_timer.set(_RETRY_SECONDS)

        max_age = self._options.max_age
        if not self._is_used:  # It was closed meanwhile.
            return
        if not os.path.exists(self.path):
            self._age_timer.set(max(max_age, 0.01))
            return
        try:
            self.run(rotate)
        except Exception:  # A write that meets the same error reports it.
            self._age_timer.set(_RETRY_SECONDS)

    def _close(self, publish: bool) -> None:
        log, backlog = self._log, self._backlog
        short_wait = min(self._options.lock_timeout, _LAST_WAIT_SECONDS)
        has_work = backlog.begin_closing()
        if backlog.is_waiting:
            self._store_waiting(short_wait if log.locks.has_timed_out else None)
        elif has_work:
            with suppress(OSError, ValueError):  # No record of ours waits.
                log.append([], backlog, timeout=short_wait)
        if (self._is_used or (publish and os.path.exists(self.path))) and not backlog.is_waiting:
            try:
                if publish:
                    self._run(SharedFile.rotate)
            except Exception as error:
                log.reporter.warn_once(
                    f"it is left open ({error}); the next writer or `check --repair` publishes it"
                )
        if self._is_used and self._options.compresses_or_prunes:
            self._cleaner.finish()
        self._is_used = False
        self._flush_timer.cancel()
        self._age_timer.cancel()
        backlog.close()
        if backlog.pending and self._interval:  # Another thread has logged since the flush above.
            self._flush_timer.set(self._interval)
        with suppress(OSError):
            log.close()
