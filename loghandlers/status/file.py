"""Writes the status file in which one handler of one process says what that process is doing.

The file is `.status/.<rank>.<process tag>.<pattern>.<log>.<unique>` beside the log. The rank is `x` outside
a launcher, and `pattern` and `log` are digests of those fields of the Header. This is format version 1.
The file consists of slots of 1 KiB, each with one line and then bytes of no meaning:

    slots 0 to 2   the Header, as a JSON object with "version"
    slot 3         [time of the last record, the last step, time of that step's record]
    slots from 4   SPAN_HEAD, and then the line [name, order, thread, lane, args], as in `stored.OpenSpan`.
                   `longest` is -1 for None.

Times are microseconds since the epoch. A span's mark is `o` while it is open, with the time of its start.
It is `e` once its block has ended, with the time of that, and `-` once its event is surely written.
Only a span with a step reuses the slot of one with a step, so the last step is always in some slot.

After the process has died, whoever copies its spans to the trace adds `.settling` to the file's name first,
and changes that to `.settled` afterwards.

1. Only its process writes to a file, and only one thread to a span's slot, so no write needs a lock.
2. No write crosses a page, so a kill cannot cut one short.
3. Writes go to the kernel's cache, which outlives the process and sends them to a file server by itself.
   The file is not mapped into memory, since truncating it would then kill the process.
4. The process holds a flock on the file for as long as it is open, so other hosts can tell that it lives.
"""

import errno
import itertools
import json
import os
import stat
import struct
import sys
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from loghandlers.fs import files, locks, processes
from loghandlers.fs.folders import Folder, folder_at
from loghandlers.fs.permissions import Permissions

VERSION = 1
FOLDER = ".status"
NEW, SETTLING, SETTLED = ".new", ".settling", ".settled"
OPEN, ENDING, FREE = b"o", b"e", b"-"
SPAN_MARK = struct.Struct("<cq")  # a mark and its time
SPAN_HEAD = struct.Struct("<cqqq")  # those, and then the span's start and longest

SLOT_BYTES = 1024
PROGRESS_AT = 3 * SLOT_BYTES
SPANS_AT = 4 * SLOT_BYTES
MOST_BYTES = SPANS_AT + 10_000 * SLOT_BYTES

_open_files: "weakref.WeakSet[StatusFile]" = weakref.WeakSet()


@dataclass
class Header:
    """Who writes the file, and how it has ended."""

    host: str
    pid: int
    rank: int | None
    born: str  # when the kernel started the process, which tells it from a later one with the same pid
    began: int  # when the handler was made
    log: str  # the name of the log's open file
    pattern: str  # that name with its placeholders, which all shards share
    depth: int  # how many folders the log lies below its run
    is_trace: bool
    is_worker: bool = False  # whether its parent has the same rank, and logs to the same folder
    inode: int = 0  # a copy of the file has another
    is_locked: bool = False
    is_shared: bool = False  # whether the folder is on a network mount
    state: str = "running"  # or "finished", or "failed"
    ended: int = 0
    error: str = ""
    failed_in: list[str] = field(default_factory=list)  # the spans in which the error was raised


class StatusFile:
    """An open status file. It is closed with its last reference, so never while a thread writes to it."""

    def __init__(self, folder: str, header: Header, permissions: Permissions) -> None:
        """Create the file for a log in `folder`. It gets its name only once it is whole and locked."""
        self.header = header
        self.folder = os.path.join(folder, FOLDER)
        self._slots: list[int] = []  # the offsets of all slots for spans
        # Whoever pops an offset owns that slot, and appends it to the same list again.
        self.free_with_step: list[int] = []
        self.free_without_step: list[int] = []
        self._new_offsets = itertools.count(SPANS_AT, SLOT_BYTES)
        self._name_end = ".".join([*map(processes.digest, [header.pattern, header.log]), os.urandom(4).hex()])
        _make_folder(self.folder, permissions)
        self.path = self._final_path() + NEW
        mount = folder_at(folder)
        self._file = mount.create(self.path, permissions)
        _open_files.add(self)
        mount.move_high(self._file)
        try:
            header.inode, header.is_shared = self._file.inode, mount.is_shared
            header.is_locked = mount.flock_holds and self._lock(mount)
            self.write_header()
        except BaseException:
            files.discard(self.path)
            raise

    @property
    def has_open_spans(self) -> bool:
        return len(self.free_with_step) + len(self.free_without_step) < len(self._slots)

    def write(self, data: bytes, offset: int) -> None:
        """Write a slot. A short write, on a full disk, leaves it damaged, and a reader says so."""
        file = self._file
        if not (time.monotonic() < file.ours_until or file.is_ours()):
            raise OSError(errno.EBADF, "the program has closed it")
        files._os.pwrite(file.fd, data, offset)

    def is_lost(self) -> bool:
        """Whether someone has deleted the file, or the program has closed it. A file server is not asked."""
        return not self._file.is_ours() or not (self.header.is_shared or os.fstat(self._file.fd).st_nlink)

    def write_header(self) -> None:
        """Store the header, send it to the file server, and put the rank into the file's name."""
        self.write(encode_header(self.header), 0)
        self._file.flush()
        if self.path != (path := self._final_path()):
            with suppress(PermissionError):  # Windows renames no open file, and readers take either name
                os.rename(self.path, path)
                self.path = path

    def new_slot(self) -> int:
        """Return the offset of a further slot for a span, or 0 if the file is full."""
        if (offset := next(self._new_offsets)) >= MOST_BYTES:
            return 0
        self._slots.append(offset)
        return offset

    def _final_path(self) -> str:
        return os.path.join(self.folder, name_prefix(self.header.rank, processes.tag()) + self._name_end)

    def _lock(self, mount: Folder) -> bool:
        if sys.platform != "win32":
            with suppress(OSError), mount.lock_gate():
                locks.lock(self._file.fd)
                return True
        return False


def name_prefix(rank: int | None, tag: str) -> str:
    """The start of the names of a process's files."""
    return f".{'x' if rank is None else rank}.{tag}."


def as_step(value: Any) -> int | float | None:
    """Return the value if it is a number that can count steps."""
    return value if type(value) in (int, float) and abs(value) < 2**63 else None


def encode_header(header: Header) -> bytes:
    """The header's line. An error that does not fit is shortened."""
    fields: dict[str, Any] = {"version": VERSION, **vars(header)}
    while len(line := json.dumps(fields).encode() + b"\n") > PROGRESS_AT and fields["error"]:
        fields["error"] = fields["error"][: len(fields["error"]) // 2]
        fields["failed_in"] = fields["failed_in"][1:]
    return line


def _close_inherited_files() -> None:
    """In a forked child, close the parent's files. Their locks must end with the parent."""
    for file in list(_open_files):
        files.close_quietly(file._file)


def _make_folder(path: str, permissions: Permissions) -> None:
    """Unless a mode is given, whoever may create a log beside this one may use the folder too."""
    if os.path.isdir(path):
        return
    permissions.make_folder(path)
    if permissions.mode is None:
        parent = os.stat(os.path.dirname(path))
        owner = permissions.owner or (parent.st_uid, parent.st_gid)
        Permissions(stat.S_IMODE(parent.st_mode), owner).apply(path)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_files)
