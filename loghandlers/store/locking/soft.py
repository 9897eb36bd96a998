"""The soft lock: held while a marker file exists. JADE and filelock's SoftFileLock also respect it."""

import os
import re
import time
from typing import NamedTuple

from loghandlers.fs import files, processes
from loghandlers.fs.folders import Folder
from loghandlers.fs.permissions import Permissions
from loghandlers.store.paths import LogPaths, temporary_path

_TOUCH_SECONDS = 10.0  # Our marker's time may get this old.
_TRUST_SECONDS = 0.02  # For this long we believe that we hold the marker, or that its holder lives.
_GUARD_SECONDS = 1.0  # A waiter looks for stale guards this often.
_CLOCK_SLACK_SECONDS = 5.0
_CONTENT = re.compile(rb"(\d{1,10})\n([^\n]+)\n(?:[^\n]*\n?)?")


class Marker(NamedTuple):
    content: bytes
    inode: int
    modified: float
    links: int

    def holder(self) -> tuple[int, str] | None:
        match = _CONTENT.fullmatch(self.content)
        return (int(match[1]), os.fsdecode(match[2])) if match else None

    def is_stale(self, now: float, paths: LogPaths, folder: Folder) -> bool:
        """Whether the holder is dead. If it cannot be seen, the marker's age decides."""
        age, holder = now - self.modified, self.holder()
        is_old = age > processes.STALE_SECONDS
        if holder is None or holder[1] != processes.host() or not 0 < holder[0] < 2**31:
            return is_old
        is_dead = processes.is_dead(holder[0])
        if is_dead == is_old or not self._is_from_this_machine(holder[0], paths, folder):
            return is_old
        # A process that is younger than the marker has only inherited its holder's number.
        return is_dead or processes.age_of(holder[0]) < age - _CLOCK_SLACK_SECONDS

    def _is_from_this_machine(self, pid: int, paths: LogPaths, folder: Folder) -> bool:
        """Tell machines with one host name apart. filelock breaks a marker that says more than that name.

        But our marker is a second name for a template, whose own name has the machine's boot id.
        """
        return self.links == 1 or bool(folder.names(prefix=f"{paths.hidden_prefix}{processes.tag(pid)}-"))


def read_marker(folder: Folder, path: str) -> Marker | None:
    try:
        try:
            with folder.open(path) as file:
                status, content = os.fstat(file.fd), file.read(1024, 0)
        except PermissionError:  # It is another user's, and its age still counts.
            status, content = os.stat(path), b""
    except OSError as error:
        if error.errno in files.GONE:  # It was released, perhaps by another host as we read it.
            return None
        raise
    return Marker(content, status.st_ino, status.st_mtime, status.st_nlink)


class SoftLock:
    """Creates the marker as a hard link to a finished template, so that it is never empty."""

    kind = "soft"

    def __init__(self, paths: LogPaths, folder: Folder, permissions: Permissions) -> None:
        self.path = paths.marker(folder.path)
        self._paths = LogPaths(paths.data, hidden_in=folder.path)
        self._permissions = permissions
        self._folder = folder
        self._content = os.fsencode(f"{os.getpid()}\n{processes.host()}\n")
        self._template = ""
        self._inode = 0  # That of the template, and so of our marker.
        self._seen = 0, 0  # The inode and time of the marker that we last waited for.
        self._touched = self._inspected = self._guards_inspected = self._confirmed = float("-inf")
        self._may_hold = False  # It is set before linking, so that no interruption leaks the marker.

    def try_acquire(self) -> bool:
        now = time.monotonic()
        if self._may_hold:  # The last release failed.
            self.release()
        self._may_hold, self._confirmed = True, float("-inf")
        if self._create(self.path, now) or self._take_over(now):
            self._confirmed = now
            return True
        self._may_hold = False
        return False

    def release(self) -> None:
        """Remove the marker, if it is ours."""
        if self._may_hold:
            confirmed, self._confirmed = self._confirmed, float("-inf")
            if time.monotonic() - confirmed < _TRUST_SECONDS or self._is_ours():
                self._folder.remove(self.path)
            self._may_hold = False

    def is_current(self) -> bool:
        return True

    def is_held(self) -> bool:
        """Whether the marker is still ours. If so, renew its time, so that it does not go stale."""
        now = time.monotonic()
        if now - self._confirmed >= _TRUST_SECONDS:
            if not self._is_ours():
                self._may_hold = False
                self.close()
                return False
            os.utime(self.path)
            self._confirmed = now
        return True

    def holder(self) -> str:
        marker = self._read(self.path)
        holder = marker.holder() if marker else None
        return f"process {holder[0]} on {holder[1]}" if holder else "an unknown process"

    def close(self) -> None:
        template, self._template = self._template, ""
        if template:
            files.discard(template)

    def _create(self, path: str, now: float) -> bool:
        if self._template:
            try:
                if now - self._touched > _TOUCH_SECONDS:
                    os.utime(self._template)
                    self._touched = now
                return self._folder.link(self._template, path, self._content, self._permissions)
            except FileNotFoundError:  # It was deleted from outside, perhaps with its folder.
                pass
        self._permissions.make_folder(self._folder)
        template = temporary_path(self._paths)
        self._folder.write_new(template, [self._content], self._permissions)
        self._template, self._inode, self._touched = template, os.stat(template).st_ino, now
        return self._folder.link(template, path, self._content, self._permissions)

    def _take_over(self, now: float) -> bool:
        if pause := self._folder.marker_reading_pause:
            if (status := self._folder.look_up(self.path)) is None:
                return self._create(self.path, now)
            if (seen := (status.st_ino, status.st_ctime_ns)) != self._seen:
                self._seen, self._inspected = seen, now
            if now - self._inspected < pause:
                return False
        if now - self._inspected < _TRUST_SECONDS:
            return False
        self._inspected = now
        if self._replace_stale(self.path, now):
            return True
        if now - self._guards_inspected > _GUARD_SECONDS:
            self._guards_inspected = now
            self._remove_stale_guards(now)
        return False

    def _remove_stale_guards(self, now: float) -> None:
        """Another host cannot tell that a guard of ours is stale, and may need it to replace its marker."""
        guard = self._paths.hidden("guard")
        while self._read(guard):
            if self._replace_stale(guard, now):
                self._folder.remove(guard)
            guard += "+"

    def _replace_stale(self, path: str, now: float) -> bool:
        """Replace the marker at `path` if it is stale.

        Removing another's marker needs a second marker, the guard, and a check that it is still the stale
        one. So two processes cannot both take over. A stale guard is replaced in the same way.
        """
        marker = self._read(path)
        if marker is None:
            return self._create(path, now)
        if marker.inode == self._inode and marker.content == self._content and self._is_linked():
            return True  # NFS repeated our link, and reported the repeat.
        if not marker.is_stale(self._server_time(), self._paths, self._folder):
            return False
        guard = self._paths.hidden("guard") if path == self.path else f"{path}+"
        if not (self._create(guard, now) or self._replace_stale(guard, now)):
            return False
        try:
            if self._read(path) == marker:
                self._folder.remove(path)
        finally:
            self._folder.remove(guard)
        return self._create(path, now)

    def _server_time(self) -> float:
        os.utime(self._template)
        return os.stat(self._template).st_mtime

    def _read(self, path: str) -> Marker | None:
        return read_marker(self._folder, path)

    def _is_linked(self) -> bool:
        """Whether the server counts a second name for the template. A client can show us an old marker."""
        status = self._folder.stat(self._template)
        return status is not None and status.st_nlink > 1

    def _is_ours(self) -> bool:
        if self._folder.marker_reading_pause and self._is_linked():
            return True
        marker = self._read(self.path)
        if marker is None or marker.content != self._content:
            return False
        # Another handler in this process writes the same content. Without hard links, that is all we have.
        return marker.inode == self._inode or os.stat(self.path).st_nlink == 1
