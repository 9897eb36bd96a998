"""Find the logs that paths, folders and globs name."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from loghandlers.errors import LogFileError
from loghandlers.fs.listings import Listings
from loghandlers.store.host_shards import log_of_shard
from loghandlers.store.note import read_note
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.backups import TimelineBackups, list_backups
from loghandlers.store.rotation.membership import log_by_name
from loghandlers.store.snapshot import Snapshot

StrPath = str | os.PathLike[str]
Sources = StrPath | Iterable[StrPath]

TABLE_EXTENSIONS: dict[str, tuple[str, dict[str, str]]] = {  # the format's name, and its settings
    ".csv": ("csv", {}),
    ".tsv": ("csv", {"delimiter": "\t"}),
    ".tab": ("csv", {"delimiter": "\t"}),
    ".jsonl": ("jsonl", {}),
    ".ndjson": ("jsonl", {}),
}
_LOG_EXTENSIONS = (*TABLE_EXTENSIONS, ".json", ".log")
DEEPEST_RUN = 8  # folders below a sweep's
HEAD_BYTES = 1 << 16
_HIDDEN_FILE = re.compile(r"\.(?P<log>.+)\.(?P<kind>note|move|spill|batches|swap)")


def as_paths(sources: Sources) -> list[str]:
    return [os.fspath(path) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def find_logs(sources: Sources, *, exclude: StrPath | None = None, missing_ok: bool = False) -> list[str]:
    """Return the open-file path of each distinct log: in the order of `sources`, then in natural order.

    A rotated file counts as a log of its own unless its log is found too. A source that matches
    nothing raises LogFileError, unless `missing_ok`.
    """
    finder = Finder()
    logs = [log for source in as_paths(sources) for log in finder.find(source, missing_ok)]
    return finder.distinct(logs, exclude)


def folders_below(folder: str, depth: int = DEEPEST_RUN) -> Iterator[str]:
    """Yield a folder, and the visible folders below it, in natural order."""
    yield folder
    for below in sorted(glob.glob(os.path.join(glob.escape(folder), "*", "")), key=natural_key):
        leads_back = os.path.join(os.path.realpath(folder), "").startswith(os.path.realpath(below) + os.sep)
        if depth and not leads_back:
            yield from folders_below(os.path.normpath(below), depth - 1)


def natural_key(path: str) -> list[tuple[str, int]]:
    """A sort key that puts `jobs.2.tab` before `jobs.10.tab`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", path)]


class Finder:
    """One search. It lists each folder once."""

    def __init__(self) -> None:
        self._listings = Listings()
        self._rotated: dict[str, set[str]] = {}  # by log

    def find(self, source: str, missing_ok: bool) -> list[str]:
        found = [path for path in sorted(set(self._expand(source)), key=natural_key) if self._exists(path)]
        if not found and not missing_ok:
            raise LogFileError("no log is there" if os.path.isdir(source) else "no such file", source)
        return found

    def distinct(self, paths: list[str], exclude: StrPath | None = None) -> list[str]:
        """Leave out `exclude`, second names of a log, and the rotated files of all these logs."""
        logs: dict[str, str] = {}
        for path in paths:
            logs.setdefault(os.path.realpath(path), path)
        target = os.path.realpath(exclude) if exclude is not None else ""
        return [
            path
            for real, path in logs.items()
            if target != real and (parent := self._log_of(real)) != target and parent not in logs
        ]

    def _log_of(self, path: str) -> str | None:
        """Return the log that a rotated file belongs to, or None for any other file."""
        if (log := log_by_name(path)) is None:
            return None
        paths = LogPaths(log, self._listings)
        if log not in self._rotated:
            self._rotated[log] = {os.path.basename(backup.plain) for backup in list_backups(paths)}
        return log if os.path.basename(path).removesuffix(".gz") in self._rotated[log] else None

    def _expand(self, source: str) -> Iterator[str]:
        if os.path.isdir(source):
            yield from self._logs_in(source)
        elif not glob.has_magic(source) or self._exists(source):
            yield source
            folder, name = os.path.split(source)
            start = f"{os.path.splitext(name)[0]}.host="
            for shard in self._listings.names_in(os.path.abspath(folder), start):
                if log_of_shard(log := os.path.basename(log_by_name(shard) or shard)) == name:
                    yield os.path.join(folder, log)
        else:
            folders, pattern = os.path.split(source)
            for folder in glob.glob(os.path.join(folders, ""), recursive=True) if folders else [""]:
                for name in self._names_in(folder):
                    if fnmatchcase(name, pattern) and not name.endswith(".lock"):
                        path = os.path.join(folder, name)
                        yield from self._logs_in(path) if os.path.isdir(path) else [path]

    def _logs_in(self, folder: str) -> Iterator[str]:
        """Yield the timelines below `folder`, and the logs directly in it."""
        framework = os.path.join(folder, "framework")
        if os.path.basename(os.path.abspath(folder)) == "framework":
            framework = folder
        if os.path.isdir(framework):
            paths = (os.path.join(framework, name) for name in self._names_in(framework))
            yield from filter(TimelineBackups.is_open_path, map(os.path.abspath, paths))
            rotated = glob.glob(os.path.join(glob.escape(os.path.abspath(framework)), "pevents", "*", "*"))
            yield from filter(None, map(self._log_of, rotated))
        if framework != folder:
            for name in self._names_in(folder):
                path = os.path.join(folder, name)
                known = name.removesuffix(".gz").lower().endswith(_LOG_EXTENSIONS)
                noted = os.path.exists(LogPaths(path).note)
                if not os.path.isdir(path) and (noted or (known and not _is_other_json(path))):
                    yield path

    def _names_in(self, folder: str) -> set[str]:
        """List the visible names, and the logs that have only rotated or hidden files at the moment."""
        names, hidden = set[str](), set[str]()
        for name in self._listings.names_in(os.path.abspath(folder)):
            if match := _HIDDEN_FILE.fullmatch(name):
                (hidden if match["kind"] == "note" else names).add(match["log"])
            elif not name.startswith("."):
                names.add(name)
                if log := self._log_of(os.path.join(folder, name)):
                    names.add(os.path.basename(log))
        return names | {
            name for name in hidden - names if read_note(LogPaths(os.path.join(folder, name))).spill_folders
        }

    def _exists(self, path: str) -> bool:
        if os.path.exists(path):
            return True
        for listings in self._listings, None:  # it may have been rotated since the listing
            with Snapshot(path, listings, peek=True) as snapshot:
                if snapshot.exists:
                    return True
        return False


def _is_other_json(path: str) -> bool:
    """Whether `path` is a JSON file that is no log, such as a `config.json` or a data set."""
    if not (path.lower().endswith(".json") and os.path.isfile(path)) or log_by_name(path):
        return False
    with open(path, "rb") as file:
        head = file.read(HEAD_BYTES).replace(b"\0", b"")
    may_be_a_trace = b'"ph"' in head or b'"traceEvents"' in head or not head.strip(b"[] \t\r\n")
    return not may_be_a_trace and (len(head) < HEAD_BYTES or head.lstrip().startswith(b"["))
