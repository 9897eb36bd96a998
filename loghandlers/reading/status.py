"""`read_status`: find the runs at a path, and give each of their processes as a record."""

import datetime as dt
import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from loghandlers.errors import LogFileError
from loghandlers.reading.discover import DEEPEST_RUN, Sources, as_paths, folders_below, natural_key
from loghandlers.reading.formats import format_of
from loghandlers.reading.tail import last_pages
from loghandlers.reading.traces import labels_of
from loghandlers.report import Reporter
from loghandlers.status.file import FOLDER
from loghandlers.status.processes import Process
from loghandlers.status.runs import RunStatus, files_of
from loghandlers.status.stored import Stored
from loghandlers.status.verdict import main_spans, span_names
from loghandlers.store.paths import LogPaths
from loghandlers.store.snapshot import Snapshot

_DEEPEST_LOG = DEEPEST_RUN + 2  # a timeline's open file lies two folders below its run
_ROWS_FOR_EACH = 8  # process, and as many for 8 more, are read from the end of a table


def read_status(path: Sources) -> list[dict[str, Any]]:
    """Return a record for each process of the runs at or below `path`, which may also be a glob or a log.

    run, rank, host, pid: whose record it is. `worker` is true for a child such as a DataLoader's worker.
    state: "running", "finished", "failed", "killed", or "unknown" where its host cannot be asked.
    step, last_record, last_seen: the last step that it logged, and two times in ISO 8601.
    spans, since: the names of its open spans from the outermost in, and when it entered the last.
    threads: such names for each thread and task that is in a span.
    error: the uncaught exception of a failed process. Its `spans` are those in which that was raised.
    """
    return [
        _record(run, process) for run, status in find_statuses(path).items() for process in status.processes
    ]


def find_statuses(sources: Sources) -> dict[str, RunStatus]:
    """Return the status of each run at or below `sources`, by the run's name."""
    paths = [path for source in as_paths(sources) for path in _expand(source)]
    folders = {folder for path in paths if os.path.isdir(path) for folder in _log_folders(path)}
    runs = _by_run(files_of(folders, [path for path in paths if not os.path.isdir(path)], Reporter()))
    order = sorted(runs, key=natural_key)
    statuses = {name: RunStatus(runs[run]) for name, run in zip(labels_of(order), order, strict=True)}
    for status in statuses.values():
        _take_steps_from_tables(status.processes)
    return statuses


def _take_steps_from_tables(processes: list[Process]) -> None:
    """Bring each step up to date from the process's last row. Its status has that of one record a second."""
    writers: dict[str, list[Process]] = defaultdict(list)
    for process in processes:
        for stored in process.files:
            if stored.last_record and not stored.header.is_trace:
                folder = os.path.dirname(os.path.dirname(stored.path))
                writers[os.path.join(folder, stored.header.log)].append(process)
    for table, own in writers.items():
        steps = _last_steps(table, _ROWS_FOR_EACH * (len(own) + 8))
        ranks = Counter(process.rank for process in own if not process.is_worker)
        for process in own:
            keys = [("pid", str(process.pid))]
            if not process.is_worker and ranks[process.rank] == 1:
                keys += [("rank", str(process.rank))] + [("", "")] * (ranks.total() == 1)
            if (step := next((steps[key] for key in keys if key in steps), None)) is not None:
                process.step = max(step, process.step or step)


def _last_steps(table: str, count: int) -> dict[tuple[str, str], int]:
    """Return the last step in a table's last rows: by their `pid`, else by their `rank`, else of all."""
    steps = {}
    with suppress(OSError, ValueError), Snapshot(table) as snapshot:  # a formatter may have written any text
        for page in last_pages(snapshot, format_of(table), count):
            for _, row in page.dicts():
                column = next((name for name in ("pid", "rank") if row.get(name) not in (None, "")), "")
                if str(row.get("step")).isdecimal():
                    steps[column, str(row[column]) if column else ""] = int(row["step"])
    return steps


def _by_run(files: Iterable[Stored]) -> dict[str, list[Stored]]:
    """Group files by their run's folder. A timeline within a folder that its processes log to is no run."""
    runs = defaultdict(list)
    for stored in files:
        levels = 2 + stored.header.depth
        runs[os.path.normpath(os.path.join(stored.path, *[os.pardir] * levels))].append(stored)
    for run, own in list(runs.items()):
        if all(stored.header.is_trace and stored.header.depth for stored in own):
            above = runs.get(os.path.dirname(run), [])
            if above is not own and {stored.tag for stored in own} & {stored.tag for stored in above}:
                above += runs.pop(run)
    return runs


def _record(run: str, process: Process) -> dict[str, Any]:
    spans = main_spans(process)
    return {
        "run": run,
        "rank": process.rank,
        "host": process.host,
        "pid": process.pid,
        "worker": process.is_worker,
        "state": process.state,
        "step": process.step,
        "last_record": _time_text(process.last_record),
        "last_seen": _time_text(process.seen),
        "spans": span_names(process),
        "since": _time_text(spans[-1].start) if spans and not process.failed_in else None,
        "threads": {thread: [span.name for span in spans] for thread, spans in process.threads.items()},
        "error": process.error or None,
    }


def _time_text(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    time = dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(microseconds=microseconds)
    return time.isoformat(timespec="microseconds")


def _expand(source: str) -> list[str]:
    is_there = os.path.exists(source) or os.path.exists(LogPaths(source).note)  # a log may just have rotated
    if not (paths := [source] if is_there else glob.glob(source, recursive=True)):
        raise LogFileError("no such file or folder", source)
    return [os.path.realpath(path) for path in paths]


def _log_folders(top: str) -> Iterator[str]:
    """Yield the folders at or below `top` that have status files."""
    for folder in folders_below(top, _DEEPEST_LOG):
        if os.path.isdir(os.path.join(folder, FOLDER)):
            yield os.path.realpath(folder)
