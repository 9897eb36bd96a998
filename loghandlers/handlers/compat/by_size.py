"""ConcurrentRotatingFileHandler."""

import threading
from collections.abc import Sequence
from typing import Any, Unpack

import concurrent_log_handler

from loghandlers.handlers.compat.base import DropIn
from loghandlers.handlers.options import StorageOptions, StrPath, lists_options, refuse_unknown
from loghandlers.store.cleanup import compress
from loghandlers.store.rotation.backups import NumberedBackups

_Original = concurrent_log_handler.ConcurrentRotatingFileHandler


@lists_options(StorageOptions)
class ConcurrentRotatingFileHandler(DropIn, _Original):
    """Writes the formatter's text, and rotates by size into `app.log.1`, `app.log.2` and so on.

    A drop-in for concurrent-log-handler's class of this name, with which it can share a file.

    filename: the file. It is always appended to, whatever the `mode`.
    maxBytes: rotate once the file has this size.
    backupCount: how many backups to keep; with 0 the file is never rotated.
    use_gzip: compress backups, in the background.
    encoding, unicode_error_policy, newline, terminator: how text is written.
    chmod, umask, owner: the mode, and the [user, group], of new files.
    lock_file_directory: where the lock is; by default beside the file.
    debug, delay, keep_file_open: accepted, with no effect on writing.
    """

    def __init__(
        self,
        filename: StrPath,
        mode: str = "a",
        maxBytes: int | str | None = 0,
        backupCount: int = 0,
        encoding: str | None = None,
        debug: bool = False,
        delay: bool | None = None,
        use_gzip: bool = False,
        owner: Sequence[str | int] | str | None = None,
        chmod: int | str | None = None,
        umask: int | str | None = None,
        newline: str | None = None,
        terminator: str = "\n",
        unicode_error_policy: str | None = None,
        lock_file_directory: StrPath | None = None,
        keep_file_open: bool = True,
        **options: Unpack[StorageOptions],
    ) -> None:
        arguments = {**locals(), **options}
        refuse_unknown(ConcurrentRotatingFileHandler, options, StorageOptions)
        _Original.__init__(self, **self._configure_drop_in(arguments))
        if "w" in mode:
            self._reporter.warn_once(f"mode={mode!r} would erase other processes' records, so it appends")

    def do_gzip(self, input_filename: str) -> None:
        """Replace a rotated file with its gzip."""
        compress(self._paths, input_filename, self._store.permissions)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_thread_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_thread_lock": threading.RLock()})

    def _is_due(self, size: int) -> bool:
        return 0 < self.maxBytes <= size and self._keeps_backups()

    def _rotate(self) -> None:
        if not self._keeps_backups():
            return
        self._backups().rename()
        self.num_rollovers += 1
        if self.use_gzip and (self._must_compress_now() or self._overrides("do_gzip")):
            self.do_gzip(self.rotation_filename(f"{self.baseFilename}.1"))

    def _recover(self) -> None:
        self._backups().recover()

    def _uncompressed(self) -> list[str]:
        return self._backups().uncompressed() if self.backupCount > 0 else []

    def _keeps_backups(self) -> bool:
        if self.backupCount <= 0:
            self._reporter.warn_once(
                "with backupCount=0 a rotation would erase it, so it keeps growing; set backupCount"
            )
        return self.backupCount > 0

    def _backups(self) -> NumberedBackups:
        options = self._store._replace(backups=self.backupCount)
        return NumberedBackups(self._paths, options, self.rotation_filename)
