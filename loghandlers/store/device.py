"""A pipe, terminal or other device in the place of the open file."""

import os
import stat
from collections.abc import Sequence

from loghandlers.formats.base import Entry, Layout
from loghandlers.fs.streams import Content
from loghandlers.store.open_file import Chunk, OpenFile
from loghandlers.store.paths import is_system_stream


def is_device(path: str) -> bool:
    """Whether `path` is a stream. In doubt it is not: a file that is taken for one would be damaged."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return is_system_stream(path)
    return is_system_stream(path) or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


class Device(OpenFile):
    """Writes to a stream, which cannot be read or undone. Each process writes a header, and no trailer."""

    @property
    def is_empty(self) -> bool:
        return True  # So it is never rotated.

    def content(self) -> Content:
        return Content(len(self._header), lambda length, offset: self._header[offset : offset + length])

    def reopen(self) -> None:
        pass

    def refresh(self, coming: Sequence[Entry] = (), blank: Layout | None = None) -> None:
        self.is_known = True
        if not self.state.size:
            self.layout = self.layout.successor()

    def write(self, entries: list[Entry], chunk: Chunk, intent: bytes = b"") -> int:
        count, data, layout, _ = chunk
        # Opening a pipe that nobody reads must fail, not wait.
        flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0)
        with self._folder.open(self._paths.data, flags) as device:
            if hasattr(os, "O_NONBLOCK"):
                os.set_blocking(device.fd, True)
            rest = data
            while rest:
                rest = rest[os.write(device.fd, rest) :]
        if not self.state.size:
            self.layout, self._header = layout, data[: layout.header_size]
        self.state.size = self.state.end = self.state.size + len(data)
        del entries[:count]
        return count

    def check_last_write(self) -> None:
        pass

    def end_transfer(self) -> None:
        pass

    def start_over(self) -> None:
        """Begin the next write with a new header, since a stream cannot be widened."""
        self.state.size = self.state.end = 0
        self._header = b""
        self.refresh()
