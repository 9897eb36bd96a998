"""A record's row: its message, if that is a mapping, and its `extra` keys."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS, merge_record_extra

from loghandlers.records.origins import ORIGIN
from loghandlers.records.values import Row, text_keys

ROW = "loghandlers_row"  # the attribute that carries keys which `logging` would refuse
TRACE_EVENT = "trace_event"

_MOST_PLANNED = 1024  # attributes

Factory = Callable[..., logging.LogRecord]

# By number of attributes, the last record that had so many: its factory, attributes and row's keys.
# Comparing two lists of the same strings costs less than hashing one.
_plans: dict[int, tuple[Factory, list[str], list[str]]] = {}


@lru_cache(maxsize=4)
def names_taken_by(factory: Factory) -> frozenset[str]:
    """The attributes that every record from this factory has, or gets from a formatter."""
    names = {*RESERVED_ATTRS, "message", "asctime", ROW}
    with suppress(Exception):
        names.update(vars(factory("loghandlers", logging.INFO, "", 0, "", (), None, None, None)))
    return frozenset(names)


@lru_cache(maxsize=4)
def unsafe_names(factory: Factory) -> frozenset[str]:
    """Keys that `logging` refuses, or that would hide a record's methods."""
    return names_taken_by(factory) | frozenset(dir(logging.LogRecord))


def carried_by(record: logging.LogRecord) -> Row:
    """The row under ROW. Our helpers also set its keys as attributes, which a filter may have deleted."""
    attributes, unsafe = record.__dict__, unsafe_names(logging.getLogRecordFactory())
    if ORIGIN not in attributes:
        return dict(attributes[ROW])
    return {key: value for key, value in attributes[ROW].items() if key in attributes or key in unsafe}


def row_of(record: logging.LogRecord) -> Row:
    """A new dict, with values as they were logged."""
    attributes = record.__dict__
    plan = _plans.get(len(attributes))
    if plan and plan[1] == [*attributes] and plan[0] is logging.getLogRecordFactory():
        row = {}
        for key in plan[2]:  # before Python 3.12 a comprehension is a call
            row[key] = attributes[key]
    else:
        row = _extras(record)
    if ROW in attributes:
        merged = {**attributes[ROW], **row}  # the attributes win, since a filter may have changed them
        row = merged if len(merged) == len(row) else {**carried_by(record), **row}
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


def _extras(record: logging.LogRecord) -> Row:
    """The general way, which also plans the fast way for records with the same attributes."""
    factory, names = logging.getLogRecordFactory(), tuple(record.__dict__)
    keys = _row_keys(factory, names)
    if keys is None:
        return text_keys(merge_record_extra(record, {}, {*names_taken_by(factory), TRACE_EVENT}))
    _plans[len(names)] = factory, list(names), keys
    return {key: record.__dict__[key] for key in keys}


@lru_cache(maxsize=256)
def _row_keys(factory: Factory, names: tuple[Any, ...]) -> list[str] | None:
    """None if there are so many, or such odd ones, that a plan is no use."""
    if len(names) > _MOST_PLANNED or any(type(name) is not str for name in names):
        return None
    model: Any = SimpleNamespace(**dict.fromkeys(names))
    return list(merge_record_extra(model, {}, {*names_taken_by(factory), TRACE_EVENT}))
