"""Choosing a log's locks, and agreeing on them with its other writers through the note."""

import errno
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from loghandlers.formats.base import Format
from loghandlers.fs import processes
from loghandlers.fs.folders import Folder, folder_at
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.store.locking.flock import Flock, FlockUnsupported
from loghandlers.store.locking.soft import SoftLock
from loghandlers.store.locking.waits import Waits
from loghandlers.store.note import NO_NOTE, LockSpec, Note, create_note, read_note, replace_note, settings_of
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths

_BESIDE = frozenset({LockSpec("soft", None), LockSpec("flock", None)})

# On a network mount, a writer checks its lock and the note again if its last look was this long ago. A host
# whose flock does not reach the server waits for twice as long after it has noted the soft lock.
NOTE_TRUST_SECONDS = 0.5


class LockTimeout(TimeoutError):
    """Another process held a lock for longer than `lock_timeout`."""


class Locks:
    """A writer's own lock, and every other lock that the log's note lists."""

    def __init__(self, paths: LogPaths, options: StoreOptions, format: Format) -> None:
        self._paths = paths
        self._folder = paths.folder
        self._is_shared = paths.folder.is_shared
        self._options = options
        self._format = format
        self._has_joined = options.is_operation  # Settings are noted once, or writers would take turns.
        self._flock_works = True
        self._note_stamp: object = None
        self._checked_at = 0.0
        self._members: list[Flock | SoftLock] = []
        self._last_first = self._members
        self._specs = NO_NOTE.locks
        self._flocks: list[Flock] = []
        self.markers: list[SoftLock] = []
        self.can_be_lost = self._is_shared  # Whether a lock can be taken from a process that lives.
        self.note = NO_NOTE
        self.waits = Waits(local=not self._is_shared)
        self.has_timed_out = False

    @property
    def folders(self) -> set[str]:
        """The folders that hold the log's files, its locks and its spill folders."""
        inside = self._paths.data, *(lock.path for lock in self._members), *self.note.spill_folders
        return {self._folder.path, *map(os.path.dirname, inside)}

    @property
    def expects_late_writes(self) -> bool:
        return self.note.has_nfs_client or self._folder.has_late_writes

    def acquire(self, timeout: float | None = None) -> None:
        """Take every lock, or raise LockTimeout. The caller must `release`, also after an exception.

        By default it waits for `lock_timeout`. After a timeout it only tries, until the lock has come again,
        so that a stopped holder costs one wait, and not one for each record.
        """
        waited_before = self.waits.total
        try:
            if not self._members:
                self._join(timeout)
                self.acquire(timeout)
                self._warn_of_options()  # Only now is it known whether flock works.
                return
            for lock in self._members:
                if not lock.try_acquire():
                    self._wait_for(lock, timeout, waited_before)
            self.has_timed_out = False
            if self._is_shared:
                self._checked_at = time.monotonic()
                self._folder.begin_turn()
        except FlockUnsupported as error:
            self._give_up_flock(error)
            self.acquire(timeout)

    def release(self) -> None:
        if self._is_shared:
            self._folder.end_turn()
        for lock in self._last_first:
            lock.release()

    def are_current(self) -> bool:
        """Whether the held locks are those that a new writer would take: no lock file or note has changed."""
        return all(lock.is_current() for lock in self._members) and self._stamp_of_note() == self._note_stamp

    def confirm(self, timeout: float | None = None) -> bool:
        """Exchange the held locks until they are current. Return whether they already were."""
        for attempt in range(10):
            if self.are_current():
                return not attempt
            self.release()
            self.close()
            self.acquire(timeout)
        raise OSError(errno.ENOLCK, "its lock file is deleted again and again", self._paths.data)

    def ensure_held(self) -> None:
        """Raise if a lock has been lost. Call this before a step that cannot be undone."""
        _ensure_held(self._members)
        if self._is_shared and not read_note(self._paths).locks <= self._specs:
            raise OSError(errno.ENOLCK, "a writer with another lock has just joined", self._paths.data)

    def check_held(self) -> None:
        """Like `ensure_held`, but cheap enough for each write, since it trusts a recent check."""
        if self.markers:
            self.renew_markers()
        elif (now := time.monotonic()) > self._checked_at + NOTE_TRUST_SECONDS:
            self.ensure_held()
            self._checked_at = now

    def renew_markers(self) -> None:
        """Keep the soft locks from going stale, or raise if one is lost. Another thread may call this."""
        _ensure_held(self.markers)

    def renewing(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the chunks of a long write, and renew the soft locks between them."""
        for chunk in chunks:
            self.renew_markers()
            yield chunk

    def open_fenced(self, path: str) -> KeptDescriptor:
        """Open a hidden file. Where the file system can, it refuses writes to it once our lock is lost."""
        file = self._folder.keep(path)
        self._folder.move_high(file)
        if self._folder.flock_holds and not self.markers and file.fence():
            _ensure_held(self._flocks)  # Otherwise the fence belongs to a later lease than the lock.
        return file

    def yield_to_unseen_writer(self, write_began: float) -> None:
        """Raise if an unfinished write of that time may be under a flock that this mount ignores."""
        if (
            self._folder.flock_is_local
            and any(lock.kind == "flock" for lock in self.note.locks)
            and write_began < os.stat(self._paths.note).st_mtime + 2 * NOTE_TRUST_SECONDS
            and write_began > time.time() - processes.STALE_SECONDS
        ):
            raise LockTimeout(
                "a process on another host is in mid-write, under a flock that this mount ignores"
            )

    def file_of(self, path: str) -> KeptDescriptor | None:
        """Return the open lock file. While it is locked, Windows and SMB let no other descriptor use it."""
        file = next((lock.file for lock in self._flocks if lock.path == path), None)
        return file if file and file.is_ours() else None

    def close(self) -> None:
        """Close the locks. The next `acquire` reads the note again."""
        members, self._members, self._last_first, self._flocks, self.markers = self._members, [], [], [], []
        for lock in members:
            lock.close()

    def _wait_for(self, lock: Flock | SoftLock, asked: float | None, waited_before: float) -> None:
        usual = 0.0 if self.has_timed_out else self._options.lock_timeout
        timeout = usual if asked is None else asked
        if self.waits.poll(lock.try_acquire, timeout, waited_before):
            return
        self.has_timed_out |= asked is None
        error = LockTimeout(f"{lock.holder()} has held the lock {lock.path} for over {timeout:g} s")
        if not lock.is_current():
            lock.close()
        raise error

    def _join(self, timeout: float | None) -> None:
        """Read the note, add this writer to it, and choose the locks."""
        permissions = self._paths.permissions(self._options.permissions)
        is_operation = self._options.is_operation
        if is_operation and not (self._read_note().locks and self._folder.flock_is_local):
            self._choose(self.note.locks | _BESIDE)
            return
        if not self._folder.exists(self._paths.note) and self._options.lock_folder is None:
            create_note(self._paths, self._own_note(NO_NOTE), permissions)
        while (noted := self._read_note()) != (wanted := noted.including(self._own_note(noted))):
            # Operations always hold the marker beside the file, so none runs while a lock elsewhere is added.
            elsewhere = {LockSpec("soft", None)} if wanted.locks - noted.locks - _BESIDE else set()
            self._choose(wanted.locks | elsewhere)
            try:
                self.acquire(timeout)
                if read_note(self._paths) == noted:
                    replace_note(self._paths, wanted, permissions)
                    self._has_joined = True
                    self._outwait_flock(noted, wanted)
            finally:
                self.release()
                self.close()
        self._has_joined = True
        self._choose(noted.locks | _BESIDE if is_operation else noted.locks)

    def _outwait_flock(self, noted: Note, wanted: Note) -> None:
        """Keep the newly noted soft lock until other hosts' writers, whom our flock misses, have seen it."""
        flock_reaches_them = not self._is_shared or (self._folder.flock_holds and self._flock_works)
        if {lock.kind for lock in noted.locks} == {"flock"} != {lock.kind for lock in wanted.locks}:
            time.sleep(0 if flock_reaches_them else 2 * NOTE_TRUST_SECONDS)

    def _warn_of_options(self) -> None:
        if self._options.is_operation:
            return
        if len({lock.kind for lock in self._members}) > 1:
            self._format.reporter.warn_once(
                "its writers differ in their `lock` option or their mounts, so both flock and the soft lock "
                f"are taken. To take one, give them the same option and delete {self._paths.note} while none "
                "is running"
            )
        if self._is_shared and (folder := self._options.lock_folder) and not folder_at(folder).is_shared:
            self._format.reporter.warn_once(
                "`lock_file_directory` is on this host's own disk, so its lock stops no other host. If other "
                f"hosts write this file, leave the option out, or name a shared folder in place of {folder}"
            )

    def _read_note(self) -> Note:
        self._note_stamp = self._stamp_of_note()  # This comes first, so a change in between is noticed later.
        self.note = read_note(self._paths)
        return self.note

    def _stamp_of_note(self) -> object:
        status = self._folder.look_up(self._paths.note)
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    def _own_note(self, noted: Note) -> Note:
        may_flock = self._flock_works and not any(lock.kind == "soft" for lock in noted.locks)
        note = _note_of(self._paths, self._format, self._options, may_flock)
        return note._replace(settings={}, machine="") if self._has_joined else note

    def _choose(self, specs: frozenset[LockSpec]) -> None:
        """Set the locks, in the order that every writer uses. One in a folder that is missing is left out."""
        permissions = self._paths.permissions(self._options.permissions)
        self._specs = specs
        members: dict[str, Flock | SoftLock] = {}  # Two specs can name one lock.
        for kind, folder in sorted(specs, key=str, reverse=True):
            is_there = folder in (None, self._options.lock_folder) or os.path.isdir(folder or "")
            if is_there and (kind == "soft" or self._flock_works):
                lock: Flock | SoftLock
                if kind == "soft":
                    lock = SoftLock(self._paths, _lock_folder(self._paths, folder), permissions)
                else:  # A lock file stays in place, so the listing of the log's turn serves for it too.
                    place = _lock_folder(self._paths, folder) if folder else self._folder
                    lock = Flock(self._paths, place, permissions)
                members.setdefault(lock.path, lock)
        self._members = list(members.values())
        self._last_first = self._members[::-1]
        self._flocks = [lock for lock in self._members if isinstance(lock, Flock)]
        self.markers = [lock for lock in self._members if isinstance(lock, SoftLock)]
        self.can_be_lost = self._is_shared or bool(self.markers)

    def _give_up_flock(self, error: FlockUnsupported) -> None:
        self.release()
        self.close()
        if self._options.lock == "flock":
            raise error
        self._flock_works = False
        if self._options.lock == "auto":
            self._format.reporter.warn_once(
                f"flock does not work here ({error.strerror}), so the soft lock is used. "
                'Set lock="soft" for every writer'
            )


def introduce_writer(paths: LogPaths, format: Format, options: StoreOptions) -> None:
    """Give the log a note if it has none, and add our `spill_directory` to it. This takes no lock."""
    ours, permissions = (
        _note_of(paths, format, options, may_flock=True),
        paths.permissions(options.permissions),
    )
    unlocked = ours._replace(locks=frozenset())
    with suppress(OSError):
        if not paths.folder.exists(paths.note):
            create_note(paths, ours if options.lock_folder is None else unlocked, permissions)
        if not ours.spill_folders <= (noted := read_note(paths)).spill_folders:
            replace_note(paths, noted.including(unlocked), permissions)


def _note_of(paths: LogPaths, format: Format, options: StoreOptions, may_flock: bool) -> Note:
    """Return what a writer adds to the note."""
    kind = options.lock
    if kind in ("auto", "both"):
        kind = "flock" if may_flock and _lock_folder(paths, options.lock_folder).flock_holds else "soft"
    return Note(
        frozenset({LockSpec(kind, options.lock_folder)}),
        frozenset({paths.spills(options.spill_folder)} if options.spill_folder else ()),
        settings_of(format, options),
        has_nfs_client=paths.folder.has_late_writes,
        machine=processes.machine() if paths.folder.is_object_store else "",
    )


def _lock_folder(paths: LogPaths, folder: str | None) -> Folder:
    """Return a folder object of the lock's own. If the log is local, only this host needs to see its lock."""
    if folder is None or not paths.folder.is_shared:
        return type(paths.folder)(folder or paths.folder.path, paths.folder.mount)
    return folder_at(folder, writing=True)


def _ensure_held(locks: Sequence[Flock | SoftLock]) -> None:
    for lock in locks:
        if not lock.is_held():
            raise OSError(errno.ENOLCK, "its lock was deleted, or taken away as stale", lock.path)
