"""Decides whether a span needs a log record, or can go straight to its traces.

Making a record, and finding the row in it again, costs about as much as storing the span for `status`. So a
record is made only if something could see it: another handler, a filter, a formatter, a record factory, or
a tool such as Sentry that has replaced a method of `logging`.
"""

import logging
from types import FunctionType
from typing import Any

from loghandlers.errors import MAX_RECORD_BYTES
from loghandlers.records.calls import STANDARD_LOGGERS
from loghandlers.records.origins import ORIGIN
from loghandlers.records.rows import TRACE_EVENT
from loghandlers.records.values import SCALARS, Row

_LOGGING = vars(logging)  # the globals of a function that no program has replaced
_METHODS = frozenset({"makeRecord", "handle", "filter", "callHandlers"})


def direct_handlers(logger: logging.Logger, level: int, name: object, row: Row) -> list[Any]:
    """Return the handlers that a span reaches, or none if it needs a record."""
    handlers = []
    current: logging.Logger | None = logger
    while current:
        for handler in current.handlers:
            if level >= handler.level:
                if getattr(handler, "_takes_bare_spans", False) is not True:
                    return []
                if handler.filters or handler.formatter:
                    return []
                handlers.append(handler)
        current = current.parent if current.propagate else None
    return handlers if type(name) is str and _is_unwatched(logger) and _is_plain(row) else []


def _is_unwatched(logger: logging.Logger) -> bool:
    """Whether the logger would pass a standard record to its handlers, and do nothing else."""
    kind = type(logger)
    if kind not in STANDARD_LOGGERS or logger.filters or logger.disabled:
        return False
    for method in logging.LogRecord.__init__, kind.makeRecord, kind.handle, kind.filter, kind.callHandlers:
        if type(method) is not FunctionType or method.__globals__ is not _LOGGING:
            return False
    return logging.getLogRecordFactory() is logging.LogRecord and vars(logger).keys().isdisjoint(_METHODS)


def _is_plain(row: Row) -> bool:
    """Whether the row would come out of a record just as it went in."""
    key_lengths = 0
    for key, value in row.items():
        if type(key) is not str or type(value) not in SCALARS:
            return False
        key_lengths += len(key)
    return key_lengths <= MAX_RECORD_BYTES and TRACE_EVENT not in row and ORIGIN not in row
