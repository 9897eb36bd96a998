"""Let a python-json-logger formatter decide a record's fields."""

import json
import logging
import math
from collections.abc import Callable
from typing import Any

import orjson
from pythonjsonlogger.core import merge_record_extra
from pythonjsonlogger.json import JsonEncoder

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES
from loghandlers.records.formatters.base import (
    Adapter,
    fields_in,
    is_from,
    overrides,
    shaped_message,
    without_attributes,
)
from loghandlers.records.rows import ORDER, RESERVED, TRACE_EVENT, carried_by, message_of, shallow_copy
from loghandlers.records.values import SCALARS, JSONConverter, Row, plain_row, refuse_long_keys, text_keys

_PACKAGE = "pythonjsonlogger"
_SERIALIZERS = ("serialize_log_record", "jsonify_log_record")


class JSONLoggerAdapter(Adapter):
    decides_fields = True

    def __init__(self, formatter: Any, *args: Any) -> None:
        super().__init__(formatter, *args)
        # The fast routes repeat the library's steps, with two of its private attributes.
        is_known = hasattr(formatter, "_required_fields") and hasattr(formatter, "_skip_fields")
        self._has_own_format = overrides(formatter, ("format",), _PACKAGE) or not is_known
        self._writes_message = not is_known or "message" in formatter._required_fields
        self._has_own_serializer = overrides(formatter, _SERIALIZERS, _PACKAGE)
        self._may_change_record = self._has_own_format or overrides(formatter, ("add_fields",), _PACKAGE)
        self._extra_keys: tuple[list[str], list[str]] = [], []  # a record's attributes; those that are fields
        hooks = [getattr(formatter, name, None) for name in ("json_default", "json_encoder")]
        self._converts_objects = any(hook and not is_from(_PACKAGE, hook) for hook in hooks)
        self._writes_usual_json = (
            not self._has_own_serializer
            and getattr(formatter, "json_serializer", None) is json.dumps
            and hooks[1] in (None, JsonEncoder)
        )

    def text(self, record: logging.LogRecord) -> str:
        """Return the formatter's own text, with values converted before it serializes them."""
        return str(self._format(record, self._serialize))

    def fields(self, record: logging.LogRecord) -> tuple[Row, str]:
        if TRACE_EVENT in record.__dict__:
            record = shallow_copy(record)
            del record.__dict__[TRACE_EVENT]
        if self._has_own_format or self._has_own_serializer:  # these may mask the finished text
            fields = fields_in(self.text(record))
        else:
            fields = self._without_renamed_secrets(self._format(record, text_keys))
        message = message_of(record)
        if self._writes_message and fields.get("message") is not message:
            message = shaped_message(message, fields, self.formatter.rename_fields.get("message", "message"))
        return fields, message

    def _format(self, record: logging.LogRecord, last_step: Callable[[Row], Any]) -> Any:
        """Run the formatter with `last_step` in place of its serializer. Hooks get a copy of the record."""
        formatter, carried = self.formatter, {}
        context = {} if self._context.is_empty else self._context.fields(record)
        if ORDER in record.__dict__:
            skipped = formatter.reserved_attrs.difference(record.__dict__.get(RESERVED, ()))
            carried = {key: value for key, value in carried_by(record).items() if key not in skipped}
        is_simple = type(record.msg) is str and not (record.exc_info or record.exc_text or record.stack_info)
        if self._may_change_record or not is_simple:
            record = without_attributes(record)
        if is_simple and not self._has_own_format:  # what `format` does with such a record
            record.message = record.getMessage()
            if "asctime" in formatter._required_fields:
                record.asctime = formatter.formatTime(record, formatter.datefmt)
            fields = context.copy()
            self._add_fields(fields, record, carried)
            if context:
                self._context.warn_of_replaced(context, fields)
            return last_step(formatter.process_log_record(fields))

        def add_fields(into: Row, record: logging.LogRecord, message: Row) -> None:
            into.update(context)
            formatter.add_fields(into, record, {**message, **carried})
            self._context.warn_of_replaced(context, into)

        if not isinstance(record.msg, str | dict) and hasattr(record.msg, "items"):
            record.msg = dict(record.msg)
        clone = shallow_copy(formatter)
        clone.add_fields = add_fields
        clone.process_log_record = formatter.process_log_record
        clone.serialize_log_record = last_step
        return clone.format(record)

    def _add_fields(self, fields: Row, record: logging.LogRecord, carried: Row) -> None:
        """Do the formatter's `add_fields`. With the usual options, reuse the last record's extra keys."""
        formatter, attributes = self.formatter, record.__dict__
        if self._may_change_record or formatter.defaults or formatter.timestamp or formatter.rename_fields:
            formatter.add_fields(fields, record, carried)
            return
        names, keys = self._extra_keys
        if names != [*attributes]:
            keys = [*merge_record_extra(record, {}, formatter._skip_fields)]
            self._extra_keys = [*attributes], keys
        for key in formatter._required_fields:
            fields[key] = attributes.get(key)
        fields |= formatter.static_fields
        fields |= carried
        for key in keys:
            fields[key] = attributes[key]

    def _without_renamed_secrets(self, row: Row) -> Row:
        """Remove the fields that the formatter has renamed from an excluded name."""
        if not (self._secrets.excludes_keys and self.formatter.rename_fields):
            return row
        renamed = {new for old, new in self.formatter.rename_fields.items() if self._secrets.excludes(old)}
        return {key: value for key, value in row.items() if key not in renamed}

    def _serialize(self, row: Row) -> str:
        formatter = self.formatter
        if not self._secrets.is_empty:
            row = self._secrets.in_objects(self._without_renamed_secrets(row), self._reporter)
        if (
            self._writes_usual_json
            and formatter.json_indent is None
            and (text := type(row) is dict and _as_json_dumps(row))
        ):
            return f"{formatter.prefix}{text}"
        row = text_keys(row)
        if _is_strict_json(row):
            plain_row(refuse_long_keys(row), self._reporter)  # for its limits
        else:
            row = JSONConverter(self._reporter, keep_objects=self._converts_objects).row(row)
        return str(formatter.serialize_log_record(row))


def _as_json_dumps(row: Row) -> str | None:
    """Make the text of `json.dumps(row)` with orjson, or None unless the row is flat, finite and ASCII."""
    size, exponents = 0, {}
    for key, value in row.items():
        kind = type(value)
        if kind is str:
            size += len(value)
        elif kind is float:
            if not 1e-4 <= abs(value) < 1e16:  # only in this range do the two agree
                if not math.isfinite(value):
                    return None
                exponents[key] = orjson.Fragment(repr(value))
        elif kind not in SCALARS:
            return None
    try:
        if not 0 < len(row) <= MAX_COLUMNS or size + sum(map(len, row)) > MAX_RECORD_BYTES:
            return None
        text = orjson.dumps({**row, **exponents} if exponents else row, option=orjson.OPT_INDENT_2).decode()
    except TypeError:  # a key that is not text, an integer of over 64 bits, or a lone surrogate
        return None
    if not text.isascii() or "\x7f" in text:
        return None
    return "{" + text[4:-2].replace("\n ", "") + "}"


def _is_strict_json(row: Row) -> bool:
    return all(
        type(value) in SCALARS and (type(value) is not float or math.isfinite(value))
        for value in row.values()
    )
