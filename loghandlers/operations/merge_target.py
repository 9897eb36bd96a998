"""Check the target of a merge, and put the finished file in its place."""

import errno
import os
import stat
from contextlib import suppress

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Format
from loghandlers.fs import files
from loghandlers.fs.listings import Listings
from loghandlers.fs.permissions import Permissions
from loghandlers.reading.discover import StrPath, find_logs
from loghandlers.store.exclusive import exclusive
from loghandlers.store.paths import LogPaths, refuse_url, remove_leftovers, temporary_file
from loghandlers.store.rotation.backups import list_backups
from loghandlers.store.rotation.membership import claims, keep
from loghandlers.store.snapshot import Snapshot


def check_target(target: StrPath, logs: list[str]) -> None:
    """Raise unless `target` can be a file of its own, apart from the source logs."""
    refuse_url("target", target)
    path = LogPaths(target).data
    if files.is_irregular(path):
        kind = "a folder" if os.path.isdir(path) else "not a regular file"
        raise ValueError(f"the target {path} is {kind}; name a file")
    for log in logs:
        if claims(LogPaths(log), path):
            raise LogFileError(f"the target is part of the source {log}; choose another name", path)


def create_like(path: str, sources: list[str]) -> None:
    """Create an empty file that is no more open than any source, nor than the umask allows, as `cp` does."""
    mode = 0o666
    for source in sources:
        with suppress(FileNotFoundError):
            mode &= os.stat(source).st_mode | 0o600
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, mode))


def _has_waiting_records(paths: LogPaths) -> bool:
    with Snapshot(paths.data, peek=True) as snapshot:
        return any(next(entries, None) is not None for _, entries in snapshot.spilled())


class MergeTarget:
    """The target of a copy. Creating this object raises if the target may not be written."""

    def __init__(
        self, target: StrPath, format: Format, sources: list[str], overwrite: bool, lock_timeout: float = 300
    ) -> None:
        self.paths = paths = LogPaths(target)
        self._format = format
        self._overwrite = overwrite
        self._lock_timeout = lock_timeout
        if list_backups(paths):
            raise LogFileError(
                "it has rotated files, which would read as part of it; choose another name", paths.data
            )
        exists = os.path.lexists(paths.data)
        if (exists or _has_waiting_records(paths)) and not overwrite:
            raise self._taken()
        logs = find_logs(sources, missing_ok=True)
        self._is_a_source = exists and os.path.realpath(paths.data) in map(os.path.realpath, logs)
        Permissions().make_folder(paths.folder)
        remove_leftovers(paths)
        self.permissions = Permissions().or_like(paths.data) if exists else self._permissions_like(logs)

    def publish(self, finished: str) -> None:
        path = self.paths.data
        if self._overwrite and (os.path.lexists(path) or _has_waiting_records(self.paths)):
            with exclusive(path, self._format, self._lock_timeout) as log:
                if self._is_a_source:
                    keep(path, self.paths, "it is the target, and was left out of the sources", log.reporter)
                log.overwrite(finished)
        elif not files.take_name(finished, path):
            raise self._taken()

    def _permissions_like(self, logs: list[str]) -> Permissions:
        listings = Listings()
        rotated = [backup.path() for log in logs for backup in list_backups(LogPaths(log, listings))]
        with temporary_file(self.paths) as model:
            create_like(model, logs + rotated)
            return Permissions(stat.S_IMODE(os.stat(model).st_mode))

    def _taken(self) -> OSError:
        remedy = "it exists; name another target, or ask for `overwrite` to replace it"
        to_append = "" if self._format.blank().trailer else ", or for `move` to append to it"
        return FileExistsError(errno.EEXIST, remedy + to_append, self.paths.data)
