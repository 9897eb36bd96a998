"""Stores a span in its handlers' status files as it is entered, and removes it once its event is written."""

import logging
import threading
from enum import Enum
from typing import Any

import orjson

from loghandlers.errors import RecordRefused
from loghandlers.formats.jsontext import dumps
from loghandlers.records.scope import current_values
from loghandlers.records.values import SCALARS, Row
from loghandlers.status.file import SLOT_BYTES, TIME_DIGITS, StatusFile
from loghandlers.status.tracker import Tracker, as_step

_ROOM = SLOT_BYTES - TIME_DIGITS - 2  # beside the mark and the line's end
_BRIEF, _FLOOD = 100, 100  # so many microseconds, and so many such spans in a row
_MOST_CACHED = 1024  # names, and lanes
_LONGEST_TEXT = 80  # bytes of each name, where a slot would overflow


def trackers_for(logger: logging.Logger, level: int) -> list[Tracker]:
    """Return the open trackers of the traces that a span will reach, or else that of one other log."""
    traces: list[Tracker] = []
    others: list[Tracker] = []
    current: logging.Logger | None = logger
    while current:
        for handler in current.handlers:
            tracker = getattr(handler, "_status", None)
            if type(tracker) is Tracker and tracker.is_on and level >= handler.level:
                if not tracker.is_trace:
                    others.append(tracker)
                elif tracker.takes_all_spans or _takes(tracker, logger):
                    traces.append(tracker)
        current = current.parent if current.propagate else None
    if not traces:
        for tracker in others:
            if tracker.takes_all_spans or _takes(tracker, logger):
                return [tracker]
    return traces


class Entered:
    """A span in one status file."""

    __slots__ = ("_file", "_history", "_name", "_offset", "_tracker")

    def __init__(
        self,
        tracker: Tracker,
        name: Any,
        start: int,
        row: Row,
        track: Any,
        task: str | None,
        filters: list[Any],
    ) -> None:
        """A filter or a formatter may mask any value, so with one of those only the step is stored."""
        handler = tracker.handler
        if type(name) is not str:
            name = str(name) if isinstance(name, str | int | Enum) else type(name).__name__
        if track is not None:
            track = str(track)
        if filters or handler.filters or handler.formatter or not tracker.is_trace:
            row = _step_of(row)
        elif current_values() or not (
            handler._context.is_empty and SCALARS.issuperset(map(type, row.values()))
        ):
            row = _cheap_part(tracker.context | current_values() | row)
        if not handler.secrets.is_empty:
            name, row = handler.secrets.mask(name), _without_secrets(tracker, row)
            track = None if track is None else handler.secrets.mask(track)
        self._tracker, self._name = tracker, name
        self._history = history = tracker.span_history.get(name) or _new_history(tracker, name)
        key = threading.current_thread(), track, task
        thread, lane = tracker.span_places.get(key) or _new_place(tracker, key, track, task)
        if type(step := row.get("step")) is int:
            tracker.span_step = step, start
        fields = name, start, history[0], history[1], thread, lane, row, tracker.span_step
        try:
            text = orjson.dumps(fields)
        except TypeError:  # a lone surrogate, or an integer of over 64 bits
            text = b""
        line = b"o%016d%b\n" % (start, text if 0 < len(text) <= _ROOM else _fitting_text(*fields))
        self._file: StatusFile | None = None
        try:
            if status := tracker.file:
                self._offset = status.add_span(line)
                self._file = status if self._offset else None
        except OSError as error:
            tracker.give_up(error)

    def mark_as_ending(self, end: int) -> None:
        """Store that the span's block has ended, and that its event is about to be written."""
        try:
            if self._file:
                self._file.write(b"e%016d" % end, self._offset)
        except OSError as error:
            self._give_up(error)

    def remove(self, start: int, duration: int | None, error: BaseException | None) -> None:
        """Free the span's slot. `duration` is None for a span that is cancelled."""
        history, tracker = self._history, self._tracker
        if error is not None:
            tracker.unwinding.add(error, self._name[:_LONGEST_TEXT], start)
        clear = True
        if duration is not None:
            if history[0] is None or duration > history[0]:
                history[0] = duration
            # In a flood of brief spans the next one overwrites the slot in a moment, so a write is saved.
            tracker.brief_spans = tracker.brief_spans + 1 if duration < _BRIEF else 0
            clear = tracker.brief_spans < _FLOOD
        try:
            if self._file:
                self._file.remove_span(self._offset, clear)
        except OSError as problem:
            self._give_up(problem)

    def _give_up(self, error: OSError) -> None:
        """After a fork, or once the tracker has given it up, the file is closed and no longer ours."""
        status, self._file = self._file, None
        if not error.errno or (status is self._tracker.file and self._tracker.is_in_its_process):
            self._tracker.give_up(error)


def _takes(tracker: Tracker, logger: logging.Logger) -> bool:
    """Whether the handler will write this logger's spans, and has its status file open."""
    handler = tracker.handler
    if handler._ranks is not None and not tracker.takes_this_rank():
        return False
    if handler._inheritance and handler._inheritance.is_duplicate(handler, logger):
        return False
    if not tracker.takes_spans:
        tracker.open_for_spans()
    return tracker.takes_spans


def _step_of(row: Row) -> Row:
    step: Any = row.get("step")
    if type(step).__module__ == "numpy":
        step = step.tolist()
    return {} if as_step(step) is None else {"step": step}


def _cheap_part(row: Row) -> Row:
    """Keep the scalars. Reading any other value, such as a tensor, may be slow."""
    return {key: value for key, value in row.items() if type(value) in SCALARS} | _step_of(row)


def _without_secrets(tracker: Tracker, row: Row) -> Row:
    try:
        return tracker.handler.secrets.plain_row(row, tracker.handler._reporter)
    except RecordRefused:  # too large; the span's own event is refused too, with a warning
        return {}


def _new_history(tracker: Tracker, name: str) -> list[Any]:
    history: list[Any] = [None, len(tracker.span_history)]
    if history[1] >= _MOST_CACHED:
        return history
    tracker.open_for_spans()  # which notices a rank that the process has got since
    return tracker.span_history.setdefault(name, history)


def _new_place(tracker: Tracker, key: tuple[object, ...], track: Any, task: str | None) -> tuple[str, Any]:
    """Find the name of the thread and task, and the lane in which the span's event will be drawn."""
    if len(tracker.span_places) >= _MOST_CACHED:
        tracker.span_places.clear()
    record = logging.LogRecord("", logging.INFO, "", 0, "", (), None)
    thread = tracker.lanes.lane_of(record, None, task).name
    lane = tracker.lanes.lane_of(record, track, task)
    tracker.span_places[key] = place = thread, tuple(lane)
    return place


def _fitting_text(
    name: str, start: int, longest: int | None, order: int, thread: str, lane: Any, row: Row, last_step: Any
) -> bytes:
    """Make a span fit its slot: drop its long values, or else all but the step, or else cut its names."""
    last_step = as_step(last_step[0]), last_step[1]
    short_values = {key: value for key, value in row.items() if len(str(value)) <= _LONGEST_TEXT}
    for args in row, short_values, _step_of(row):
        if len(text := dumps([name, start, longest, order, thread, lane, args, last_step]).encode()) <= _ROOM:
            return text
    group, is_shared, lane_name, writer = lane
    lane = _cut(group), is_shared, _cut(lane_name), writer
    return dumps([_cut(name), start, longest, order, _cut(thread), lane, args, last_step]).encode()


def _cut(text: str) -> str:
    while len(dumps(text).encode()) > 2 * _LONGEST_TEXT:
        text = text[: len(text) * 3 // 4]
    return text
