"""Replaces a data file. On a network mount, a rename over an open file is not atomic.

An NFS client first renames such a file to a name that it deletes later, and an SMB client deletes it. So:

1. Move the new file into the hidden folder `.NAME.swap`.
2. Move the old file there too.
3. Link the new file to the free name.
4. Delete the folder.

Whoever next has the lock puts the old file back if step 3 is missing, and does step 4. Without the folder,
the remaining steps of a writer that has lost its lock fail.
"""

import errno
import os
import time
from collections.abc import Callable

from loghandlers.fs import files
from loghandlers.fs.permissions import Permissions
from loghandlers.report import Reporter
from loghandlers.store.paths import LogPaths, temporary_file

_NEW = ".new"


def old_path(paths: LogPaths, target: str) -> str:
    """Return where the file `target` is between steps 2 and 4."""
    return os.path.join(paths.swap, os.path.basename(target))


def displaced(paths: LogPaths) -> list[str]:
    """Return the proper paths of the old files in the folder."""
    names = paths.folder.names(paths.swap)
    return [os.path.join(paths.folder, name) for name in names if name != _NEW and name[:4] != ".nfs"]


def replace(
    paths: LogPaths, finished: str, target: str, ensure_held: Callable[[], None], reporter: Reporter
) -> None:
    """Put the file `finished` in the place of `target`. Needs the lock."""
    if not (paths.folder.is_shared and paths.folder.exists(target)):
        paths.folder.replace(finished, target)
        return
    new = os.path.join(paths.swap, _NEW)
    Permissions().or_like(target).make_folder(paths.swap)
    os.rename(finished, new)
    ensure_held()
    paths.folder.rename(target, old_path(paths, target))
    if not files.take_name(new, target):
        raise OSError(errno.EEXIST, "another program created it during a rewrite", target)
    recover(paths, reporter)


def recover(paths: LogPaths, reporter: Reporter) -> None:
    """Undo or finish a replacement. Needs the lock."""
    if not paths.folder.exists(paths.swap):
        return
    new = os.path.join(paths.swap, _NEW)
    for target in displaced(paths):
        old = old_path(paths, target)
        if not paths.folder.exists(target):
            paths.folder.rename(old, target)
        elif not paths.folder.exists(new) or os.path.samefile(new, target):
            _delete(paths, old)
        else:
            paths.folder.rename(old, kept := paths.hidden(f"{time.time_ns()}.kept"))
            reporter.warn_once(f"another program created it during a rewrite; its earlier rows are in {kept}")
    if paths.folder.exists(new):
        _delete(paths, new)
    try:
        os.rmdir(paths.swap)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, *files.GONE):
            raise


def _delete(paths: LogPaths, path: str) -> None:
    """Delete a file from outside the folder, since NFS keeps a name for it while a process has it open."""
    with temporary_file(paths) as temporary:
        paths.folder.rename(path, temporary)
