"""Who left a file behind, and whether they are still alive."""

import itertools
import os
import re
import socket
import time
from contextlib import suppress

from loghandlers.store import files
from loghandlers.store.paths import LogPaths, digest

STALE_SECONDS = 300.0  # after which an owner that we cannot see is taken for dead
TAG = r"[0-9a-f]{8}-\d+"

_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_SCRATCH = re.compile(rf"({TAG})-(\w+)\.tmp(?:\.gz)?")
_scratch_numbers = itertools.count()


def host() -> str:
    """The place where process ids mean what they mean here, spelled as filelock spells it."""
    name = socket.gethostname()
    try:
        namespace = os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return name
    return name if namespace == _FIRST_PID_NAMESPACE else f"{name}?pidns-{namespace:x}"


def is_dead(pid: int) -> bool:
    """True only if this host's process `pid` has certainly ended."""
    if os.name != "posix" or not 0 < pid < 2**31:  # on Windows, os.kill(pid, 0) interrupts the process
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except OSError:
        pass
    try:  # killed, but not yet waited for
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return fields[0] == b"Z" and fields[17] == b"1"
    except (OSError, IndexError):
        return False


def tag() -> str:
    """This process, in a form that fits a file name."""
    return f"{digest(host())}-{os.getpid()}"


def has_left(owner: str, path: str) -> bool:
    """Whether the process with the tag `owner` is done with `path` for good."""
    place, _, pid = owner.partition("-")
    if place == digest(host()) and is_dead(int(pid)):
        return True
    try:
        return time.time() - os.stat(path).st_ctime > STALE_SECONDS
    except FileNotFoundError:
        return False


def scratch_path(paths: LogPaths, purpose: str = "") -> str:
    """A hidden name for unfinished work, which others may remove once this process has left."""
    return paths.hidden(f"{tag()}-{purpose or next(_scratch_numbers)}.tmp")


def list_scratch(paths: LogPaths) -> list[tuple[str, str, bool]]:
    """The path and purpose of each scratch file, and whether its owner has left."""
    found = []
    with suppress(FileNotFoundError):
        for name in os.listdir(paths.folder):
            if name.startswith(paths.hidden_prefix) and (
                match := _SCRATCH.fullmatch(name, len(paths.hidden_prefix))
            ):
                path = os.path.join(paths.folder, name)
                found.append((path, match[2], has_left(match[1], path)))
    return found


def clear_litter(paths: LogPaths) -> set[str]:
    """Remove the scratch files of owners who have left, and return the purposes of the others."""
    under_way = set()
    for path, purpose, abandoned in list_scratch(paths):
        if abandoned:
            files.discard(path)
        else:
            under_way.add(purpose)
    return under_way
