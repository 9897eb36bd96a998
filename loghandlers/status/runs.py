"""The status of runs: `read_status`, and the state and verdict of one run."""

import datetime as dt
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from loghandlers.errors import LogFileError
from loghandlers.report import Reporter
from loghandlers.status.file import FOLDER
from loghandlers.status.processes import Process, join, last_attempt
from loghandlers.status.stored import StatusFolder, Stored
from loghandlers.status.verdict import main_spans, span_names, verdict
from loghandlers.store.paths import LogPaths

StrPath = str | os.PathLike[str]

_STATES = ("running", "failed", "killed", "unknown", "finished")  # a run has the first that a process has
_TIMELINES = "framework", os.path.join("*", "framework")  # where a run's folder may have them
_DEEPEST_LOG = 5  # folders below a sweep's
_reporter = Reporter()


class RunStatus:
    """The processes of a run's last attempt."""

    def __init__(self, files: Iterable[Stored]) -> None:
        found = last_attempt(join(files))
        has_ranks = any(process.has_rank for process in found)
        self.processes = [process for process in found if not (has_ranks and _is_silent_launcher(process))]

    @property
    def state(self) -> str | None:
        """None if no status is stored."""
        mains = [process for process in self.processes if not process.is_worker] or self.processes
        return min((process.state for process in mains), key=_STATES.index, default=None)

    @property
    def step(self) -> int | float | None:
        steps = (process.step for process in self.processes if not process.is_worker)
        return max((step for step in steps if step is not None), default=None)

    @property
    def verdict(self) -> str | None:
        return verdict(self.processes)


def run_status(paths: Iterable[str]) -> RunStatus:
    """Return the status of one run, given its folder or its logs."""
    paths = [os.path.abspath(path) for path in paths]
    folders = [path for path in paths if os.path.isdir(path)]
    files = list(_files_of(folders, set(paths) - set(folders), _reporter))
    timelines = (glob.glob(os.path.join(glob.escape(top), below)) for top in folders for below in _TIMELINES)
    tags = {stored.tag for stored in files}
    of_timelines = _files_of(chain.from_iterable(timelines), [], _reporter)
    return RunStatus(files + [stored for stored in of_timelines if not tags or stored.tag in tags])


def find_statuses(sources: StrPath | Iterable[StrPath]) -> dict[str, RunStatus]:
    """Return the status of each run at or below `sources`, by the run's name."""
    paths = [path for source in _as_list(sources) for path in _expand(source)]
    folders = {folder for path in paths if os.path.isdir(path) for folder in _log_folders(path, _DEEPEST_LOG)}
    runs = _by_run(_files_of(folders, [path for path in paths if not os.path.isdir(path)], Reporter()))
    names = {run: os.path.basename(run) for run in runs}
    if len(set(names.values())) < len(names):
        common = os.path.commonpath(list(runs))
        names = {run: os.path.relpath(run, common) for run in runs}
    return {names[run]: RunStatus(runs[run]) for run in sorted(runs, key=_natural_order)}


def read_status(path: StrPath | Iterable[StrPath]) -> list[dict[str, Any]]:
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


def _natural_order(path: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", path)]


def _is_silent_launcher(process: Process) -> bool:
    """Whether a process has done nothing but pass its handlers on to the ranks."""
    return not (process.has_rank or process.last_record or process.threads or process.error)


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


def _as_list(sources: StrPath | Iterable[StrPath]) -> list[str]:
    return [os.fspath(path) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def _expand(source: str) -> list[str]:
    is_there = os.path.exists(source) or os.path.exists(LogPaths(source).note)  # a log may just have rotated
    if not (paths := [source] if is_there else glob.glob(source, recursive=True)):
        raise LogFileError("no such file or folder", source)
    return [os.path.realpath(path) for path in paths]


def _log_folders(folder: str, depth: int) -> Iterator[str]:
    """Yield the folders at or below `folder` that have status files."""
    try:
        with os.scandir(folder) as entries:
            below = [entry.name for entry in entries if entry.is_dir()]
    except OSError:  # another user's, or deleted just now
        return
    if FOLDER in below:
        yield os.path.realpath(folder)
    for name in below if depth else ():
        if not name.startswith("."):
            yield from _log_folders(os.path.join(folder, name), depth - 1)


def _files_of(folders: Iterable[str], logs: Iterable[str], reporter: Reporter) -> Iterator[Stored]:
    """Yield all status files of these folders, and those of these logs."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for paths in map(LogPaths, logs):
        wanted[paths.folder.path].add(paths.name)
    for folder, names in {**wanted, **dict.fromkeys(folders)}.items():
        yield from StatusFolder(folder, reporter).read_all(names)
