"""A record's row: its message, if that is a mapping, and its `extra` keys."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS, merge_record_extra

from loghandlers.records.values import Row, text_keys

ROW = "loghandlers_row"  # the attribute that carries keys which `logging` would refuse
TRACE_EVENT = "trace_event"

_MOST_PLANS = 256
_plans: dict[tuple[Any, ...], tuple[str, ...] | None] = {}  # from all of a record's attributes to its row's


@lru_cache(maxsize=4)
def names_taken_by(factory: Callable[..., logging.LogRecord]) -> frozenset[str]:
    """The attributes that every record from this factory has, or gets from a formatter."""
    names = {*RESERVED_ATTRS, "message", "asctime", ROW}
    with suppress(Exception):
        names.update(vars(factory("loghandlers", logging.INFO, "", 0, "", (), None, None, None)))
    return frozenset(names)


def row_of(record: logging.LogRecord) -> Row:
    """A new dict, with values as they were logged."""
    attributes = record.__dict__
    keys = _plans.get((logging.getLogRecordFactory(), *attributes))
    row = text_keys(_extras(record)) if keys is None else {key: attributes[key] for key in keys}
    if ROW in attributes:
        # The attributes win, since a filter may have changed them.
        row = {**text_keys(attributes[ROW]), **row}
    if type(record.msg) is not str and isinstance(record.msg, Mapping):
        row = {**text_keys(record.msg), **row}
    return row


def message_of(record: logging.LogRecord) -> str:
    message = record.msg
    if type(message) is str and not record.args:
        return message
    if isinstance(message, Mapping):
        return ""
    try:
        return record.getMessage()
    except Exception as error:  # the arguments do not fit the message; the row may matter more
        return f"{message if isinstance(message, str) else type(message).__name__} (unformatted: {error})"


def _extras(record: logging.LogRecord) -> dict[Any, Any]:
    """The general way, which also plans the fast way for records with the same attributes."""
    factory = logging.getLogRecordFactory()
    taken = {*names_taken_by(factory), TRACE_EVENT}
    extras = merge_record_extra(record, {}, taken)
    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    if all(type(key) is str for key in extras):
        _plans[factory, *record.__dict__] = tuple(extras)
    return extras
