"""Read the spans of traces, and summarize them. Each span takes 16 bytes of memory."""

import operator
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loghandlers.analysis.summary.histogram import Histogram
from loghandlers.errors import errors_in
from loghandlers.formats.options import ReadOptions
from loghandlers.formats.trace.events import Event
from loghandlers.formats.trace.reader import LaneEvents, TraceMetadata
from loghandlers.formats.trace.tracks import SourceLane
from loghandlers.reading.snapshots import snapshots_of
from loghandlers.reading.traces import labels_of, readers_of, warn_of_bad_events
from loghandlers.report import Reporter

_RANK = re.compile(r"\brank (\d{1,18})\b")
_PROCESS = re.compile(r" of (.*, pid \d+\))$")  # in the name of a lane on a shared track
_HOST = re.compile(r"\(([^()]*), pid \d+\)")


class Origin(NamedTuple):
    """Where some events are from."""

    log: int  # its index among the logs that are read
    lane: SourceLane
    metadata: TraceMetadata

    @property
    def rank(self) -> int | None:
        named = _RANK.search(self.lane.track) or _RANK.search(self.lane.name)
        return int(named[1]) if named else self.metadata.rank


@dataclass
class Times:
    """The spans of one name and one rank, in nanoseconds."""

    starts: "array[int]" = field(default_factory=lambda: array("q"))
    lengths: "array[int]" = field(default_factory=lambda: array("q"))
    durations: Histogram = field(default_factory=Histogram)

    @property
    def count(self) -> int:
        return len(self.starts)

    @property
    def total(self) -> int:
        return sum(self.lengths)

    def add(self, start: int, duration: int) -> None:
        self.starts.append(min(start, 2**63 - 1))
        self.lengths.append(min(duration, 2**63 - 1))
        self.durations.add(duration)

    def sort(self) -> None:
        """Order the spans by their starts. A trace has them in the order of their ends, or of their lanes."""
        if any(map(operator.gt, self.starts, self.starts[1:])):
            order = sorted(range(self.count), key=self.starts.__getitem__)
            self.starts = array("q", map(self.starts.__getitem__, order))
            self.lengths = array("q", map(self.lengths.__getitem__, order))


class Group(NamedTuple):
    """What spans are compared by: a rank, unless the trace has none or the user chose otherwise."""

    name: str
    is_worker: bool = True  # a track, such as Horovod has for each tensor, cannot be a straggler


Spans = dict[str, dict[Group, Times]]  # by name


def read_lanes(logs: Sequence[str], options: ReadOptions) -> Iterator[tuple[Origin, list[Event]]]:
    """Yield events, with times in nanoseconds. A begin and its end are joined into one span."""
    reporter = Reporter()
    for index, snapshot in enumerate(snapshots_of(list(logs))):
        lanes, metadata = LaneEvents(), None
        with snapshot:
            for path, reader in readers_of(snapshot, options=options):
                metadata = reader.metadata
                warn_of_bad_events(path, metadata, reporter)
                with errors_in(path):
                    for lane, events in lanes.read(reader, metadata.base_ns or 0):
                        yield Origin(index, lane, metadata), events
        if metadata:
            for lane, events in lanes.finish((metadata.base_ns or 0) + metadata.last_ns):
                yield Origin(index, lane, metadata), events


def summarize_spans(
    logs: Sequence[str], by: str | None, options: ReadOptions, advance: Callable[[int], object]
) -> Spans:
    """Summarize the finished spans, with the greatest total duration first."""
    spans: Spans = defaultdict(lambda: defaultdict(Times))
    labels = labels_of(list(logs))
    for origin, events in read_lanes(logs, options):
        group = _group_of(origin, by, labels)
        for event in events:
            args = event.get("args", {})
            if event["ph"] == "X" and args.get("unfinished") is not True:
                own = Group(f"{by} {args[by]}") if by in args and by != "rank" else group
                # PyTorch's profiler repeats each annotation on the GPU's lanes.
                device = " (GPU)" if event.get("cat") == "gpu_user_annotation" else ""
                spans[f"{event.get('name', '')}{device}"][own].add(event["ts"], event["dur"])
        advance(len(events))
    for groups in spans.values():
        for times in groups.values():
            times.sort()
    return dict(sorted(spans.items(), key=lambda item: -sum(times.total for times in item[1].values())))


def _group_of(origin: Origin, by: str | None, labels: list[str]) -> Group:
    """Name a lane's rank or, in a trace without ranks, its process, file or track."""
    lane = origin.lane
    if by not in (None, "rank"):
        host = _HOST.search(f"{lane.track} {lane.name}")
        value = {"host": host and host[1], "track": lane.track, "lane": lane.name, "file": labels[origin.log]}
        return Group(f"{by} {value[by]}") if value.get(by) else Group("", False)
    if origin.rank is not None:
        return Group(f"rank {origin.rank}")
    if origin.metadata.shares_names:
        return Group(process[1] if (process := _PROCESS.search(lane.name)) else lane.track)
    return Group(labels[origin.log]) if len(labels) > 1 else Group(lane.track, False)
