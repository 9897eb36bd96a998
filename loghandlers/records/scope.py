"""Add values to every record that a thread or task logs within a `with` block.

A record factory puts the values on each record as it is made, so they travel with it through a queue. They
are under one private attribute, because `logging` refuses an `extra` key that the record already has.
"""

import logging
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar, Token
from typing import Any

from loghandlers.errors import RecordRefused
from loghandlers.records.rows import ORDER, SCOPE, Factory, attributes_for, carried_by, row_of, shallow_copy
from loghandlers.records.values import EarlyConverter, Row, plain_row
from loghandlers.report import Reporter

_values: ContextVar[Row] = ContextVar("loghandlers", default={})  # noqa: B039 (it is never changed in place)
_factory: Factory | None = None
_reporter = Reporter()

current_values = _values.get  # returns those of the `contextualize` blocks that this thread or task is in


def contextualize(**values: Any) -> AbstractContextManager[None]:
    """Add these values to each record and span that this thread or task logs within the `with` block."""
    try:
        return _Scope(plain_row(values, _reporter, EarlyConverter))
    except RecordRefused as reason:
        _reporter.warn_once(f"a call of contextualize adds nothing: {reason}")
        return _Scope({})


def with_scope(record: logging.LogRecord) -> logging.LogRecord:
    """Return a copy of the record in which the values of its scope are fields. Its own fields win."""
    clone: logging.LogRecord = shallow_copy(record)
    values, own = clone.__dict__.pop(SCOPE), row_of(record)
    added = {key: value for key, value in values.items() if key not in own}
    clone.__dict__.update(attributes_for(added | carried_by(record)))
    clone.__dict__[ORDER] = [*added, *own]
    return clone


class _Scope(AbstractContextManager[None]):
    def __init__(self, values: Row) -> None:
        self._values = values
        self._tokens: list[Token[Row]] = []

    def __enter__(self) -> None:
        if logging.getLogRecordFactory() is not _factory:  # the program may have set another since
            _wrap_factory()
        self._tokens.append(_values.set(_values.get() | self._values))

    def __exit__(self, *exception: object) -> None:
        with suppress(ValueError):  # a generator was resumed in another context, which never had the values
            _values.reset(self._tokens.pop())


def _wrap_factory() -> None:
    global _factory
    make = logging.getLogRecordFactory()

    def make_with_scope(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if (values := _values.get()) and record.name is not None:  # `makeLogRecord` rebuilds another's record
            record.__dict__[SCOPE] = values
        return record

    _factory = make_with_scope
    logging.setLogRecordFactory(make_with_scope)
