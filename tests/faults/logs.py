"""Writers, obstacles and audits that the tests of storage share."""

import fcntl
import os
import re
import time
from contextlib import contextmanager

import pytest

import loghandlers
from loghandlers.fs import processes
from loghandlers.fs.folders import folder_at
from loghandlers.store.paths import LogPaths
from loghandlers.store.snapshot import Snapshot
from loghandlers.store.watch import NO_WATCH
from tests import audit

LOCKS = ("flock", "soft")
TEXT = 'é "a",\nb\n'


class Writer:
    """A handler whose rows are numbered. A timeline rotates by size alone."""

    def __init__(self, kind, folder, name, **options):
        self.name, self.count = name, 0
        if kind == "timeline":
            options = {"max_age": 0, "node": "node", **options}
        self.handler = audit.make_handler(kind, folder, **options)
        self.stats = self.handler.stats
        self._logger = audit.logger_for(self.handler)

    def log(self, times=1, **more):
        for _ in range(times):
            row = {"writer": self.name, "n": self.count, "text": TEXT, **more}
            self._logger.info("row", extra={**row, **self._timing()})
            self.count += 1
            self._await_compression()
        return self

    def _await_compression(self):
        """Wait for the background thread, so that a sweep meets the same calls in the same order."""
        for writer in self.handler._writers.values():
            while writer._cleaner.is_busy:
                time.sleep(0.0005)

    @property
    def is_warm(self):
        """Whether its next write looks at the files only if something shows that they have changed."""
        return self.handler._writer_for(None)._log._watch is not NO_WATCH

    def warm_up(self, **more):
        """Log two records, with a pause that lets the writer trust its folder's time."""
        folder = os.path.dirname(self.log(**more).handler.baseFilename)
        if folder_at(folder).is_shared or not os.stat(folder).st_ctime_ns % 10**9:
            pytest.skip("the temporary folder is on no local disk with fine time stamps")
        time.sleep(0.021)
        assert self.log(**more).is_warm
        return self

    def close(self):
        self.handler.close()
        return self

    def _timing(self):
        is_timeline = isinstance(self.handler, loghandlers.RotatingTimelineHandler)
        return {"trace_event": {"ph": "X", "ts": 1_800_000_000_000_000, "dur": 1}} if is_timeline else {}


def paths_of(kind, folder):
    path = audit.path_of(kind, folder)
    return LogPaths(path / "framework" / "node_pythontimeline.json.tmp" if kind == "timeline" else path)


@contextmanager
def held(kind, folder, lock="flock"):
    """Hold the lock of a log, as a stalled writer would."""
    paths = paths_of(kind, folder)
    os.makedirs(paths.folder, exist_ok=True)
    if lock == "soft":
        with open(paths.marker(), "x") as marker:
            marker.write(f"{os.getpid()}\n{processes.host()}\n")
        yield
        os.unlink(paths.marker())
    else:
        with open(paths.flock(), "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
            fcntl.flock(file, fcntl.LOCK_UN)


def ids_of(rows, text=TEXT):
    assert all(row["text"] == text for row in rows), "a record is torn"
    return [f"{row['writer']}{row['n']}" for row in rows]


def ids(name, count, first=0):
    return [f"{name}{n}" for n in range(first, count)]


def stored(kind, folder):
    """The records in the data files, by the standard library's strict reading."""
    return ids_of(audit.all_rows(kind, folder))


def rows_shown(kind, folder):
    """The records that our readers find, also in spills, before any repair."""
    path = paths_of(kind, folder).data
    with Snapshot(path) as snapshot:
        if not snapshot.exists:
            return []
    if kind in ("csv", "jsonl"):
        return list(loghandlers.read_rows(path))
    return [event["args"] for event in loghandlers.read_events(path)]


def shown(kind, folder):
    return ids_of(rows_shown(kind, folder))


def litter(kind, folder):
    """Files that are neither data nor lasting bookkeeping."""
    data = set(audit.data_files(kind, folder))
    lasting = re.compile(r"\.__.*\.lock|\..*\.(note|state|ledger|guard|torn|moved)|progress-\d+")
    found = (path for path in folder.rglob("*") if path.is_file() or path.suffix == ".spill")
    found = (path for path in found if ".status" not in path.parts)
    return [path.name for path in found if path not in data and not lasting.fullmatch(path.name)]


def torn_tails(folder):
    return [path.read_bytes().partition(b"\n")[2] for path in sorted(folder.rglob(".*.torn"))]
