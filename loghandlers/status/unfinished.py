"""Turns the spans in which a process has died into trace events, exactly once.

Readers add these events to what they read, until a writer or a repair has copied them to the trace. A kill
can leave it open whether the trace already has a span's event: the kill of its process while that wrote the
event, or the kill of whoever was copying it. Both are marked beforehand, and the trace is then searched.
"""

import json
import os
import re
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress

from loghandlers.formats.base import Entry
from loghandlers.formats.trace.writer import TraceFormat, make_entry
from loghandlers.fs import processes
from loghandlers.fs.streams import Content
from loghandlers.status.file import SETTLED, SETTLING
from loghandlers.status.stored import OpenSpan, StatusFolder, Stored
from loghandlers.store.paths import LogPaths
from loghandlers.store.shared_file import SharedFile
from loghandlers.store.snapshot import Snapshot

_TAIL_BYTES = 4 << 20
_SPAN_START = re.compile(rb'"ph":"X","ts":(\d+),')
_LANE = re.compile(rb'\{"name":"thread_name"|\{"pid":\d+,"tid":(\d+),')


def unfinished_entries(snapshot: Snapshot) -> list[Entry]:
    """The entries of the unfinished spans that the snapshot of a trace lacks."""
    dead = _dead_writers(snapshot.paths)
    return _entries(dead, snapshot.open_content, lambda: nullcontext(snapshot))


def count_unfinished(log: str) -> int:
    """How many spans of dead processes wait to be copied to the trace `log`."""
    return len(_entries(_dead_writers(LogPaths(log)), None, lambda: Snapshot(log)))


def settle(log: SharedFile, tags: Container[str] | None = None) -> None:
    """Copy the unfinished spans of these processes, or of all, to a trace that is locked and recovered."""
    dead = _dead_writers(log.paths, tags)
    if not dead:
        return
    entries = _entries(dead, log.file.content(), lambda: Snapshot(log.paths.data))
    plain_paths = [stored.path.removesuffix(SETTLING) for stored in dead]
    for stored, path in zip(dead, plain_paths, strict=True):
        os.rename(stored.path, path + SETTLING)
    log.append_locked(entries)
    for path in plain_paths:
        os.rename(path + SETTLING, path + SETTLED)


def _dead_writers(paths: LogPaths, tags: Container[str] | None = None) -> list[Stored]:
    folder = StatusFolder(paths.folder.path)
    log = processes.digest(paths.name)
    own = (name for name in folder.names() if name.log == log and (tags is None or name.tag in tags))
    found = folder.read(name for name in own if not name.text.endswith(SETTLED))
    return [stored for stored in found if stored.header.log == paths.name and stored.has_unfinished_spans]


def _entries(
    dead: list[Stored], content: Content | None, snapshot_of: Callable[[], AbstractContextManager[Snapshot]]
) -> list[Entry]:
    """Make an entry of each span that the trace lacks. `content` is that of the trace's open file."""
    spans = [(span, stored) for stored in dead for span in stored.spans]
    starts = {span.start for span, _ in spans}
    # A host that lost its power has not stored its last status, so the trace may be further on.
    is_remote = any(stored.header.is_shared for stored in dead)
    is_further_on = is_remote and content and not starts.isdisjoint(_last_starts(content))

    def may_be_written(span: OpenSpan, stored: Stored) -> bool:
        return bool(span.is_ending or stored.path.endswith(SETTLING) or is_further_on)

    written: set[tuple[str, int]] = set()
    if any(may_be_written(span, stored) for span, stored in spans):
        with snapshot_of() as snapshot:
            written = set(_written(snapshot, starts))
    return [
        _entry(span, stored.seen)
        for span, stored in spans
        if not (may_be_written(span, stored) and (span.lane.writer, span.start) in written)
    ]


def _entry(span: OpenSpan, end: int) -> Entry:
    """A span lasts until its process was last seen, which is at least for a microsecond."""
    args = {**span.args, "unfinished": True}
    event = {"name": span.name, "ph": "X", "ts": span.start, "dur": end + 1 - span.start, "args": args}
    return make_entry(span.lane, end + 1, [event])


def _last_starts(content: Content) -> Iterator[int]:
    return map(int, _SPAN_START.findall(content.read(_TAIL_BYTES, max(content.size - _TAIL_BYTES, 0))))


def _written(snapshot: Snapshot, starts: set[int]) -> Iterator[tuple[str, int]]:
    """Yield the writer and the start of each span in the trace that has one of these starts."""
    for part in snapshot.parts():
        writers: dict[int, str] = {}  # by the id of a lane
        for line in part.stream:
            if not ((lane := _LANE.match(line)) and line.rstrip(b",\r\n").endswith(b"}")):
                continue
            if lane[1] is None:
                with suppress(ValueError, KeyError, TypeError):
                    event = json.loads(line.rstrip(b",\r\n"))
                    writers[event["tid"]] = event["args"]["writer"]
            elif (start := _SPAN_START.search(line)) and int(start[1]) in starts:
                yield writers.get(int(lane[1]), ""), int(start[1])
    for _, entries in snapshot.spilled():
        for (*_, writer), _, events in filter(TraceFormat.is_entry, entries):
            if start := _SPAN_START.search(events.encode()):
                yield writer, int(start[1])
