"""The runs at some paths, kept up to date by reading only what is new."""

import os
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from loghandlers.analysis.curves import LoggedRun, Run
from loghandlers.analysis.live.continuing import Continuation
from loghandlers.analysis.live.growing import GrowingLog, Rewritten
from loghandlers.analysis.loading import table_of
from loghandlers.analysis.runs import gathered, runs_in, text_columns
from loghandlers.analysis.sources import Source, find_sources
from loghandlers.formats.options import ReadOptions


@dataclass
class LiveSweep:
    paths: Sequence[str]
    options: ReadOptions
    x: str | None = None
    by: Sequence[str] = ()
    problems: list[str] = field(default_factory=list, init=False)  # why some folders could not be read
    has_changed: bool = field(default=False, init=False)  # in the last refresh
    _sources: dict[str, "_LiveSource"] = field(default_factory=dict, init=False)  # by path

    def refresh(self) -> list[Run]:
        """Return the runs as they are now. A folder that cannot be read is left out, and is a problem."""
        known, sources = self._sources, find_sources(self.paths)
        self._sources = {source.path: known.get(source.path) or _LiveSource(self) for source in sources}
        changed = [self._sources[source.path].update(source) for source in sources]
        self.has_changed = any(changed) or known.keys() != self._sources.keys()
        live = self._sources.values()
        self.problems = [source.problem for source in live if source.problem]
        if len(self.problems) == len(live):
            raise ValueError(self.problems[0])
        columns = dict.fromkeys(name for source in live for name in source.table.columns)
        runs = [run for source in live for run in source.runs]
        if self.by:  # It renames the runs.
            runs = [*map(copy, runs)]
        return gathered(runs, columns, self.x, self.by)


class _LiveSource:
    """The table and the runs of one folder."""

    def __init__(self, sweep: LiveSweep) -> None:
        self._sweep = sweep
        self._source: Source | None = None
        self._logs: dict[str, GrowingLog] = {}
        self._continuation: Continuation | None = None
        self._failed: object = None  # the state of the files when they could not be read
        self.table = table_of([], [])
        self.runs: list[Run] = []
        self.problem = ""

    def update(self, source: Source) -> bool:
        """Catch up with the files, and return whether anything has changed."""
        state = [source, *map(_state_of, source.logs)] if self.problem else None
        if state and state == self._failed:
            return False
        try:
            changed = self._read(source)
            self.problem = ""
        except (OSError, ValueError) as error:
            self.runs, self.problem, self._failed, self._source = [], str(error), state, None
            return True
        return changed

    def _read(self, source: Source) -> bool:
        previous, self._source = self._source, source
        if previous is None or previous.logs != source.logs:
            self._read_all(source)
            return True
        try:
            batches = [
                (place, new) for place, log in enumerate(self._logs.values()) for new in log.read_new()
            ]
        except Rewritten:
            self._read_all(source)
            return True
        if not batches and previous == source:
            return False
        newer = table_of(source.logs, batches, text_columns(self._sweep.by))
        self.table = self.table.extended(newer)
        can_continue = previous == source and len(newer)
        if can_continue and self._continuation and (run := self._continuation.extended(self.table, newer)):
            self.runs = [run]
        else:
            self._model(source)
        return True

    def _read_all(self, source: Source) -> None:
        self._logs = {path: GrowingLog(path, self._sweep.options) for path in source.logs}
        batches = (
            (place, batch) for place, log in enumerate(self._logs.values()) for batch in log.read_all()
        )
        self.table = table_of(source.logs, batches, text_columns(self._sweep.by))
        self._model(source)

    def _model(self, source: Source) -> None:
        """Find the runs. Spilled rows stay out of `table`, since they will come again from their file."""
        table, by = self.table, self._sweep.by
        if spilled := [
            (place, batch) for place, log in enumerate(self._logs.values()) for batch in log.spilled
        ]:
            table = table.extended(table_of(source.logs, spilled, text_columns(by)))
        self.runs, self._continuation = runs_in(source, table, self._sweep.x, by), None
        if len(self.runs) == 1 and isinstance(self.runs[0], LoggedRun) and not spilled:
            self._continuation = Continuation(self.runs[0])


def _state_of(log: str) -> object:
    try:
        status = os.stat(log)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
