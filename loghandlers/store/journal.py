"""The checkpoints of moves, followers and format-1 spills. checkpoints.py explains the steps.

The intent is the journal, a file that holds the next ledger. Renaming it to the ledger commits it.
"""

from collections.abc import Container
from typing import NamedTuple

from loghandlers.fs import files
from loghandlers.store.checkpoints import Checkpoint, Write
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.open_file import OpenFile
from loghandlers.store.paths import LogPaths


class Checkpoints(NamedTuple):
    """The content of a ledger or a journal."""

    sources: dict[str, Checkpoint]
    write: Write  # The one that brought the sources this far.


def read_checkpoints(paths: LogPaths, path: str) -> Checkpoints | None:
    document = paths.folder.read_document(path)
    if document is None:
        return None
    try:
        sources = {source: Checkpoint(*fields) for source, fields in document["sources"].items()}
        return Checkpoints(sources, Write(*document["write"]))
    except (KeyError, TypeError, AttributeError):  # The file is not ours.
        return None


class Journal:
    """A log's journal and ledger. Every method needs the log's lock."""

    def __init__(self, paths: LogPaths, file: OpenFile, locks: Locks, *, sync: bool) -> None:
        self._paths = paths
        self._folder = paths.folder
        self._file = file
        self._locks = locks
        self._sync = sync

    def checkpoint(self, source: str) -> Checkpoint:
        return self._sources().get(source, Checkpoint())

    def begin(self, source: str, checkpoint: Checkpoint, write: Write) -> bytes:
        sources = self._sources()
        sources.pop(source, None)  # The order is that of the last use.
        self._write_journal(sources | {source: checkpoint}, write)
        return b""

    def commit(self) -> None:
        if self._folder.is_shared:
            self._locks.ensure_held()
        self._folder.replace(self._paths.journal, self._paths.ledger)

    def advance(self, source: str, checkpoint: Checkpoint) -> None:
        self.begin(source, checkpoint, Write.of(0, b""))
        self.commit()

    def checkpoints(self, kind: str) -> dict[str, Checkpoint]:
        """Return the checkpoints of the sources whose names begin with `kind`, the last used last."""
        return {name: checkpoint for name, checkpoint in self._sources().items() if name.startswith(kind)}

    def forget(self, names: Container[str]) -> None:
        kept = {name: checkpoint for name, checkpoint in self._sources().items() if name not in names}
        self._write_journal(kept, Write.of(0, b""))
        self.commit()

    def recover(self) -> None:
        """Finish or undo an interrupted transfer. This must come before any other change to the file."""
        if not self._folder.exists(self._paths.journal):
            return
        journal, content = read_checkpoints(self._paths, self._paths.journal), self._file.content()
        if journal and journal.write.is_whole_in(content):
            self.commit()
            return
        if journal and journal.write.is_cut_in(content):
            self._file.cut_at(journal.write.start)
        self._folder.remove(self._paths.journal)

    def _sources(self) -> dict[str, Checkpoint]:
        self._folder.prove_missing(self._paths.ledger, self._file.permissions)
        ledger = read_checkpoints(self._paths, self._paths.ledger)
        return ledger.sources if ledger else {}

    def _write_journal(self, sources: dict[str, Checkpoint], write: Write) -> None:
        document = files.dump_document(sources=sources, write=write)
        self._folder.write_new(self._paths.journal, [document], self._file.permissions, sync=self._sync)
        if self._sync:
            files.sync_folder(self._folder.path)
