"""Replays the spills and batches of format 1, which a writer of release 0.1 may still be using.

Such a file lies in the spill folder, and its checkpoint is in the journal's ledger. Its suffix is `.busy`
while its writer may append, `.fold` once a process has taken it to replay it, and `.rest` in between.
Whoever renames it has it.
"""

import errno
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from loghandlers.fs import files, processes
from loghandlers.fs.folders import Folder
from loghandlers.store.backlog.copying import Copier
from loghandlers.store.batch_files import list_fully
from loghandlers.store.shared_file import SharedFile

STAGES = ("rest", "busy", "fold")
_MOST_GONE = 256  # So many deleted files keep their checkpoints, since a copy of the folder may hold them.
_NAME = re.compile(rf"(\.\d+-{processes.TAG}-\d+)\.({'|'.join(STAGES)})")


class Spill(NamedTuple):
    stem: str  # It sorts in its writer's order.
    folder: str
    stage: str

    @classmethod
    def parse(cls, folder: str, name: str) -> "Spill | None":
        match = _NAME.fullmatch(name)
        return cls(match[1], folder, match[2]) if match else None

    @property
    def source(self) -> str:
        return f"spill:{self.stem}"

    def path(self, stage: str = "") -> str:
        return os.path.join(self.folder, f"{self.stem}.{stage or self.stage}")


def list_spills(disk: Folder, folders: Iterable[str]) -> list[Spill]:
    """List the files, oldest first, each at the last stage that was seen."""
    found = (spill for folder in folders for spill in list_fully(disk, folder, Spill.parse).values())
    return sorted({spill.stem: spill for spill in found}.values())


def replay(log: SharedFile, copier: Copier, folders: list[str]) -> None:
    """Replay each writer's files in their order. Needs the lock."""
    spills = list_spills(log.paths.folder, folders)
    blocked = set()  # The writers whose later files must wait for an earlier one.
    for spill in spills:
        writer = spill.stem.rpartition("-")[0]
        if writer not in blocked and not _replay_file(log, copier, spill):
            blocked.add(writer)
    if present := {spill.source for spill in spills}:
        gone = [source for source in log.journal.checkpoints("spill:") if source not in present]
        if oldest := gone[:-_MOST_GONE]:
            log.journal.forget(oldest)


def _replay_file(log: SharedFile, copier: Copier, spill: Spill) -> bool:
    """Transfer what the file holds, and delete it unless its writer may go on. Return whether that worked."""
    disk = log.paths.disk_of(spill.folder)
    path = spill.path("busy" if spill.stage == "busy" else "fold")
    try:
        if spill.stage == "rest":
            with suppress(FileNotFoundError):  # Its writer was quicker, or the listing was out of date.
                os.rename(spill.path(), path)
        if (status := disk.stat(path)) is None:
            return False
        has_ended = spill.stage != "busy" or copier.is_stale(status)
        if not copier.copy(spill.source, path, log.journal, grows=not has_ended):
            return False
    except OSError as error:
        if error.filename not in (path, spill.path()) and error.errno != errno.ESTALE:
            raise
        if isinstance(error, PermissionError):
            copier.warn_of_other_user(spill.folder)
        return False
    if has_ended:
        files.discard(path)
    return True
