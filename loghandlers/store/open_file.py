"""Step 3 of a write: check the end of the data file, save the state, and write the bytes."""

import errno
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from loghandlers.formats.base import Entry, Format, Layout
from loghandlers.fs import files
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.openers import other_writer
from loghandlers.fs.permissions import Permissions
from loghandlers.fs.streams import CHUNK_BYTES, NO_CONTENT, Content
from loghandlers.store import state, swap
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths, temporary_file, temporary_path
from loghandlers.store.repair import Repairer, cut
from loghandlers.store.state import EDGE, State

# A writer that finds the file as it left it need not read the state, unless the last holder of the lock may
# have been cut off in mid-write. That takes a whole NFS lease, which is 10 s or more.
_ALONE_SECONDS = 5.0


# One write: the count of its records, their bytes, and the file's layout and latest event time after it.
Chunk = tuple[int, bytes, Layout, int]


class OpenFile:
    """The data file that a log's records go to, and its state file. Every method needs the log's lock."""

    def __init__(self, paths: LogPaths, format: Format, options: StoreOptions, locks: Locks) -> None:
        self._paths = paths
        self._folder = paths.folder
        self._format = format
        self._is_shared = paths.folder.is_shared
        self._permissions = options.permissions
        self._fsync = options.fsync
        self._locks = locks
        self._data: KeptDescriptor | None = None
        self._state_file: KeptDescriptor | None = None
        self._token = 0  # State.token when the layout was read.
        self._header = b""
        self._alone_until = 0.0  # Until then we expect no other writer, and check the data file first.
        self.is_known = False  # Whether `layout` and `state` describe the file, or it needs a `refresh`.
        self.inode = 0
        self.layout = format.blank()
        self.state = State()
        # O_APPEND protects the lines of programs that take no lock. Off local disks it trusts a cached size.
        self._appends = not (self._is_shared or self.layout.trailer)

    @property
    def is_empty(self) -> bool:
        return self.state.end <= self.layout.header_size

    @property
    def permissions(self) -> Permissions:
        """The mode and owner for the log's new files."""
        return self._paths.permissions(self._permissions)

    def content(self) -> Content:
        return self._data.content() if self._data else NO_CONTENT

    # Writing

    def write(self, entries: list[Entry], chunk: Chunk, intent: bytes = b"") -> int:
        """Append the chunk, remove its entries from the list, and return their count.

        An exception before they are removed undoes the write.
        `intent` says which checkpoint the write moves. It stays in the state until `end_transfer`.
        """
        state, locks, waiting = self.state, self._locks, len(entries)
        count, data, layout, latest = chunk
        start, tail = state.end, state.tail
        ending = data + layout.trailer
        if locks.can_be_lost:
            locks.check_held()
        file, state_file = self._data or self._create(), self._state_file or self._create_state()
        try:
            if start <= layout.header_size:
                state.opened = time.time()
            state.start, state.end, state.size = start, start + len(data), start + len(ending)
            state.head, state.tail = ending[:EDGE], ending[-EDGE:]
            state.latest, state.intent = latest, intent
            state_file.write(state.pack(), 0)
            if self._fsync:
                state_file.sync()
            file.write(ending, start)
            if self._fsync:
                file.sync()
            if locks.can_be_lost:
                locks.check_held()
            if not start:
                self.layout, self._header = layout, data[: layout.header_size]
            del entries[:count]
        except BaseException:
            self.is_known = False
            if len(entries) == waiting and not self._undo(file, data, start, tail):
                del entries[:count]
            raise
        return count

    def _undo(self, file: KeptDescriptor, data: bytes, start: int, earlier_tail: bytes) -> bool:
        """Remove what a failed `write` has left. Return False if all of `data` is in the log, and stays.

        It stays if another program has appended behind it, or if we no longer hold the lock.
        """
        trailer = self.layout.trailer if start else b""
        with suppress(OSError):
            self._locks.ensure_held()
            found = file.read(len(data) + CHUNK_BYTES, start)
            if data.startswith(found) or (
                self.layout.trailer and len(found) <= len(data + self.layout.trailer)
            ):
                cut(file, start + len(trailer))
                if trailer:
                    file.write(trailer, start)
                self.state.describe(start, start + len(trailer), earlier_tail)
                self.save_state()
                return True
        with suppress(OSError), self._folder.open(self._paths.data) as named:
            found = named.read(len(data) + CHUNK_BYTES, start)
            return not (data in found if self._appends else found.startswith(data))
        return True

    def check_last_write(self) -> None:
        """Repair a file that was emptied during the last write. After one more, no writer could tell."""
        if self.is_known and self.state.size and not self._agrees_with_state():
            self._locks.ensure_held()
            self.refresh()

    def end_transfer(self) -> None:
        self.state.intent = b""
        self.save_state()

    def reserve_number(self, sequence: int, stamp: int) -> None:
        """Save the number and time of the next rotated file, so that no kill can make a name repeat."""
        self.state.sequence, self.state.stamp = sequence, stamp
        self.save_state()

    def save_state(self) -> None:
        (self._state_file or self._create_state()).write(self.state.pack(), 0)

    def cut_at(self, end: int) -> None:
        """Drop the bytes from `end` on, which are stored elsewhere too."""
        self.is_known = False
        if self._data:
            cut(self._data, end)

    def sync(self) -> None:
        if self._data:
            self._data.sync()
            files.sync_folder(self._folder.path)

    # Catching up with other writers

    def is_current(self, now: float) -> bool:
        """Follow what other writers have appended. Return False if the log needs a `recover`."""
        file, state_file = self._data, self._state_file
        if not (self.is_known and file and state_file):
            return False
        try:
            if now < self._alone_until and self.state.agrees_with(file, self._appends, self._is_shared):
                self._alone_until = now + _ALONE_SECONDS
                return True
            size = self.state.size
            state_file.refresh()
            self.state = latest = state.read(state_file, self._paths.state)
            self._alone_until = now + _ALONE_SECONDS if latest.size == size else 0.0
            file.refresh()
            return (
                latest.token == self._token
                and not latest.intent
                and latest.agrees_with(file, self._appends, self._is_shared)
            )
        except OSError:
            return False

    def reopen(self) -> None:
        """Reopen the files if their names now belong to others, and read the state."""
        if self._state_file and not self._state_file.is_same_as(self._folder.look_up(self._paths.state)):
            self._close_state()
        if self._data and not self._data.is_same_as(self._folder.look_up(self._paths.data)):
            self.is_known = False
            self._close_data()
        if self._data:
            self._data.refresh()
        else:
            with suppress(FileNotFoundError):
                self._open_data()
        self._load_state()

    def refresh(self, coming: Sequence[Entry] = (), blank: Layout | None = None) -> None:
        """Learn the file's layout if it has changed, and repair a torn tail.

        `coming` waits to be written. `blank` is the layout to use if the file is missing or empty.
        """
        if self.is_known and self.state.token == self._token and self._agrees_with_state():
            return
        self.is_known = False
        repairer = self._data and Repairer(self._paths, self._format, self._permissions, self._data)
        if repairer:
            repairer.clear_if_headless(self.state)
        if not (repairer and self._data and self._data.size()):
            self.layout = blank or self.layout
            self._restart(NO_CONTENT, 0)
            return
        modified = os.fstat(self._data.fd).st_mtime
        inspection, content, known = repairer.repair(self.state, coming)
        self.layout = inspection.layout
        if known.boundary and known.boundary == self.state.end and content.size == self.state.size:
            self._adopt()
            return
        if not self.state.size:
            self.state.opened = modified
        self._restart(content, self._format.latest_time(content))

    def shut_out_late_write(self) -> None:
        """Make sure that an unfinished write cannot arrive after ours, and overwrite it.

        Its writer may be no dead process, but a host that was cut off from the NFS server. So the file is
        replaced by a copy. The late write then goes to the old file, and its writer finds its lock lost.
        """
        if not (self._data and (self._is_shared or self._locks.expects_late_writes)):
            return
        content = self.content()
        if not self.state.start <= content.size < self.state.size:
            return
        if status := self._folder.stat(self._paths.state):
            self._locks.yield_to_unseen_writer(status.st_mtime)
        if not self._locks.expects_late_writes or other_writer(self._paths.data):
            return
        try:
            with temporary_file(self._paths) as copy:
                self._folder.write_new(
                    copy, self._locks.renewing(content.chunks()), self.permissions, sync=True
                )
                if self._data.size() == content.size:
                    self.put_in_place(copy, self._paths.data)
        except OSError as error:  # A full disk must not stop the log for so rare a case.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EBUSY):
                raise
        self.reopen()

    def invalidate(self) -> None:
        """Make the next `refresh` inspect the file again."""
        self.is_known = False

    def use(self, format: Format) -> None:
        """Encode entries with `format`, from the next `refresh` on."""
        if format is not self._format:
            self._format, self.layout, self.is_known = format, format.blank(), False

    # Replacing and closing

    def is_untouched(self) -> bool:
        """Whether no program that takes no lock has changed, replaced or moved the file."""
        file = self._data
        return bool(
            file and file.is_same_as(self._folder.look_up(self._paths.data)) and self._agrees_with_state()
        )

    def put_in_place(self, finished: str, target: str) -> None:
        """Replace a data file with a finished one. A kill leaves the old file or the new."""
        self._locks.ensure_held()
        self.close_data()
        swap.replace(self._paths, finished, target, self._locks.ensure_held, self._format.reporter)

    def adopt_rewrite(self, layout: Layout) -> None:
        """Open a rewritten file, which has `layout`, and has just been put in the data file's place."""
        if self._fsync:
            files.sync_folder(self._folder.path)
        self._open_data()
        self.layout = layout
        self._restart(self.content(), self.state.latest)

    def close_data(self) -> None:
        """Prepare for a rename of the data file: close it, as Windows requires, and tell other writers."""
        self.is_known = False
        if self._data and self._state_file:
            self.state.token = _new_token()
            self.save_state()
            self.permissions.apply(self._paths.state)  # The next data file takes its mode from there.
        self._close_data()

    def owns_descriptors(self) -> bool:
        """Return False if the program has closed the state file. `is_current` checks the data file."""
        return self._state_file is None or self._state_file.is_ours()

    def rest(self) -> None:
        """Close what must not stay open without the lock."""
        if not self._folder.keeps_files_open:
            self.close()
        elif self._data:
            self._data.rest()

    def close(self) -> None:
        self._close_data()
        self._close_state()

    def _close_data(self) -> None:
        file, self._data = self._data, None
        files.close_quietly(file)

    def _close_state(self) -> None:
        file, self._state_file = self._state_file, None
        files.close_quietly(file)

    def _agrees_with_state(self) -> bool:
        return self._data is not None and self.state.agrees_with(self._data, self._appends)

    def _open_data(self) -> KeptDescriptor:
        file = self._folder.keep_data(self._paths.data, os.O_RDWR | (os.O_APPEND if self._appends else 0))
        self._data, self.inode = file, file.inode
        file.refresh()
        if file.read(len(self._header), 0) != self._header:
            self.is_known = False
        return file

    def _create(self) -> KeptDescriptor:
        path = self._paths.data
        self._folder.begin_file(temporary_path(self._paths), path, b"", self.permissions)
        self._header = b""
        file = self._open_data()
        if file.read(1, 0):
            self._close_data()
            raise OSError(errno.EBUSY, "another program has just created it", path)
        if not self._permissions.hold_for(os.fstat(file.fd)):
            self._format.reporter.warn_once(
                "its `chmod` or `owner` could not be applied; check this user's rights"
            )
        if self._fsync:
            files.sync_folder(self._folder.path)
        return file

    def _load_state(self) -> None:
        try:
            self._state_file = file = self._state_file or self._locks.open_fenced(self._paths.state)
            file.refresh()
            self.state = state.read(file, self._paths.state)
        except FileNotFoundError:
            self.state = State()

    def _create_state(self) -> KeptDescriptor:
        path = self._paths.state
        self._folder.begin_file(temporary_path(self._paths), path, self.state.pack(), self.permissions)
        self._state_file = self._locks.open_fenced(path)
        return self._state_file

    def _restart(self, content: Content, latest: int) -> None:
        """Make a new state for a sound file. Its new token makes other writers inspect the file again."""
        state, size = self.state, content.size
        if not size:
            self.layout = self.layout.successor()
        state.token, state.memo, state.latest = _new_token(), self.layout.memo.encode(), latest
        state.describe(max(size - len(self.layout.trailer), 0), size, content.read(EDGE, max(size - EDGE, 0)))
        if size:  # Otherwise the first write saves it.
            self.save_state()
        self._adopt()

    def _adopt(self) -> None:
        self.state.memo = self.layout.memo.encode()  # The next write saves it, for later writers.
        self._header = self.content().read(self.layout.header_size, 0)
        self._token, self.is_known = self.state.token, True


def _new_token() -> int:
    return int.from_bytes(os.urandom(7)) + 1
