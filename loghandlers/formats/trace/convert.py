"""Convert another tool's events to entries for the trace writer, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import orjson

from loghandlers.formats.base import Entry
from loghandlers.formats.trace.events import Event, declared_base_ns, set_whole_us, span_ns
from loghandlers.formats.trace.pairs import in_time_order, pair, unfinished
from loghandlers.formats.trace.tracks import Id, default_track, given_name, ids_of
from loghandlers.formats.trace.writer import Lane, make_entry

_HOUR_US = 3_600_000_000
_LATEST_US = 2**53
_ID_BYTES = 36  # at most, that the writer adds to each event

ByLane = dict[tuple[Id, Id], list[Event]]


class EventConverter:
    """Converts events, always to the same entries. Its `state` is JSON, and carries over between calls."""

    def __init__(self, source: str, writer: str, entry_bytes: int, state: dict[str, Any]) -> None:
        state = orjson.loads(orjson.dumps(state))  # the caller's copy stays as it is
        self._source = source
        self._writer = writer
        self._entry_bytes = entry_bytes
        self.base_ns: int | None = state.get("base_ns")
        self.count = 0  # of the events in the entries made
        self.unusable = 0
        self._latest: int = state.get("latest", 0)
        self._tracks: dict[Id, str] = dict(state.get("tracks", ()))
        self._lanes = {(pid, tid): name for pid, tid, name in state.get("lanes", ())}
        self._begun: ByLane = {(pid, tid): begun for pid, tid, begun in state.get("begun", ())}

    @property
    def state(self) -> dict[str, Any]:
        return {
            "base_ns": self.base_ns,
            "latest": self._latest,
            "tracks": [list(item) for item in self._tracks.items()],
            "lanes": [[*ids, name] for ids, name in self._lanes.items()],
            "begun": [[*ids, begun] for ids, begun in self._begun.items() if begun],
        }

    def group_by_lane(self, events: list[Event]) -> ByLane:
        """Apply the metadata events, and group the others by lane, removing their `pid` and `tid`."""
        by_lane: ByLane = defaultdict(list)
        for event in events:
            if event.get("ph") == "M":
                self._apply_metadata(event)
            elif event:
                try:
                    by_lane[event.pop("pid", None), event.pop("tid", None)].append(event)
                except TypeError:
                    self.unusable += 1
        return by_lane

    def entries(self, by_lane: ByLane) -> list[Entry]:
        """Return entries by their end times, so that a timeline rotates once an hour. Set `base_ns` first."""
        entries: list[Entry] = []
        for ids, events in by_lane.items():
            if events := in_time_order(self._normalized(events)):
                self._latest = max(self._latest, events[-1]["ts"])
                entries += self._entries_of(ids, pair(events, self._begun.setdefault(ids, [])))
        return sorted(entries, key=lambda entry: entry[1])

    def finish(self) -> list[Entry]:
        """Return entries for the open pairs, once it is clear that the source will never end them."""
        return [
            entry
            for ids, begun in self._begun.items()
            for entry in self._entries_of(ids, unfinished(begun, self._latest))
        ]

    def _apply_metadata(self, metadata: Event) -> None:
        name = given_name(metadata)
        if name is None:
            self.base_ns = declared_base_ns(metadata) if self.base_ns is None else self.base_ns
        elif metadata.get("name") == "process_name":
            self._tracks[ids_of(metadata)[0]] = name
        elif metadata.get("name") == "thread_name":
            self._lanes[ids_of(metadata)] = name

    def _normalized(self, events: list[Event]) -> list[Event]:
        """Return the usable events, in whole microseconds since the epoch."""
        base_ns = self.base_ns or 0
        odd = events if base_ns % 1000 else shift_plain(events, base_ns // 1000)
        unusable = {id(event) for event in odd if not normalize(event, base_ns)}
        self.unusable += len(unusable)
        return [event for event in events if id(event) not in unusable] if unusable else events

    def _entries_of(self, ids: tuple[Id, Id], events: list[Event]) -> Iterator[Entry]:
        pid, tid = ids
        track = self._tracks.get(pid) or default_track(pid)
        lane = Lane(track, True, self._lanes.get(ids, self._source), f"{self._writer}:{pid}:{tid}")
        self.count += len(events)
        if events:
            yield from self._split(lane, events)

    def _split(self, lane: Lane, events: list[Event]) -> Iterator[Entry]:
        """Make entries that are small and end within one hour, since an entry cannot span two files."""
        ends = [event["ts"] + event["dur"] if event["ph"] == "X" else event["ts"] for event in events]
        end = max(ends)
        if min(ends) // _HOUR_US != end // _HOUR_US:
            by_hour = defaultdict(list)
            for event, event_end in zip(events, ends, strict=True):
                by_hour[event_end // _HOUR_US].append(event)
            parts = list(by_hour.values())
        else:
            entry = entry_of_many(lane, end, events)
            size = len(entry[2] if entry[2].isascii() else entry[2].encode()) + _ID_BYTES * len(events)
            if size <= self._entry_bytes or len(events) == 1:
                yield entry
                return
            step = max(1, len(events) * self._entry_bytes // (2 * size))
            parts = [events[start : start + step] for start in range(0, len(events), step)]
        for part in parts:
            yield from self._split(lane, part)


def shift_plain(events: list[Event], base: int) -> list[Event]:
    """Add the base to events that need nothing else, like Horovod's. Return those that need `normalize`."""
    odd = []
    for event in events:
        try:
            phase, ts = event["ph"], event["ts"]
            if phase == "X":
                duration = event["dur"]
                is_plain = type(duration) is int and 0 <= duration < _LATEST_US and "name" in event
            else:
                is_plain = phase == "E" or (type(phase) is str and "name" in event)
        except KeyError:
            is_plain = False
        has_odd_args = "args" in event and type(event["args"]) is not dict
        if is_plain and not has_odd_args and type(ts) is int and 0 <= ts < _LATEST_US:
            event["ts"] = ts + base
        else:
            odd.append(event)
    return odd


def normalize(event: Event, base_ns: int) -> bool:
    """Give an event the keys and types that smdebug's reader needs. False if it has no phase or time."""
    span = span_ns(event)
    if span is None:
        return False
    set_whole_us(event, base_ns + span[0], base_ns + span[1])
    if event["ph"] != "E":
        event.setdefault("name", "")
    if not isinstance(event.get("args", {}), dict):
        event["args"] = {"value": event["args"]}
    return True


def entry_of_many(lane: Lane, end: int, events: list[Event]) -> Entry:
    """Do `make_entry` with one call to orjson, unless a value looks like the gap between two events."""
    text = orjson.dumps(events).decode()[2:-1]
    lines = text.replace("},{", "}\n")
    if len(text) - len(lines) == len(events) - 1:
        return lane, end, lines
    return make_entry(lane, end, events)
