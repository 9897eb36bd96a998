"""What the two drop-ins share. Each is also a concurrent-log-handler, which rotates but never writes."""

import locale
import logging
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from logging.handlers import BaseRotatingHandler
from typing import Any

from loghandlers.errors import LogFileError, RecordRefused
from loghandlers.formats.base import Entry
from loghandlers.formats.text import TextFormat
from loghandlers.handlers import validate
from loghandlers.handlers.base import SharedHandler
from loghandlers.handlers.compat.rollover import Rollover
from loghandlers.handlers.options import store_options
from loghandlers.handlers.spawn import Inheritance
from loghandlers.handlers.template import Template
from loghandlers.records.launchers import ProcessInfo
from loghandlers.records.origins import ORIGIN
from loghandlers.store.paths import LogPaths
from loghandlers.store.shared_file import SharedFile

_PACKAGES = ("loghandlers", "concurrent_log_handler", "logging")
_SHARED = ("inherit", "exclude", "redact")
# What a drop-in fills in its path, once braces are escaped. concurrent-log-handler takes any name literally.
_PLACEHOLDER = re.compile(r"\{(\{(?:host|job|(?:pid|rank)(?::0?\d+d?)?)\})\}")


class DropIn(SharedHandler, BaseRotatingHandler):
    """Writes the formatter's text. The store asks `_is_due` before a record, and then calls `doRollover`."""

    baseFilename = ""  # as in the standard library, a plain attribute
    setFormatter = logging.Handler.setFormatter  # `basicConfig`'s default applies too
    shouldRollover: Callable[[logging.LogRecord], bool]
    _is_dated = False
    _has_status = False
    _reads_mappings = False

    def __init_subclass__(cls, **options: Any) -> None:
        """Give a program's own `emit` the handler's lock, as `logging` promises."""
        super().__init_subclass__(**options)
        if cls.emit is not SharedHandler.emit and cls.handle is SharedHandler.handle:
            cls.handle = logging.Handler.handle  # type: ignore[method-assign]

    def doRollover(self) -> None:
        """Rotate now, unless the file is empty. If another process keeps the lock, the next write does it."""
        if self._rollover.is_under_way:
            self._rotate()
            return
        self.flush()
        self._rollover.is_requested = True
        self._with_lock(self._rotate_as_requested)

    @property
    def terminator(self) -> str:
        """The end of each record. As on any handler of the standard library, it may be set later."""
        return str(self._format.settings["terminator"])

    @terminator.setter
    def terminator(self, text: str) -> None:
        if text != self.terminator:
            self._format = TextFormat(self._reporter, **{**self._format.settings, "terminator": text})
            for writer in self._writers.values():
                writer.close()
            self._reset_process_state(self._inheritance)

    def _configure_drop_in(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Check the options, and return those that both classes pass on to concurrent-log-handler."""
        literal = Template.for_path("filename", options["filename"], placeholders=False).fixed_start
        path = Template("filename", _PLACEHOLDER.sub(r"\1", literal.replace("{", "{{").replace("}", "}}")))
        store = store_options({**options, "mode": "a", "when": None, "interval": 1, "utc": 0, "atTime": None})
        theirs = {
            **{name: options[name] for name in ("encoding", "keep_file_open")},
            "unicode_error_policy": options["unicode_error_policy"] or "ignore",
            "maxBytes": validate.size("maxBytes", options["maxBytes"]),
            "backupCount": store.backups,
            "use_gzip": store.use_gzip,
            "owner": validate.owner_names("owner", options["owner"]),
            "chmod": validate.file_mode("chmod", options["chmod"]),
            "umask": validate.file_mode("umask", options["umask"]),
            "newline": validate.one_of("newline", options["newline"], (None, "", "\n", "\r", "\r\n")),
            "terminator": validate.text("terminator", options["terminator"] or "\n"),
            "lock_file_directory": store.lock_folder,
            "debug": validate.flag("debug", options["debug"]),
        }
        settings = _text_settings({**theirs, **options, "terminator": theirs["terminator"]})
        self._has_own_rule = self._overrides("shouldRollover")
        self._rollover = Rollover(self, has_own_rule=self._has_own_rule)
        store = store._replace(policy=None, numbered=True, dated=self._is_dated, rollover=self._rollover)
        self._configure(
            path, store, {"inherit": False, **{name: options[name] for name in _SHARED if name in options}}
        )
        self._format = TextFormat(self._reporter, **settings)
        if "{thread}" in literal:
            self._reporter.warn_once("a drop-in has one file for each process, so {thread} stays in the name")
        return {**theirs, "filename": self.baseFilename}

    def _check_path(self) -> None:
        """Refuse no path, as concurrent-log-handler refuses none. The first record reports a bad one."""

    def _use_file(self, path: str) -> None:
        """Set the file of this process, for concurrent-log-handler's code too."""
        self._paths = LogPaths(path)
        self.baseFilename, self.lockFilename = self._paths.data, self._paths.flock(self._store.lock_folder)
        with suppress(OSError):
            self._store.permissions.make_folder(self._paths.folder)

    def _path_for(self, process: ProcessInfo, thread: str | None) -> str:
        return self._paths.data

    def _varies(self) -> bool:
        return False

    def _overrides(self, method: str) -> bool:
        """Whether the program's subclass has its own version of a method."""
        return getattr(type(self), method).__module__.partition(".")[0] not in _PACKAGES

    def _entry(self, record: logging.LogRecord) -> Entry | None:
        try:
            if (self._has_secrets or ORIGIN in record.__dict__) and self._runs_formatter_as_is():
                text = self._message(record)  # which also gives a JSON formatter keys such as `name`
            else:
                text = self.format(record)
                if self._has_secrets:
                    text = self.secrets.in_output(text, self._reporter)
        except RecordRefused:
            raise
        except Exception as error:
            text = self._formatter_failed(record, error)
            if self._overrides("handleError"):
                self.handleError(record)
        if self._has_own_rule:
            self._with_lock(lambda log: self.shouldRollover(record) and log.rotate())
        return text

    def _may_mask(self) -> bool:
        return self._overrides("format") or (self.formatter is not None and super()._may_mask())

    def _runs_formatter_as_is(self) -> bool:
        return self.formatter is not None and not self._overrides("format")

    def _reset_process_state(self, inheritance: Inheritance | None) -> None:
        self._rollover.reset()
        if not (self._path.is_fixed and self.baseFilename):
            self._use_file(self._path.fill(self._context.process(), None))
        super()._reset_process_state(inheritance)

    def _with_lock(self, work: Callable[[SharedFile], object]) -> None:
        with suppress(OSError, LogFileError):  # the next record meets the same error, and warns
            self._writer_for(None).run(work)

    def _rotate_as_requested(self, log: SharedFile) -> None:
        if self._rollover.is_requested:  # else another thread's record has done it
            log.rotate()
            self._rollover.reset()

    def _must_compress_now(self) -> bool:
        """Whether the program's own `doRollover`, or its call of ours, may expect the gzip afterwards."""
        return self._rollover.is_requested or self._overrides("doRollover") or not self._store.use_gzip

    def _is_due(self, size: int) -> bool:
        """Whether a file of `size` bytes is to be rotated. This is `shouldRollover`, without its calls."""
        raise NotImplementedError

    def _rotate(self) -> None:
        """Rename the file, under the lock."""
        raise NotImplementedError

    def _recover(self) -> None:
        """Finish a rotation that a kill has interrupted."""
        raise NotImplementedError

    def _uncompressed(self) -> list[str]:
        """List the backups that wait for compression."""
        raise NotImplementedError


def _text_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the format's settings, with the defaults of a file that is opened as text."""
    encoding, policy = options["encoding"], options["unicode_error_policy"]
    if encoding in (None, "locale"):
        encoding = locale.getpreferredencoding(False)
    errors = validate.error_handler("errors", options.get("errors"))
    return {
        "encoding": validate.encoding("encoding", encoding),
        "errors": errors or (policy if policy in ("ignore", "replace") else None),  # None writes an escape
        "terminator": options["terminator"],
        "newline": os.linesep if options["newline"] is None else options["newline"],
    }
