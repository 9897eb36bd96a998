"""Find and repair what killed or stalled writers left unfinished."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import NamedTuple

from loghandlers.errors import LogFileError, errors_in
from loghandlers.formats.base import Format
from loghandlers.formats.jsonl import JSONLinesFormat
from loghandlers.formats.options import ReadOptions
from loghandlers.formats.trace.reader import TraceReader
from loghandlers.formats.trace.writer import TraceFormat
from loghandlers.fs.streams import is_gzip
from loghandlers.operations.move_rows import finish_move
from loghandlers.reading.discover import Sources, StrPath, as_paths, find_logs
from loghandlers.reading.formats import format_of
from loghandlers.reading.pages import Page, open_reader, pages_from
from loghandlers.reading.snapshots import first_looks, snapshots_of
from loghandlers.reading.tables import spilled_pages
from loghandlers.status.unfinished import count_unfinished, settle
from loghandlers.store import findings
from loghandlers.store.cleanup import clean_up
from loghandlers.store.exclusive import exclusive, recover_all
from loghandlers.store.rotation.backups import TimelineBackups
from loghandlers.store.snapshot import Part, Snapshot

_SECOND_LOOK_SECONDS = 0.2
_CUT = "it ends in an unfinished record, which our readers skip; a repair leaves it as it is"


class Finding(NamedTuple):
    path: str
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.path}: {self.kind}: {self.detail}"


def check(
    path: Sources,
    *,
    repair: bool = False,
    lock_timeout: float = 300,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> list[Finding]:
    """Return what is unfinished in the logs at or below `path`, and with `repair` also finish it.

    Each finding has a `path`, a `kind` and a `detail`. All records are read, and damage that cannot be
    repaired raises LogFileError.
    `encoding` and `columns` are as in `read_rows`.
    """
    return check_logs(path, ReadOptions(encoding, columns), repair, lock_timeout)


def check_logs(
    path: Sources,
    options: ReadOptions,
    repair: bool,
    lock_timeout: float = 300,
    progress: Callable[[int], object] = lambda count: None,
) -> list[Finding]:
    """Do the work of `check`. `progress` gets the number of records that have just been read."""
    logs = list(dict.fromkeys(log for source in as_paths(path) for log in _logs_at_or_below(source)))
    found = _inspect_all(logs, options)
    if found:  # a running writer's unfinished work is soon done
        time.sleep(_SECOND_LOOK_SECONDS)
        earlier = set(map(_key, found))
        again = _inspect_all(list(dict.fromkeys(finding.path for finding in found)), options)
        found = [finding for finding in again if _key(finding) in earlier]
    if repair:
        for log in dict.fromkeys(finding.path for finding in found):
            _repair(log, options, lock_timeout)
    torn = {os.path.abspath(finding.path) for finding in found if finding.kind == "torn tail"}
    cut = [
        file
        for snapshot in snapshots_of(logs)
        for file in _cut_files(snapshot, options, progress)
        if file not in torn
    ]
    return found + [Finding(file, "cut file", _CUT) for file in cut]


def _logs_at_or_below(source: StrPath) -> list[str]:
    """Search only those subfolders where a handler has written: a run's folder may hold data sets too."""
    below = [
        folder
        for folder, _, names in os.walk(source)
        if any(name.startswith(".") and name.endswith(".note") for name in names)
    ]
    return find_logs([source, *below], missing_ok=bool(below))


def _key(finding: Finding) -> Finding:
    return finding._replace(detail="") if finding.kind == "waiting spill" else finding  # a spill may grow


def _inspect_all(logs: list[str], options: ReadOptions) -> list[Finding]:
    pairs = zip(logs, first_looks(logs), strict=True)
    return [finding for log, snapshot in pairs for finding in _inspect(log, snapshot, options)]


def _inspect(log: str, snapshot: Snapshot, options: ReadOptions) -> list[Finding]:
    format = format_of(log, options)
    with snapshot, errors_in(log):
        found = [
            *_torn_tail(snapshot, format),
            *findings.waiting_records(snapshot),
            *findings.stale_locks(snapshot),
            *findings.unfinished_rotations(snapshot),
        ]
        if isinstance(format, TraceFormat) and (count := count_unfinished(log)):
            found.append(("unfinished spans", f"{count} of dead processes; only our readers show them"))
    return [Finding(log, kind, detail) for kind, detail in found]


def _torn_tail(snapshot: Snapshot, format: Format) -> findings.Found:
    if snapshot.open_content is None or is_gzip(snapshot.open_content):
        return
    # Another tool's trace may be sound though we could not append to it. Reading it will tell.
    foreign_trace = isinstance(format, TraceFormat) and not snapshot.note.settings
    with suppress(LogFileError) if foreign_trace else nullcontext():
        yield from findings.torn_tail(snapshot, format)


def _repair(log: str, options: ReadOptions, lock_timeout: float) -> None:
    """Finish any interrupted move, then recover and clean up. Taking the lock also clears a stale marker."""
    finish_move(log, lock_timeout)
    with exclusive(log, format_of(log, options), lock_timeout) as shared:
        recover_all(shared)
        settle(shared)
        if TimelineBackups.is_open_path(shared.paths.data) and os.path.exists(shared.paths.data):
            shared.rotate()
        clean_up(shared, nullcontext)


def _cut_files(snapshot: Snapshot, options: ReadOptions, progress: Callable[[int], object]) -> Iterator[str]:
    """Read every record, and yield the files that end mid-record and that no handler will repair."""
    format = format_of(snapshot.paths.data, options)
    with snapshot:
        if _is_free_text(snapshot, format):
            return
        for part in snapshot.parts():
            has_handlers = part.path == snapshot.paths.data and snapshot.note.settings
            with errors_in(part.path):
                if _is_cut(part, format, progress) and not has_handlers:
                    yield part.path
        if not isinstance(format, TraceFormat):
            deque(map(Page.row_count, spilled_pages(snapshot, [])), maxlen=0)


def _is_cut(part: Part, format: Format, progress: Callable[[int], object]) -> bool:
    if isinstance(format, TraceFormat):
        metadata = TraceReader(part.stream, progress, format.read_options).metadata
        if metadata.first_bad:
            raise metadata.first_bad
        return metadata.is_cut
    reader = open_reader(part.path, part.stream, format, cut=part.cut)
    for page in pages_from(part.path, reader):
        progress(sum(1 for _ in page.dicts()))
    return reader.is_torn


def _is_free_text(snapshot: Snapshot, format: Format) -> bool:
    """Whether JSONLinesHandler wrote it through a formatter whose records are not JSON lines."""
    if not (isinstance(format, JSONLinesFormat) and snapshot.note.settings):
        return False
    first = next((line for part in snapshot.parts() if (line := part.stream.readline(1 << 16))), b"")
    return not first.startswith(b'{"')
