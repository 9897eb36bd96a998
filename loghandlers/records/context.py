"""Add context and static fields to a row."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from numbers import Integral
from operator import attrgetter
from typing import Any

from loghandlers.records.launchers import ProcessInfoCache
from loghandlers.records.origins import sender_of
from loghandlers.records.rows import message_of, row_of
from loghandlers.records.secrets import Secrets
from loghandlers.records.values import Row
from loghandlers.report import Reporter

Getter = Callable[[logging.LogRecord], Any]


def time_of(record: logging.LogRecord) -> str:
    """Return the record's time as ISO 8601, in UTC, to the microsecond."""
    micros = str(round(record.created * 1e6))
    return f"{_format_second(micros[:-6])}.{micros[-6:].zfill(6)}+00:00"


@lru_cache(maxsize=2)
def _format_second(seconds: str) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(int(seconds or 0)))


_FROM_RECORD: dict[str, Getter] = {
    "time": time_of,
    "level": attrgetter("levelname"),
    "logger": attrgetter("name"),
    "message": message_of,
    "pid": attrgetter("process"),
    "thread": attrgetter("threadName"),
}
_FROM_PROCESS = ("host", "rank", "job", "attempt")


class Context:
    """The options `context` and `static_fields`."""

    def __init__(self, names: Iterable[str], static: Row, secrets: Secrets, reporter: Reporter) -> None:
        self.names = tuple(dict.fromkeys(names))
        self._static = {key: value for key, value in static.items() if key not in self.names}
        self._reporter = reporter
        self._needs_process = not set(_FROM_PROCESS).isdisjoint(self.names)
        facts = (name for name in self.names if name in _FROM_RECORD or name in _FROM_PROCESS)
        self._watched = [name for name in facts if name != "message" and not secrets.excludes(name)]
        self.process = ProcessInfoCache()
        self.is_empty = not (self.names or self._static)
        self.needs_record = not set(self.names).issubset(_FROM_PROCESS)

    def fields(self, record: logging.LogRecord) -> Row:
        """Return the context and static fields of a record."""
        process = sender_of(record, self.process) if self._needs_process else None
        row = {}
        for name in self.names:
            if name in _FROM_RECORD:
                row[name] = _FROM_RECORD[name](record)
            elif name == "attempt" and name in record.__dict__ and name not in row_of(record):
                row[name] = record.__dict__[name]  # from a record factory
            elif name in _FROM_PROCESS:
                row[name] = getattr(process, name)
            else:
                row[name] = self._attribute(record, name)
        row.update(self._static)
        return row

    def add_to(self, row: Row, record: logging.LogRecord | None) -> Row:
        """Return a new row that begins with the context and static fields. The row's own keys win."""
        fields = self._own_fields() if record is None else self.fields(record)
        merged = {**fields, **row}
        if len(merged) < len(fields) + len(row):
            self.warn_of_replaced(fields, merged)
        return merged

    def warn_of_replaced(self, fields: Row, row: Row) -> None:
        """Warn if `row`, which began as `fields`, now has another value in a context column."""
        for name in self._watched:
            ours = fields[name]
            own = row.get(name, ours)
            if own is not ours and not _is_same(own, ours):
                self._reporter.warn_once(
                    f"a row's own key {name!r} replaces the context column of that name; "
                    "rename the key to keep both"
                )

    def _own_fields(self) -> Row:
        """Return the fields of this process, for a context that needs no record."""
        process = self.process()
        return {name: getattr(process, name) for name in self.names} | self._static

    def _attribute(self, record: logging.LogRecord, name: str) -> Any:
        if name == "asctime" and not hasattr(record, name):
            return logging.Formatter().formatTime(record)
        if not hasattr(record, name):
            self._reporter.warn_once(
                f"`context` names {name!r}, which a record lacks; it is written as missing"
            )
        return getattr(record, name, None)


def _is_same(own: object, ours: object) -> bool:
    """Compare text and integers, but read no tensor. Case is ignored for structlog's lower-case levels."""
    return isinstance(own, str | Integral) and str(own).lower() == str(ours).lower()
