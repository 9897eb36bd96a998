"""Read a trace file in two passes, since its origin and names can come after the events that need them."""

from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, cast

from loghandlers.errors import LogFileError
from loghandlers.formats.encoding import Decoder, bom_of, codec_of, refuse_undecoded, require_text
from loghandlers.formats.options import ReadOptions
from loghandlers.formats.trace.events import EARLIEST_EPOCH_US, Event, declared_base_ns, span_ns
from loghandlers.formats.trace.pairs import in_time_order, pair, unfinished
from loghandlers.formats.trace.scanner import CHUNK_BYTES, NOT_UTF8, TOO_LONG, Scanner
from loghandlers.formats.trace.tracks import Id, SourceLane, Tracks, ids_of


class TraceMetadata(NamedTuple):
    """What the first pass finds out about a file."""

    base_ns: int | None  # the origin of its times, since the epoch; None if it states none
    first_ns: int  # the earliest start, from that origin
    last_ns: int  # the latest end
    is_empty: bool
    fractional: bool  # some time is not a whole microsecond
    has_pairs: bool
    untimed: int  # events that are left out because they have no phase or time
    rank: int | None  # from PyTorch's profiler
    shares_names: bool  # it is from our handlers, where one name is one track in every file
    is_cut: bool  # it ends inside an event
    bad: int  # events that are left out because they cannot be read
    first_bad: LogFileError | None


class TraceReader:
    def __init__(
        self,
        stream: IO[bytes],
        advance: Callable[[int], object] = lambda count: None,
        options: ReadOptions | None = None,
    ) -> None:
        """Make the first pass, calling `advance` with the number of events in each batch."""
        self._stream = stream
        self._options = options or ReadOptions()
        self.tracks = Tracks()
        self.unordered: set[tuple[Id, Id]] = set()  # the lanes whose begins and ends are not in time order
        self.stack_frames: dict[str, Any] = {}
        self.other_keys: list[str] = []
        self.metadata = self._first_pass(advance)

    def batches(self, base_ns: int) -> Iterator[list[Event]]:
        """All events except metadata, with `ts` and `dur` in whole nanoseconds, and `base_ns` added."""
        for batch in self._scanner(lambda error: None).batches():
            events = []
            for event in batch:
                if event.get("ph") != "M" and (span := span_ns(event)):
                    event["ts"] = base_ns + span[0]
                    if event["ph"] == "X":
                        event["dur"] = span[1] - span[0]
                    if "args" in event and not isinstance(event["args"], dict):
                        event["args"] = {"value": event["args"]}
                    events.append(event)
            yield events

    def _scanner(self, on_bad: Callable[[LogFileError], None]) -> Scanner:
        self._stream.seek(0)
        start = self._stream.read(8)
        decoder = Decoder(codec_of(start, self._options.encoding or "utf-8"))
        if decoder.codec == "utf-8":
            self._stream.seek(0)
            return Scanner(self._stream, on_bad=on_bad)
        self._stream.seek(len(bom_of(start)))
        return Scanner(cast(IO[bytes], _AsUTF8(self._stream, decoder)), on_bad=on_bad)

    def _refuse_unless_damage(self, error: LogFileError) -> None:
        """Raise for an event that may be sound, but that we cannot read. Leaving it out would mislead."""
        if error.cause == NOT_UTF8:
            self._stream.seek(0)
            require_text(iter(lambda: self._stream.read(CHUNK_BYTES), b""), "utf-8")  # raises, with the line
        if error.cause == TOO_LONG:
            raise error

    def _first_pass(self, advance: Callable[[int], object]) -> TraceMetadata:
        bad = 0
        first_bad: LogFileError | None = None

        def count_bad(error: LogFileError) -> None:
            nonlocal bad, first_bad
            self._refuse_unless_damage(error)
            bad, first_bad = bad + 1, first_bad or error

        scanner = self._scanner(count_bad)
        latest: dict[tuple[Id, Id], int] = {}  # each lane's last begin or end
        declared = first = last = None
        fractional = False
        untimed = 0
        for batch in scanner.batches():
            advance(len(batch))
            for event in batch:
                if event.get("ph") == "M":
                    self.tracks.add(event)
                    declared = declared_base_ns(event) if declared is None else declared
                elif span := span_ns(event):
                    start, end = span
                    first = start if first is None or start < first else first
                    last = end if last is None or end > last else last
                    fractional = fractional or bool(start % 1000 or end % 1000)
                    if event["ph"] in ("B", "E"):
                        if start < latest.get(ids := ids_of(event), start):
                            self.unordered.add(ids)
                        latest[ids] = start
                elif event:  # TensorFlow ends its array with {}
                    untimed += 1
        _refuse_other_json(
            scanner, first is None and bool(untimed or bad) and not self.tracks.names(), first_bad
        )
        self.stack_frames, self.other_keys = scanner.stack_frames, sorted(scanner.other_keys)
        base = scanner.base_ns if declared is None else declared
        if base is None and (first is None or first >= EARLIEST_EPOCH_US * 1000):
            base = 0
        fractional = fractional or bool(base and base % 1000)
        return TraceMetadata(
            base,
            first or 0,
            last or 0,
            first is None,
            fractional,
            bool(latest),
            untimed,
            scanner.rank,
            declared == 0,
            scanner.is_cut,
            bad,
            first_bad,
        )


def _refuse_other_json(scanner: Scanner, has_no_event: bool, first_bad: LogFileError | None) -> None:
    if scanner.lacks_array:
        raise LogFileError('not a Chrome trace: the object has no "traceEvents" array')
    if has_no_event:
        raise first_bad or LogFileError('not a Chrome trace: nothing in the array has both "ph" and "ts"')


class _AsUTF8:
    """Reads a stream of another encoding as UTF-8."""

    def __init__(self, stream: IO[bytes], decoder: Decoder) -> None:
        self._stream = stream
        self._decoder = decoder
        self._line = 1

    def read(self, size: int) -> bytes:
        text = self._decoder.decode(self._stream.read(max(size, 8)))
        refuse_undecoded(text, self._decoder.codec, self._line)
        self._line += text.count("\n")
        return text.encode()


class LaneEvents:
    """The events of a log's files, lane by lane, with begins and ends joined, even across files."""

    def __init__(self) -> None:
        self._begun: dict[SourceLane, list[Event]] = {}

    def read(self, reader: TraceReader, base_ns: int) -> Iterator[tuple[SourceLane, list[Event]]]:
        """A lane that is not in time order is held in memory, and comes last."""
        held: dict[tuple[Id, Id], list[Event]] = {ids: [] for ids in reader.unordered}
        for batch in reader.batches(base_ns):
            by_ids: dict[tuple[Id, Id], list[Event]] = {}
            for event in batch:
                by_ids.setdefault(ids_of(event), []).append(event)
            for ids, events in by_ids.items():
                if ids in held:
                    held[ids] += events
                else:
                    yield self._paired(reader.tracks.lane(*ids), events)
        for ids in sorted(held, key=str):
            yield self._paired(reader.tracks.lane(*ids), in_time_order(held.pop(ids)))

    def _paired(self, lane: SourceLane, events: list[Event]) -> tuple[SourceLane, list[Event]]:
        return lane, pair(events, self._begun.setdefault(lane, []))

    def finish(self, end_ns: int) -> Iterator[tuple[SourceLane, list[Event]]]:
        for lane, begun in self._begun.items():
            if begun:
                yield lane, unfinished(begun, end_ns)
