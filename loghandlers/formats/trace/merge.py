"""Write the events of many traces as one, under ids that no two of them share."""

import itertools
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson

from loghandlers.formats.trace.events import BASE_KEY, Event, end_of, set_fractional_us, set_whole_us
from loghandlers.formats.trace.tracks import SourceLane

RECENT = 128  # each lane remembers at least this many spans
MAX_LANES = 100
_LINKED_PHASES = frozenset("bneSTpFstf")  # async and flow events, which find each other by `id`


class Group(NamedTuple):
    """A track of the merged trace."""

    key: Hashable
    name: str
    details: dict[str, Any]


class MergedTrace:
    """Takes events with times in nanoseconds, and writes them in microseconds from `base_ns`."""

    def __init__(
        self,
        write: Callable[[bytes], object],
        base_ns: int,
        *,
        dated: bool,
        fractional: bool,
        frames: Sequence[dict[str, Any]] = (),
    ) -> None:
        """`frames` has each source's `stackFrames`. Only the object form can hold them."""
        self._frames = {
            _frame_id(id, source): _scope_frames(dict(frame), source, "parent")
            for source, some in enumerate(frames)
            for id, frame in some.items()
            if isinstance(frame, dict)
        }
        self._write = write
        self._base_ns = base_ns
        self._set_times = set_fractional_us if fractional else set_whole_us
        self._ids = itertools.count(1)
        self._pids: dict[Hashable, int] = {}
        self._lanes: dict[tuple[int, SourceLane], tuple[LaneAllocator, list[int]]] = {}
        origin = {BASE_KEY: base_ns // 1000} if dated else {}
        write(
            (b'{"traceEvents":[\n' if self._frames else b"[\n")
            + orjson.dumps(_metadata("process_name", origin, pid=0))
        )
        self._append([_metadata("process_sort_index", {"sort_index": 0}, pid=0)])

    def add(
        self, source: int, group: Group, lane: SourceLane, details: dict[str, Any], events: list[Event]
    ) -> None:
        """Write events of one lane. `details` are the args of its metadata events, by their names."""
        pid = self._pid(group)
        if (source, lane) not in self._lanes:
            self._lanes[source, lane] = LaneAllocator(), []
        allocator, tids = self._lanes[source, lane]
        for event in events:
            start, end = event["ts"] - self._base_ns, end_of(event) - self._base_ns
            level = allocator.place(start, end) if end > start else 0
            if level == len(tids):
                tids.append(self._new_tid(pid, lane.name, level, details))
            event["pid"], event["tid"] = pid, tids[level]
            self._set_times(event, start, end)
            _scope_links(event, source)
            if self._frames:
                _scope_frames(event, source, "sf", "esf")
        self._append(events)

    def close(self) -> None:
        self._write(b'\n],\n"stackFrames":%b}\n' % orjson.dumps(self._frames) if self._frames else b"\n]\n")

    def _pid(self, group: Group) -> int:
        if group.key not in self._pids:
            pid = self._pids[group.key] = next(self._ids)
            details = {"process_name": {"name": group.name}} | group.details
            self._append([_metadata(name, args, pid=pid) for name, args in details.items()])
        return self._pids[group.key]

    def _new_tid(self, pid: int, name: str, level: int, details: dict[str, Any]) -> int:
        tid = next(self._ids)
        if name := f"{name} +{level}".lstrip() if level else name:
            details = {"thread_name": {"name": name}} | details
        if details:
            self._append([_metadata(kind, args, pid=pid, tid=tid) for kind, args in details.items()])
        return tid

    def _append(self, events: list[Event]) -> None:
        self._write(b",\n" + b",\n".join(map(orjson.dumps, events)))


def _metadata(name: str, args: object, **ids: int) -> Event:
    return {"name": name, "ph": "M", **ids, "args": args}


def _scope_links(event: Event, source: int) -> None:
    """Make the ids of flows and async events unique to a source. A hash needs no table that grows."""
    if "bind_id" in event:
        event["bind_id"] = _scoped(event["bind_id"], source)
    if event["ph"] in _LINKED_PHASES:
        if "id" in event:
            event["id"] = _scoped(event["id"], source)
        if isinstance(event.get("id2"), dict):
            event["id2"] = {scope: _scoped(link, source) for scope, link in event["id2"].items()}


def _scope_frames(item: dict[str, Any], source: int, *keys: str) -> dict[str, Any]:
    """Make the ids of stack frames, under these keys of an event or a frame, unique to a source."""
    item.update({key: _frame_id(item[key], source) for key in keys if key in item})
    return item


def _frame_id(id: object, source: int) -> str:
    return f"{source}:{id}"


def _scoped(link: object, source: int) -> str:
    return "0x" + blake2b(f"{source}:{link}".encode(), digest_size=8).hexdigest()


class LaneAllocator:
    """Moves a span that overlaps another without nesting, which viewers drop, to an extra lane."""

    def __init__(self) -> None:
        self._lanes: list[_Spans] = []

    def place(self, start: int, end: int) -> int:
        """Return 0 if the span fits its own lane, or else the number of an extra lane."""
        for number in range(MAX_LANES):
            if number == len(self._lanes):
                self._lanes.append(_Spans())
            if not self._lanes[number].cross(start, end):
                break
        self._lanes[number].add(start, end)
        return number


class _Spans:
    def __init__(self) -> None:
        self._by_start: list[tuple[int, int]] = []
        self._by_end: list[tuple[int, int]] = []

    def cross(self, start: int, end: int) -> bool:
        """Whether a span has one end strictly inside these times, and the other strictly outside."""
        return any(other_end > end for _, other_end in _inside(self._by_start, start, end)) or any(
            other_start < start for _, other_start in _inside(self._by_end, start, end)
        )

    def add(self, start: int, end: int) -> None:
        if len(self._by_end) >= 2 * RECENT:
            del self._by_end[:RECENT]
            self._by_start = sorted((first, last) for last, first in self._by_end)
        insort(self._by_start, (start, end))
        insort(self._by_end, (end, start))


def _inside(spans: list[tuple[int, int]], start: int, end: int) -> list[tuple[int, int]]:
    return spans[bisect_left(spans, (start + 1,)) : bisect_left(spans, (end,))]
