"""The handler for JSON lines."""

import logging
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any, Unpack, cast

from loghandlers.errors import MAX_COLUMNS, LogFileError, RecordRefused
from loghandlers.formats.base import Entry
from loghandlers.formats.jsonl import JSONLinesFormat
from loghandlers.formats.jsontext import dumps
from loghandlers.handlers import validate
from loghandlers.handlers.base import SharedHandler
from loghandlers.handlers.options import FileOptions, StrPath, lists_options, refuse_unknown, store_options
from loghandlers.handlers.template import Template
from loghandlers.records.context import time_of
from loghandlers.records.events import is_plain_span
from loghandlers.records.formatters.base import tracebacks_of
from loghandlers.records.rows import TRACE_EVENT, factory_fields, message_of, row_of
from loghandlers.records.values import Row, plain_row, refuse_too_many_keys
from loghandlers.store.note import read_note
from loghandlers.store.paths import LogPaths
from loghandlers.store.stream import StreamWriter, descriptor_of
from loghandlers.store.writer import Writer

_FOR_STREAMS = ("context", "static_fields", "exclude", "redact", "ranks", "inherit", "mode")


@lists_options(FileOptions)
class JSONLinesHandler(SharedHandler):
    """Writes every record as one line of JSON. The lines go to a file, or to an open stream.

    filename: the file. With {host}, {pid}, {thread}, {rank} or {job}, each writer has a shard.
    stream: in place of a file, such as sys.stdout.
    encoding, errors, newline, terminator: how text is written.
    """

    def __init__(
        self,
        filename: StrPath | None = None,
        *,
        stream: IO[Any] | socket.socket | None = None,
        encoding: str | None = None,
        terminator: str = "\n",
        newline: str | None = None,
        errors: str | None = None,
        **options: Unpack[FileOptions],
    ) -> None:
        refuse_unknown(JSONLinesHandler, options, FileOptions)
        self._stream = stream
        path = (
            Template.for_path("filename", filename)
            if stream is None
            else _label_of(stream, filename, options)
        )
        errors = validate.error_handler("errors", errors)
        encoding = validate.encoding("encoding", encoding)
        terminator = validate.text("terminator", terminator) or "\n"
        validate.one_of("newline", newline, (None, "", "\n", "\r", "\r\n"))
        store = store_options(options)
        numbered = bool(
            validate.size("maxBytes", options.get("maxBytes")) and store.backups and not options.get("when")
        )
        super().__init__(path, store._replace(numbered=numbered), options)
        self._format = JSONLinesFormat(
            self._reporter, encoding=encoding, errors=errors, terminator=terminator, newline=newline
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle stdout and stderr by name, since a spawned child shares them. Refuse any other stream."""
        standard = {1: "stdout", 2: "stderr"}.get(descriptor_of(self._stream) or 0)
        if self._stream is not None and not standard:
            raise TypeError("only sys.stdout and sys.stderr reach a child")
        return {**super().__getstate__(), "_stream": standard}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_stream": state.get("_stream") and getattr(sys, state["_stream"])})

    def _check_path(self) -> None:
        if self._stream is None:
            _refuse_other_logs(self._path)
            super()._check_path()

    def _new_writer(self, path: str) -> Writer:
        if self._stream is None:
            return super()._new_writer(path)
        return cast(Writer, StreamWriter(self._stream, path, self._format, self.stats))

    def _entry(self, record: logging.LogRecord) -> Entry:
        if self.formatter is None:
            row, event = row_of(record), record.__dict__.get(TRACE_EVENT)
            if logging.getLogRecordFactory() is not logging.LogRecord:
                row = self._with_factory_fields(record, row)
            has_traceback = record.exc_info or record.exc_text or record.stack_info
            if has_traceback or not (self._rows_are_as_logged and (event is None or _is_bare_span(event))):
                row = self._full_row(record, row)
            else:
                row = plain_row(row, self._reporter)
                if event:
                    row[TRACE_EVENT] = event
            return self._line(record, message_of(record), row)
        adapter = self._formatter_adapter()
        try:
            return adapter.checked_text(record)
        except RecordRefused:
            raise
        except Exception as error:
            message = self._formatter_failed(record, error)
        row = adapter.safe_context(record)
        if not adapter.may_mask:  # but its format may leave out a secret, so of the row only numbers are kept
            row |= {key: value for key, value in row_of(record).items() if type(value) in (int, float)}
            row |= tracebacks_of(record)
        return self._line(record, message, self.secrets.plain_row(row, self._reporter))

    def _with_factory_fields(self, record: logging.LogRecord, row: Row) -> Row:
        added = factory_fields(record)
        return row | {key: added[key] for key in added if key not in row and key not in self._context.names}

    def _full_row(self, record: logging.LogRecord, row: Row) -> Row:
        """Return the record's row, with its context, its trace event and its tracebacks."""
        if TRACE_EVENT in record.__dict__:
            row[TRACE_EVENT] = record.__dict__[TRACE_EVENT]
        if record.exc_info or record.exc_text or record.stack_info:
            row |= tracebacks_of(record)
        return self._row(record, row)

    def _line(self, record: logging.LogRecord, message: str, row: Row) -> str:
        time = time_of(record)
        line = {"time": time, "level": record.levelname, "logger": record.name, "message": message, **row}
        if len(line) < len(row) + 4:
            self._keep_replaced(line, record, message)
        if self._has_secrets:
            line = {key: value for key, value in line.items() if not self.secrets.excludes(key)}
        if len(line) > MAX_COLUMNS:
            refuse_too_many_keys(line)
        return dumps(line)

    def _keep_replaced(self, line: Row, record: logging.LogRecord, message: str) -> None:
        """Keep the record's level as `record_level` if the row has replaced it, and likewise the others."""
        ours = {"time": time_of(record), "level": record.levelname, "logger": record.name, "message": message}
        for key, value in ours.items():
            if value and line[key] != value:
                while key in line:
                    key = f"record_{key}"
                line[key] = value


def _is_bare_span(event: Any) -> bool:
    """Whether the event has only `ph` and numbers, and so nothing to convert."""
    return is_plain_span(event) and len(event) == 3


def _label_of(stream: object, filename: object, options: Mapping[str, Any]) -> Template:
    """Check a stream and the options beside it, and return what stands for its path."""
    if not (hasattr(stream, "write") or isinstance(stream, socket.socket)):
        raise TypeError(
            f'stream must be an open file, such as sys.stdout or "ext://sys.stdout", not {stream!r}'
        )
    for name, value in {"filename": filename, **options}.items():
        if value and name not in _FOR_STREAMS:
            raise ValueError(f"{name} is for a file; leave it out, or leave out `stream`")
    fd = descriptor_of(stream)
    label = {1: "<stdout>", 2: "<stderr>", None: f"<stream {id(stream):#x}>"}.get(fd, f"<descriptor {fd}>")
    return Template("stream", label)


def _refuse_other_logs(path: Template) -> None:
    """Refuse another kind of handler's file. A formatter may write any text, so only the note can tell."""
    if path.is_fixed:
        with suppress(OSError, LogFileError):
            paths = LogPaths(path.fixed_start)
            kind = read_note(paths).settings.get("format", JSONLinesFormat.name)
            if kind != JSONLinesFormat.name and os.path.getsize(paths.data):
                raise ValueError(f"filename: a {kind} handler writes {paths.data}; name another file")
