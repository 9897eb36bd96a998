"""The list of files that moves have taken from a log, by which a follower knows how many rows it missed."""

import os
from contextlib import suppress
from typing import NamedTuple

from loghandlers.fs import files
from loghandlers.fs.permissions import Permissions
from loghandlers.store.paths import LogPaths, temporary_file

_MOST_LISTED = 64


class MovedFile(NamedTuple):
    inode: int
    size: int
    rows: int
    total: int  # The rows of this file, and of all that were moved before it.


def read(paths: LogPaths) -> list[MovedFile]:
    """List the files that were moved last, oldest first."""
    with suppress(TypeError, ValueError):
        listed = (paths.folder.read_document(paths.moved) or {}).get("files", [])
        return [MovedFile(*map(int, fields)) for fields in listed]
    return []


def add(paths: LogPaths, status: os.stat_result, rows: int) -> None:
    """List one more file, if handlers write the log. A failure costs only a follower's warning."""
    if not (rows and paths.folder.exists(paths.note)):
        return
    with suppress(OSError), temporary_file(paths) as temporary:
        listed = read(paths)
        listed.append(
            MovedFile(status.st_ino, status.st_size, rows, rows + (listed[-1].total if listed else 0))
        )
        document = files.dump_document(files.NEWEST_VERSION, files=listed[-_MOST_LISTED:])
        paths.folder.write_new(temporary, [document], paths.permissions(Permissions()))
        paths.folder.replace(temporary, paths.moved)
