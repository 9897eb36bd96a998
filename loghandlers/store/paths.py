"""The names of a log's files."""

import itertools
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from loghandlers.fs import files
from loghandlers.fs.folders import Folder, folder_at
from loghandlers.fs.listings import Listings
from loghandlers.fs.permissions import Permissions
from loghandlers.fs.processes import STALE_SECONDS, TAG, digest, is_known_dead, machine, tag

_LONGEST_PREFIX = 150  # So many bytes leave room for our suffixes under the usual limit of 255.
_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)
_TEMPORARY = re.compile(rf"({TAG})-(\w+)\.tmp(?:\.gz)?")
_numbers = itertools.count()


def refuse_url(name: str, path: str | os.PathLike[str]) -> None:
    """Raise for a URL such as `s3://bucket/log`, which would otherwise become a local folder."""
    if _URL.match(text := os.fspath(path)):
        raise ValueError(
            f"{name}={text!r} is a URL, and object stores can neither lock nor append. "
            "Write to a local or shared folder, and upload the finished files"
        )


def is_system_stream(path: str) -> bool:
    """Whether this is /dev/stdout or its like, beside which nothing may be created."""
    return os.path.dirname(path) in ("/dev", "/dev/fd", "/dev/pts", "/proc/self/fd")


class LogPaths:
    """The paths of a log's files, which all follow from the path of its open file."""

    def __init__(
        self, path: str | os.PathLike[str], listings: Listings | None = None, hidden_in: str | None = None
    ) -> None:
        self._listings = listings
        self.data = os.path.abspath(path)
        if is_system_stream(self.data):
            # Programs that write to different pipes must not get each other's spills.
            inode = os.stat(self.data).st_ino if os.path.exists(self.data) else 0
            hidden_in = os.path.join(
                tempfile.gettempdir(), f"loghandlers-{os.getuid()}-{os.getpgrp()}-{inode}"
            )
        elif os.path.islink(self.data) and not files.is_irregular(self.data):
            # Two names for one file must share a lock, and a rename must not replace the link.
            self.data = os.path.realpath(self.data)
        self._home = hidden_in or os.path.dirname(self.data)
        self.name = os.path.basename(self.data)
        short = self.name if len(os.fsencode(self.name)) <= _LONGEST_PREFIX else digest(self.name)
        self.hidden_prefix = f".{short}."
        self._hidden_start = os.path.join(self._home, self.hidden_prefix)
        self.note = self.hidden("note")
        self.state = self.hidden("state")
        self.journal = self.hidden("journal")
        self.ledger = self.hidden("ledger")
        self.move = self.hidden("move")
        self.moved = self.hidden("moved")
        self.received = self.hidden("received")
        self.wide_rows = self.hidden("wide.jsonl")
        self.swap = self.hidden("swap")
        self.default_spills = self.hidden("spill")
        self.batches = self.hidden("batches")

    @classmethod
    def for_writing(cls, path: str, lock_folder: str | None = None) -> "LogPaths":
        """Return a writer's paths. If the log's folder is closed to it, its hidden files go to the lock's."""
        folder = os.path.dirname(path)
        is_closed = lock_folder is not None and os.path.isdir(folder) and not os.access(folder, os.W_OK)
        paths = cls(path, hidden_in=lock_folder if is_closed else None)
        paths.folder = folder_at(paths._home, writing=True)
        return paths

    @cached_property
    def folder(self) -> Folder:
        """The folder that holds the log, through which all its files are reached."""
        return folder_at(self._home)

    def disk_of(self, backlog: str) -> Folder:
        """Return what reaches a folder of batches or spills. A `spill_directory` may be on another mount."""
        home = os.path.dirname(backlog)
        return self.folder if home == self.folder.path else folder_at(home)

    def for_another_thread(self) -> "LogPaths":
        """Return a copy whose folder does not rely on this thread's lock."""
        paths = LogPaths(self.data, hidden_in=self._home)
        paths.folder = type(self.folder)(self.folder.path, self.folder.mount)
        return paths

    def names(self, prefix: str = "", folder: str | None = None) -> list[str]:
        """List the names with `prefix`, by default beside the log: from `listings`, if it was given."""
        if self._listings:
            return self._listings.names_in(folder or self._home, prefix)
        return self.folder.names(folder, prefix)

    def permissions(self, chosen: Permissions) -> Permissions:
        """Return the mode and owner for a new file: the chosen ones, or else those that the log has."""
        return chosen.or_like(self.data, self.state, self.note)

    def hidden(self, suffix: str) -> str:
        return self._hidden_start + suffix

    def flock(self, folder: str | None = None) -> str:
        """Return the file that flock locks, under the name that concurrent-log-handler gives it."""
        return os.path.join(folder or self._home, f".__{self.name.removesuffix('.log')}.lock")

    def marker(self, folder: str | None = None) -> str:
        return os.path.join(folder or self._home, f"{self.name}.lock")

    def spills(self, folder: str | None = None) -> str:
        """Return the folder that exists while records are spilled. Logs may share a `spill_directory`."""
        if folder is None:
            return self.default_spills
        return os.path.join(folder, f"{self.hidden_prefix}{digest(self.data)}.spill")


def batches_beside(spill_folder: str) -> str:
    return spill_folder.removesuffix("spill") + "batches"


def temporary_path(paths: LogPaths, purpose: str = "") -> str:
    """Return a hidden name for unfinished work, which others may remove once this process has exited."""
    return paths.hidden(f"{tag()}-{purpose or next(_numbers)}.tmp")


@contextmanager
def temporary_file(paths: LogPaths) -> Iterator[str]:
    """Yield a temporary path. Its file is deleted afterwards, unless it has been renamed."""
    path = temporary_path(paths)
    try:
        yield path
    finally:
        files.discard(path)


def list_temporary(paths: LogPaths) -> list[tuple[str, str, bool]]:
    """Return the path and purpose of each temporary file, and whether its owner has exited."""
    found = []
    with suppress(FileNotFoundError):
        for name in paths.names(paths.hidden_prefix):
            if match := _TEMPORARY.fullmatch(name, len(paths.hidden_prefix)):
                path = os.path.join(paths.folder, name)
                found.append((path, match[2], _is_abandoned(paths, match[1], path)))
    return found


def remove_leftovers(paths: LogPaths) -> set[str]:
    """Remove the temporary files of owners that have exited. Return the purposes of those known to live."""
    under_way = set()
    for path, purpose, abandoned in list_temporary(paths):
        if abandoned:
            files.discard(path)
        elif os.path.basename(path).startswith(paths.hidden_prefix + machine()):
            under_way.add(purpose)
    return under_way


def _is_abandoned(paths: LogPaths, owner: str, path: str) -> bool:
    """Whether a temporary file is left over. After a wrong yes, its owner fails and tries again."""
    status = paths.folder.cached_stat(path)
    return is_known_dead(owner) or (status is not None and time.time() - status.st_ctime > STALE_SECONDS)
