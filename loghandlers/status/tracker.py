"""Keeps a handler's status file up to date: who writes it, its last step, and how it has ended."""

import errno
import logging
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from loghandlers.formats.base import Entry
from loghandlers.fs import files, processes
from loghandlers.records.context import Context
from loghandlers.records.lanes import Lanes
from loghandlers.records.secrets import Secrets
from loghandlers.report import Reporter
from loghandlers.status import errors, file
from loghandlers.status.file import Header, StatusFile, as_step
from loghandlers.status.leftovers import Leftovers
from loghandlers.store.device import is_device
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.shared_file import SharedFile
from loghandlers.store.writer import Writer

_PROGRESS_SECONDS = 1.0  # between the records whose time and step are stored; all others cost nothing
_TIDY_SECONDS = 1.0  # between the looks that a trace's handler takes for dead processes, on a local disk
_TIDY_SHARE = 0.002  # of a process's time, which they may take at most
_RETRY_SECONDS = 5.0  # after the file could not be written
_FIRST_PID = os.getpid()  # a process with another pid has been forked
_PER_WRITER = ("{rank", "{host", "{pid", "{thread")
# Other errors are either mended by a new file, or hit the log too, whose writer then warns.
_WORTH_A_WARNING = (errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST)

# Handlers that were closed while an exception was under way, as in a `finally`. It may yet end the process.
_closed_during_errors: deque[tuple[str, "Tracker"]] = deque(maxlen=16)


@dataclass(slots=True)
class SpanHistory:
    """What a process knows of its spans of one name."""

    name: str  # without secrets
    order: int  # how many other names the process had entered before this one
    longest: int = -1  # in microseconds; -1 until a span has ended


SpanLabel = tuple[SpanHistory, bytes]  # the bytes are a span's line up to `args`


class Handler(Protocol):
    """What this layer needs of a handler."""

    secrets: Secrets
    formatter: logging.Formatter | None
    filters: list[Any]
    _label: str
    _rows_are_as_logged: bool
    _context: Context
    _store: StoreOptions
    _reporter: Reporter
    _ranks: frozenset[int] | None
    _inheritance: Any

    def _takes_this_rank(self) -> bool: ...
    def _writer_for(self, thread: str | None) -> Writer: ...
    def _new_writer(self, path: str) -> Writer: ...


class Tracker:
    """The status of one handler in one process. Its file is created with the first record or span."""

    def __init__(self, handler: Handler, *, is_on: bool = True) -> None:
        self.handler = handler
        self.is_on = is_on
        self.file: StatusFile | None = None

        # The handler sets these.
        self.is_trace = False
        self.lanes = Lanes()
        self.latest: tuple[Entry, float] | None = None  # the last record's entry and time, until noted
        self.due = 0.0 if is_on else math.inf  # a record from this time on must call `note_progress`

        # These serve `entered.py`.
        self.takes_spans = False  # whether `open_for_spans` has been called for the open file
        self.takes_all_spans = False  # and no span needs a check of the rank, or for a second handler
        self.context: dict[str, Any] = {}  # the handler's context and static fields that need no record
        self.span_history: dict[str, SpanHistory] = {}  # by name
        self.span_labels: dict[tuple[object, ...], SpanLabel] = {}  # by name, track, task and thread
        self.unwinding = errors.Unwinding()

        self._is_closed = False
        self._began = now()
        self._pid = os.getpid()
        self._progress: tuple[int, int | float | None, int] = 0, None, 0  # as in its slot
        self._leftovers: Leftovers | None = None
        self._retry_at = 0.0
        self._tidy_at = 0.0

    @property
    def is_in_its_process(self) -> bool:
        """False in a forked child, whose handler has a tracker of its own."""
        return self._pid == os.getpid()

    def note_progress(self) -> None:
        """Store the time and the step of the record that the handler has just written."""
        seconds = time.time()
        self.due = seconds + _PROGRESS_SECONDS
        try:
            if self.file and self.file.is_lost():
                self._drop_file()
            if status := self.open():
                self._write_progress(status)
                if seconds >= self._tidy_at:
                    self._tidy(status)
        except OSError as error:
            self.give_up(error)

    def open(self) -> StatusFile | None:
        """Return the file, with the present rank and the state `running`, or None if there can be none."""
        process = self.handler._context.process()
        rank = process.rank if process.has_rank else None
        if self.file is None and self.is_on and time.monotonic() >= self._retry_at:
            self._create(process.host, rank)
        if (status := self.file) and (status.header.state != "running" or status.header.rank != rank):
            header = status.header
            header.rank, header.is_worker = rank, _is_worker(status.folder, rank)
            header.state, header.ended, header.error, header.failed_in = "running", 0, "", []
            self.span_labels.clear()
            status.write_header()
        self._is_closed = False
        return status

    def open_for_spans(self) -> None:
        """Open the file. Also create a trace, since readers find a dead process's spans by way of that."""
        handler = self.handler
        try:
            self.takes_spans = bool(status := self.open())
            facts, names = handler._context.process()._asdict() | {"pid": self._pid}, handler._context.names
            self.context = {name: facts[name] for name in names if name in facts} | handler._context._static
            self.takes_all_spans = self.takes_spans and not (handler._ranks or handler._inheritance)
            if status and self.is_trace:
                path = os.path.join(os.path.dirname(status.folder), status.header.log)
                with suppress(OSError, ValueError):  # the span's own event meets the same error, and warns
                    if not os.path.exists(path):
                        self._with_lock(path, SharedFile.write_header)
        except OSError as error:
            self.give_up(error)

    def announce(self) -> None:
        """Open the file before a child is started, so that the child can tell that it is a worker."""
        folder = os.path.dirname(self.handler._label)
        has_folder = os.path.isdir(folder.removesuffix(f"{os.sep}framework"))  # so it has no placeholder
        if self.is_on and has_folder and not self._is_closed and self.handler._takes_this_rank():
            try:
                self.open()
            except OSError as error:
                self.give_up(error)

    def close(self, error: BaseException | None = None) -> None:
        """Store that the handler is closed, by `error` if one is given. A later record opens it again."""
        status, was_closed, self._is_closed = self.file, self._is_closed, True
        self.takes_spans = self.takes_all_spans = False
        if status is None or was_closed:
            return
        self.due = 0.0
        try:
            self._write_progress(status)
            self._write_end(status, error)
            if self.is_trace:
                self._tidy(status)
            if status.has_open_spans:
                return  # the file stays locked, so that they are not taken for a dead process's
            self.file = self._leftovers = None
            if status.header.is_worker:
                files.discard(status.path)
            elif error is None and (under_way := sys.exception()):
                _closed_during_errors.append((errors.describe(under_way), self))
        except OSError as problem:
            self.give_up(problem)

    def end(self, error: BaseException | None) -> None:
        """Close for good, since the process exits: by `error`, if one is given."""
        self.close(error)
        self.file = None  # a daemon thread's spans keep it open
        self.is_on, self.due = False, math.inf

    def end_after_all(self, error: BaseException) -> None:
        """Like `end`, for a handler that has been closed without that error."""
        with suppress(OSError):
            self.open()
        self.end(error)

    def give_up(self, error: OSError) -> None:
        """Delete a file that cannot be written, as it would soon be wrong. A later record makes another."""
        if not error.errno:  # from a signal handler
            raise error
        self._drop_file()
        if error.errno != errno.EBADF:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        if error.errno in _WORTH_A_WARNING:
            self.handler._reporter.warn_once(
                f"its status cannot be stored ({error.strerror}), so `loghandlers status` lacks this process"
            )

    def __del__(self) -> None:
        with suppress(Exception):
            if self.is_in_its_process:
                self.close()

    def _drop_file(self) -> None:
        status, self.file, self._leftovers = self.file, None, None
        self.takes_spans = self.takes_all_spans = False
        if status:
            files.discard(status.path)

    def _create(self, host: str, rank: int | None) -> None:
        handler = self.handler
        path = handler._writer_for(threading.current_thread().name).path
        if not os.path.isabs(path) or is_device(path):  # a stream has only a label
            self.is_on, self.due = False, math.inf
            return
        folder, log = os.path.split(path)
        header = Header(
            host=host,
            pid=self._pid,
            rank=rank,
            born=processes.birth_of(self._pid),
            began=self._began,
            log=log,
            pattern=os.path.basename(handler._label),
            depth=_depth(handler._label),
            is_trace=self.is_trace,
            is_worker=_is_worker(os.path.join(folder, file.FOLDER), rank),
        )
        status = StatusFile(folder, header, LogPaths(path).permissions(handler._store.permissions))
        if self.file:  # another thread was faster
            files.discard(status.path)
            return
        self.file, self._tidy_at = status, 0.0
        self._leftovers = Leftovers(status)
        self._leftovers.delete_own_closed()

    def _write_progress(self, status: StatusFile) -> None:
        latest, self.latest = self.latest, None
        if latest:
            entry, created = latest
            when = int(min(now(), max(self._began, created * 1e6)))  # a forwarded record has another clock
            step = _step_in(entry)
            self._progress = (when, *self._progress[1:]) if step is None else (when, step, when)
        if self._progress[0]:
            status.write(orjson.dumps(self._progress) + b"\n", file.PROGRESS_AT)

    def _write_end(self, status: StatusFile, error: BaseException | None) -> None:
        header, handler = status.header, self.handler
        header.state, header.ended = "finished", now()
        if error is not None:
            text, is_from_a_span = self.unwinding.explain(error)
            may_mask = handler.filters or handler.formatter
            header.state = "failed"
            header.error = text.partition(":")[0] if may_mask else handler.secrets.mask(text)
            if is_from_a_span:
                header.ended, header.failed_in = self.unwinding.time, self.unwinding.spans
        status.write_header()

    def _tidy(self, status: StatusFile) -> None:
        """Tidy up after other processes. On a network mount, that is done only on opening and closing."""
        began, self._tidy_at = time.time(), math.inf
        with suppress(OSError, ValueError):  # it is left to the next writer, or to `check --repair`
            if self._leftovers:
                self._leftovers.tidy(self._with_lock)
        if self.is_trace and not status.header.is_shared:
            self._tidy_at = time.time() + max(_TIDY_SECONDS, (time.time() - began) / _TIDY_SHARE)

    def _with_lock(self, path: str, work: Callable[[SharedFile], None]) -> None:
        with closing(self.handler._new_writer(path)) as writer:
            writer.run(work)


def now() -> int:
    """The time as a trace has it, in microseconds since the epoch."""
    return time.time_ns() // 1000


def fail_closed_handlers(error: BaseException) -> None:
    """Store an uncaught exception for the handlers that were closed while it was under way."""
    for text, tracker in list(_closed_during_errors):
        if text == errors.describe(error) and tracker.is_in_its_process:
            tracker.end_after_all(error)


def is_importing_main() -> bool:
    """Whether this is a spawned child that is running its parent's main module again, before its own work."""
    process = sys.modules["multiprocessing"].current_process()  # the first handler has imported that module
    return getattr(process, "_inheriting", False)


def _step_in(entry: Entry) -> int | float | None:
    """Take the step from an entry, and not from its record, so that filters and `exclude` apply."""
    try:
        if isinstance(entry, dict):  # a table's cells
            return as_step(entry.get("step"))
        if isinstance(entry, str):  # a line, which a formatter may have made anything but JSON
            return as_step(orjson.loads(entry)["step"]) if '"step":' in entry else None
        event = "{" + entry[2].partition("\n")[0]
        return as_step(orjson.loads(event)["args"]["step"]) if '"step":' in event else None
    except (ValueError, LookupError, TypeError):
        return None


def _is_worker(status_folder: str, rank: int | None) -> bool:
    """Whether this process is the child of one that has the same rank, and logs to the same folder."""
    if is_importing_main():
        return True
    parent = sys.modules["multiprocessing"].parent_process()
    if not (parent or os.getpid() != _FIRST_PID) or not os.path.isdir(status_folder):
        return False
    pids = {os.getppid(), parent.pid} if parent else {os.getppid()}
    parents = tuple(file.name_prefix(rank, processes.tag(pid)) for pid in pids)
    return any(name.startswith(parents) for name in os.listdir(status_folder))


def _depth(label: str) -> int:
    """How many of a log's folders lie within its run: a timeline's, and those of each rank or writer."""
    folders = os.path.dirname(label).split(os.sep)
    own = (len(folders) - at for at, name in enumerate(folders) if any(mark in name for mark in _PER_WRITER))
    return next(own, int(folders[-1] == "framework" and label.endswith(".tmp")))
