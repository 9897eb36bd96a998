"""Let structlog's ProcessorFormatter decide a record's fields: the event dict that its renderer would get."""

import logging
import sys
from collections.abc import Mapping
from typing import Any

from loghandlers.records.formatters.base import (
    Adapter,
    fields_in,
    is_from,
    overrides,
    shaped_message,
    without_attributes,
)
from loghandlers.records.rows import TRACE_EVENT, message_of, row_of, shallow_copy
from loghandlers.records.values import Row, text_keys

_PACKAGE = "structlog"


class StructlogAdapter(Adapter):
    decides_fields = True

    def text(self, record: logging.LogRecord) -> str:
        clone = shallow_copy(self.formatter)
        if not self._secrets.is_empty:
            # A console renderer's own traceback shows local variables, in colours that break up a match.
            plain_traceback = sys.modules["structlog.processors"].format_exc_info
            *processors, renderer = clone.processors
            clone.processors = [*processors, plain_traceback, self._without_secrets, renderer]
        return str(clone.format(without_attributes(record)))

    def fields(self, record: logging.LogRecord) -> tuple[Row, str]:
        clone, events = shallow_copy(self.formatter), []
        shown = without_attributes(record, TRACE_EVENT)
        message: object
        if "_logger" in record.__dict__ and isinstance(record.msg, dict):  # logged through structlog
            message = record.msg.get("event")
        else:
            message, row = message_of(record), self._row_to_add(record)
            clone.foreign_pre_chain = [
                lambda _, __, event: {**event, **row},
                *(clone.foreign_pre_chain or ()),
            ]
            if isinstance(record.msg, Mapping):
                shown.msg = ""

        def keep(_: object, __: object, event: Row) -> str:
            events.append(event)
            return ""

        *processors, renderer = clone.processors
        if is_from(_PACKAGE, renderer) and not overrides(self.formatter, ("format",), _PACKAGE):
            clone.processors = [*processors, keep]
            clone.format(shown)
            fields = self._without_meta(events[-1])
        else:  # the program's own last step may mask too
            fields = fields_in(clone.format(shown))
        message = shaped_message(message, fields, "event")
        row = self._context.add_to(fields, record)
        if "message" in self._context.names and "message" not in fields:
            row["message"] = message
        return row, message

    def _without_secrets(self, _: object, __: object, event: Row) -> Any:
        """Clean what the other processors have added, before the renderer turns it into text."""
        return self._secrets.in_objects(event, self._reporter)

    def _row_to_add(self, record: logging.LogRecord) -> Row:
        """Return the row of a plain logger's record. An ExtraAdder chooses among the keys that it can see."""
        row, formatter = row_of(record), self.formatter
        processors = [*(formatter.foreign_pre_chain or ()), *formatter.processors]
        if any(type(processor).__name__ == "ExtraAdder" for processor in processors):
            return {key: value for key, value in row.items() if record.__dict__.get(key, row) is not value}
        return row

    def _without_meta(self, event: Any) -> Row:
        fields = text_keys(event)
        fields.pop("_record", None)
        fields.pop("_from_structlog", None)
        if isinstance(fields.get("exc_info"), tuple):  # which a console renderer formats itself
            fields["exc_info"] = self.formatter.formatException(fields["exc_info"])
        return fields
