"""The progress file: a log's identity, and how far the log has each batch.

It lies among the batches as `progress-GENERATION`. After a header, each line is one of these:

    [BATCH, POSITION, SKIP, GOAL]   a checkpoint
    [BATCH]                         the batch has ended, and all of it is in the log
    []                              this file is full, and the next generation takes over

A copy of the folder may hold a batch that has long been deleted here, so the log must know every batch that
it has finished. A new generation therefore lists each batch that still exists, and a batch's name has the
generation in which it began. One that is two generations old, and is not listed, is finished.
"""

import errno
import json
import os
import re
from contextlib import suppress
from typing import NamedTuple

from loghandlers.fs import files
from loghandlers.fs.folders import Folder
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.permissions import Permissions
from loghandlers.fs.streams import stream_of
from loghandlers.store.batch_files import BatchName, list_batches
from loghandlers.store.checkpoints import Checkpoint, Write
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.open_file import OpenFile
from loghandlers.store.paths import LogPaths, batches_beside, temporary_path

_NAME = re.compile(r"progress-(\d{1,18})")
_MOST_TRIES = 10
_GROWTH_BYTES = 1 << 15  # A file is full once it has grown by this much.


class Intent(NamedTuple):
    """A transfer from a batch that is under way, as the state holds it."""

    source: str
    checkpoint: Checkpoint
    write: Write

    @classmethod
    def parse(cls, data: bytes) -> "Intent | None":
        match _parse_line(data):
            case [str(source), [position, int(skip), goal], [int(start), int(length), int(crc), str(head)]]:
                return cls(source, Checkpoint(position, skip, goal), Write(start, length, crc, head))
        return None


class Progress:
    """The content of a progress file. That of a log which has none is empty."""

    def __init__(self, path: str = "", generation: int = 0) -> None:
        self.path = path
        self.generation = generation
        self.log_id = ""
        self.checkpoints: dict[str, Checkpoint] = {}
        self.finished: set[str] = set()
        self.is_full = False
        self.size = 0  # The whole lines that have been read take this many bytes.
        self.full_size = _GROWTH_BYTES

    def read(self, data: bytes) -> None:
        """Take in the bytes that follow `size`."""
        *lines, unfinished = data.split(b"\n")
        if lines and not self.size:
            header = files.parse_document(lines[0], self.path) or {}
            self.log_id = str(header.get("log", ""))
            self.full_size = _GROWTH_BYTES + int(header.get("inherited", 0))
        for line in lines:
            match _parse_line(line):
                case [str(source), int() | None as position, int(skip), goal]:
                    self.checkpoints[source] = Checkpoint(position, skip, goal)
                case [str(source)]:
                    self.finished.add(source)
                case []:
                    self.is_full = True
        self.size += len(data) - len(unfinished)  # This comes last, so an interruption only repeats lines.

    def is_finished(self, batch: BatchName, paths: LogPaths) -> bool:
        # A batch in a `spill_directory` may be on a disk that the host which began a generation cannot see.
        is_old = batch.generation < self.generation - 1 and batch.folder == paths.batches
        return batch.name in self.finished or (is_old and batch.name not in self.checkpoints)

    def owns(self, batch: BatchName, paths: LogPaths, disk: Folder) -> bool:
        """Whether the batch is this log's. A `spill_directory` outlasts a log that is deleted or copied."""
        if batch.folder == paths.batches:
            return True
        with disk.open(batch.path) as file:
            header = files.parse_document(stream_of(file.content()).readline(), batch.path) or {}
        if not header.get("log"):  # Its writer could not reach the log's folder.
            return True
        original = read_progress(LogPaths(str(header.get("path"))))
        is_copy = original.log_id == self.log_id and _inode_of_folder(original) != _inode_of_folder(self)
        return header["log"] == self.log_id and not is_copy


def read_progress(paths: LogPaths) -> Progress:
    """Read the progress file without the lock."""
    while progress := _newest(paths):
        try:
            with paths.folder.open(progress.path) as file:
                progress.read(file.read(file.size(), 0))
            return progress
        except OSError as error:
            if error.errno not in files.GONE or not _is_replaced(paths, progress):
                raise
    return Progress()


def identify(paths: LogPaths, permissions: Permissions) -> Progress:
    """Read the progress file without the lock, after giving the log an identity if it has none."""
    paths.folder.make_subfolder(paths.batches, permissions)
    if not _newest(paths):
        _publish(paths, 0, os.urandom(8).hex(), b"", permissions)
    return read_progress(paths)


class ProgressFile:
    """The ledger of a log's batches. Every method needs the log's lock, and `catch_up` comes first."""

    def __init__(self, paths: LogPaths, file: OpenFile, locks: Locks, *, sync: bool) -> None:
        self._paths = paths
        self._data = file
        self._locks = locks
        self._sync = sync
        self._file: KeptDescriptor | None = None
        self._is_in_place = False  # The folder watch vouches that the file has not been deleted.
        self._intent: Intent | None = None
        self.known = Progress()

    def catch_up(self) -> Progress:
        """Read what other writers have added, and begin the next generation if this one is full."""
        for _ in range(_MOST_TRIES):
            try:
                self._read_new_lines(self._current_file())
            except OSError as error:
                self.close()
                if error.errno not in files.GONE or not _is_replaced(self._paths, self.known):
                    raise
                continue
            if not self.known.is_full and self.known.size <= self.known.full_size:
                return self.known
            self._begin_generation()
        raise OSError(errno.ESTALE, "it is deleted again and again", self._paths.batches)

    def checkpoint(self, source: str) -> Checkpoint:
        return self.known.checkpoints.get(source, Checkpoint())

    def begin(self, source: str, checkpoint: Checkpoint, write: Write) -> bytes:
        self._intent = Intent(source, checkpoint, write)
        return json.dumps(self._intent).encode()

    def commit(self) -> None:
        if self._intent:
            self.advance(self._intent.source, self._intent.checkpoint)
        self._data.end_transfer()

    def advance(self, source: str, checkpoint: Checkpoint) -> None:
        self._append(_line(source, *checkpoint))

    def finish(self, source: str) -> None:
        """Say that a batch has ended, and that all of it is in the log. It may then be deleted."""
        self._append(_line(source))

    def recover(self) -> None:
        """Finish or undo an interrupted transfer. This must come before any other change to the file."""
        self._is_in_place = False
        if not self._data.state.intent:
            return
        intent, content = Intent.parse(self._data.state.intent), self._data.content()
        if intent and intent.write.is_whole_in(content):
            self.catch_up()
            self.advance(intent.source, intent.checkpoint)
            self.rest()
        elif intent and intent.write.is_cut_in(content):
            self._data.cut_at(intent.write.start)
        self._data.end_transfer()

    def rest(self) -> None:
        """Close the file, if it must not stay open without the lock."""
        if not self._paths.folder.keeps_files_open:
            self.close()

    def close(self) -> None:
        file, self._file = self._file, None
        files.close_quietly(file)

    def _current_file(self) -> KeptDescriptor:
        folder, file = self._paths.folder, self._file
        if file and (
            file.is_ours() if self._is_in_place else file.is_same_as(folder.look_up(self.known.path))
        ):
            self._is_in_place = folder.is_shared
            return file
        self.close()
        self.known = _newest(self._paths) or identify(self._paths, self._data.permissions)
        self._file = self._locks.open_fenced(self.known.path)
        return self._file

    def _read_new_lines(self, file: KeptDescriptor) -> None:
        file.refresh()
        length = _GROWTH_BYTES
        while len(data := file.read(length, self.known.size)) == length:
            length *= 4
        self.known.read(data)

    def _append(self, line: bytes) -> None:
        file = self._file or self._current_file()
        file.write(line, self.known.size)
        if self._sync:
            file.sync()
        self.known.read(line)

    def _begin_generation(self) -> None:
        """Hand the checkpoints that still matter to a new file. After a kill, the next writer does."""
        known, paths = self.known, self._paths
        if not known.is_full:
            self._append(_line())
        if not _is_replaced(paths, known):
            folders = [paths.batches, *map(batches_beside, self._locks.note.spill_folders)]
            present = list_batches(paths.folder, folders)
            unfinished = {
                batch.name: Checkpoint() for batch in present if not known.is_finished(batch, paths)
            }
            names = {batch.name for batch in present}
            finished = {name for name in known.finished if name in names or _began(name) >= known.generation}
            lines = [
                _line(name, *checkpoint)
                for name, checkpoint in (unfinished | known.checkpoints).items()
                if name in finished or name not in known.finished
            ]
            content = b"".join([*lines, *map(_line, sorted(finished))])
            self._locks.ensure_held()
            _publish(paths, known.generation + 1, known.log_id, content, self._data.permissions)
        self.close()
        *older, newest = _generations(paths)
        with paths.folder.open(_path_of(paths, newest), os.O_RDWR) as file:
            file.sync()  # A power loss must leave one generation or the other.
        files.sync_folder(paths.batches)
        for generation in older:
            files.discard(_path_of(paths, generation))


def _publish(paths: LogPaths, generation: int, log_id: str, lines: bytes, permissions: Permissions) -> None:
    header = files.dump_document(files.NEWEST_VERSION, log=log_id, inherited=len(lines))
    paths.folder.publish(temporary_path(paths), _path_of(paths, generation), header + lines, permissions)


def _generations(paths: LogPaths) -> list[int]:
    matches = map(_NAME.fullmatch, paths.folder.names(paths.batches))
    return sorted(int(match[1]) for match in matches if match)


def _newest(paths: LogPaths) -> Progress | None:
    """Return the newest progress file, with nothing read yet."""
    generations = _generations(paths)
    return Progress(_path_of(paths, generations[-1]), generations[-1]) if generations else None


def _is_replaced(paths: LogPaths, progress: Progress) -> bool:
    return _generations(paths)[-1:] != [progress.generation]


def _path_of(paths: LogPaths, generation: int) -> str:
    return os.path.join(paths.batches, f"progress-{generation}")


def _inode_of_folder(progress: Progress) -> int:
    """Return what two mounts of one folder have in common, and a copy of it has not."""
    return os.stat(os.path.dirname(progress.path)).st_ino


def _began(name: str) -> int:
    batch = BatchName.parse("", name)
    return batch.generation if batch else 0


def _line(*fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def _parse_line(line: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None
