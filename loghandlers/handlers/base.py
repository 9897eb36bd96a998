"""The handlers' base class: turn a record into an entry, and pass that to the writer of its file."""

import logging
import math
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from loghandlers.errors import MAX_RECORD_BYTES, RecordRefused
from loghandlers.formats.base import Entry, Format
from loghandlers.handlers import lifecycle, spawn, validate
from loghandlers.handlers.options import ranks
from loghandlers.handlers.template import Template
from loghandlers.records.context import Context
from loghandlers.records.formatters import adapter_class
from loghandlers.records.formatters.base import Adapter, describe
from loghandlers.records.forwarded import with_mapping, with_masked_reprs
from loghandlers.records.launchers import ProcessInfo, ProcessInfoCache
from loghandlers.records.rows import SCOPE, message_of
from loghandlers.records.scope import with_scope
from loghandlers.records.secrets import Secrets
from loghandlers.records.values import TOO_LARGE, Row, plain_row, refuse_long_keys
from loghandlers.report import Reporter
from loghandlers.status.tracker import Tracker
from loghandlers.store.host_shards import open_writer
from loghandlers.store.options import Stats, StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.writer import Writer

_MOST_OPEN_SHARDS = 64
_MOST_FORWARDED_SHARDS = 16  # of threads in other processes, which cannot be seen to end
_OF_ONE_PROCESS = (
    "lock", "stats", "_writers", "_writers_in_use", "_only_writer", "_inheritance", "_at_once_from",
    "_adapter", "_status",
)  # fmt: skip


class SharedHandler(spawn.Inheritable):
    """A subclass sets `_format`, and converts records to that format's entries in `_entry`."""

    _format: Format
    _reads_mappings = True  # whether a mapping message is a row, and not just text
    _has_status = True  # whether `loghandlers status` shows its process
    _adapter: Adapter | None  # for the formatter of the last record
    _only_writer: Writer | None  # once it is known that the path cannot change

    def __init__(self, path: Template, store: StoreOptions, options: Mapping[str, Any]) -> None:
        self._configure(path, store, options)
        super().__init__()

    def _configure(self, path: Template, store: StoreOptions, options: Mapping[str, Any]) -> None:
        self._path = path
        self._label = path.label
        self._store = store
        self._reporter = Reporter(path.label)
        self.secrets = Secrets(
            validate.many("exclude", options.get("exclude"), validate.text),
            validate.patterns("redact", options.get("redact")),
        )
        self._has_secrets = not self.secrets.is_empty
        self._context = Context(
            validate.many("context", options.get("context"), validate.text),
            validate.mapping("static_fields", options.get("static_fields")),
            self.secrets,
            self._reporter,
        )
        self._rows_are_as_logged = self._context.is_empty and not self._has_secrets
        self._ranks = ranks(options.get("ranks"))
        self._identity = os.urandom(8)
        self._inherit = validate.flag("inherit", options.get("inherit", True))
        self._check_path()
        self.stats = Stats(self._count_pending)
        self._reset_process_state(None)

    @property
    def baseFilename(self) -> str:
        """The open file that this thread writes to."""
        return self._path_for(self._context.process(), threading.current_thread().name)

    def setFormatter(self, fmt: logging.Formatter | None) -> None:
        """Ignore `basicConfig`'s default formatter, which would rename spans and turn JSON into text."""
        is_default = getattr(fmt, "_fmt", None) is logging.BASIC_FORMAT
        if not (is_default and sys._getframe(1).f_code.co_name == "basicConfig"):
            super().setFormatter(fmt)

    def handle(self, record: logging.LogRecord) -> Any:
        """Filter and emit the record. This takes no lock of the handler's, since each writer has its own."""
        if not self.filters:
            self.emit(record)
            return True
        passed: Any = self.filter(record)
        if passed:
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return passed

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._ranks is not None and not self._takes_this_rank():
                return
            if self._inheritance and self._inheritance.is_duplicate(self, record):
                return
            if record.args is None or self._has_secrets or SCOPE in record.__dict__:
                record = self._prepared(record)
            entry = self._entry(record)
            if entry is not None:
                self._write(entry, record.threadName, record.levelno or 0, record.created)
        except Exception as error:
            self._drop(error)

    def flush(self) -> None:
        """Try now to write the batch, and whatever else waits."""
        for writer in self._all_writers():
            writer.flush()

    def close(self) -> None:
        """Write what waits, and warn of what is left. The next record, if one comes, reopens the handler."""
        for writer in self._all_writers():
            writer.close()
        self._status.close()
        super().close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._path.label} ({logging.getLevelName(self.level)})>"

    def __getstate__(self) -> dict[str, Any]:
        self._status.announce()  # a child is about to get a copy
        return {name: value for name, value in vars(self).items() if name not in _OF_ONE_PROCESS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        logging.Handler.__init__(self)
        vars(self).update(state)
        self.stats = Stats(self._count_pending)
        self._reset_process_state(spawn.Inheritance.spawned())

    def _entry(self, record: logging.LogRecord) -> Entry | None:
        """Return the record as an entry of this handler's format, or None to skip it."""
        raise NotImplementedError

    def _takes_this_rank(self) -> bool:
        return self._ranks is None or self._context.process().rank in self._ranks

    def _write(self, entry: Entry, thread: str | None, level: int, created: float) -> None:
        writer = self._only_writer or self._writer_for(thread)
        writer.write(entry, level >= self._at_once_from)
        status = self._status
        status.latest = entry, created
        if created >= status.due:
            status.note_progress()

    def _drop(self, error: Exception) -> None:
        """Count and report a record that cannot be written."""
        self.stats.dropped += 1
        reason = str(error) if isinstance(error, RecordRefused) else f"{type(error).__name__}: {error}"
        cause = None if isinstance(error, RecordRefused) else type(error)
        self._reporter.warn_once(self.secrets.mask(f"a record was dropped: {reason}"), cause)

    def _prepared(self, record: logging.LogRecord) -> logging.LogRecord:
        """Return the record as this handler and its formatter are to see it. The original is not changed."""
        is_forwarded = record.args is None  # a queue or a socket has turned its message into text
        if is_forwarded and self._reads_mappings:
            record = with_mapping(record, self._reporter)
        if is_forwarded and self.secrets.excludes_keys:
            record = with_masked_reprs(record, self.secrets)
        if SCOPE in record.__dict__ and self._takes_scope(record):
            record = with_scope(record)
        return self.secrets.in_record(record, self._reporter) if self._has_secrets else record

    def _takes_scope(self, record: logging.LogRecord) -> bool:
        """Tell whether the values of `contextualize` are added to this record."""
        return True

    def _row(self, record: logging.LogRecord | None, own: Row, message: str | None = None) -> Row:
        """Return the record's own row as plain data, with the context and without secrets."""
        if self._rows_are_as_logged:
            return plain_row(own, self._reporter)
        row = self._context.add_to(own, record)
        if message is not None and "message" in self._context.names and "message" not in own:
            row["message"] = message
        plain = self.secrets.plain_row(row, self._reporter)
        if self._has_secrets and "time" in self._context.names and "time" in plain and "time" not in own:
            plain["time"] = row["time"]  # a pattern for digits must not spoil it
        return plain

    def _formatters_row(self, adapter: Adapter, record: logging.LogRecord) -> tuple[Row, str]:
        """Return the row and the message, as a formatter that decides the fields has shaped them."""
        try:
            row, message = adapter.fields(record)
        except RecordRefused:
            raise
        except Exception as error:
            message = self._formatter_failed(record, error)
            row = {**adapter.safe_context(record), "message": message}
        if len(message) > MAX_RECORD_BYTES:
            raise RecordRefused(TOO_LARGE)
        return self.secrets.plain_row(refuse_long_keys(row), self._reporter), self.secrets.mask(message)

    def _message(self, record: logging.LogRecord) -> str:
        """Return the formatter's text, or the plain message if there is no formatter."""
        if self.formatter is None:
            return message_of(record)
        try:
            return self._formatter_adapter().checked_text(record)
        except RecordRefused:
            raise
        except Exception as error:
            return self._formatter_failed(record, error)

    def _formatter_adapter(self) -> Adapter:
        adapter, formatter = self._adapter, self.formatter
        if adapter is None or adapter.formatter is not formatter:
            adapter = adapter_class(formatter)(formatter, self._context, self.secrets, self._reporter)
            self._adapter = adapter
        return adapter

    def _formatter_failed(self, record: logging.LogRecord, error: Exception) -> str:
        """Count and report the failure, and return the message to write. It must not reveal a secret."""
        self.stats.formatter_errors += 1
        may_mask = self._may_mask()
        outcome = "a note replaces what it would have shaped" if may_mask else "the plain message is written"
        self._reporter.warn_once(f"its formatter raised {describe(error)}; {outcome}", cause=type(error))
        return f"<the formatter raised {type(error).__name__}>" if may_mask else message_of(record)

    def _may_mask(self) -> bool:
        return self._formatter_adapter().may_mask

    def _path_for(self, process: ProcessInfo, thread: str | None) -> str:
        return self._path.fill(process, thread)

    def _writer_for(self, thread: str | None) -> Writer:
        process = self._context.process()
        key = process, thread if "thread" in self._path.names else None
        writer = self._writers.get(key)
        if writer is None:
            self._close_idle_shards(is_forwarded=thread != threading.current_thread().name)
            path = self._path_for(process, thread)
            writer = self._writers_in_use.get(path) or self._new_writer(path)
            writer = self._writers_in_use[path] = self._writers.setdefault(key, writer)
            if not self._varies():
                self._only_writer = writer
        return writer

    def _new_writer(self, path: str) -> Writer:
        return open_writer(path, self._format, self._store, self.stats)

    def _varies(self) -> bool:
        """Whether the path can change while a process runs."""
        return not self._path.names <= {"host", "pid"}

    def _close_idle_shards(self, *, is_forwarded: bool) -> None:
        """Before a shard is opened, close those of threads that have ended, and the oldest of too many."""
        keys, running = list(self._writers), {None, *(thread.name for thread in threading.enumerate())}
        idle = [key for key in keys if key[1] not in running]
        if is_forwarded:
            idle = idle[: 1 - _MOST_FORWARDED_SHARDS]
        for key in idle or keys[: 1 - _MOST_OPEN_SHARDS]:
            if writer := self._writers.get(key):
                self._close_shard(writer)
                if not writer.pending:
                    self._writers.pop(key, None)

    def _close_shard(self, writer: Writer) -> None:
        writer.close()

    def _count_pending(self) -> int:
        return sum(writer.pending for writer in self._all_writers())

    def _all_writers(self) -> set[Writer]:
        closed = (reference() for reference in self._writers_in_use.valuerefs())
        return {*self._writers.values(), *filter(None, closed)}

    def _reset_process_state(self, inheritance: spawn.Inheritance | None) -> None:
        """Set all that belongs to one process. In a forked child this drops the parent's."""
        self._writers: dict[tuple[ProcessInfo, str | None], Writer] = {}
        # By path. A thread may still be writing to a shard that was closed to make room. It must get that
        # writer again, or its later records would pass those in that writer's batch.
        self._writers_in_use: weakref.WeakValueDictionary[str, Writer] = weakref.WeakValueDictionary()
        self._only_writer = None
        self._adapter = None
        self._inheritance = inheritance
        self._at_once_from: float = logging.ERROR if self._store.flush_interval else -math.inf
        self._status = Tracker(self, is_on=self._has_status)
        self.stats.reset()
        lifecycle.register(self)

    def _after_fork(self) -> None:
        self._context.process = ProcessInfoCache()
        self._reset_process_state(spawn.Inheritance.forked(self._inheritance))

    def _at_exit(self) -> None:
        """Write what waits. Later records, from other exit hooks and `__del__`, are written at once."""
        self._at_once_from = -math.inf
        self.close()

    def _check_path(self) -> None:
        path = self._path
        if not path.is_fixed:
            folder = os.path.dirname(path.fixed_start)
        elif path.option == "directory":
            folder = path.fixed_start
        elif os.path.isdir(path.fixed_start) or not os.path.basename(path.fixed_start):
            raise ValueError(f"{path.option}: {path.fixed_start} is a folder; name a file in it")
        else:
            folder = LogPaths(path.fixed_start).folder.path
        if path.option == "filename" and path.label.lower().endswith(".gz"):
            raise ValueError(
                f"filename: {path.label} would not be compressed; leave out the .gz, and set use_gzip=True "
                "with maxBytes or when"
            )
        validate.folder(path.option, os.path.abspath(folder), self._store.permissions)
