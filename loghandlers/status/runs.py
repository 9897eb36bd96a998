"""The state and the verdict of one run."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from loghandlers.report import Reporter
from loghandlers.status.processes import Process, join, last_attempt
from loghandlers.status.stored import StatusFolder, Stored
from loghandlers.status.verdict import verdict
from loghandlers.store.paths import LogPaths

_STATES = ("running", "failed", "killed", "unknown", "finished")  # a run has the first that a process has
_TIMELINES = "framework", os.path.join("*", "framework")  # where a run's folder may have them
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
    files = list(files_of(folders, set(paths) - set(folders), _reporter))
    timelines = (glob.glob(os.path.join(glob.escape(top), below)) for top in folders for below in _TIMELINES)
    tags = {stored.tag for stored in files}
    of_timelines = files_of(chain.from_iterable(timelines), [], _reporter)
    return RunStatus(files + [stored for stored in of_timelines if not tags or stored.tag in tags])


def files_of(folders: Iterable[str], logs: Iterable[str], reporter: Reporter) -> Iterator[Stored]:
    """Yield all status files of these folders, and those of these logs."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for paths in map(LogPaths, logs):
        wanted[paths.folder.path].add(paths.name)
    for folder, names in {**wanted, **dict.fromkeys(folders)}.items():
        yield from StatusFolder(folder, reporter).read_all(names)


def _is_silent_launcher(process: Process) -> bool:
    """Whether a process has done nothing but pass its handlers on to the ranks."""
    return not (process.has_rank or process.last_record or process.threads or process.error)
