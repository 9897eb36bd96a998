"""Folder listings that many logs share, so that reading n logs of a folder lists it a few times, not n."""

import os
from bisect import bisect_left
from contextlib import suppress

from loghandlers.fs.folders import folder_at


class Listings:
    """Lists each folder once, when it is first asked for."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[list[str], dict[str, os.DirEntry[str]]]] = {}

    def names_in(self, folder: str, prefix: str = "") -> list[str]:
        names, _ = self._listing(folder)
        return names[bisect_left(names, prefix) : bisect_left(names, prefix + "\U0010ffff")]

    def inode(self, path: str) -> int | None:
        folder, name = os.path.split(path)
        entry = self._listing(folder)[1].get(name)
        with suppress(FileNotFoundError):  # Windows must look it up.
            return entry.inode() if entry else None
        return None

    def _listing(self, folder: str) -> tuple[list[str], dict[str, os.DirEntry[str]]]:
        if folder not in self._folders:
            entries = {entry.name: entry for entry in folder_at(folder).entries()}
            self._folders[folder] = sorted(entries), entries
        return self._folders[folder]
