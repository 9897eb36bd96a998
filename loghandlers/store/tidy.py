"""Retention, compression and litter. The work comes from the folder's listing, so it resumes after a kill."""

import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager

from loghandlers.store import clh, files, owners
from loghandlers.store.archives import Closed, Numbered, archive_for
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths, digest

Locking = Callable[[], AbstractContextManager[object]]


def tidy(paths: LogPaths, options: StoreOptions, locked: Locking) -> None:
    """Call this without the lock. `locked` takes it for a moment."""
    under_way = owners.clear_litter(paths)
    archive = archive_for(paths, options)
    if isinstance(archive, Numbered) or not options.tends_closed_files:
        return
    for closed in archive.closed()[: -options.backups] if options.backups else ():
        closed.remove()
    for closed in archive.closed(plain_only=True) if options.use_gzip else ():
        if _purpose(closed) not in under_way:
            _compress(closed, paths, options, locked)


def _purpose(closed: Closed) -> str:
    return f"gzip{digest(os.path.basename(closed.plain))}"


def _compress(closed: Closed, paths: LogPaths, options: StoreOptions, locked: Locking) -> None:
    """The plain file stays until a verified copy has its final name. If it changes meanwhile, it stays."""
    scratch = owners.scratch_path(paths, _purpose(closed))
    try:
        before = _identity(closed.plain)
        try:
            os.link(closed.plain, scratch)
        except FileExistsError:  # another handler in this process is at it
            scratch = ""
            return
        except OSError:
            shutil.copyfile(closed.plain, scratch)
        packed = clh.compress(scratch, options.permissions.or_like(scratch))
        with locked():
            if files.exists(closed.plain, fresh=True) and _identity(closed.plain) == before:
                os.replace(packed, closed.packed)
                os.unlink(closed.plain)
    except FileNotFoundError:  # moved, pruned or compressed by another
        pass
    finally:
        if scratch:
            files.discard(scratch)
            files.discard(scratch + ".gz")


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size
