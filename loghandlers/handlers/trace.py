"""TraceEventHandler, and what it shares with the timeline's handler."""

import logging
from collections.abc import Mapping, Sequence
from threading import current_thread
from typing import Any, Unpack

from loghandlers.formats.base import Entry
from loghandlers.formats.trace.writer import TraceFormat
from loghandlers.handlers import validate
from loghandlers.handlers.base import SharedHandler
from loghandlers.handlers.options import FileOptions, StrPath, lists_options, refuse_unknown, store_options
from loghandlers.handlers.spawn import Inheritance
from loghandlers.handlers.template import Template
from loghandlers.records.events import EventMaker
from loghandlers.records.formatters.base import tracebacks_of
from loghandlers.records.rows import message_of, row_of
from loghandlers.records.values import Row, plain_row
from loghandlers.store.options import StoreOptions


class EventHandler(SharedHandler):
    """Writes a span as a complete event, and any other record as an instant named by its message."""

    def __init__(
        self, path: Template, store: StoreOptions, options: Mapping[str, Any], counters: object
    ) -> None:
        self._counters = validate.many("counters", counters, validate.text)
        super().__init__(path, store, options)
        is_our_class = type(self).__module__.startswith("loghandlers.")  # a subclass may want the records
        self._takes_bare_spans = is_our_class and not (self._has_secrets or self._context.needs_record)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_events": None}

    def _reset_process_state(self, inheritance: Inheritance | None) -> None:
        self._events = EventMaker(self._counters, self.secrets, self._reporter)
        super()._reset_process_state(inheritance)
        self._status.is_trace, self._status.lanes = True, self._events.lanes

    def _entry(self, record: logging.LogRecord) -> Entry:
        if self.formatter is not None:
            row, name = self._formatted_event(record)
        else:
            row, name = row_of(record), message_of(record)
            if record.exc_info or record.exc_text or record.stack_info:
                row |= tracebacks_of(record)
            row = plain_row(row, self._reporter) if self._rows_are_as_logged else self._row(record, row)
        return self._events.entry(record, name or record.name, row)

    def _write_span(
        self,
        logger: logging.Logger,
        level: int,
        name: str,
        start: int,
        duration: int,
        row: Row,
        track: object,
        task: str | None,
    ) -> None:
        """Do what `emit` does, for a span that needs no record. See `records/span_route.py`."""
        try:
            if not self._takes_this_rank():
                return
            if self._inheritance and self._inheritance.is_duplicate(self, logger):
                return
            row = self._row(None, row)
            entry = self._events.span_entry(name or logger.name, start, duration, row, track, task)
            self._write(entry, current_thread().name, level, (start + duration) / 1e6)
        except Exception as error:
            self._drop(error)

    def _formatted_event(self, record: logging.LogRecord) -> tuple[Row, str]:
        """The event's args and name. A traceback that the formatter has masked is only in the name."""
        adapter = self._formatter_adapter()
        if adapter.decides_fields:
            return self._formatters_row(adapter, record)
        name, row = self._message(record), row_of(record)
        row |= {
            key: text for key, text in tracebacks_of(record).items() if text in name or not adapter.may_mask
        }
        return self._row(record, row, name), name


@lists_options(FileOptions)
class TraceEventHandler(EventHandler):
    """Writes a Chrome trace for Perfetto, as a JSON array that is closed after every write.

    filename: the file. With {host}, {pid}, {thread}, {rank} or {job}, each writer has a shard.
    counters: row keys to draw as counters too.
    """

    def __init__(
        self, filename: StrPath, *, counters: Sequence[str] | None = None, **options: Unpack[FileOptions]
    ) -> None:
        refuse_unknown(TraceEventHandler, options, FileOptions)
        super().__init__(Template.for_path("filename", filename), store_options(options), options, counters)
        self._format = TraceFormat(self._reporter)
