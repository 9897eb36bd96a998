"""All that the package knows about kinds of mount: one class for each, chosen by `folder_at`."""

import os

from loghandlers.fs import mounts
from loghandlers.fs.folders.gluster import GlusterFolder
from loghandlers.fs.folders.listed import UnknownFolder
from loghandlers.fs.folders.local import ExportedFolder, Folder
from loghandlers.fs.folders.nfs import NFS4Folder, NFSFolder
from loghandlers.fs.folders.object_store import ObjectStoreFolder, is_object_store
from loghandlers.fs.folders.shared import CephFolder, ClusterFolder, SMBFolder

__all__ = ["Folder", "folder_at"]

_LOCAL = frozenset({
    mounts.SYSTEM_DISK, "bcachefs", "btrfs", "devtmpfs", "ecryptfs", "exfat", "ext2", "ext3", "ext4", "f2fs",
    "fuse.fuse-overlayfs", "fuseblk", "jfs", "ntfs3", "overlay", "ramfs", "rootfs", "tmpfs", "vfat",
    "xfs", "zfs",
})  # fmt: skip
_SHARED: dict[str, type[Folder]] = {
    "ceph": CephFolder,
    "cifs": SMBFolder,
    "fuse.ceph-fuse": CephFolder,
    "fuse.glusterfs": GlusterFolder,
    "gpfs": ClusterFolder,
    "lustre": ClusterFolder,
    "nfs": NFSFolder,
    "nfs4": NFS4Folder,
    "smb3": SMBFolder,
}


def folder_at(path: str | os.PathLike[str], *, writing: bool = False) -> Folder:
    """Return the folder at `path`, which need not exist yet.

    A caller that is `writing` allows a trial file there, which shows what an unknown mount can do.
    """
    path = os.path.abspath(path)
    mount = mounts.mount_of(path)
    if mount.kind in _LOCAL:
        return (ExportedFolder if mount.may_be_exported else Folder)(path, mount)
    if mount.kind in _SHARED:
        return _SHARED[mount.kind](path, mount)
    return (ObjectStoreFolder if is_object_store(path, mount, writing) else UnknownFolder)(path, mount)
