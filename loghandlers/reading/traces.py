"""Find traces, and open a reader for each of their files."""

import os
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO

from loghandlers.errors import LogFileError, errors_in
from loghandlers.formats.options import ReadOptions
from loghandlers.formats.trace.reader import TraceMetadata, TraceReader
from loghandlers.formats.trace.writer import OPENING, TraceFormat, TraceLayout
from loghandlers.fs.streams import NO_CONTENT
from loghandlers.reading.discover import Sources, StrPath, as_paths, find_logs
from loghandlers.reading.formats import holds_events
from loghandlers.report import Reporter
from loghandlers.status.unfinished import unfinished_entries
from loghandlers.store.snapshot import Snapshot


def find_traces(sources: Sources, *, exclude: StrPath | None = None) -> list[str]:
    """Like `find_logs`. Tables that a folder or a glob has beside its traces are skipped."""
    named = as_paths(sources)
    logs = find_logs(named, exclude=exclude)
    is_trace = {log: holds_events(log) for log in logs}
    traces = [log for log in logs if is_trace[log]]
    for log in logs:
        if not is_trace[log] and (log in named or not traces):
            raise LogFileError('not a Chrome trace, which begins with [ or has a "traceEvents" array', log)
    return traces


def labels_of(logs: list[str]) -> list[str]:
    """Short names that tell logs apart."""
    paths = [os.path.abspath(log) for log in logs]
    names = [os.path.basename(path) for path in paths]
    if len(set(names)) < len(names):
        common = os.path.commonpath(paths)
        names = [os.path.relpath(path, common) for path in paths]
    return [name.removesuffix(".tmp") for name in names]


def readers_of(
    snapshot: Snapshot, wanted: Callable[[str], bool] = lambda path: True, options: ReadOptions | None = None
) -> Iterator[tuple[str, TraceReader]]:
    """A path and a reader for each file, and one for the spills. Each is valid until the next."""
    options = (options or ReadOptions()).for_log(snapshot.paths.data)
    for path, stream in chain(((part.path, part.stream) for part in snapshot.parts()), _spills(snapshot)):
        if wanted(path):
            with errors_in(path):
                reader = TraceReader(stream, options=options)
            if path == snapshot.paths.data and snapshot.known.cut:  # our writer's call has not returned
                reader.metadata = reader.metadata._replace(is_cut=False)
            yield path, reader


def warn_of_bad_events(path: str, metadata: TraceMetadata, reporter: Reporter) -> None:
    if first := metadata.first_bad:
        events = f"{metadata.bad} bad event{'s' * (metadata.bad > 1)}"
        reporter.warn_once(f"{path}: left out {events}; the first is at {first}")
    if metadata.is_cut:
        reporter.warn_once(f"{path}: left out 1 event at its end, which is unfinished or bad")
    if metadata.untimed:
        reporter.warn_once(f"{path}: left out {metadata.untimed} events that have no phase, time or duration")


def _spills(snapshot: Snapshot) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield a trace of the events that are in no file yet: those in spills, and dead processes' spans."""
    unfinished = unfinished_entries(snapshot)
    spilled = (entry for _, entries in snapshot.spilled() for entry in entries if TraceFormat.is_entry(entry))
    entries = chain(spilled, unfinished)
    if first := next(entries, None):
        layout = TraceLayout()
        with tempfile.SpooledTemporaryFile(1 << 20) as stream:
            stream.write(OPENING)
            for entry in chain([first], entries):
                stream.write(layout.encode(entry) or layout.introduce(entry, NO_CONTENT) or b"")
            yield snapshot.paths.default_spills, stream
