"""ConcurrentTimedRotatingFileHandler. Its writers share the next rotation's time through the lock file."""

import datetime as dt
import logging
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Unpack

import concurrent_log_handler

from loghandlers.fs.folders import Folder, folder_at
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.handlers import validate
from loghandlers.handlers.compat.base import DropIn
from loghandlers.handlers.options import StorageOptions, StrPath, lists_options, refuse_unknown
from loghandlers.store.cleanup import compress
from loghandlers.store.device import is_device
from loghandlers.store.rotation import rollover_time
from loghandlers.store.rotation.membership import dated_files
from loghandlers.store.shared_file import SharedFile

__import__("_strptime")  # Pruning would import it, and a write must not import.

_Original = concurrent_log_handler.ConcurrentTimedRotatingFileHandler
_INNER_SETTINGS = "maxBytes", "backupCount", "use_gzip"


@lists_options(StorageOptions)
class ConcurrentTimedRotatingFileHandler(DropIn, _Original):
    """Writes the formatter's text, and rotates by time, and by size too, into `app.log.2026-12-25_16`.

    A drop-in for concurrent-log-handler's class of this name, with which it can share a file.

    filename: the file. It is always appended to, whatever the `mode`.
    when, interval, utc, atTime: when to rotate, as in TimedRotatingFileHandler.
    maxBytes: also rotate once the file has this size.
    backupCount: how many backups to keep; 0 keeps all.
    use_gzip: compress backups, in the background.
    encoding, errors, unicode_error_policy, newline, terminator: how text is written.
    chmod, umask, owner: the mode, and the [user, group], of new files.
    lock_file_directory: where the lock is; by default beside the file.
    debug, delay, keep_file_open: accepted, with no effect on writing.
    """

    _is_dated = True
    _renamed: tuple[str, ...] = ()  # The backups that wait for compression, under any name that a hook gave.

    def __init__(
        self,
        filename: StrPath,
        when: str = "h",
        interval: int = 1,
        backupCount: int = 0,
        encoding: str | None = None,
        delay: bool = False,
        utc: bool = False,
        atTime: dt.time | str | None = None,
        errors: str | None = None,
        maxBytes: int | str | None = 0,
        use_gzip: bool = False,
        owner: Sequence[str | int] | str | None = None,
        chmod: int | str | None = None,
        umask: int | str | None = None,
        newline: str | None = None,
        terminator: str = "\n",
        unicode_error_policy: str | None = None,
        lock_file_directory: StrPath | None = None,
        keep_file_open: bool = True,
        *,
        mode: str = "a",
        debug: bool = False,
        **options: Unpack[StorageOptions],
    ) -> None:
        arguments = {**locals(), **options}
        refuse_unknown(ConcurrentTimedRotatingFileHandler, options, StorageOptions)
        timing: dict[str, Any] = {
            "when": validate.text("when", when),
            "interval": _interval(interval),
            "utc": validate.flag("utc", utc),
            "atTime": validate.time_of_day("atTime", atTime),
        }
        self._is_delayed = validate.flag("delay", delay or False)
        _Original.__init__(self, errors=errors, **timing, **self._configure_drop_in(arguments))

    def initialize_rollover_time(self) -> None:
        """Take the time from the lock file or put it there, and rotate a file that is overdue."""
        self._knows_time = False
        if not self._is_delayed or self._paths.folder.exists(self.baseFilename):
            self._with_lock(self._rotate_if_overdue)

    def read_rollover_time(self) -> None:
        """Set `rolloverAt` from the lock file. If that has no time, give it one."""
        seconds = rollover_time.read(*self._lock_file())
        if seconds is not None and seconds >= self.MIN_VALID_TIMESTAMP:
            self.rolloverAt = seconds
        else:
            self._start_period()
        self._knows_time = True

    def write_rollover_time(self) -> None:
        """Put `rolloverAt` into the lock file."""
        try:
            rollover_time.write(
                *self._lock_file(), self.rolloverAt, self._store.permissions.or_like(self.baseFilename)
            )
        except OSError as error:
            self._reporter.warn_once(
                f"other processes cannot be told when it rotates next ({error})", cause="rollover time"
            )

    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """Whether the time has come, or the file is full."""
        return not is_device(self.baseFilename) and super().shouldRollover(record)

    def rotation_filename(self, default_name: str) -> str:
        """The backup's name, with a number above those in use.

        `doRollover` would take the first that looks free, which overwrites a backup that it fails to `stat`.
        And once the lowest is pruned it would use that again, and then prune the new backup as the oldest.
        """
        name = super().rotation_filename(default_name)
        folder, start = os.path.split(name)
        taken = re.compile(rf"{re.escape(start)}(?:\.([1-9]\d*))?(\.gz)?")
        names = folder_at(folder or ".").names()
        numbers = [int(match[1] or 0) for match in map(taken.fullmatch, names) if match]
        return f"{name}.{max(numbers) + 1}" if numbers else name

    def __getstate__(self) -> dict[str, Any]:
        inner = {name: getattr(self.clh, name) for name in _INNER_SETTINGS}
        return {**super().__getstate__(), "clh": inner}

    def __setstate__(self, state: dict[str, Any]) -> None:
        inner = concurrent_log_handler.ConcurrentRotatingFileHandler(state["baseFilename"], **state["clh"])
        super().__setstate__({**state, "clh": inner})

    def _is_due(self, size: int) -> bool:
        if self._knows_time and time.time() < self.rolloverAt:
            return 0 < self.clh.maxBytes <= size
        self.read_rollover_time()  # Another process may have rotated.
        if not size and time.time() >= self.rolloverAt:
            self._start_period()
        return time.time() >= self.rolloverAt or 0 < self.clh.maxBytes <= size

    def _rotate(self) -> None:
        self.read_rollover_time()
        self.clh.do_gzip = self._compress  # type: ignore[method-assign]
        try:
            _Original.doRollover(self)
        finally:
            del self.clh.do_gzip
            if not self._paths.folder.exists(self.baseFilename):  # Pruning may have failed afterwards.
                self._is_due(0)

    def _recover(self) -> None:
        pass  # A rotation is one rename.

    def _uncompressed(self) -> list[str]:
        paths = dict.fromkeys([*(backup.plain for backup in dated_files(self._paths)), *self._renamed])
        return list(filter(os.path.exists, paths))

    def _compress(self, input_filename: str) -> None:
        self._renamed = (*filter(os.path.exists, self._renamed), input_filename)
        if self._must_compress_now():
            with suppress(OSError):  # The background tries again, and warns.
                compress(self._paths, input_filename, self._store.permissions)

    def _use_file(self, path: str) -> None:
        super()._use_file(path)
        self._knows_time = False
        if hasattr(self, "clh"):  # The constructor comes here before it has made that.
            self.clh.baseFilename, self.clh.lockFilename = self.baseFilename, self.lockFilename

    def _rotate_if_overdue(self, log: SharedFile) -> None:
        self.read_rollover_time()
        if time.time() >= self.rolloverAt and not self._has_own_rule:
            log.rotate()

    def _start_period(self) -> None:
        self.rolloverAt = self.computeRollover(int(time.time()))
        self.write_rollover_time()

    def _lock_file(self) -> tuple[Folder, str, KeptDescriptor | None]:
        path = self._paths.flock(self._store.lock_folder)
        return self._paths.folder, path, self._writer_for(None).lock_file(path)


def _interval(value: object) -> float:
    if not (number := validate.seconds("interval", value)):
        raise ValueError("interval must be above 0")
    return int(number) if number.is_integer() else number
