"""Reads status files, whose format is in `file.py`, and finds out whether their processes live."""

import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from loghandlers.formats.trace.writer import Lane
from loghandlers.fs import files, processes
from loghandlers.fs.folders import folder_at
from loghandlers.report import Reporter
from loghandlers.status import file
from loghandlers.status.file import Header, as_step

if sys.platform != "win32":
    import fcntl

_NAME = re.compile(rf"\.(x|\d+)\.({processes.TAG})\.(\w+)\.(\w+)\.\w+(?:\.new|\.settling|\.settled)?")
_READS = 4  # a read can overlap a write
_MARKS = file.OPEN, file.ENDING, file.FREE
_LATEST_TIME = 2**63 // 1000
_FIELD_TYPES = {name: list if kind == list[str] else kind for name, kind in Header.__annotations__.items()}


class Name(NamedTuple):
    """A status file's name, and what it tells."""

    text: str
    rank: int
    tag: str
    pattern: str  # as a digest
    log: str  # likewise


class OpenSpan(NamedTuple):
    name: str
    start: int
    longest: int | None  # the longest that a span of this name has taken in this process; None for the first
    order: int  # how many other names the process had entered before it first entered this one
    thread: str  # the name of its thread, and of its task
    lane: Lane
    args: dict[str, Any]
    is_ending: bool  # its block has ended, so the trace may have its event


@dataclass
class Stored:
    """What a status file holds."""

    path: str
    tag: str
    header: Header
    modified: int  # by the file server's clock
    is_copy: bool  # whether it is not the file that the process writes to
    last_record: int | None = None
    step: int | float | None = None
    step_time: int = 0
    spans: list[OpenSpan] = field(default_factory=list)  # oldest first
    span_time: int = 0  # when a span was last entered or left
    is_whole: bool = True  # False if damaged slots were left out
    is_alive: bool | None = None  # None if that cannot be known

    @property
    def seen(self) -> int:
        """The latest time at which the process is known to have run."""
        return max(self.header.began, self.header.ended, self.last_record or 0, self.span_time)

    @property
    def has_unfinished_spans(self) -> bool:
        """Whether its process has died in spans that are yet to be copied to the trace."""
        is_due = self.header.is_trace and self.is_alive is False and not self.path.endswith(file.SETTLED)
        return is_due and bool(self.spans)


class StatusFolder:
    """The status files of the logs in one folder. A damaged one is skipped, with a warning to `reporter`."""

    def __init__(self, log_folder: str, reporter: Reporter | None = None) -> None:
        self.path = os.path.join(log_folder, file.FOLDER)
        self._folder = folder_at(self.path)
        self._reporter = reporter

    def names(self) -> list[Name]:
        try:
            matches = filter(None, map(_NAME.fullmatch, self._folder.names()))
        except OSError as error:
            self._skip(self.path, error)
            return []
        return [Name(match[0], int(match[1].replace("x", "0")), *match.group(2, 3, 4)) for match in matches]

    def read_all(self, logs: Collection[str] | None = None) -> list[Stored]:
        """Read all files, or those for these logs and their writers' traces. Try again if one is renamed."""
        for _ in range(_READS):
            chosen = names = self.names()
            if logs is not None:
                digests = set(map(processes.digest, logs))
                writers = {name.tag for name in names if name.log in digests}
                chosen = [name for name in names if name.tag in writers]
            found = list(self.read(chosen))
            if len(found) == len(chosen) or self.names() == names:
                break
        return [
            stored for stored in found if logs is None or stored.header.log in logs or stored.header.is_trace
        ]

    def read(self, names: Iterable[Name]) -> Iterator[Stored]:
        for name in names:
            path = os.path.join(self.path, name.text)
            try:
                yield (stored := self._read(path, name.tag))
                if not stored.is_whole:
                    raise _damaged()
            except (OSError, ValueError) as error:
                if not path.endswith(file.NEW):
                    self._skip(path, error)

    def _read(self, path: str, tag: str) -> Stored:
        stored = self._parse_file(path, tag)
        if stored.header.state != "running" and not stored.spans:
            return stored
        is_alive = self._is_alive(stored)
        if is_alive is False:  # it may have written more before it ended
            stored = self._parse_file(path, tag)
        stored.is_alive = is_alive
        return stored

    def _parse_file(self, path: str, tag: str) -> Stored:
        with self._folder.open(path) as opened:
            for _ in range(_READS - 1):
                with suppress(ValueError):
                    if (stored := _parse(path, tag, opened)).is_whole:
                        return stored
            return _parse(path, tag, opened)

    def _is_alive(self, stored: Stored) -> bool | None:
        header, folder = stored.header, self._folder
        if processes.is_here(stored.tag):
            if processes.is_known_dead(stored.tag):
                return False
            return processes.birth_of(header.pid) in ("", header.born)
        if sys.platform == "win32" or stored.is_copy or not (header.is_locked and folder.flock_holds):
            return None
        if folder.is_shared and not header.is_shared:  # clients do not see a flock on the server's own disk
            return None
        # On the server's own disk, a client's flock shows as a POSIX lock.
        lock: Callable[[int, int], object] = fcntl.flock
        if header.is_shared and not folder.is_shared:
            lock = fcntl.lockf
        with folder.open(stored.path) as opened, folder.lock_gate():
            try:
                lock(opened.fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except OSError as error:
                return True if isinstance(error, BlockingIOError) else None
        return False

    def _skip(self, path: str, error: Exception) -> None:
        if self._reporter and getattr(error, "errno", None) not in files.GONE:
            reason = getattr(error, "strerror", None) or error
            self._reporter.warn_once(f"{path}: {reason}, so a process's status is missing or incomplete")


def _parse(path: str, tag: str, opened: files.Descriptor) -> Stored:
    """Raises ValueError if the header is damaged."""
    status = os.fstat(opened.fd)
    data = opened.read(min(status.st_size, file.MOST_BYTES), 0)
    header = _header(_json(data[: file.PROGRESS_AT]))
    stored = Stored(path, tag, header, status.st_mtime_ns // 1000, is_copy=status.st_ino != header.inode)
    for at in range(file.PROGRESS_AT, len(data), file.SLOT_BYTES):
        slot = data[at : at + file.SLOT_BYTES]
        try:
            if slot[:1] == b"\0":
                continue
            if at == file.PROGRESS_AT:
                stored.last_record, stored.step, stored.step_time = _progress(slot)
            else:
                _add_span(stored, slot)
        except ValueError:
            stored.is_whole = False
    stored.spans.sort(key=lambda span: (span.start, span.order))
    return stored


def _header(fields: Any) -> Header:
    if not isinstance(fields, dict) or type(version := fields.pop("version", None)) is not int:
        raise _damaged()
    if version != file.VERSION:
        raise ValueError(f"it has format version {version}, which needs a later loghandlers")
    if not all(name in fields and isinstance(fields[name], kind) for name, kind in _FIELD_TYPES.items()):
        raise _damaged()
    header = Header(**{name: fields[name] for name in _FIELD_TYPES})
    is_sound = header.state in ("running", "finished", "failed") and 0 <= header.depth < 256
    if not (is_sound and _are_times(header.began, header.ended) and _are_texts(header.failed_in)):
        raise _damaged()
    return header


def _progress(slot: bytes) -> tuple[int, int | float | None, int]:
    match _json(slot):
        case [int(time), int() | float() | None as step, int(step_time)] if _are_times(time):
            return time, step, step_time
    raise _damaged()


def _add_span(stored: Stored, slot: bytes) -> None:
    """Even a free slot tells when its span ended, and which step the process had reached."""
    match _json(slot[file.SPAN_HEAD.size :]):
        case [str(name), int(order), str(thread), [str(), bool(), str(), str()] as lane, dict(args)]:
            mark, time, start, longest = file.SPAN_HEAD.unpack_from(slot)
        case _:
            raise _damaged()
    if mark not in _MARKS or not _are_times(time, start, longest + 1):
        raise _damaged()
    span = OpenSpan(
        name, start, None if longest < 0 else longest, order, thread, Lane(*lane), args, mark == file.ENDING
    )
    stored.span_time = max(stored.span_time, time, start)
    if start > stored.step_time and (step := as_step(args.get("step"))) is not None:
        stored.step, stored.step_time = step, start
    if mark != file.OPEN and stored.header.is_trace:
        stored.last_record = max(stored.last_record or 0, time)
    if mark == file.OPEN or (mark == file.ENDING and stored.header.is_trace):
        stored.spans.append(span)


def _json(slot: bytes) -> Any:
    try:
        return json.loads(slot.partition(b"\n")[0])
    except (ValueError, RecursionError):
        raise _damaged() from None


def _are_times(*values: int) -> bool:
    return all(0 <= value < _LATEST_TIME for value in values)


def _are_texts(values: list[Any]) -> bool:
    return all(isinstance(value, str) for value in values)


def _damaged() -> ValueError:
    return ValueError("this hidden file is damaged")
