"""Turn a record and its row into trace events."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import Any

from loghandlers.formats.base import Entry
from loghandlers.formats.jsontext import dumps
from loghandlers.formats.trace.writer import make_entry
from loghandlers.records.lanes import Lanes
from loghandlers.records.rows import TRACE_EVENT
from loghandlers.records.secrets import Secrets
from loghandlers.records.values import Row, plain_row, text_keys
from loghandlers.report import Reporter

TASK_LANE = "lane"  # the key under which a span names its task's lane within its thread

_LAST_MICROSECOND = 2**63 // 1000  # viewers count in nanoseconds
_LONGEST_LABEL = 512
_ASYNC_PHASES = ("b", "n", "e")
_SPAN_KEYS = frozenset({"ph", "ts", "dur", "track", TASK_LANE})


class EventMaker:
    """Makes the trace entry of each record: its event, and the counters in its row."""

    def __init__(self, counters: Iterable[str], secrets: Secrets, reporter: Reporter) -> None:
        self._counters = tuple(counters)
        self._secrets = secrets
        self._reporter = reporter
        self.lanes = Lanes()

    def entry(self, record: logging.LogRecord, name: str, row: Row) -> Entry:
        given = record.__dict__.get(TRACE_EVENT)
        track = task = None
        event: Row
        if given is None:
            end = round(record.created * 1e6)
            event = {"name": name, "ph": "i", "s": "t", "ts": end, "args": row}
        elif is_plain_span(given):
            start, duration = given["ts"], given["dur"]
            event = {"name": name, "ph": "X", "ts": start, "dur": duration, "args": row}
            end = start + duration
            if len(given) > 3:
                track, task = _label(given.get("track")), _label(given.get(TASK_LANE))
        else:
            event, track, task = self._custom_event(record, name, row, given)
            end = event["ts"] + event.get("dur", 0)
        lane = self.lanes.lane_of(record, track, task)
        if self._counters and event["ph"] != "C":
            return make_entry(lane, end, [event, *self._counter_events(row, end)])
        return lane, end, dumps(event)[1:]

    def span_entry(
        self, name: str, start: int, duration: int, row: Row, track: object, task: str | None
    ) -> Entry:
        """Return the entry of a span that this thread has just ended, and that has no record."""
        event, end = {"name": name, "ph": "X", "ts": start, "dur": duration, "args": row}, start + duration
        lane = self.lanes.own_lane(_label(track), task)
        if self._counters:
            return make_entry(lane, end, [event, *self._counter_events(row, end)])
        return lane, end, dumps(event)[1:]

    def _counter_events(self, row: Row, time: int) -> list[Row]:
        keys = [key for key in self._counters if _is_number(row.get(key))]
        return [{"name": key, "ph": "C", "ts": time, "args": {key: row[key]}} for key in keys]

    def _custom_event(
        self, record: logging.LogRecord, name: str, row: Row, given: Any
    ) -> tuple[Row, Any, Any]:
        """Build the event, track and task that a user gave, and repair what a viewer would reject."""
        if not isinstance(given, Mapping):
            self._reporter.warn_once(
                f"`{TRACE_EVENT}` must be a mapping; such a record is drawn as an instant"
            )
            given = {}
        event = {
            "name": name,
            "ph": "X" if "dur" in given else "i",
            **plain_row(text_keys(given), self._reporter),
        }
        event["name"] = str(event["name"])
        args = event.pop("args", None)
        event["args"] = self._secrets.plain_row(args, self._reporter) | row if isinstance(args, dict) else row
        self._repair_times(event, record)
        if event["ph"] == "C":
            event["args"] = {key: value for key, value in event["args"].items() if _is_number(value)}
        elif event["ph"] in _ASYNC_PHASES and "id" in event:  # or ids from two processes would pair up
            event.setdefault("cat", "async")
            event["id2"] = {"local": str(event.pop("id"))}
        pid, tid = event.pop("pid", None), event.pop("tid", None)  # the file assigns the numeric ids
        return event, _label(event.pop("track", pid)), _label(event.pop(TASK_LANE, tid))

    def _repair_times(self, event: Row, record: logging.LogRecord) -> None:
        """Make `ts` and `dur` integers. Both ends round down, so that nested events stay nested."""
        now = round(record.created * 1e6)
        duration = event.get("dur", 0)
        if not _is_time(duration):
            self._reporter.warn_once(
                "an event's `dur` is not a number of microseconds from 0 up; it is written as 0"
            )
            duration = 0
        start = event.get("ts", now - duration)
        if not (_is_time(start) and _is_time(start + duration)):
            self._reporter.warn_once(
                "an event's `ts` is not microseconds since the epoch; the record's time is used"
            )
            start = max(now - duration, 0)
        event["ts"] = math.floor(start)
        if event["ph"] == "X" or "dur" in event:
            event["dur"] = math.floor(start - event["ts"] + duration)


def span_event(start: int, duration: int, track: object, task: str | None) -> Row:
    """Return the `trace_event` that a span's record carries."""
    event: Row = {"ph": "X", "ts": start, "dur": duration}
    if task is not None:
        event[TASK_LANE] = task
    if track is not None:
        event["track"] = track
    return event


def is_plain_span(given: Any) -> bool:
    """Whether an event is of the kind that `span` makes, and so needs no repair."""
    return (
        type(given) is dict
        and given.get("ph") == "X"
        and type(start := given.get("ts")) is int
        and type(duration := given.get("dur")) is int
        and 0 <= start <= start + duration < _LAST_MICROSECOND
        and (len(given) == 3 or _SPAN_KEYS.issuperset(given))
    )


def _label(value: object) -> str | None:
    return None if value is None else str(value)[:_LONGEST_LABEL]


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_time(value: Any) -> bool:
    return _is_number(value) and 0 <= value < _LAST_MICROSECOND
