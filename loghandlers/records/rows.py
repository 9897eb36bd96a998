"""Pack a row into a log call's `extra`, and find it in the record: its mapping message and `extra` keys.

Each value is on the record once, so that a filter which masks it masks it for every handler. Our own
attributes begin with an underscore, which formatters take to mean private, and hold only plain data.
"""

import copy
import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES, RecordRefused
from loghandlers.records.origins import ORIGIN, origin
from loghandlers.records.values import (
    SCALARS,
    TOO_LARGE,
    EarlyConverter,
    Refusal,
    Row,
    are_scalars,
    plain_row,
    refuse_long_keys,
    text_keys,
)
from loghandlers.report import Reporter

RESERVED = "_loghandlers_reserved"  # the part of the row whose keys cannot be attributes, such as `name`
ORDER = "_loghandlers_order"  # the row's keys, where the record's attributes do not show them all in order
WAS_MAPPING = "_loghandlers_was_mapping"  # marks a mapping message, which a queue will turn into text
SCOPE = "_loghandlers_scope"  # the values of `contextualize`
PRIVATE = RESERVED, ORDER, WAS_MAPPING, SCOPE, ORIGIN
TRACE_EVENT = "trace_event"
PARAMS = "params"  # the key under which a row holds hyperparameters as JSON text

STANDARD = frozenset({*RESERVED_ATTRS, "message", "asctime"})  # the attributes that `logging` sets

_MOST_CACHED_ATTRIBUTES = 1024

Factory = Callable[..., logging.LogRecord]

# For each number of attributes, the last record that had so many: its factory, attributes and row's keys.
# Comparing two lists of the same strings costs less than hashing one.
_shapes: dict[int, tuple[Factory, list[str], list[str]]] = {}
_ordinary_keys: dict[str, Factory] = {}  # those that `_is_ordinary` has passed, and for which factory
_reporter = Reporter()


def as_extra(mapping: Mapping[Any, Any] | None = None, /, **values: Any) -> dict[str, Any]:
    """Return an `extra` that is safe for any key, such as `name`. Its values are plain data, for queues."""
    return extra_for({**text_keys(mapping), **values} if mapping else values)


def extra_for(row: Row) -> dict[str, Any]:
    """Like `as_extra`, for a dict with text keys. The dict is changed and kept."""
    factory = logging.getLogRecordFactory()
    for key in row:
        if type(row[key]) not in SCALARS or _ordinary_keys.get(key) is not factory:
            row = _packed(row)
            break
    row[ORIGIN] = origin()
    return row


def _packed(row: Row) -> dict[str, Any]:
    if ORIGIN in row:  # it holds a result of `as_extra`
        del row[ORIGIN]
        order, reserved = row.pop(ORDER, ()), row.pop(RESERVED, {})
        row = _in_order(reserved | row, order)
    event = row.pop(TRACE_EVENT, None)
    extra = attributes_for(as_plain_data(row))
    if event is not None:
        extra[TRACE_EVENT] = event
    return extra


def as_plain_data(row: Row) -> Row:
    """Convert a row within the log call, which must not raise. A handler drops one that is past a limit."""
    if are_scalars(row) and len(row) <= MAX_COLUMNS:
        return row
    try:
        return plain_row(row, _reporter, EarlyConverter)
    except RecordRefused as reason:
        return {"refused": Refusal(str(reason))}


def attributes_for(row: Row) -> dict[str, Any]:
    """Return the attributes that carry a row on a record. For most rows that is the same dict."""
    factory = logging.getLogRecordFactory()
    for key in row:
        if _ordinary_keys.get(key) is not factory and not _is_ordinary(key, factory):
            reserved = _reserved_names(factory)
            attributes = {key: value for key, value in row.items() if key not in reserved}
            return {**attributes, RESERVED: {key: row[key] for key in row if key in reserved}, ORDER: [*row]}
    return row


def carried_by(record: logging.LogRecord) -> Row:
    """Return the fields that the record lists in ORDER, as its filters have left them."""
    attributes, reserved = record.__dict__, _reserved_names(logging.getLogRecordFactory())
    order = attributes.get(ORDER, ())
    visible = {key: attributes[key] for key in order if key in attributes and key not in reserved}
    return _in_order(visible | attributes.get(RESERVED, {}), order)


def row_of(record: logging.LogRecord) -> Row:
    """Return the record's row as a new dict, with values as they were logged. May raise RecordRefused."""
    attributes = record.__dict__
    shape = _shapes.get(len(attributes))
    if shape and shape[1] == [*attributes] and shape[0] is logging.getLogRecordFactory():
        row = {}
        for key in shape[2]:  # before Python 3.12 a comprehension is a call
            row[key] = attributes[key]
    else:
        row = _extras(record)
    if type(record.msg) is not str and isinstance(record.msg, Mapping):
        row = {**refuse_long_keys(text_keys(record.msg)), **row}
    return _in_order(row | carried_by(record), attributes[ORDER]) if ORDER in attributes else row


def factory_fields(record: logging.LogRecord) -> Row:
    """Return what the program's record factory has added, such as OpenTelemetry's trace ids."""
    attributes = record.__dict__
    names = _factory_names(logging.getLogRecordFactory())
    return {name: attributes[name] for name in names if name in attributes}


def message_of(record: logging.LogRecord) -> str:
    """Return the record's message, which is empty for a mapping. May raise RecordRefused."""
    message = record.msg
    if type(message) is not str or record.args:
        if isinstance(message, Mapping):
            return ""
        try:
            message = record.getMessage()
        except MemoryError:
            raise RecordRefused(TOO_LARGE) from None
        except Exception as error:  # the arguments do not fit the message; the row may matter more
            message = (
                f"{message if isinstance(message, str) else type(message).__name__} (unformatted: {error})"
            )
    if len(message) > MAX_RECORD_BYTES:
        raise RecordRefused(TOO_LARGE)
    return message


def is_field(attribute: object) -> bool:
    """Tell whether an attribute that `logging` did not set is a field, by python-json-logger's rule."""
    return not (isinstance(attribute, str) and attribute.startswith("_"))


def shallow_copy(original: object) -> Any:
    """Copy an object as `copy.copy` does, but five times as fast if it has no slots."""
    if hasattr(original, "__slots__"):
        return copy.copy(original)
    clone = object.__new__(type(original))
    clone.__dict__ = original.__dict__.copy()
    return clone


def _in_order(row: Row, order: list[str]) -> Row:
    return {key: None for key in order if key in row} | row


@lru_cache(maxsize=4)
def _factory_names(factory: Factory) -> tuple[str, ...]:
    """Return the fields that a factory puts on every record."""
    try:
        sample = factory("loghandlers", logging.INFO, "", 0, "", (), None, None, None)
    except Exception:  # it needs a request, say, and then its fields count as `extra` keys
        return ()
    return tuple(name for name in vars(sample) if name not in STANDARD and is_field(name))


@lru_cache(maxsize=4)
def _reserved_names(factory: Factory) -> frozenset[str]:
    """Return the keys that `logging` refuses, or that would hide a record's methods."""
    return STANDARD.union(_factory_names(factory), dir(logging.LogRecord))


def _is_ordinary(key: str, factory: Factory) -> bool:
    """Tell whether a key can be an attribute that is taken for a field, which `_step` would not be."""
    if key in _reserved_names(factory) or not is_field(key):
        return False
    if len(_ordinary_keys) < _MOST_CACHED_ATTRIBUTES:
        _ordinary_keys[key] = factory
    return True


def _extras(record: logging.LogRecord) -> Row:
    """Find the `extra` keys, and cache them for records of the same shape."""
    factory, attributes = logging.getLogRecordFactory(), record.__dict__.copy()
    others = STANDARD.union(_factory_names(factory), [TRACE_EVENT])
    extras = {key: value for key, value in attributes.items() if key not in others and is_field(key)}
    row = refuse_long_keys(text_keys(extras))
    if len(attributes) <= _MOST_CACHED_ATTRIBUTES and all(type(key) is str for key in extras):
        _shapes[len(attributes)] = factory, list(attributes), list(extras)
    return row
