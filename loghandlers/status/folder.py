"""Lists and opens status files past a network client's caches."""

import os

from loghandlers.fs import caches, files, mounts
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.permissions import Permissions


class Folder:
    def __init__(self, path: str) -> None:
        mount = mounts.mount_of(path)
        self.path, self.is_shared, self.flock_holds = path, not mount.local, mount.flock_holds

    def names(self) -> list[str]:
        if self.is_shared:
            caches.refresh_name(self.path)
            caches.refresh_listing(self.path)
        return os.listdir(self.path)

    def open(self, path: str) -> files.Descriptor:
        return files.Descriptor(path, fresh=self.is_shared)

    def create(self, path: str, permissions: Permissions) -> KeptDescriptor:
        file = KeptDescriptor(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode=permissions.mode or 0o666)
        permissions.apply(path)
        return file


def folder_at(path: str) -> Folder:
    return Folder(path)
