"""The names of a log's files."""

import os
import re
import tempfile
import zlib

from loghandlers.store import clh

_LONGEST_PREFIX = 150  # bytes; leaves room for our suffixes under the usual limit of 255
_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)


def digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def refuse_url(name: str, path: str | os.PathLike[str]) -> None:
    """Else `s3://bucket/log` would quietly become a local folder."""
    if _URL.match(text := os.fspath(path)):
        raise ValueError(
            f"{name}={text!r} is a URL, and object stores can neither lock nor append. "
            "Write to a local or shared folder, and upload the finished files"
        )


def is_system_stream(path: str) -> bool:
    """True for /dev/stdout and its like, beside which nothing may be created."""
    return os.path.dirname(path) in ("/dev", "/dev/fd", "/dev/pts", "/proc/self/fd")


class LogPaths:
    """A log is known by the path of its open file. Every other name follows from it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.data = os.path.abspath(path)
        if is_system_stream(self.data):
            self.folder = os.path.join(tempfile.gettempdir(), f"loghandlers-{os.getuid()}-{os.getpgrp()}")
        else:
            # Two names for one file must share a lock, and a rename must not replace the link.
            if os.path.islink(self.data) and (os.path.isfile(self.data) or not os.path.exists(self.data)):
                self.data = os.path.realpath(self.data)
            self.folder = os.path.dirname(self.data)
        self.name = os.path.basename(self.data)
        short = self.name if len(os.fsencode(self.name)) <= _LONGEST_PREFIX else digest(self.name)
        self.hidden_prefix = f".{short}."
        self.note = self.hidden("note")
        self.state = self.hidden("state")
        self.journal = self.hidden("journal")
        self.ledger = self.hidden("ledger")
        self.move = self.hidden("move")
        self.default_spills = self.hidden("spill")

    def hidden(self, suffix: str) -> str:
        return os.path.join(self.folder, self.hidden_prefix + suffix)

    def flock(self, folder: str | None = None) -> str:
        return os.path.join(folder or self.folder, clh.lock_file_name(self.data))

    def marker(self, folder: str | None = None) -> str:
        return os.path.join(folder or self.folder, f"{self.name}.lock")

    def spills(self, folder: str | None = None) -> str:
        """The folder that exists while records wait. Logs of one name may share a `spill_directory`."""
        if folder is None:
            return self.default_spills
        return os.path.join(folder, f"{self.hidden_prefix}{digest(self.data)}.spill")
