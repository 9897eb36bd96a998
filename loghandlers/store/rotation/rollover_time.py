"""The time of the next rotation, which concurrent-log-handler's timed handler keeps in the lock file."""

import math
import os
from contextlib import nullcontext

from loghandlers.fs.folders import Folder
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.permissions import Permissions


def read(folder: Folder, lock_file: str, opened: KeptDescriptor | None = None) -> int | None:
    try:
        if opened:
            opened.refresh()
        with nullcontext(opened) if opened else folder.open(lock_file) as file:
            return int(file.read(32, 0))
    except (OSError, ValueError):
        return None


def write(
    folder: Folder, lock_file: str, opened: KeptDescriptor | None, seconds: float, permissions: Permissions
) -> None:
    """Store the time in place, since the file is the lock. Under the soft lock it is not `opened`."""
    text = b"%d" % math.ceil(seconds)
    if not (opened or folder.exists(lock_file)):
        folder.write_new(lock_file, [], permissions)
    with nullcontext(opened) if opened else folder.open(lock_file, os.O_WRONLY) as file:
        file.write(text, 0)
        file.truncate(len(text))
