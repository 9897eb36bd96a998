"""Stores a span in its handlers' status files as it is entered, and removes it once its event is written."""

import logging
from enum import Enum
from threading import current_thread
from typing import Any

import orjson

from loghandlers.errors import RecordRefused
from loghandlers.formats.jsontext import dumps
from loghandlers.records.scope import current_values
from loghandlers.records.values import SCALARS, Row, are_scalars
from loghandlers.status.file import ENDING, FREE, OPEN, SLOT_BYTES, SPAN_HEAD, SPAN_MARK, StatusFile, as_step
from loghandlers.status.tracker import SpanHistory, SpanLabel, Tracker

_pack_head, _pack_mark = SPAN_HEAD.pack, SPAN_MARK.pack
_ROOM = SLOT_BYTES - SPAN_HEAD.size
_MOST_CACHED = 1024  # names, and labels
_LONGEST_TEXT = 80  # bytes of each name, where a slot would overflow

# A stored span: its tracker and history. If it has a slot, also the file, the offset and the list it is from.
Entered = tuple[Tracker, SpanHistory, StatusFile | None, int, list[int]]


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


def enter(
    tracker: Tracker, name: Any, start: int, row: Row, track: Any, task: str | None, filters: list[Any]
) -> Entered:
    """Store a span in one status file."""
    handler = tracker.handler
    if filters or handler.filters or handler.formatter or not tracker.is_trace:
        row = _without_secrets(tracker, _step_of(row))  # a filter or a formatter may mask any value
    elif not handler._rows_are_as_logged or current_values() or not are_scalars(row):
        row = _without_secrets(tracker, _cheap_part(tracker.context | current_values() | row))
    if type(name) is not str:
        name = str(name) if isinstance(name, str | int | Enum) else type(name).__name__
    key = name, None if track is None else str(track), task, current_thread()
    history, label = tracker.span_labels.get(key) or _new_label(tracker, key)
    try:
        line = label + orjson.dumps(row) + b"]\n"
    except TypeError:  # a lone surrogate, or an integer of over 64 bits
        line = _fitting_line(label, row)
    if len(line) > _ROOM:
        line = _fitting_line(label, row)
    if status := tracker.file:
        free = status.free_without_step if as_step(row.get("step")) is None else status.free_with_step
        try:
            offset = free.pop()
        except IndexError:
            offset = status.new_slot()
        try:
            if offset:
                status.write(_pack_head(OPEN, start, start, history.longest) + line, offset)
                return tracker, history, status, offset, free
        except OSError as error:
            tracker.give_up(error)
    return tracker, history, None, 0, []


def mark_as_ending(stored: list[Entered], end: int) -> None:
    """Store that a span's block has ended, and that its event is about to be written."""
    for tracker, _, status, offset, _ in stored:
        try:
            if status:
                status.write(_pack_mark(ENDING, end), offset)
        except OSError as error:
            _give_up(tracker, status, error)


def remove(stored: list[Entered], start: int, duration: int, error: BaseException | None) -> None:
    """Free a span's slots. `duration` is -1 for a span that is cancelled."""
    for tracker, history, status, offset, free in stored:
        if error is not None:
            tracker.unwinding.add(error, history.name[:_LONGEST_TEXT], start)
        if duration > history.longest:
            history.longest = duration
        try:
            if status:
                status.write(FREE, offset)
                free.append(offset)
        except OSError as problem:
            _give_up(tracker, status, problem)


def _give_up(tracker: Tracker, status: StatusFile | None, error: OSError) -> None:
    """After a fork, or once the tracker has given it up, the file is closed and no longer ours."""
    if not error.errno or (status is tracker.file and tracker.is_in_its_process):
        tracker.give_up(error)


def _takes(tracker: Tracker, logger: logging.Logger) -> bool:
    """Whether the handler will write this logger's spans, and has its status file open."""
    handler = tracker.handler
    if not handler._takes_this_rank():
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
    if are_scalars(row):
        return row
    return {key: value for key, value in row.items() if type(value) in SCALARS} | _step_of(row)


def _without_secrets(tracker: Tracker, row: Row) -> Row:
    handler = tracker.handler
    try:
        return row if handler.secrets.is_empty else handler.secrets.plain_row(row, handler._reporter)
    except RecordRefused:  # too large; the span's own event is refused too, with a warning
        return {}


def _new_label(tracker: Tracker, key: tuple[str, str | None, str | None, object]) -> SpanLabel:
    """Find the name of the thread and task, and the lane in which the span's event will be drawn."""
    name, track, task, _ = key
    mask = tracker.handler.secrets.mask
    name, track = mask(name), None if track is None else mask(track)
    history = tracker.span_history.get(name) or _new_history(tracker, name)
    thread, lane = tracker.lanes.own_lane(None, task).name, tracker.lanes.own_lane(track, task)
    text = dumps([name, history.order, thread, list(lane)]).encode()
    if len(text) > _ROOM - _LONGEST_TEXT:  # which leaves room for the step
        lane = lane._replace(group=_cut(lane.group), name=_cut(lane.name))
        text = dumps([_cut(name), history.order, _cut(thread), list(lane)]).encode()
    if len(tracker.span_labels) >= _MOST_CACHED:
        tracker.span_labels.clear()
    tracker.span_labels[key] = label = history, text.removesuffix(b"]") + b","
    return label


def _new_history(tracker: Tracker, name: str) -> SpanHistory:
    history = SpanHistory(name, order=len(tracker.span_history))
    if history.order >= _MOST_CACHED:
        return history
    tracker.open_for_spans()  # which notices a rank that the process has got since
    return tracker.span_history.setdefault(name, history)


def _fitting_line(label: bytes, row: Row) -> bytes:
    """Make a span fit its slot: drop its long values, or else all but the step."""
    short_values = {key: value for key, value in row.items() if len(str(value)) <= _LONGEST_TEXT}
    lines = (label + dumps(args).encode() + b"]\n" for args in (row, short_values, _step_of(row)))
    return next(line for line in lines if len(line) <= _ROOM)


def _cut(text: str) -> str:
    while len(dumps(text).encode()) > 2 * _LONGEST_TEXT:
        text = text[: len(text) * 3 // 4]
    return text
