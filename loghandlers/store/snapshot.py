"""A consistent view of a log's files. It takes no lock, so readers never wait and need no right to write."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import IO, Any, NamedTuple, Self

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Entry, KnownTail
from loghandlers.fs import files
from loghandlers.fs.copies import Copies
from loghandlers.fs.files import Descriptor
from loghandlers.fs.listings import Listings
from loghandlers.fs.streams import CHUNK_BYTES, Content, frozen, unpacked
from loghandlers.store import move, state, swap
from loghandlers.store.backlog.view import BacklogView
from loghandlers.store.checkpoints import Checkpoint, Write
from loghandlers.store.journal import read_checkpoints
from loghandlers.store.note import read_note
from loghandlers.store.paths import LogPaths
from loghandlers.store.progress import Intent
from loghandlers.store.rotation.backups import lasting_backups
from loghandlers.store.rotation.membership import Backup, numbered_files

_RETRY_SECONDS = 60.0
_IDLE_SECONDS = 3600.0  # After this long a log is taken to have no writer, and is read in place.


class Part(NamedTuple):
    """One file of a log."""

    path: str
    stream: IO[bytes]  # It is decompressed and seekable, and ends where the file did.
    size: int  # The size on disk.
    cut: bool = False  # A write stopped short, so an unterminated last record is torn.
    skip: int = 0  # So many records at its start have been moved to another log.


class _Changed(Exception):
    """A writer changed the files while the snapshot was taken, so it must be taken again."""


class Snapshot:
    """Read `parts` and then `spilled`, within a `with` block."""

    open_content: Content | None  # The open file, if there is one.
    known: KnownTail  # What the state says about its tail.
    intent: Intent | None  # The transfer from a batch that is under way.
    _open_file: Descriptor | None
    _rotated: list[Backup]

    def __init__(
        self, path: str | os.PathLike[str], listings: Listings | None = None, *, peek: bool = False
    ) -> None:
        """On a network mount, the files of a log in use are copied: with `peek`, only their starts.

        With `listings`, the caller must check afterwards that they were not out of date.
        """
        self.paths = LogPaths(path, listings)
        self._folder = folder = self.paths.folder
        self.note = read_note(self.paths)
        self._descriptors = ExitStack()
        self._copies = Copies()
        self._most_copied = (
            (CHUNK_BYTES if peek else sys.maxsize) if folder.is_shared and self._is_in_use() else 0
        )
        self._backlog = BacklogView(self.paths, self.note.spill_folders, self._copies)
        self.has_dead_batches = self._backlog.has_dead_batches
        deadline = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                self._take()
                return
            except BaseException as error:
                self._descriptors.close()
                if not (isinstance(error, _Changed) or getattr(error, "errno", 0) == errno.ESTALE):
                    self._copies.close()
                    raise
            if time.monotonic() > deadline:
                raise LogFileError("its files never stop changing long enough to be listed", self.paths.data)
            self.paths = LogPaths(path)
            time.sleep(0.001)

    @property
    def exists(self) -> bool:
        return bool(self._rotated or self._held or self.open_content or self._backlog)

    def parts(self, *, newest_first: bool = False) -> Iterator[Part]:
        """Yield the data files, by default oldest first. A stream is valid until the next is asked for."""
        items: list[tuple[str, Descriptor, int] | Backup | Content]
        items = [*self._held, *self._rotated, *filter(None, [self.open_content])]
        for item in reversed(items) if newest_first else items:
            if isinstance(item, Content):
                yield _part(self.paths.data, item)._replace(cut=self.known.cut)
            elif not isinstance(item, Backup):
                path, file, skip = item
                yield _part(path, self._copied.get(file) or file.content())._replace(skip=skip)
            else:
                yield from self._rotated_part(item)

    def spilled(self) -> Iterator[tuple[dict[str, Any], Iterator[Entry]]]:
        """Yield each batch's header, with `format` and `settings`, and the entries that no part has."""
        return self._backlog.entries(self._sources)

    def hold_rotated(self) -> None:
        """Open the rotated files now, so that they can be read even after a move has deleted them."""
        for backup in self._rotated:
            with suppress(_Changed):
                self._held.append((*self._hold(backup.plain, backup.packed), 0))
        self._rotated = []
        with suppress(OSError):  # The caller checks whether one was deleted meanwhile.
            self._copy_held()

    def data_files(self) -> list[Descriptor]:
        """List the data files that are held open."""
        return [*(file for _, file, _ in self._held), *filter(None, [self._open_file])]

    def close(self) -> None:
        self._descriptors.close()
        self._copies.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _take(self) -> None:
        """Open the files that a writer may rename or delete. The rest are opened when they are read."""
        ledger, journal, staged, numbered = before = self._changing_files()
        self._sources, replayed = self._backlog.checkpoints(ledger, journal)
        self.staged = staged
        self._held = [(*self._hold(file.path), file.moved) for file in staged]
        self._held += [(*self._hold(backup.plain, backup.packed), 0) for backup, _ in numbered]
        for target in swap.displaced(self.paths):
            if target != self.paths.data and not self._folder.exists(target):
                self._held.append((target, self._hold(swap.old_path(self.paths, target))[1], 0))
        self._take_files()
        if journal:
            self._settle(journal.write, journal.sources)
        if self.intent:
            self._settle(self.intent.write, {self.intent.source: self.intent.checkpoint})
        after = self._changing_files()
        if after[2:] != before[2:] or self._backlog.checkpoints(*after[:2])[1] != replayed:
            raise _Changed
        self._copied: dict[Descriptor, Content] = {}
        self._copy_held()
        if self._most_copied and self.open_content:
            self.open_content = self._copies.add_if_room(self.open_content, self._most_copied)

    def _settle(self, write: Write, sources: dict[str, Checkpoint]) -> None:
        """Show a transfer that is under way as done if its bytes are whole, and else as not begun."""
        content = self.open_content
        if write.length == 0 or (content and write.is_whole_in(content)):
            self._sources |= sources
        elif content and write.is_cut_in(content):
            self.open_content, self.known = content._replace(size=write.start), KnownTail()

    def _copy_held(self) -> None:
        for _, file, _ in self._held if self._most_copied else ():
            if file not in self._copied:
                self._copied[file] = self._copies.add_if_room(file.content(), self._most_copied)

    def _rotated_part(self, backup: Backup) -> Iterator[Part]:
        """Yield the rotated file, unless it has been pruned or moved meanwhile."""
        for name in backup.plain, backup.packed:
            with ExitStack() as stack:
                try:
                    file = stack.enter_context(self._folder.open(name))
                    content = file.content()
                    if self._most_copied:
                        content = stack.enter_context(closing(Copies())).add_if_room(
                            content, self._most_copied
                        )
                except OSError as error:
                    if error.errno not in files.GONE:
                        raise
                    continue
                yield _part(name, content)
                return

    def _is_in_use(self) -> bool:
        status = self._folder.stat(self.paths.state)
        return status is not None and time.time() - status.st_mtime < _IDLE_SECONDS

    def _changing_files(self) -> tuple[Any, Any, list[move.StagedFile], list[tuple[Backup, int]]]:
        numbered = []
        for backup in numbered_files(self.paths):
            if (status := self._folder.look_up(backup.path())) is None:
                raise _Changed
            numbered.append((backup, status.st_ino))
        journal = read_checkpoints(self.paths, self.paths.journal)
        ledger = read_checkpoints(self.paths, self.paths.ledger)
        return ledger, journal, move.list_staged(self.paths), numbered

    def _take_files(self) -> None:
        self._rotated = lasting_backups(self.paths)
        self.open_content, self.known = self._hold_open_file()
        again = lasting_backups(self.paths)
        if again and again[-1] not in self._rotated:
            # Rotated meanwhile, so all that existed when we began is rotated. A listing may miss a name that
            # appears during it, and show a later one; the next listing has both.
            again += [backup for backup in lasting_backups(self.paths) if backup < again[-1]]
            self.open_content, self.known = None, KnownTail()
        self._rotated = sorted({*self._rotated, *again})

    def _hold_open_file(self) -> tuple[Content | None, KnownTail]:
        if files.is_irregular(self.paths.data):
            raise LogFileError("it is not a regular file", self.paths.data)
        self._open_file = self.intent = None
        try:
            data = self.paths.data
            _, file = self._hold(data, *([swap.old_path(self.paths, data), data] * self._folder.is_shared))
        except _Changed:
            return None, KnownTail()
        self._open_file = file
        content = file.content()
        shared = _read_state(self.paths)
        self.intent = Intent.parse(shared.intent)
        if content.size < shared.start <= file.size() and shared.known(file.content()).boundary:
            # We may have measured in mid-write. A later write has begun since, and all before it is whole.
            return content._replace(size=shared.start), KnownTail()
        return content, shared.known(frozen(content))

    def _hold(self, *names: str) -> tuple[str, Descriptor]:
        """Open the first of several names that one file may have."""
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError):
                return name, self._descriptors.enter_context(self._folder.open(name))
        raise _Changed


def settled_size(paths: LogPaths, file: Descriptor) -> int:
    """Return the open file's size, without an unfinished transfer, which the next writer may cut off."""
    content = frozen(file.content())
    for transfer in read_checkpoints(paths, paths.journal), Intent.parse(_read_state(paths).intent):
        if transfer and transfer.write.is_cut_in(content):
            return transfer.write.start
    return content.size


def _read_state(paths: LogPaths) -> state.State:
    try:
        with paths.folder.open(paths.state) as file:
            seen = state.read(file, paths.state)
            for _ in range(4):  # A read can overlap a write.
                seen, previous = state.read(file, paths.state), seen
                if seen == previous:
                    break
            return seen
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return state.State()


def _part(path: str, content: Content) -> Part:
    return Part(path, unpacked(content, path), content.size)
