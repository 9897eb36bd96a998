"""Repairing the end of a data file. A torn tail is copied to a hidden file before it is cut off."""

import itertools
import time
from collections.abc import Sequence

from loghandlers.errors import LogFileError, errors_in
from loghandlers.formats.base import Entry, Format, Inspection, KnownTail
from loghandlers.fs import files
from loghandlers.fs.files import Descriptor
from loghandlers.fs.permissions import Permissions
from loghandlers.fs.streams import Content, frozen
from loghandlers.store.paths import LogPaths
from loghandlers.store.state import EDGE, HOLE, State

_WRITE_SECONDS = 0.01  # Another program gets this long to finish a write of which we have seen a part.
_MOST_LOOKS = 50


def cut(file: Descriptor, end: int) -> None:
    """Drop the bytes from `end` on.

    If another program has just emptied the file, `ftruncate` pads it with NULs, so it is emptied again.
    """
    last = file.read(1, max(end - 1, 0))
    if file.size() > end:
        file.truncate(end)
        if file.read(1, max(end - 1, 0)) != last:
            file.truncate(0)


class Repairer:
    """Inspects a data file, and repairs what an interrupted write has left. Needs the log's lock."""

    def __init__(self, paths: LogPaths, format: Format, permissions: Permissions, file: Descriptor) -> None:
        self._paths = paths
        self._format = format
        self._permissions = permissions
        self._file = file

    def repair(self, state: State, coming: Sequence[Entry]) -> tuple[Inspection, Content, KnownTail]:
        """Make the file end in a whole record. Return its inspection, its content, and what `state` knew.

        A program that takes no lock may append or empty the file at any time. So a fault counts only if the
        file has kept its size since the inspection.
        """
        for _ in range(_MOST_LOOKS):
            content = self._content()
            known = state.known(content)
            try:
                with errors_in(self._paths.data):
                    inspection = self._format.inspect(content, known, coming)
            except LogFileError:
                if self._file.size() == content.size:
                    raise
                continue
            ending = inspection.patch + (inspection.layout.trailer if inspection.keep else b"")
            if content.read(len(ending) + 1, inspection.keep) == ending:
                return inspection, content, known
            if not known.cut:
                time.sleep(_WRITE_SECONDS)
            if self._file.size() == content.size:
                self._replace_tail(content, inspection, ending)
                return inspection, self._content(), KnownTail()
        raise LogFileError("another program keeps writing parts of lines to it", self._paths.data)

    def clear_if_headless(self, state: State) -> None:
        """Empty a file that was emptied from outside between a writer's look at it and the write.

        That write lies at its offset, behind a hole, or under O_APPEND where the header should be.
        """
        content = self._content()
        head, hole = content.read(EDGE, 0), 0
        for chunk in content.chunks() if head.startswith(HOLE) else ():
            hole += len(chunk) - len(rest := chunk.lstrip(b"\0"))
            if rest:
                break
        is_last_write = content.size == state.size - state.start and state.head.startswith(head)
        if not (
            state.start and head and (hole >= state.start or (is_last_write and self._format.has_header))
        ):
            return
        if hole < content.size:
            self._quarantine(content, hole, "it was emptied during a write, and what followed is")
        self._file.truncate(0)

    def _content(self) -> Content:
        return frozen(self._file.content())

    def _replace_tail(self, content: Content, inspection: Inspection, ending: bytes) -> None:
        """Quarantine the torn tail, then cut it off. A kill in between leaves it torn as before."""
        trailer = ending[len(inspection.patch) :]
        if any(chunk.strip(trailer) for chunk in content.chunks(inspection.keep)):
            self._quarantine(content, inspection.keep, "it ended in an unfinished record, which is")
        if inspection.keep < content.size:
            cut(self._file, inspection.keep)
        if ending:
            self._file.write(ending, inspection.keep)

    def _quarantine(self, content: Content, start: int, reason: str) -> None:
        """Copy the bytes from `start` on to a hidden `.torn` file, and say so."""
        path = self._paths.hidden(f"{time.time_ns()}.torn")
        header = files.dump_document(file=self._paths.name, offset=start)
        permissions = self._paths.permissions(self._permissions)
        self._paths.folder.write_new(path, itertools.chain([header], content.chunks(start)), permissions)
        self._format.reporter.warn_once(f"{reason} now in {path}", cause=reason)
