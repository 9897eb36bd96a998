"""Transfers the records of a batch from its file, which may be another process's."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Format
from loghandlers.fs import files, processes
from loghandlers.fs.streams import CHUNK_BYTES, stream_of
from loghandlers.store.batch_files import BatchReader
from loghandlers.store.checkpoints import Ledger
from loghandlers.store.shared_file import SharedFile

# After a failure only this much is read, so that a log that still cannot be written costs each call little.
_PROBE_BYTES = 256


class Copier:
    """Copies batches into one log. Needs the log's lock."""

    def __init__(self, log: SharedFile) -> None:
        self._log = log
        self._has_failed = False

    def copy(
        self,
        source: str,
        path: str,
        ledger: Ledger,
        *,
        ours: bool = False,
        grows: bool = False,
        until: int | None = None,
    ) -> bool:
        """Transfer a file from its checkpoint on. Return False if it `grows`, and a part is yet to arrive."""
        log = self._log
        if not os.access(path, os.R_OK) and not os.stat(path).st_size:  # It never got its mode.
            return True
        with log.paths.disk_of(os.path.dirname(path)).open(path) as file:
            content = file.content() if until is None else file.content()._replace(size=until)
            position = ledger.checkpoint(source).position
            reader = BatchReader(stream_of(content), path, position, log.format.name, grows=grows)
            header = reader.header or {"format": log.format.name, "settings": log.format.settings}
            if header["format"] != log.format.name:
                if content.size <= reader.position:  # An earlier log at this path has had all of it.
                    return True
                problem = f"it holds {header['format']} records; give each kind of handler a file of its own"
                raise LogFileError(problem, path)
            with self.writing_as(log.format.for_records_of(header["settings"])):
                while entries := reader.read(_PROBE_BYTES if self._has_failed else CHUNK_BYTES):
                    self._has_failed = True
                    log.transfer(
                        source, entries, reader.position, counted=ours, refuse=log.drop, ledger=ledger
                    )
                    self._has_failed = False
            if reader.damaged and not grows:
                kept = log.paths.hidden(f"{time.time_ns()}.torn")
                log.paths.folder.write_new(kept, content.chunks(), log.permissions)
                log.reporter.warn_once(
                    f"a batch had unreadable lines, and is kept as {kept}", "damaged batch"
                )
        return not (reader.damaged and grows)

    @contextmanager
    def writing_as(self, format: Format) -> Iterator[None]:
        """Write with another writer's format, which may keep other keys than ours."""
        log = self._log
        try:
            log.file.use(format)
            yield
        finally:
            log.file.use(log.format)

    def is_stale(self, status: os.stat_result) -> bool:
        """Whether the log was written long after the file with this status. No host's clock is asked."""
        written = self._log.paths.folder.cached_stat(self._log.paths.state)
        return written is not None and written.st_mtime - status.st_mtime > processes.STALE_SECONDS

    def may_enter(self, folder: str) -> bool:
        try:
            os.scandir(folder).close()
        except PermissionError:
            try:
                os.rmdir(folder)  # It is empty if its creator was killed before setting its mode.
            except OSError:
                self.warn_of_other_user(folder)
            return False
        except OSError as error:
            if error.errno not in files.GONE:
                raise
        return True

    def warn_of_other_user(self, folder: str) -> None:
        self._log.reporter.warn_once(
            f"records of another user wait in {folder}, out of this user's reach, until that user's next "
            "write. Remedy: users who share a log need `chmod`"
        )
