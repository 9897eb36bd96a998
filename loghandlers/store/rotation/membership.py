"""Decides which files belong to a log. Nothing else is read as part of it, rewritten, renamed or deleted.

A rotated file belongs to a log if that log's rotation can have made it. A timestamped name proves that.
`app.log.1` and `app.log.2026-12-25` do not, so the log's note and the file's content count too. Where they
leave a doubt, the file is read, and an operation calls `keep` before it changes the file.
"""

import hashlib
import os
import re
import stat
from contextlib import suppress
from typing import NamedTuple

from loghandlers.fs import files
from loghandlers.fs.folders import Folder, folder_at
from loghandlers.fs.permissions import Permissions
from loghandlers.report import Reporter
from loghandlers.store.note import read_note
from loghandlers.store.paths import LogPaths, temporary_file
from loghandlers.store.rotation import rollover_time

STAMPED_NAME = re.compile(
    r"(?P<stem>.+)\.(?P<stamp>\d{8}T\d{6}Z)-(?P<number>\d{6,})(?P<ext>\.[^.]*)??(\.gz)?"
)
_NUMBERED_NAME = re.compile(r"(?P<log>.+?)\.(?:rotate\.\d+|(?P<number>[1-9]\d*))(\.gz)?")
_DATED_NAME = re.compile(
    r"(?P<log>.+)\.(?P<date>\d{4}-\d\d-\d\d(?:_\d\d(?:-\d\d){0,2})?)(?:\.(?P<number>[1-9]\d*))?(\.gz)?"
)
_TIMELINE_NAME = re.compile(r"(?P<stamp>\d+)_(?P<node>[^_]+)_(?:(?P<number>\d{4,})_)?(?P<suffix>.+?)(\.gz)?")
_NEVER_NUMBERED = (".csv", ".tsv", ".tab")
_COMPARED_BYTES = 4096


class Backup(NamedTuple):
    """A rotated file. If it exists both plain and compressed, the plain one counts."""

    order: tuple[int, ...]
    plain: str
    is_doubtful: bool = False  # Nothing but its name says that it is one.

    @property
    def packed(self) -> str:
        return self.plain + ".gz"

    def path(self) -> str:
        return self.plain if folder_at(os.path.dirname(self.plain)).exists(self.plain) else self.packed

    def remove(self, folder: Folder) -> None:
        folder.remove(self.packed)
        folder.remove(self.plain)


def log_by_name(path: str) -> str | None:
    """Return the only log that `path` could be a rotated file of, going by its name."""
    folder, name = os.path.split(path)
    events = os.path.dirname(folder)
    if os.path.basename(events) == "pevents" and (match := _TIMELINE_NAME.fullmatch(name)):
        return os.path.join(os.path.dirname(events), f"{match['node']}_{match['suffix']}.tmp")
    if match := STAMPED_NAME.fullmatch(name):
        return os.path.join(folder, match["stem"] + (match["ext"] or ""))
    if (match := _DATED_NAME.fullmatch(name) or _NUMBERED_NAME.fullmatch(name)) and not _is_a_log(path):
        return os.path.join(folder, match["log"])
    return None


def stamped_files(paths: LogPaths, plain_only: bool = False) -> list[Backup]:
    """List the files like `metrics.20261225T140000Z-000003.csv`, oldest first."""
    stem, extension = os.path.splitext(paths.name)
    found = set()
    for name in paths.names(f"{stem}."):
        match = None if plain_only and name[-3:] == ".gz" else STAMPED_NAME.fullmatch(name)
        if match and (match["stem"], match["ext"] or "") == (stem, extension):
            order = int(re.sub(r"\D", "", match["stamp"])), int(match["number"])
            found.add(Backup(order, os.path.join(paths.folder, name.removesuffix(".gz"))))
    return sorted(found)


def timeline_files(paths: LogPaths, plain_only: bool = False) -> list[Backup]:
    """List the files like `pevents/<hour>/<stamp>_<node>_<number>_<suffix>`, oldest first."""
    node, _, suffix = paths.name.removesuffix(".tmp").partition("_")
    root, found = os.path.join(paths.folder, "pevents"), set()
    for hour in paths.names(folder=root):
        for name in paths.names(folder=os.path.join(root, hour)):
            match = None if plain_only and name[-3:] == ".gz" else _TIMELINE_NAME.fullmatch(name)
            if match and (match["node"], match["suffix"]) == (node, suffix):
                order = int(match["number"] or 0), int(match["stamp"])
                found.add(Backup(order, os.path.join(root, hour, name.removesuffix(".gz"))))
    return sorted(found)


def dated_files(paths: LogPaths) -> list[Backup]:
    """List the files like `app.log.2026-12-25_16` and `app.log.2026-12-25_16.1.gz`, oldest first."""
    found = set()
    for match in filter(None, map(_DATED_NAME.fullmatch, paths.names(f"{paths.name}."))):
        if match["log"] == paths.name:
            order = int(re.sub(r"\D", "", match["date"]).ljust(14, "0")), int(match["number"] or 0)
            found.add(Backup(order, os.path.join(paths.folder, match[0].removesuffix(".gz"))))
    return sorted(found) if found and _is_dated(paths) else []


def numbered_files(paths: LogPaths) -> list[Backup]:
    """List the files like `app.log.2.gz`, oldest first. An interrupted rotation's comes last, as 0."""
    matches = filter(None, map(_NUMBERED_NAME.fullmatch, paths.names(f"{paths.name}.")))
    named = {
        (int(match["number"] or 0), os.path.join(paths.folder, match[0].removesuffix(".gz")))
        for match in matches
        if match["log"] == paths.name
    }
    if not named or (noted_count := _noted_backup_count(paths)) is None:
        return []
    found, previous = [], 0
    for number, plain in sorted(named):
        if number > max(noted_count, previous + 2):  # An interrupted rotation leaves a gap of one.
            break
        is_doubtful = number > noted_count or not noted_count
        if not _is_a_log(plain) and not (is_doubtful and _is_folder_or_copy(plain, paths)):
            found.append(Backup((-number,), plain, is_doubtful))
            previous = number
    return sorted(found)


def claims(paths: LogPaths, path: str) -> bool:
    """Whether `path` is one of the log's files, under any name, or would be if it were created."""
    with suppress(OSError):
        status = os.stat(path)
        linked = (
            stamped_files(paths) + dated_files(paths) + numbered_files(paths) if status.st_nlink > 1 else []
        )
        if any(os.path.samefile(path, own) for own in [*map(Backup.path, linked), paths.data]):
            return True
    real, log = os.path.realpath(path), LogPaths(os.path.realpath(paths.data))
    if log_by_name(real) == log.data:
        if _DATED_NAME.fullmatch(os.path.basename(real)):
            return _is_dated(log)
        if match := _NUMBERED_NAME.fullmatch(os.path.basename(real)):
            count, listed = _noted_backup_count(log), numbered_files(log)
            reach = max([count or 0, 2, *(2 - backup.order[0] for backup in listed)])
            return count is not None and int(match["number"] or 0) <= reach
        return True
    return real in (log.data, log.flock(), log.marker()) or real.startswith(log.hidden(""))


def keep(path: str, paths: LogPaths, reason: str, reporter: Reporter) -> None:
    """Copy a file of the log to a hidden name, and say where. The same bytes are kept only once."""
    folder = paths.folder
    with folder.open(path) as file, temporary_file(paths) as temporary:
        folder.write_new(temporary, file.content().chunks(), Permissions().or_like(path), sync=True)
        with open(temporary, "rb") as copy:
            kept = paths.hidden(f"{hashlib.file_digest(copy, 'sha256').hexdigest()[:16]}.kept")
        folder.replace(temporary, kept)
    files.sync_folder(folder.path)
    reporter.warn_once(f"{reason}, so the original is kept as {kept}")


def _noted_backup_count(paths: LogPaths) -> int | None:
    """Return how many numbered backups the writers keep: 0 if that is unknown, None if there can be none."""
    note = read_note(paths)
    if note.settings.get("numbered"):
        return int(note.settings["backups"])
    if note.settings:
        return None if note.never_numbered or note.settings["format"] != "jsonl" else 0
    return None if paths.name.lower().endswith(_NEVER_NUMBERED) else 0


def _is_dated(paths: LogPaths) -> bool:
    """Whether concurrent-log-handler's timed handler, or its drop-in, has written this log."""
    note = read_note(paths)
    lock_files = map(paths.flock, {None, *(lock.folder for lock in note.locks)})
    return bool(note.settings.get("dated")) or any(
        rollover_time.read(paths.folder, path) for path in lock_files
    )


def _is_a_log(path: str) -> bool:
    """Whether handlers write to `path` itself, as to a shard of `app.log.{rank}`."""
    return os.path.exists(LogPaths(path).note)


def _is_folder_or_copy(path: str, paths: LogPaths) -> bool:
    """Whether `path` is no regular file, or holds what the open file begins with."""
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            return True
        with paths.folder.open(path) as copy, paths.folder.open(paths.data) as file:
            length = min(size := copy.size(), _COMPARED_BYTES)
            return size > 0 and all(
                copy.read(length, at) == file.read(length, at) for at in (0, size - length)
            )
    return False
