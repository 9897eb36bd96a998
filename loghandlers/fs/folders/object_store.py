"""Object stores that are mounted with FUSE. They have no locks between hosts, and no atomic renames."""

import errno
import os
import tempfile
from functools import lru_cache

from loghandlers.fs import files
from loghandlers.fs.folders.shared import SharedFolder
from loghandlers.fs.mounts import Mount

NAMED = frozenset(
    f"fuse.{name}"
    for name in ("blobfuse", "blobfuse2", "gcsfuse", "goofys", "mountpoint-s3", "rclone", "s3fs")
)
_NO_LINKS = (errno.EPERM, errno.EIO, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


class ObjectStoreFolder(SharedFolder):
    """Only one host may write a log here, so store/host_shards.py gives each further host a shard."""

    is_object_store = True


def is_object_store(path: str, mount: Mount, may_try: bool) -> bool:
    """Whether the mount has an object store's name, or is a FUSE mount that cannot make a hard link."""
    return mount.kind in NAMED or (may_try and mount.kind.startswith("fuse") and _lacks_hard_links(path))


@lru_cache(maxsize=64)
def _lacks_hard_links(folder: str) -> bool:
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    try:
        fd, trial = tempfile.mkstemp(".tmp", ".loghandlers-", folder)
        os.close(fd)
    except OSError:
        return False
    try:
        os.link(trial, f"{trial}.link")
    except OSError as error:
        return error.errno in _NO_LINKS
    finally:
        files.discard(trial)
    files.discard(f"{trial}.link")
    return False
