"""Write a trace: a JSON array with one event on each line, which every write closes again.

An entry is `(lane, end, events)`. `events` holds one or more events of that lane, a line each, as JSON
objects with no opening brace, `pid` or `tid`. `end` is when the last of them ends, in epoch microseconds.

A writer must know the ids that the file declares, and finds them by searching it backwards. To keep that
short, a metadata event far from the last declaration holds that one's offset, as `previous`. Each writer
adds such an event after every 256 KiB of its own, so the search soon meets one.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from loghandlers.errors import MAX_RECORD_BYTES, LogFileError, RecordRefused
from loghandlers.formats.base import Entry, Format, Inspection, KnownTail, Layout, Rewrite, lines_backwards
from loghandlers.formats.jsontext import dumps, is_json_object
from loghandlers.fs.streams import CHUNK_BYTES, NO_CONTENT, Content

# smdebug's reader needs these two events first. With a base of 0, every `ts` is an epoch time.
OPENING = (
    b'[\n{"name":"process_name","ph":"M","pid":0,"args":{"start_time_since_epoch_in_micros":0}},\n'
    b'{"name":"process_sort_index","ph":"M","pid":0,"args":{"sort_index":0}}'
)
TRAILER = b"\n]\n"

_DECLARATION = b'\n{"name":"'  # other events begin with "pid"
_LONGEST_NAME = 512
_SURELY_FITS = MAX_RECORD_BYTES // 4  # characters
_LINK_EVERY_BYTES = 1 << 18
_NEAR_BYTES = 1 << 14  # searched in one read
_NO_CHANGE = {"name": "process_sort_index", "ph": "M", "pid": 0, "args": {"sort_index": 0}}
_PHASE = re.compile(rb'"ph"\s*:\s*"[^"]"')
_ANY_ID = re.compile(rb'"[pt]id"\s*:\s*"?(\d{1,10})\b')


class Lane(NamedTuple):
    """Where events are drawn. `writer` keeps apart processes whose names happen to agree."""

    group: str
    shared: bool  # a track, which all writers share; else the writer's own group
    name: str
    writer: str


def make_entry(lane: Lane, end: int, events: Iterable[dict[str, Any]]) -> Entry:
    return lane, end, "\n".join([dumps(event)[1:] for event in events])


class TraceLayout(Layout):
    """The ids of one file. They are assigned under the lock, after reading those already declared."""

    trailer = TRAILER

    def __init__(self, *, blank: bool = False, foreign: bool = False) -> None:
        self.header_size = 0 if foreign else len(OPENING)
        self._blank = blank
        self._foreign = foreign  # another tool began the file, so ids may be anywhere
        self._prefixes: dict[tuple[Any, ...], str] = {}
        self._ids: dict[tuple[Any, ...], int] = {}  # by (pid of the group or 0, name, writer)
        self._last_id = 0
        self._read_to = 0
        self._newest = 0  # the offset of the last declaration; -1 if ours has not been read back yet
        self._unlinked = 0  # bytes encoded since the last `introduce`

    def encode(self, entry: Entry) -> bytes | None:
        lane, _, events = entry
        size = len(events)
        if size > _SURELY_FITS and len(events.encode()) > MAX_RECORD_BYTES - 100:
            raise RecordRefused("it is larger than 16 MiB")
        prefix = self._prefixes.get(lane if type(lane) is Lane else tuple(lane))
        self._unlinked += size
        if prefix is None or self._unlinked > _LINK_EVERY_BYTES:
            return None
        text: str = prefix + events.replace("\n", prefix)
        return text.encode()

    def rewrite(self, entries: Sequence[Entry], content: Content) -> Rewrite | None:
        return Rewrite(TraceLayout(), [OPENING]) if self._blank else None

    def introduce(self, entry: Entry, content: Content) -> bytes | None:
        lane = Lane(*entry[0])
        self._read_declarations(content)
        declarations: list[dict[str, Any]] = []
        pid = self._id_of(0, lane.group, "" if lane.shared else lane.writer, declarations)
        tid = self._id_of(pid, lane.name, lane.writer, declarations)
        prefix = self._prefixes[lane] = f',\n{{"pid":{pid},"tid":{tid},'
        link = {"previous": self._newest} if 0 <= self._newest < content.size - _NEAR_BYTES else {}
        if declarations:
            declarations[0] |= link
            self._newest = -1
        elif link and self._unlinked > _LINK_EVERY_BYTES:
            declarations.append(_NO_CHANGE | link)
        self._unlinked = 0
        text = "".join(f",\n{dumps(event)}" for event in declarations)
        return (text + prefix + str(entry[2]).replace("\n", prefix)).encode()

    def successor(self, content: Content = NO_CONTENT) -> Layout:
        return TraceLayout(blank=True)

    def _id_of(self, pid: int, name: str, writer: str, declarations: list[dict[str, Any]]) -> int:
        name = name[:_LONGEST_NAME].encode(errors="backslashreplace").decode()
        if known := self._ids.get((pid, name, writer)):
            return known
        self._ids[pid, name, writer] = self._last_id = new = self._last_id + 1
        args = {"name": name, "writer": writer} if writer else {"name": name}
        if pid:
            declarations.append({"name": "thread_name", "ph": "M", "pid": pid, "tid": new, "args": args})
        else:
            declarations.append({"name": "process_name", "ph": "M", "pid": new, "args": args})
            declarations.append(
                {"name": "process_sort_index", "ph": "M", "pid": new, "args": {"sort_index": new}}
            )
        return new

    def _read_declarations(self, content: Content) -> None:
        """Read the declarations that were appended since the last call, last first."""
        stop = end = max(content.size - len(TRAILER), 0)
        step, newest = _NEAR_BYTES, 0
        while end > self._read_to:
            start = max(end - step, self._read_to)
            chunk = content.read(end - start + 64, start)  # overlapping, so that no match is split
            if self._foreign:
                ids = (int(digits) for digits in _ANY_ID.findall(chunk))
                self._last_id = max([self._last_id, *(id for id in ids if id < 2**30)])
            at, end, step = end - start, start, min(4 * step, CHUNK_BYTES)
            while (at := chunk.rfind(_DECLARATION, 0, at + len(_DECLARATION) - 1)) >= 0:
                event = _event_at(content, start + at)
                if self._learn(event):
                    newest = newest or start + at
                previous = event.get("previous")
                if (
                    not self._foreign
                    and type(previous) is int
                    and 0 < previous < start
                    and self._learn(_event_at(content, previous))
                ):
                    end, step = previous + 1, _NEAR_BYTES
                    newest = newest or previous
                    break
        self._read_to, self._newest = stop, newest or self._newest

    def _learn(self, event: dict[str, Any]) -> bool:
        """Return whether the event declares an id."""
        with suppress(KeyError, TypeError):
            if event["name"] in ("process_name", "thread_name"):
                pid, id = (event["pid"], event["tid"]) if "tid" in event else (0, event["pid"])
                self._last_id = max(self._last_id, id if id < 2**30 else 0)
                self._ids.setdefault((pid, event["args"]["name"], event["args"].get("writer", "")), id)
                return True
        return False


def _event_at(content: Content, offset: int) -> dict[str, Any]:
    """Parse the line after the line end at `offset`. An empty dict if it is no metadata event of ours."""
    data = content.read(8 * _LONGEST_NAME, offset)
    with suppress(ValueError, RecursionError):
        if data.startswith(_DECLARATION):
            return dict(json.loads(data[1:].partition(b"\n")[0].rstrip(b",\r")))
    return {}


class TraceFormat(Format):
    name = "trace"
    extension = ".json"

    @staticmethod
    def is_entry(value: Any) -> bool:
        match value:
            case [[str(), bool(), str() | None, str()], int() | float(), str(events)]:
                return all(is_json_object("{" + event) for event in events.split("\n"))
        return False

    def blank(self) -> Layout:
        return TraceLayout(blank=True)

    def inspect(self, content: Content, known: KnownTail, coming: Sequence[Entry] = ()) -> Inspection:
        head = content.read(len(OPENING), 0)
        ours = head == OPENING
        bare = b"".join(head.split())
        if (
            not ours
            and content.size <= len(OPENING)
            and (OPENING.startswith(head) or bare in (b"", b"[", b"[]"))
        ):
            return Inspection(self.blank(), 0)
        if not bare.removeprefix(b"\xef\xbb\xbf").startswith(b"["):
            raise LogFileError("it is not a trace in the array form, so events cannot be appended")
        if not ours and not _PHASE.search(content.read(CHUNK_BYTES, 0)):
            raise LogFileError("it is an array of data, not a trace; move it away, or log to another file")
        end = _end_of_events(content, known, len(OPENING) if ours else 0)
        if end is None:
            raise LogFileError("its last event cannot be found, so events cannot be appended")
        return Inspection(TraceLayout(foreign=not ours), end)


def _end_of_events(content: Content, known: KnownTail, opening: int) -> int | None:
    """The offset at which the last whole event ends, or None if it cannot be found."""
    floor = max(known.boundary, opening)
    if content.size == floor + len(TRAILER) and floor:
        return floor
    # Another tool, or an editor, may not keep one event to a line. A closed array will do.
    window = max(content.size - 256, 0)
    closed = re.search(rb"}\s*,?\s*]\s*\Z", content.read(256, window))
    closed_at = window + closed.start() + 1 if closed else None
    if closed and not known.cut and (not opening or closed[0].endswith(TRAILER)):
        return closed_at
    for start, line in islice(lines_backwards(content, floor), None if known.cut else 5):
        event = line.rstrip(b",] \t\r\0")
        if event.startswith(b"{") and is_json_object(event) and (opening or _PHASE.search(event)):
            return start + len(event)
        if start == floor and floor and (known.cut or not event):
            return floor
    return closed_at


class TimelineFormat(TraceFormat):
    """A trace whose files are named after their latest event."""

    name = "timeline"
    is_timed = True

    def time_of(self, entry: Entry) -> int:
        return int(entry[1])

    def latest_time(self, content: Content) -> int:
        latest, rest = 0, b""
        for chunk in content.chunks():
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                with suppress(ValueError, KeyError, TypeError):
                    event = json.loads(line.rstrip(b",\r"))
                    latest = max(latest, int(event["ts"] + event.get("dur", 0)))
        return latest
