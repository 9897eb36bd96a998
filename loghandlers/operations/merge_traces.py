"""Merge traces into one. A first pass finds each source's time range, and a second copies its events."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from loghandlers.errors import LogFileError, errors_in
from loghandlers.formats.options import ReadOptions
from loghandlers.formats.trace.events import Event, end_of
from loghandlers.formats.trace.merge import Group, MergedTrace
from loghandlers.formats.trace.reader import LaneEvents, TraceMetadata
from loghandlers.formats.trace.tracks import SourceLane, Tracks
from loghandlers.formats.trace.writer import TraceFormat
from loghandlers.operations.merge_target import MergeTarget, check_target
from loghandlers.operations.new_file import writing
from loghandlers.operations.window import When, Window, parse_moment, window_between
from loghandlers.reading.discover import Sources, StrPath, as_paths
from loghandlers.reading.snapshots import snapshots_of
from loghandlers.reading.traces import find_traces, labels_of, readers_of, warn_of_bad_events
from loghandlers.report import Reporter
from loghandlers.store.snapshot import Snapshot

_EXACT_NS = 2**41 * 1000  # 25 days: up to here, microseconds in a float keep their nanoseconds


def merge_traces(
    sources: Sources,
    target: StrPath,
    *,
    start: When = None,
    end: When = None,
    overwrite: bool = False,
    encoding: str | None = None,
) -> int:
    """Write the events of traces and timelines to `target` as one trace, and return their number.

    `start` and `end` keep only the events that touch that time range. Each is a datetime, ISO 8601
    text, or seconds from the first event. `target` appears whole or not at all, compressed if it ends in .gz.
    `encoding` is that of the sources, if it is not UTF-8.
    """
    return merge_events(sources, target, start, end, overwrite, ReadOptions(encoding), lambda count: None)


def merge_events(
    sources: Sources,
    target: StrPath,
    start: When,
    end: When,
    overwrite: bool,
    options: ReadOptions,
    advance: Callable[[int], object],
) -> int:
    """Do `merge_traces`, and call `advance` with each count of events that is written."""
    moments = parse_moment("start", start), parse_moment("end", end)
    reporter = Reporter()
    named = as_paths(sources)
    logs = find_traces(named, exclude=target)
    check_target(target, logs)
    if not logs:
        raise LogFileError("there is no source but the target itself", os.fspath(target))
    output = MergeTarget(target, TraceFormat(Reporter(os.fspath(target))), named, overwrite)
    with writing(output.paths, output.permissions, output.publish) as write:
        scanned = [
            _scan(snapshot, label, options, reporter)
            for snapshot, label in zip(snapshots_of(logs), labels_of(logs), strict=True)
        ]
        dated = _align(scanned, reporter)
        extents = [extent for source in scanned if (extent := source.extent())] or [(0, 0)]
        first, last = min(extent[0] for extent in extents), max(extent[1] for extent in extents)
        window = window_between(*moments, first)
        fractional = _keeps_fractions(scanned, last - first, reporter)
        base = first // 1000 * 1000 if first < 0 or (fractional and last >= _EXACT_NS) else 0
        merged = MergedTrace(
            write, base, dated=dated, fractional=fractional, frames=[source.frames for source in scanned]
        )
        uses = Counter(name for source in scanned for name in source.tracks)
        count = 0
        for number, snapshot in enumerate(snapshots_of(logs)):
            source = scanned[number]
            for tracks, lane, events in _events_in(source, snapshot, window, options):
                is_unique = len(scanned) == 1 or uses[lane.track] == 1
                merged.add(
                    number, source.group_of(lane, tracks, is_unique), lane, tracks.lane_details(lane), events
                )
                count += len(events)
                advance(len(events))
        merged.close()
    if not count and any(moments):
        reporter.warn_once(
            f"no event lies between start and end; the sources cover {(last - first) / 1e9:g} s"
        )
    return count


@dataclass
class _Source:
    log: str
    label: str
    files: dict[str, TraceMetadata] = field(default_factory=dict)  # of the files that have events
    tracks: set[str] = field(default_factory=set)
    frames: dict[str, Any] = field(default_factory=dict)  # its `stackFrames`
    shares_names: bool = True
    assumed_base_ns: int = 0

    def group_of(self, lane: SourceLane, tracks: Tracks, name_is_unique: bool) -> Group:
        if self.shares_names:
            return Group((lane.track, lane.namesake), lane.track, tracks.details(lane, implied=False))
        name = lane.track if name_is_unique else f"{lane.track} ({self.label})"
        return Group((self.log, lane.track, lane.namesake), name, tracks.details(lane))

    def base_of(self, metadata: TraceMetadata) -> int:
        return self.assumed_base_ns if metadata.base_ns is None else metadata.base_ns

    def extent_of(self, metadata: TraceMetadata) -> tuple[int, int]:
        return self.base_of(metadata) + metadata.first_ns, self.base_of(metadata) + metadata.last_ns

    def extent(self) -> tuple[int, int] | None:
        extents = list(map(self.extent_of, self.files.values()))
        return (min(first for first, _ in extents), max(last for _, last in extents)) if extents else None


def _scan(snapshot: Snapshot, label: str, options: ReadOptions, reporter: Reporter) -> _Source:
    source = _Source(snapshot.paths.data, label)
    with snapshot:
        for path, reader in readers_of(snapshot, options=options):
            source.frames |= reader.stack_frames
            for key in reader.other_keys:
                reporter.warn_once(f"{path}: its {key!r} are left out, since only events can be merged")
            metadata = reader.metadata
            warn_of_bad_events(path, metadata, reporter)
            if not metadata.is_empty:
                source.files[path] = metadata
                source.tracks |= reader.tracks.names()
                source.shares_names &= metadata.shares_names
            if metadata.rank is not None:
                source.label = f"rank {metadata.rank}"
    return source


def _align(sources: list[_Source], reporter: Reporter) -> bool:
    """Assume an origin for each source that has none. Return whether any source has one."""
    files = [metadata for source in sources for metadata in source.files.values()]
    beginning = min((o.base_ns + o.first_ns for o in files if o.base_ns is not None), default=None)
    for source in sources:
        undated = {path: o.first_ns for path, o in source.files.items() if o.base_ns is None}
        if not undated:
            continue
        if beginning is not None:
            source.assumed_base_ns = (beginning - min(undated.values())) // -1000 * -1000
        outcome = (
            "its times are kept as they are" if beginning is None else "it is made to begin with the others"
        )
        reporter.warn_once(f"{next(iter(undated))}: it has no time origin, so {outcome}")
    return beginning is not None or not files


def _keeps_fractions(sources: list[_Source], duration_ns: int, reporter: Reporter) -> bool:
    if not any(metadata.fractional for source in sources for metadata in source.files.values()):
        return False
    if duration_ns >= _EXACT_NS:
        reporter.warn_once("the sources are over 25 days apart, so times are rounded to whole microseconds")
    return duration_ns < _EXACT_NS


def _events_in(
    source: _Source, snapshot: Snapshot, window: Window, options: ReadOptions
) -> Iterator[tuple[Tracks, SourceLane, list[Event]]]:
    extent = source.extent()
    if extent is None:
        snapshot.close()
        return
    first, last = extent

    def is_wanted(path: str) -> bool:
        metadata = source.files.get(path)
        if metadata is None or metadata.has_pairs:
            return True
        start, end = source.extent_of(metadata)
        return window.touches(start, end + 1)

    def kept(events: list[Event]) -> list[Event]:
        # An event from before `first` was written after the first pass, and might fall before time 0.
        return [e for e in events if e["ts"] >= first and window.touches(e["ts"], end_of(e))]

    lanes, tracks = LaneEvents(), Tracks()
    with snapshot:
        for path, reader in readers_of(snapshot, is_wanted, options):
            tracks = reader.tracks
            with errors_in(path):
                for lane, events in lanes.read(reader, source.base_of(reader.metadata)):
                    if events := kept(events):
                        yield tracks, lane, events
    for lane, events in lanes.finish(last):
        if events := kept(events):
            yield tracks, lane, events
