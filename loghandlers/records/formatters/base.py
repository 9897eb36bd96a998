"""The adapter for any formatter, which gives only text, and what the other adapters share."""

import ast  # noqa: F401 (`traceback` imports these on first use, and the write path must not import)
import json
import logging
import traceback
import unicodedata  # noqa: F401
from contextlib import suppress
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS

from loghandlers.errors import MAX_RECORD_BYTES, RecordRefused
from loghandlers.records.context import Context
from loghandlers.records.rows import PRIVATE, shallow_copy
from loghandlers.records.secrets import Secrets
from loghandlers.records.values import TOO_LARGE, Row
from loghandlers.report import Reporter

with suppress(ImportError):  # likewise, from Python 3.13
    __import__("_suggestions")
    __import__("_colorize")

_PLAIN = logging.Formatter()
# The attributes that say where and when a record was logged, and hold nothing that was logged.
_METADATA = frozenset(RESERVED_ATTRS) - {"msg", "args", "message", "exc_info", "exc_text", "stack_info"}


class Adapter:
    """Runs a formatter for one handler. The methods that run it raise what it raises."""

    decides_fields = False

    def __init__(self, formatter: Any, context: Context, secrets: Secrets, reporter: Reporter) -> None:
        self.formatter = formatter
        self.may_mask = type(formatter) is not logging.Formatter or "format" in vars(formatter)
        self._context = context
        self._secrets = secrets
        self._reporter = reporter

    def checked_text(self, record: logging.LogRecord) -> str:
        """Return the formatter's text without secrets. Raises RecordRefused if it is past the limit."""
        text = self.text(record)
        if len(text) > MAX_RECORD_BYTES:
            raise RecordRefused(TOO_LARGE)
        return text if self._secrets.is_empty else self._secrets.in_output(text, self._reporter)

    def text(self, record: logging.LogRecord) -> str:
        return str(self.formatter.format(record))

    def fields(self, record: logging.LogRecord) -> tuple[Row, str]:
        """Return the fields that the formatter would write, with the context, and its message."""
        raise NotImplementedError

    def safe_context(self, record: logging.LogRecord) -> Row:
        """Return the context of a record on which the formatter failed, but no value that it might mask."""
        fields = self._context.fields(record)
        for name in self._context.names:
            if name == "message" or (name in record.__dict__ and name not in _METADATA):
                del fields[name]
        return fields


def describe(error: Exception) -> str:
    """Name a formatter's error. Its text may quote a secret, so only that of `logging` is given."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    if frame.f_globals is vars(logging):
        return f"{type(error).__name__}: {error}"
    return f"{type(error).__name__} at {frame.f_code.co_filename}:{line}"


def overrides(formatter: object, methods: tuple[str, ...], package: str) -> bool:
    """Whether code from outside `package` has replaced one of these methods."""
    return not all(is_from(package, getattr(formatter, name)) for name in methods)


def is_from(package: str, code: object) -> bool:
    """Whether a function, a class or an object's class is defined in `package`."""
    return str(getattr(code, "__module__", "")).partition(".")[0] == package and not hasattr(
        code, "__wrapped__"
    )


def fields_in(text: str) -> Row:
    """Return the fields in a formatter's text. Text that holds no JSON object is the field `message`."""
    with suppress(ValueError):
        return dict(json.loads(text[text.index("{") : text.rindex("}") + 1]))
    return {"message": text}


def shaped_message(message: object, fields: Row, key: str) -> str:
    """Find the message among a formatter's fields. It may have been renamed, or changed under `key`."""
    is_unchanged = any(
        value is message or (type(value) is str and value == message) for value in fields.values()
    )
    return str((message if is_unchanged else fields.get(key)) or "")


def without_attributes(record: logging.LogRecord, *names: str) -> logging.LogRecord:
    """Return a copy of the record for a formatter, without our private attributes or those named."""
    clone: logging.LogRecord = shallow_copy(record)
    for name in *PRIVATE, *names:
        clone.__dict__.pop(name, None)
    return clone


def tracebacks_of(record: logging.LogRecord) -> Row:
    """Return a record's exception and stack, under python-json-logger's keys."""
    found = {}
    if record.exc_info and record.exc_info[0] is not None:
        found["exc_info"] = _PLAIN.formatException(record.exc_info)
    elif record.exc_text:
        found["exc_info"] = record.exc_text
    if record.stack_info:
        found["stack_info"] = record.stack_info
    return found
